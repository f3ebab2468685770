"""From a design's tensors to a checked graph. Sizes may still be open.

A product sums over the dims that both sides have and the defined tensor lacks. That holds for
each product of a nest too: in `Y[m, n] = (X[m, k] @ W1[k, h]) @ W2[h, n]` the inner one sums over
k and the outer one over h. Had Y a dim k, the inner one would sum over nothing, and is refused.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

from aiesim.documents.model import KeyPath, suggestion
from aiesim.errors import RefusedError
from codegen.mistakes import WorkloadError
from codegen.workload.expressions import NAME, parse_value, show
from codegen.workload.model import Apply, Expr, Number, Ref, Tensor, factors, product, walk
from codegen.workload.spec import DefinitionSpec, TensorSpec, WorkloadSpec

MAX_TENSORS = 1000
MAX_DIMS = 32  # that one tensor and its value may involve
MAX_NAME_LENGTH = 100


@dataclass(frozen=True)
class Graph:
    """A Workload but for its sizes."""

    inputs: tuple[Tensor, ...]
    definitions: tuple[Tensor, ...]
    outputs: tuple[str, ...]


def build_graph(spec: WorkloadSpec) -> Graph:
    places = _places(spec)
    tensors = {name: _tensor(name, entry, spec, places) for _, name, entry in spec.entries()}
    uses = {name: _uses(tensor) for name, tensor in tensors.items()}
    order = _dependency_order(uses, places)
    _refuse_unused(spec, uses, places)
    _check_same_as(spec)
    definitions = []
    for tensor in (tensors[name] for name in order):
        if tensor.value is not None:
            products = _Products(tensor, tensors, (*places[tensor.name], "value"), spec.dims)
            definitions.append(replace(tensor, value=products.define(tensor.value)))
    inputs = tuple(tensors[name] for name in spec.inputs)
    return Graph(inputs, tuple(definitions), tuple(spec.outputs))


def _places(spec: WorkloadSpec) -> dict[str, KeyPath]:
    places: dict[str, KeyPath] = {}
    for section, name, _ in spec.entries():
        keys = (section, name)
        if not NAME.fullmatch(name) or len(name) > MAX_NAME_LENGTH:
            raise WorkloadError(
                keys,
                f"{name!r} cannot name a tensor; use up to {MAX_NAME_LENGTH} letters, digits and "
                "underscores, and start with a letter",
            )
        if name in places:
            raise WorkloadError(keys, f"{name} is also one of the {places[name][0]}; rename one")
        places[name] = keys
    if len(places) > MAX_TENSORS:
        raise WorkloadError((), f"there are {len(places):,} tensors; the limit is {MAX_TENSORS:,}")
    for section, entries in (("inputs", spec.inputs), ("outputs", spec.outputs)):
        if not entries:
            raise WorkloadError((section,), "there are none; a workload needs at least one")
    return places


def _tensor(name: str, entry: TensorSpec, spec: WorkloadSpec, places: dict[str, KeyPath]) -> Tensor:
    keys = places[name]
    for index, dim in enumerate(entry.dims):
        if dim not in spec.dims:
            problem = f"{dim} is not in workload.dims; {suggestion(dim, spec.dims)}"
            raise WorkloadError((*keys, "dims", index), problem)
        if dim in entry.dims[:index]:
            problem = f"{name} has the dim {dim} twice; give each axis a dim of its own"
            raise WorkloadError((*keys, "dims", index), problem)
    if entry.strides is not None and len(entry.strides) != len(entry.dims):
        problem = f"{name} needs a stride for each of its dims [{', '.join(entry.dims)}]"
        raise WorkloadError((*keys, "strides"), f"{problem}, and has {list(entry.strides)}")
    value = _value(entry, (*keys, "value"), places) if isinstance(entry, DefinitionSpec) else None
    return Tensor(name, entry.dims, entry.dtype, entry.strides, value)


def _value(entry: DefinitionSpec, keys: KeyPath, places: dict[str, KeyPath]) -> Expr:
    try:
        value = parse_value(entry.value)
    except RefusedError as error:
        raise WorkloadError(keys, str(error)) from None
    for node in walk(value):
        if isinstance(node, Ref) and node.name not in places:
            problem = f"there is no tensor {node.name}; {suggestion(node.name, places)}"
            raise WorkloadError(keys, problem)
    return value


def _uses(tensor: Tensor) -> list[str]:
    nodes = () if tensor.value is None else walk(tensor.value)
    return list(dict.fromkeys(node.name for node in nodes if isinstance(node, Ref)))


def _dependency_order(uses: dict[str, list[str]], places: dict[str, KeyPath]) -> list[str]:
    """Tensors after those that they use, and otherwise as written."""
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        problem = f"{cycle[0]} depends on itself: {' uses '.join(cycle)}"
        raise WorkloadError((*places[cycle[0]], "value"), problem) from None
    done: dict[str, None] = {}
    pending = list(reversed(uses))
    while pending:
        missing = [name for name in uses[pending[-1]] if name not in done]
        if missing:
            pending.extend(reversed(missing))
        else:
            done[pending.pop()] = None
    return list(done)


def _refuse_unused(
    spec: WorkloadSpec, uses: dict[str, list[str]], places: dict[str, KeyPath]
) -> None:
    used = {name for names in uses.values() for name in names}
    for name in (*spec.temporaries, *spec.inputs):
        if name not in used:
            raise WorkloadError(places[name], f"no value uses {name}; use it or remove it")


def _check_same_as(spec: WorkloadSpec) -> None:
    originals = {name: entry for name, entry in spec.inputs.items() if entry.same_as is None}
    for name, entry in spec.inputs.items():
        keys = ("inputs", name, "same_as")
        if entry.same_as is None:
            continue
        if entry.same_as not in originals:
            hint = suggestion(entry.same_as, originals)
            raise WorkloadError(keys, f"{entry.same_as} is not an input with its own array; {hint}")
        original = originals[entry.same_as]
        if (len(entry.dims), entry.dtype) != (len(original.dims), original.dtype):
            problem = f"{name} must have the type of {entry.same_as}, and as many dims"
            raise WorkloadError(keys, problem)


@dataclass(frozen=True)
class _Products:
    """Decides what each product in one tensor's value sums over."""

    target: Tensor
    tensors: dict[str, Tensor]
    keys: KeyPath
    sizes: dict[str, int | None]

    def define(self, value: Expr) -> Expr:
        name = self.target.name
        involved = {dim for use in (name, *_uses(self.target)) for dim in self.tensors[use].dims}
        if len(involved) > MAX_DIMS:
            problem = f"{name} involves {len(involved)} dims; the limit is {MAX_DIMS}"
            raise WorkloadError(self.keys, problem)
        value, dims = self.resolve(value)
        for dim, source in dims.items():
            if dim not in self.target.dims and self.sizes[dim] != 1:
                raise WorkloadError(
                    self.keys,
                    f"the dim {dim} of {source} is neither a dim of {name} nor summed over; add "
                    f"it to the dims of {name}, or give it to both sides of an @",
                )
        return value

    def resolve(self, expr: Expr) -> tuple[Expr, dict[str, str]]:
        """The expression with its sums filled in, and its dims, each with a tensor that has it."""
        if isinstance(expr, Number):
            return expr, {}
        if isinstance(expr, Ref):
            return expr, dict.fromkeys(self.tensors[expr.name].dims, expr.name)
        if sides := factors(expr):
            return self.product(*sides)
        assert isinstance(expr, Apply)
        args, dims = zip(*map(self.resolve, expr.args), strict=True)
        return Apply(expr.op, args), {dim: name for part in dims for dim, name in part.items()}

    def product(self, lhs: Expr, rhs: Expr) -> tuple[Expr, dict[str, str]]:
        expr = product(lhs, rhs)
        (lhs, left), (rhs, right) = self.resolve(lhs), self.resolve(rhs)
        shared = [dim for dim in left if dim in right]
        over = tuple(dim for dim in shared if dim not in self.target.dims)
        dims = {dim: name for dim, name in (left | right).items() if dim not in over}
        if over:
            return product(lhs, rhs, over), dims
        if shared:
            name = self.target.name
            raise WorkloadError(
                self.keys,
                f"{show(expr)} is ambiguous: both sides have {', '.join(shared)}, but so has "
                f"{name}, which leaves nothing to sum over. Give the summed dim a name that "
                f"{name} lacks, make this product a temporary, or write * to multiply elementwise",
            )
        return Apply("mul", (lhs, rhs)), dims  # an outer product

"""From the tensors that a design states to a checked workload. Sizes may still be open."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter

from aiesim.documents.model import KeyPath, suggestion
from aiesim.errors import RefusedError
from codegen.mistakes import WorkloadError
from codegen.workload.builder import Builder
from codegen.workload.model import Expr, Ref, Tensor, walk
from codegen.workload.parsing import parse_value
from codegen.workload.scope import ExprScope
from codegen.workload.spec import TensorSpec, WorkloadSpec
from codegen.workload.tokens import NAME

MAX_TENSORS = 1000
MAX_NAME_LENGTH = 100


def read_spec(spec: WorkloadSpec, sizes: Mapping[str, int] | None = None) -> Builder:
    """Gives a builder that holds every tensor of `spec`, with `sizes` for its open dims."""
    places = _places(spec)
    declared = {name: _declared(entry, spec, places[name]) for _, name, entry in spec.entries()}
    scope = ExprScope({**spec.dims, **(sizes or {})}, declared)
    values = {}
    for name, definition in (spec.temporaries | spec.outputs).items():
        with _placed((*places[name], "value")):
            values[name] = parse_value(definition.value, scope, declared[name])
    uses = {name: _uses(values[name]) if name in values else [] for name in declared}
    order = _dependency_order(uses, places)
    _refuse_unused(spec, uses, places)

    builder = Builder(scope.sizes, outputs=list(spec.outputs))
    for name, entry in spec.inputs.items():
        builder.input(name, entry.dims, entry.dtype, entry.strides, entry.same_as)
    for tensor in (declared[name] for name in order if name in values):
        with _placed((*places[tensor.name], "value")):
            value = values[tensor.name]
            builder.temporary(tensor.name, tensor.dims, tensor.dtype, value, tensor.strides)
    return builder


@contextmanager
def _placed(keys: KeyPath) -> Iterator[None]:
    try:
        yield
    except RefusedError as error:
        raise WorkloadError(keys, str(error)) from None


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


def _declared(entry: TensorSpec, spec: WorkloadSpec, keys: KeyPath) -> Tensor:
    name = str(keys[-1])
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
    return Tensor(name, entry.dims, entry.dtype, entry.strides)


def _uses(value: Expr) -> list[str]:
    return list(dict.fromkeys(node.name for node in walk(value) if isinstance(node, Ref)))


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

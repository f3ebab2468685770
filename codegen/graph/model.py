"""The Graph: a workload on its way to becoming stages."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from math import prod
from typing import Literal, NamedTuple, cast

from aiesim.device.model import Device, Instruction
from aiesim.dtypes import DType
from codegen.schedule import Schedule
from codegen.workload.model import (
    Affine,
    Expr,
    Reduce,
    Ref,
    Tensor,
    Workload,
    children,
    rewrite,
    walk,
)

Role = Literal["Batch", "M", "N", "K"]
ROLES: tuple[Role, ...] = ("Batch", "M", "N", "K")

LEFT, RIGHT = SIDES = (0, 1)


class Operand(NamedTuple):
    side: int
    name: str


@dataclass(frozen=True, eq=False)
class Product(Reduce):
    """A contraction of two named tensors, with its instruction. Equal products share one sum."""

    instruction: Instruction
    stored: DType  # the type of the sum between k tiles
    origin: tuple[str, Reduce] = field(compare=False)  # as the design wrote it

    @property
    def lhs(self) -> Ref:
        return cast(Ref, children(self.body)[LEFT])

    @property
    def rhs(self) -> Ref:
        return cast(Ref, children(self.body)[RIGHT])

    @property
    def shape(self) -> dict[Role, int]:
        r, s, t = self.instruction.shape
        return {"M": r, "K": s, "N": t}

    @property
    def operands(self) -> tuple[Operand, Operand]:
        return Operand(LEFT, self.lhs.name), Operand(RIGHT, self.rhs.name)


class SliceAxis(NamedTuple):
    """One dim of a subscripted tensor, and the subscript that runs along it."""

    dim: str
    size: int
    subscript: Affine


@dataclass(frozen=True)
class Slice:
    """A stored tensor seen through subscripts. Stages read it like an input of its own."""

    source: str
    axes: tuple[SliceAxis, ...]
    fill: float = 0  # its value beyond the source's edge


@dataclass(frozen=True)
class Group:
    """The tensors that one stage computes.

    A core steps along the K dims tile by tile, and adds to the `products` and the `running`
    reductions. Every other reduction is done inside one tile, which holds all of its dims.
    """

    outputs: tuple[Tensor, ...]  # those that leave the cores
    computed: dict[str, Tensor]  # the outputs and all that is fused into them, in order
    products: tuple[Product, ...]
    roles: dict[Role, tuple[str, ...]]  # each role's dims, outermost first
    # The dims of each elementwise loop, outermost first, by the operand that it prepares; None
    # is the epilogue. A loop that is missing runs in the matrix instruction's packed order.
    loop_orders: dict[str | None, tuple[str, ...]] = field(default_factory=dict)
    # Sums and maxima along K that take no matrix instruction, each with the operand in whose loop
    # it is updated. In a stage with no product, the first of them stands in for an operand.
    running: dict[str, str] = field(default_factory=dict)
    tile_products: tuple[Product, ...] = ()  # behind an operand, such as attention's scores
    whole: tuple[str, ...] = ()  # the dims that every tile holds entirely
    # The epilogue's slices that lie inside the tile of their source, with that source.
    tile_slices: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.outputs[0].name

    @cached_property
    def operands(self) -> tuple[Operand, ...]:
        """Gives all that a step along K takes. Those on the left come first."""
        found = [each for product in self.all_products for each in product.operands]
        found += [Operand(LEFT, name) for name in self.running.values() if not self.products]
        return tuple(sorted(dict.fromkeys(found), key=lambda operand: operand.side))

    @property
    def all_products(self) -> tuple[Product, ...]:
        return self.tile_products + self.products

    def product_of(self, operand: Operand) -> Product | None:
        return next((each for each in self.all_products if operand in each.operands), None)

    def results(self, operand: str | None) -> tuple[str, ...]:
        """Lists what an operand's loop computes or, for None, what the epilogue does."""
        if operand is None:
            return tuple(tensor.name for tensor in self.outputs)
        updated = (name for name, loop in self.running.items() if loop == operand)
        return tuple(dict.fromkeys([*updated, operand]))

    def reached(self, operand: str | None) -> tuple[str, ...]:
        """Lists the tensors that some values need, with all that lie behind the computed ones."""
        if operand not in self._reached:
            inside, roots = self.computed, self.results(operand)
            if operand is None:
                inside = {name: e for name, e in inside.items() if name not in self.running}
                roots += tuple(self.tile_slices.values())
            self._reached[operand] = reached(map(Ref, roots), inside)
        return self._reached[operand]

    def reads(self, operand: str | None) -> tuple[str, ...]:
        """Gives the stored tensors behind an operand or, for None, behind the epilogue."""
        stored = (name for name in self.reached(operand) if name not in self.computed)
        return tuple(name for name in stored if operand or name not in self.tile_slices)

    def tile_reductions(self, operand: str | None) -> tuple[Tensor, ...]:
        """Lists the reductions that a loop completes inside one tile, in order."""
        return tuple(filter(is_reduction, self.milestones(operand)))

    def milestones(self, operand: str | None) -> tuple[Tensor, ...]:
        """Lists what a loop must finish for the whole tile before it can go on, in order."""
        names = {*self.reached(operand)} - {*self.running}
        swapped = self.tile_slices.values() if operand is None else ()
        computed = (tensor for name, tensor in self.computed.items() if name in names)
        return tuple(each for each in computed if is_reduction(each) or each.name in swapped)

    @cached_property
    def _reached(self) -> dict[str | None, tuple[str, ...]]:
        return {}


@dataclass(frozen=True)
class Graph:
    device: Device
    schedule: Schedule
    written: Workload  # as the design has it
    workload: Workload
    merged: dict[str, tuple[str, ...]] = field(default_factory=dict)  # a dim's written dims
    groups: tuple[Group, ...] = ()
    slices: dict[str, Slice] = field(default_factory=dict)  # each stands among the inputs
    # The temporaries that exist only inside the steps of a product, by the operand behind which
    # they lie. `defer_scales` makes them.
    online: dict[str, str] = field(default_factory=dict)

    def redefine(self, definitions: Iterable[Tensor]) -> Graph:
        return replace(self, workload=replace(self.workload, definitions=tuple(definitions)))

    def pruned(self) -> Graph:
        """Gives the graph without the temporaries and slices on which no output depends."""
        live = {*self.workload.outputs}
        for tensor in reversed(self.workload.definitions):
            if tensor.name in live:
                names = names_in(value_of(tensor))
                live.update(names, map(self.source_of, names))
        slices = {name: each for name, each in self.slices.items() if name in live}
        inputs = (e for e in self.workload.inputs if e.name in slices or e.name not in self.slices)
        graph = replace(self, workload=replace(self.workload, inputs=tuple(inputs)), slices=slices)
        return graph.redefine(each for each in self.workload.definitions if each.name in live)

    def is_temporary(self, name: str) -> bool:
        is_input = self.workload.tensors[name].value is None
        return not is_input and name not in self.workload.outputs

    def is_free(self, name: str) -> bool:
        """Tells whether a tensor's layout is ours to choose: no user or subscript sees it."""
        return self.is_temporary(name) and name not in self.sliced

    @cached_property
    def sliced(self) -> frozenset[str]:
        return frozenset(each.source for each in self.slices.values())

    def source_of(self, name: str) -> str:
        """Gives the tensor in whose memory a slice lies. Any other tensor is its own source."""
        return self.slices[name].source if name in self.slices else name

    def volume(self, dims: Iterable[str]) -> int:
        return prod(self.workload.sizes[dim] for dim in dims)


def value_of(tensor: Tensor) -> Expr:
    assert tensor.value is not None
    return tensor.value


def is_reduction(tensor: Tensor) -> bool:
    """Tells whether a tensor is a reduction on the vector unit. Each has a tensor of its own."""
    return isinstance(tensor.value, Reduce) and not isinstance(tensor.value, Product)


def reduction_of(tensor: Tensor) -> Reduce:
    assert isinstance(tensor.value, Reduce)
    return tensor.value


def products_in(expr: Expr) -> tuple[Product, ...]:
    """Equal products are all listed, as each has its own origin."""
    found: list[Product] = []

    def note(node: Expr) -> Expr:
        found.extend([node] if isinstance(node, Product) else [])
        return node

    rewrite(expr, note)
    return tuple(found)


def names_in(expr: Expr) -> tuple[str, ...]:
    return tuple(node.name for node in walk(expr) if isinstance(node, Ref))


def reached(
    exprs: Iterable[Expr], computed: Mapping[str, Tensor], *, through_products: bool = False
) -> tuple[str, ...]:
    """Lists the tensors that some values need, with all that lie behind the computed ones."""
    seen: dict[Expr, None] = {}
    pending = list(exprs)[::-1]
    while pending:
        if (expr := pending.pop()) in seen:
            continue
        seen[expr] = None
        if isinstance(expr, Ref) and expr.name in computed:
            pending.append(value_of(computed[expr.name]))
        elif through_products or not isinstance(expr, Product):
            pending.extend(reversed(children(expr)))
    return tuple(expr.name for expr in seen if isinstance(expr, Ref))


def users_of(workload: Workload) -> dict[str, list[Tensor]]:
    """Gives, for each tensor, the definitions whose values name it."""
    users: dict[str, list[Tensor]] = {name: [] for name in workload.tensors}
    for tensor in workload.definitions:
        for name in names_in(value_of(tensor)):
            users[name].append(tensor)
    return users


def fresh_name(stem: str, taken: Iterable[str]) -> str:
    used = set(taken)
    names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
    return next(name for name in names if name not in used)

"""The Graph: a workload on its way to becoming stages."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Literal, NamedTuple, cast

from aiesim.device.model import Device, Instruction
from aiesim.dtypes import DType
from codegen.schedule import Schedule
from codegen.workload.model import Apply, Expr, Reduce, Ref, Tensor, Workload, children, walk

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
    def operands(self) -> tuple[Operand, Operand]:
        return Operand(LEFT, self.lhs.name), Operand(RIGHT, self.rhs.name)


@dataclass(frozen=True)
class Group:
    """The tensors that one stage computes."""

    outputs: tuple[Tensor, ...]  # those that leave the cores
    computed: dict[str, Tensor]  # the outputs, and every temporary that is fused into them
    products: tuple[Product, ...]
    roles: dict[Role, tuple[str, ...]]  # each role's dims, outermost first
    # The dims of each elementwise loop, outermost first, by the operand that it prepares; None
    # is the epilogue. A loop that is missing runs in the matrix instruction's packed order.
    loop_orders: dict[str | None, tuple[str, ...]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.outputs[0].name

    @property
    def operands(self) -> tuple[Operand, ...]:
        """Those on the left come first."""
        found = dict.fromkeys(operand for product in self.products for operand in product.operands)
        return tuple(sorted(found, key=lambda operand: operand.side))

    def reads(self, operand: str | None) -> tuple[str, ...]:
        """The stored tensors behind an operand or, for None, behind the epilogue."""
        names = [tensor.name for tensor in self.outputs] if operand is None else [operand]
        return leaves(map(Ref, names), self.computed)


@dataclass(frozen=True)
class Graph:
    device: Device
    schedule: Schedule
    written: Workload  # as the design has it
    workload: Workload
    merged: dict[str, tuple[str, ...]] = field(default_factory=dict)  # a dim's written dims
    groups: tuple[Group, ...] = ()

    def redefine(self, definitions: Iterable[Tensor]) -> Graph:
        return replace(self, workload=replace(self.workload, definitions=tuple(definitions)))

    def is_temporary(self, name: str) -> bool:
        is_input = self.workload.tensors[name].value is None
        return not is_input and name not in self.workload.outputs


def value_of(tensor: Tensor) -> Expr:
    assert tensor.value is not None
    return tensor.value


def products_in(expr: Expr) -> tuple[Product, ...]:
    """Equal products are all listed, as each has its own origin."""
    if isinstance(expr, Product):
        return (expr,)
    return tuple(found for child in children(expr) for found in products_in(child))


def names_in(expr: Expr) -> tuple[str, ...]:
    return tuple(dict.fromkeys(node.name for node in walk(expr) if isinstance(node, Ref)))


def leaves(exprs: Iterable[Expr], computed: dict[str, Tensor]) -> tuple[str, ...]:
    """The stored tensors that expressions read elementwise."""
    return tuple(name for name in reached(exprs, computed) if name not in computed)


def reached(exprs: Iterable[Expr], computed: dict[str, Tensor]) -> tuple[str, ...]:
    """The tensors that expressions read elementwise, the computed ones and all behind them."""
    found: dict[str, None] = {}
    pending = list(exprs)[::-1]
    while pending:
        expr = pending.pop()
        if isinstance(expr, Apply):
            pending.extend(reversed(expr.args))
        elif isinstance(expr, Ref) and expr.name not in found:
            found[expr.name] = None
            if expr.name in computed:
                pending.append(value_of(computed[expr.name]))
    return tuple(found)


def fresh_name(stem: str, taken: Iterable[str]) -> str:
    used = set(taken)
    names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
    return next(name for name in names if name not in used)

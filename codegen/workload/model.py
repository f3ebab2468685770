"""The Workload: tensors over named dims, defined by expressions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from aiesim.dtypes import DType
from aiesim.program.kernels import Operation


@dataclass(frozen=True)
class Ref:
    name: str


@dataclass(frozen=True, eq=False)
class Number:
    """A literal. 2 is an integer and 2.0 a float, so they are not equal here."""

    value: int | float

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Number) and repr(other.value) == repr(self.value)

    def __hash__(self) -> int:
        return hash(self.value)


@dataclass(frozen=True)
class Apply:
    """An elementwise operation. Its arguments broadcast by dim name."""

    op: Operation
    args: tuple[Expr, ...]


@dataclass(frozen=True)
class Contract:
    """The product of two expressions, summed over the dims `over`, which both have."""

    lhs: Expr
    rhs: Expr
    over: tuple[str, ...]


Expr = Ref | Number | Apply | Contract


@dataclass(frozen=True)
class Tensor:
    name: str
    dims: tuple[str, ...]  # in memory order, outermost first
    dtype: DType
    strides: tuple[int, ...] | None = None  # in elements; None is dense
    value: Expr | None = None  # None for an input; broadcast along dims that it lacks


@dataclass(frozen=True)
class Workload:
    """A checked graph with every size known. Definitions come after what they use."""

    sizes: dict[str, int]
    inputs: tuple[Tensor, ...]
    definitions: tuple[Tensor, ...]
    outputs: tuple[str, ...]  # the definitions that are returned; the rest are temporaries

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        return {tensor.name: tensor for tensor in (*self.inputs, *self.definitions)}

    def shape(self, tensor: Tensor) -> tuple[int, ...]:
        return tuple(self.sizes[dim] for dim in tensor.dims)

    def dims_of(self, expr: Expr) -> tuple[str, ...]:
        """The dims along which an expression varies, in order of appearance."""
        if isinstance(expr, Ref):
            return self.tensors[expr.name].dims
        summed = expr.over if isinstance(expr, Contract) else ()
        dims = (dim for child in children(expr) for dim in self.dims_of(child))
        return tuple(dict.fromkeys(dim for dim in dims if dim not in summed))


def children(expr: Expr) -> tuple[Expr, ...]:
    if isinstance(expr, Contract):
        return expr.lhs, expr.rhs
    return expr.args if isinstance(expr, Apply) else ()


def walk(expr: Expr) -> Iterator[Expr]:
    """Every node, children first."""
    for child in children(expr):
        yield from walk(child)
    yield expr


def step_type(op: Operation, args: list[DType]) -> DType:
    """The type in which an operation is computed. A literal counts as f32 or i32."""
    if op in ("div", "gelu", "silu", "sigmoid", "tanh") or any(arg.is_float for arg in args):
        return DType.F32
    return DType.I64 if DType.I64 in args else DType.I32

"""What an entry of the op table says about its op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, Literal, NamedTuple

from aiesim.dtypes import DType
from aiesim.ops.formulas import Formula

WORKING_TYPES = (DType.F32, DType.I32, DType.I64)

Combiner = Literal["add", "maximum", "minimum"]  # the ops that can reduce
# `aiesim.cost.operations` turns these into instructions, according to the types.
CostClass = Literal["add", "multiply", "compare", "bits", "smooth", "table", "scalar"]


def working_type(*dtypes: DType) -> DType:
    """Gives the type in which a core computes with values of these types."""
    if any(dtype.is_float for dtype in dtypes):
        return DType.F32
    return DType.I64 if DType.I64 in dtypes else DType.I32


class Signature(NamedTuple):
    operands: tuple[DType, ...]
    result: DType


class Approximation(NamedTuple):
    """What an op becomes under `math: fast`, and the most that this is off by.

    The errors add up. They hold on every chip for rounding to nearest, and double with `floor`.
    """

    formula: Formula
    relative: float = 0.0
    absolute: float = 0.0
    of_argument: float = 0.0  # times the argument's magnitude, up to a magnitude of 6
    in_argument: float = 0.0  # the share by which the argument itself may be off first


class Vector(NamedTuple):
    """How a core does an op on vectors, in AMD's aie_api.

    In `cpp`, `{0}` is the first argument as a vector, `{0:sums}` is it in an accumulator, and
    `{0:any}` says that a scalar will do too. An op of the cost class "scalar" takes one lane.
    """

    cpp: str
    cost: tuple[CostClass, ...]
    registers: Signature | None = None  # where the types are not those of the op's signature
    support: Callable[[], str] | None = None  # definitions that the C++ needs


@dataclass(frozen=True)
class Op:
    """An elementwise operation. Whatever an entry leaves out is taken from its `expansion`.

    `types` is one of these:
    - "float": the op is in f32, whatever it is given;
    - "number": it is in f32 if any argument is a float, and otherwise in i32 or i64;
    - "comparison": its arguments are as for "number", and it gives 0 or 1 as an i32;
    - "selection": its first argument is true unless it is 0, and the others are as for "number".
    """

    name: str
    arity: int
    types: Literal["float", "number", "comparison", "selection"]
    symbol: str = ""  # the operator that stands for it in a design; without one it is a function
    expansion: Formula | None = None  # the op in terms of other ops
    values: Callable[..., Any] | None = None  # its result, as a function of `Lanes`
    # One MLIR op, or a function of `emit(mlir_op, *arguments)` and the op's arguments.
    mlir: str | Callable[..., object] | None = None
    integer_mlir: str | Callable[..., object] | None = None
    vector: Vector | None = None
    routine: Formula | None = None  # how a core gets it right to f32, in place of `vector`
    fast: Approximation | None = None

    def signature(self, arguments: Sequence[DType]) -> Signature:
        """Gives the types that such arguments must be converted to, and the type of the result."""
        if self.types == "selection":
            chosen = working_type(*arguments[1:])
            return Signature((working_type(arguments[0]), chosen, chosen), chosen)
        common = DType.F32 if self.types == "float" else working_type(*arguments)
        result = DType.I32 if self.types == "comparison" else common
        return Signature((common,) * self.arity, result)

    def identity(self, dtype: DType) -> float:
        """Tells what a reduction with this combiner starts from."""
        least, greatest = (-inf, inf) if dtype.is_float else dtype.limits
        return {"add": 0, "maximum": least, "minimum": greatest}[self.name]


def intrinsic(
    name: str, arity: int, vector: Vector, values: Callable[..., Any] | None = None
) -> Op:
    """Makes an op that only formulas can use. It needs `values` if an approximation does."""
    return Op(name, arity, "float", values=values, vector=vector)

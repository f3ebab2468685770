"""What an entry of the op table says about its op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, Literal, NamedTuple

from aiesim.dtypes import DType

WORKING_TYPES = (DType.F32, DType.I32, DType.I64)

Combiner = Literal["add", "maximum", "minimum"]  # the ops that can reduce

# A formula is called with a function `op(name, *arguments)` and then with its own arguments. Each
# user of the table passes its own `op`, which computes, prints or prices. A number is a constant.
Formula = Callable[..., Any]


def working_type(*dtypes: DType) -> DType:
    """The type in which a core computes with values of these types."""
    if any(dtype.is_float for dtype in dtypes):
        return DType.F32
    return DType.I64 if DType.I64 in dtypes else DType.I32


class Signature(NamedTuple):
    operands: tuple[DType, ...]
    result: DType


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
    mlir: str | Formula | None = None  # in f32: one MLIR op, or a formula over MLIR ops
    integer_mlir: str | Formula | None = None

    def signature(self, arguments: Sequence[DType]) -> Signature:
        """The types that such arguments must be converted to, and the type of the result."""
        if self.types == "selection":
            chosen = working_type(*arguments[1:])
            return Signature((working_type(arguments[0]), chosen, chosen), chosen)
        common = DType.F32 if self.types == "float" else working_type(*arguments)
        return Signature(
            (common,) * self.arity, DType.I32 if self.types == "comparison" else common
        )

    def identity(self, dtype: DType) -> float:
        """What a reduction with this combiner starts from."""
        least, greatest = (-inf, inf) if dtype.is_float else dtype.limits
        return {"add": 0, "maximum": least, "minimum": greatest}[self.name]

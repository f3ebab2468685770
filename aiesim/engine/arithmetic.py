"""MLIR's arith operations on scalars.

A register holds an integer sign-extended, but an i1 as 0 or 1, and a float as the bits of an f32.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

from aiesim.program.code import Let

INTEGER_BITS = {"index": 64, "i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64}
FLOAT_TYPES: dict[str, Any] = {"f32": np.float32, "bf16": bfloat16}

Operation = Callable[..., Any]


def _truncated_quotient(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _ceiling_quotient(a: int, b: int) -> int:
    return -(-a // b)


def _same(value: Any) -> Any:
    return value


def _truncated(value: float) -> int:
    return int(value) if math.isfinite(value) else 0  # MLIR leaves these undefined


def _ordered(compare: Operation) -> Operation:
    return lambda a, b: not (math.isnan(a) or math.isnan(b)) and compare(a, b)


def _unordered(compare: Operation) -> Operation:
    return lambda a, b: math.isnan(a) or math.isnan(b) or compare(a, b)


def _extreme(choose: Operation) -> Operation:
    """Propagates NaN, and takes -0 as less than 0."""
    return lambda a, b: (
        math.nan
        if math.isnan(a) or math.isnan(b)
        else choose(a, b, key=lambda x: (x, math.copysign(1, x)))
    )


_ORDERS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
_EQUALITIES = {"eq": operator.eq, "ne": operator.ne}

_ON_SIGNED: dict[str, Operation] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "divsi": _truncated_quotient,
    "floordivsi": operator.floordiv,
    "ceildivsi": _ceiling_quotient,
    "remsi": lambda a, b: a - b * _truncated_quotient(a, b),
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "shrsi": lambda a, b: a >> (b if 0 <= b < 64 else 64),
    "minsi": min,
    "maxsi": max,
    **{f"cmpi {name}": compare for name, compare in _EQUALITIES.items()},
    **{f"cmpi s{name}": compare for name, compare in _ORDERS.items()},
    **dict.fromkeys(("extsi", "trunci", "index_cast", "sitofp"), _same),
}
_ON_UNSIGNED: dict[str, Operation] = {
    "divui": operator.floordiv,
    "ceildivui": _ceiling_quotient,
    "remui": operator.mod,
    "shli": lambda a, b: a << min(b, 64),
    "shrui": lambda a, b: a >> min(b, 64),
    "minui": min,
    "maxui": max,
    **{f"cmpi u{name}": compare for name, compare in _ORDERS.items()},
    **dict.fromkeys(("extui", "index_castui", "uitofp"), _same),
}
_ON_FLOATS: dict[str, Operation] = {
    "addf": operator.add,
    "subf": operator.sub,
    "mulf": operator.mul,
    "divf": operator.truediv,
    "remf": np.fmod,
    "negf": operator.neg,
    "minimumf": _extreme(min),
    "maximumf": _extreme(max),
    "minnumf": np.fmin,
    "maxnumf": np.fmax,
    **{f"cmpf o{name}": _ordered(test) for name, test in (_ORDERS | _EQUALITIES).items()},
    **{f"cmpf u{name}": _unordered(test) for name, test in (_ORDERS | _EQUALITIES).items()},
    "cmpf ord": _ordered(lambda a, b: True),
    "cmpf uno": _unordered(lambda a, b: False),
    "cmpf true": lambda a, b: True,
    "cmpf false": lambda a, b: False,
    **dict.fromkeys(("extf", "truncf"), _same),
    **dict.fromkeys(("fptosi", "fptoui"), _truncated),
}
_OPERATIONS = _ON_SIGNED | _ON_UNSIGNED | _ON_FLOATS


def operand_count(op: str) -> int | None:
    """None for an operation that is not known."""
    if op == "select":
        return 3
    if op in ("bitcast", "negf") or _OPERATIONS.get(op) in (_same, _truncated):
        return 1
    return 2 if op in _OPERATIONS else None


def takes_floats(op: str) -> bool:
    return op in _ON_FLOATS


def evaluate(let: Let, registers: Sequence[int]) -> int:
    """Gives the register that results from those of the arguments. Division by zero raises."""
    source = let.arg_type or let.type
    if let.op == "bitcast":
        bits = registers[0] >> 16 if source == "bf16" else registers[0]
        return bits << 16 if let.type == "bf16" else wrap(bits, INTEGER_BITS.get(let.type, 32))
    values: list[Any] = [decode(register, source) for register in registers]
    if let.op in _ON_UNSIGNED:
        values = [value % (1 << INTEGER_BITS[source]) for value in values]
    with np.errstate(all="ignore"):
        return encode(_OPERATIONS[let.op](*values), let.type)


def decode(register: int, type_name: str) -> Any:
    if type_name in FLOAT_TYPES:
        return np.uint32(register & 0xFFFFFFFF).view(np.float32)
    return -register if type_name == "i1" else register


def encode(value: Any, type_name: str) -> int:
    if type_name in FLOAT_TYPES:
        with np.errstate(all="ignore"):
            return int(np.float32(FLOAT_TYPES[type_name](np.float32(value))).view(np.uint32))
    return wrap(int(value), INTEGER_BITS[type_name])


def wrap(value: int, bits: int) -> int:
    half = 1 << (bits - 1) if bits > 1 else 0
    return (value + half) % (1 << bits) - half

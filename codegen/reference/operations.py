"""Elementwise operations on intervals."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, reduce
from itertools import product

import numpy as np

from aiesim.arrays import Array
from aiesim.dtypes import DType
from aiesim.program.kernels import Narrowing, Operation
from codegen.reference.bounds import Bounds, convert, forget, wrap
from codegen.workload.model import step_type

# How far an f32 smooth function may be from the true one: four units in the last place, plus what
# is lost when an exponential overflows. In gelu, 1 + erf cancels, so its error follows the input.
_SMOOTH_RELATIVE = 2.0**-21
_SMOOTH_ABSOLUTE = 2.0**-119
_GELU_OF_INPUT = 2.0**-22

# Linear interpolation in this table of the normal distribution is right to 1e-8.
_TABLE_REACH = 6
_TABLE_STEPS = 2048


def apply(op: Operation, args: Sequence[Bounds]) -> Bounds:
    dtype = step_type(op, [arg.dtype for arg in args])
    args = [convert(arg, dtype, Narrowing()) for arg in args]
    result = _smooth(op, args[0]) if op in _SMOOTH else _at_corners(_MONOTONIC[op], args)
    if not dtype.is_float:
        return wrap(_forget_overflow(op, args, result), dtype)
    if result.is_exact:
        return result
    if op == "div":
        divisor = args[1]
        crosses = (divisor.low <= 0) & (divisor.high >= 0) & (divisor.low < divisor.high)
        result = forget(result, crosses)
    return _forget_doubtful_nan(args, result)


def _at_corners(function: Callable[..., Array], args: Sequence[Bounds]) -> Bounds:
    """A function that is monotonic in each argument has its extremes at their ends."""
    value = function(*(arg.value for arg in args))
    if all(arg.is_exact for arg in args):
        return Bounds.exactly(args[0].dtype, value)
    corners = [function(*corner) for corner in product(*(arg.ends for arg in args))]
    return Bounds(args[0].dtype, value, reduce(np.minimum, corners), reduce(np.maximum, corners))


def _forget_overflow(op: Operation, args: Sequence[Bounds], result: Bounds) -> Bounds:
    """Corners that wrapped around 64 bits enclose nothing."""
    if result.is_exact or result.dtype is not DType.I64 or op == "shr":
        return result
    rough = _at_corners(_MONOTONIC[op], [arg.held_as(np.float64) for arg in args])
    return forget(result, (np.maximum(-rough.low, rough.high) >= 2.0**63) & _uncertain(args))


def _forget_doubtful_nan(args: Sequence[Bounds], result: Bounds) -> Bounds:
    """Infinity times a value that is only nearly zero need not be NaN."""
    is_nan = np.isnan(result.value)
    if not is_nan.any():
        return result
    inherited = reduce(np.logical_or, [np.isnan(arg.value) for arg in args])
    return forget(result, is_nan & ~inherited & _uncertain(args))


def _uncertain(args: Sequence[Bounds]) -> Array:
    uncertain: Array = reduce(np.logical_or, [arg.low != arg.high for arg in args])
    return uncertain


def _smooth(op: Operation, arg: Bounds) -> Bounds:
    function, lowest_at = _SMOOTH[op]
    wide = arg.held_as(np.float64)
    ends = [function(end) for end in wide.ends]
    value = ends[0] if wide.is_exact else function(wide.value)
    low, high = reduce(np.minimum, ends), reduce(np.maximum, ends)
    if lowest_at is not None and not wide.is_exact:
        dips = (wide.low < lowest_at) & (lowest_at < wide.high)
        low = np.where(dips, function(np.array([lowest_at])), low)

    def slack(end: Array) -> Array:
        allowed: Array = _SMOOTH_RELATIVE * np.abs(end) + _SMOOTH_ABSOLUTE
        if op == "gelu":
            allowed += _GELU_OF_INPUT * np.minimum(np.maximum(-wide.low, wide.high), _TABLE_REACH)
        return np.where(np.isinf(end), 0, allowed)

    return Bounds(DType.F32, value, low - slack(low), high + slack(high)).held_as(np.float32)


def _shift_right(x: Array, y: Array) -> Array:
    if x.dtype.kind == "f":
        count = np.where(np.isnan(y), 0, np.clip(y, 0, 63)).astype(np.int32)
        return np.where(np.isnan(y), y, np.floor(np.ldexp(x, -count)))
    shifted: Array = x >> np.clip(y, 0, 63)
    return shifted


def _sigmoid(x: Array) -> Array:
    result: Array = 1 / (1 + np.exp(-x))
    return result


@cache
def _normal_table() -> Array:
    """NumPy has no erf, and Python's is too slow to call for every element."""
    last = _TABLE_REACH * _TABLE_STEPS
    points = np.arange(-last, last + 2) / _TABLE_STEPS
    table = np.array([math.erfc(-x / math.sqrt(2)) / 2 for x in points.tolist()])
    table[0] = 0  # so that what lies left of the table is 0, however large
    return table


def _gelu(x: Array) -> Array:
    table = _normal_table()
    place = (np.fmin(np.fmax(x, -_TABLE_REACH), _TABLE_REACH) + _TABLE_REACH) * _TABLE_STEPS
    index = place.astype(np.intp)
    before = table[index]
    result: Array = x * (before + (table[index + 1] - before) * (place - index))
    return result


_MONOTONIC: dict[Operation, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "shr": _shift_right,
    "minimum": np.minimum,
    "maximum": np.maximum,
    "neg": np.negative,
    "relu": lambda x: np.maximum(x, 0),
}
# Each with the place of its only minimum, if it has one.
_SMOOTH: dict[Operation, tuple[Callable[[Array], Array], float | None]] = {
    "tanh": (np.tanh, None),
    "sigmoid": (_sigmoid, None),
    "silu": (lambda x: x * _sigmoid(x), -1.278464542761074),
    "gelu": (_gelu, -0.751791524693564),
}

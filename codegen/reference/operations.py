"""Elementwise operations on intervals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import product

import numpy as np

from aiesim.arrays import Array
from aiesim.dtypes import DType, Rounding
from aiesim.ops import OPS
from aiesim.program.kernels import Narrowing
from codegen.reference.bounds import Bounds, convert, forget, integer_range, wrap
from codegen.reference.functions import SMOOTH, Tolerance, tolerance

_BENDS_UNTIL = 6  # beyond this magnitude of its argument, a function with a bend is straight


def apply(op: str, args: Sequence[Bounds], fast: Rounding | None = None) -> Bounds:
    """`fast` is the rounding in force under `math: fast`, and otherwise None."""
    if op in _COMPARISONS and args[0] is args[1] and not _is_unknown(args[0]).any():
        # A value compared with itself is a test for NaN, which no rounding changes.
        args = [Bounds.exactly(args[0].dtype, args[0].value)] * 2
    types, dtype = OPS[op].signature([arg.dtype for arg in args])
    args = [convert(arg, each, Narrowing()) for arg, each in zip(args, types, strict=True)]
    allowed = tolerance(op, fast) if dtype.is_float else Tolerance()
    if fast and op == "mul" and dtype.is_float:
        args, allowed = [perhaps_rounded(arg, fast) for arg in args], Tolerance()
    if allowed.in_argument:
        args = [_widened(args[0], Tolerance(allowed.in_argument), args[0])]
    result = REFERENCES[op](*args)
    if not dtype.is_float:
        return wrap(_forget_overflow(op, args, result), dtype)
    result = _widened(result, allowed, args[0]).held_as(np.float32)
    if all(arg.is_exact for arg in args) or op == "where":
        return result
    if op in ("div", "rsqrt"):
        divisor = args[-1]
        crosses = (divisor.low <= 0) & (divisor.high >= 0) & (divisor.low < divisor.high)
        result = forget(result, crosses)
    return _forget_doubtful_nan(args, result)


def perhaps_rounded(x: Bounds, rounding: Rounding) -> Bounds:
    """Bounds a factor of a fast multiply, which a core may or may not round to bf16."""
    x = convert(x, DType.F32, Narrowing())
    rounded = convert(x, DType.BF16, Narrowing(rounding))
    if x.is_exact and np.array_equal(x.value, rounded.value):
        return x
    return replace(x, low=np.minimum(x.low, rounded.low), high=np.maximum(x.high, rounded.high))


def extreme(op: str, body: Bounds, inside: Array, axes: tuple[int, ...]) -> Bounds:
    """Gives the maximum or the minimum along axes, of the elements that are `inside`."""
    dtype = OPS[op].signature([body.dtype]).result
    ends = (-np.inf, np.inf) if dtype.is_float else integer_range(dtype)
    function, neutral = (np.max, ends[0]) if op == "maximum" else (np.min, ends[1])
    terms = convert(body, dtype, Narrowing())
    if not inside.all():
        terms = terms.map(lambda array: np.where(inside, array, neutral))
    return terms.map(lambda array: function(array, axes, keepdims=True))


def _monotonic(function: Callable[..., Array], *args: Bounds) -> Bounds:
    """A function that is monotonic in each argument has its extremes at their ends."""
    value = function(*(arg.value for arg in args))
    if all(arg.is_exact for arg in args):
        return Bounds.exactly(args[0].dtype, value)
    corners = [function(*corner) for corner in product(*(arg.ends for arg in args))]
    return Bounds(args[0].dtype, value, reduce(np.minimum, corners), reduce(np.maximum, corners))


def _smooth(op: str, arg: Bounds) -> Bounds:
    function, lowest_at, _ = SMOOTH[op]
    wide = arg.held_as(np.float64)
    result = _monotonic(function, wide)
    if lowest_at is None or wide.is_exact:
        return result
    dips = (wide.low < lowest_at) & (lowest_at < wide.high)
    return replace(result, low=np.where(dips, function(np.array([lowest_at])), result.low))


def _widened(result: Bounds, allowed: Tolerance, arg: Bounds) -> Bounds:
    relative, absolute, of_argument, _ = allowed
    if not (relative or absolute):
        return result

    def slack(end: Array) -> Array:
        error: Array = relative * np.abs(end) + absolute
        if of_argument:
            error += of_argument * np.minimum(np.maximum(-arg.low, arg.high), _BENDS_UNTIL)
        return np.where(np.isinf(end), 0, error)

    return replace(
        result, low=result.low - slack(result.low), high=result.high + slack(result.high)
    )


def _absolute(x: Bounds) -> Bounds:
    result = _monotonic(np.abs, x)
    if x.is_exact:
        return result
    return replace(result, low=np.where((x.low < 0) & (x.high > 0), 0, result.low))


def _comparison(function: Callable[[Array, Array], Array], x: Bounds, y: Bounds) -> Bounds:
    """A comparison is decided if its sides cannot meet, or if it is the same at all corners."""
    result = _monotonic(function, x, y).map(lambda array: array.astype(np.int64), DType.I32)
    if result.is_exact:
        return result
    in_doubt = _is_unknown(x) | _is_unknown(y)
    if function in (np.equal, np.not_equal):
        in_doubt = in_doubt | ((x.low <= y.high) & (y.low <= x.high) & _uncertain([x, y]))
    return replace(result, low=result.low * ~in_doubt, high=result.high | in_doubt)


def _where(condition: Bounds, x: Bounds, y: Bounds) -> Bounds:
    chosen = _comparison(np.not_equal, condition, Bounds.exactly(condition.dtype, np.zeros(1)))
    value = np.where(chosen.value, x.value, y.value)
    if chosen.is_exact and x.is_exact and y.is_exact:
        return Bounds.exactly(x.dtype, value)
    low = np.minimum(*(np.where(end, x.low, y.low) for end in (chosen.low, chosen.high)))
    high = np.maximum(*(np.where(end, x.high, y.high) for end in (chosen.low, chosen.high)))
    return forget(Bounds(x.dtype, value, low, high), (chosen.low < chosen.high) & (value != value))


def _shift_right(x: Array, y: Array) -> Array:
    if x.dtype.kind == "f":
        count = np.where(np.isnan(y), 0, np.clip(y, 0, 63)).astype(np.int32)
        return np.where(np.isnan(y), y, np.floor(np.ldexp(x, -count)))
    shifted: Array = x >> np.clip(y, 0, 63)
    return shifted


def _forget_overflow(op: str, args: Sequence[Bounds], result: Bounds) -> Bounds:
    """Corners that wrapped around 64 bits enclose nothing."""
    if result.is_exact or result.dtype is not DType.I64 or op in ("shr", "where"):
        return result
    rough = REFERENCES[op](*(arg.held_as(np.float64) for arg in args))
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


def _is_unknown(x: Bounds) -> Array:
    unknown: Array = ~(x.low <= x.high) & ~np.isnan(x.value)
    return unknown


_MONOTONIC: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "shr": _shift_right,
    "minimum": np.minimum,
    "maximum": np.maximum,
    "neg": np.negative,
    "relu": lambda x: np.maximum(x, 0),
    "round": np.rint,
    "sqrt": np.sqrt,
}
_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")

# Each op of the table, as a function of intervals that are in its working types.
REFERENCES: dict[str, Callable[..., Bounds]] = {
    **{op: partial(_monotonic, function) for op, function in _MONOTONIC.items()},
    **{op: partial(_comparison, getattr(np, op)) for op in _COMPARISONS},
    **{op: partial(_smooth, op) for op in SMOOTH},
    "abs": _absolute,
    "where": _where,
}

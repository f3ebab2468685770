"""Sums of products of intervals, for operands shaped [batch, m, k] and [batch, k, n]."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from aiesim.arrays import Array
from aiesim.dtypes import DType
from codegen.reference.bounds import Bounds, forget, wrap

ROUNDOFF = 2.0**-24  # of one f32 operation, relative to its result
_UNDERFLOW = 2.0**-149  # the same, for a result too small to be normal
_ROUNDINGS_PER_TERM = 4  # either operand's on its way to f32, the product's, and the reference's
_F32_MAX = float(np.finfo(np.float32).max)
_INTEGER_RUN = 1024  # as many i8 products as an f32 can sum exactly


def along_k(a: Bounds, b: Bounds, length: int) -> list[tuple[Bounds, Bounds]]:
    """Divides both operands into consecutive pieces of `length` along k."""

    def piece(span: slice) -> tuple[Bounds, Bounds]:
        return a.map(lambda array: array[:, :, span]), b.map(lambda array: array[:, span])

    return [piece(slice(start, start + length)) for start in range(0, a.value.shape[2], length)]


def float_sum(a: Bounds, b: Bounds, run: int, onto: Array | float = 0.0) -> Bounds:
    """Bounds every f32 sum that takes runs of `run` terms in turn, and each run in any order.

    An addition errs by at most 2^-24 of its result. Within a run, no result is larger than the
    sum of the runs before it plus the magnitudes of the run's own terms; `reach` adds these up.
    The sum may start from a number of magnitude `onto`, which is not part of what is returned.
    """
    terms = a.value.shape[2]
    shape = (*a.value.shape[:2], b.value.shape[2])
    exact = a.is_exact and b.is_exact
    centre, reach = np.zeros(shape), np.full(shape, onto, np.float32)
    value, spread = (centre, 0.0) if exact else (np.zeros(shape), np.zeros(shape))
    for index, (left, right) in enumerate(along_k(a, b, run)):
        if index:
            reach += np.abs(centre, dtype=np.float32) + (spread + onto)
        left, right = left.held_as(np.float32), right.held_as(np.float32)
        reach += _magnitude(left) @ _magnitude(right)
        left, right = left.held_as(np.float64), right.held_as(np.float64)
        centre += _middle(left) @ _middle(right)
        if not exact:
            value += left.value @ right.value
            spread += _spread(left, right)
    errors_of_errors = math.exp(min(3 * terms * ROUNDOFF, 50))
    radius = reach * ((min(run, terms) + _ROUNDINGS_PER_TERM) * ROUNDOFF * errors_of_errors)
    radius += spread + terms * _UNDERFLOW
    result = Bounds(DType.F32, value, centre - radius, centre + radius).held_as(np.float32)
    if reach.max() < _F32_MAX:
        return result
    return _with_special_values(a, b, value, result, in_range=reach < _F32_MAX)


def joined(parts: Sequence[Bounds]) -> Bounds:
    """Bounds every f32 sum of a few partial sums, in any order."""
    ends = zip(*((part.value, part.low, part.high) for part in parts), strict=True)
    terms = Bounds(DType.F32, *(np.stack(end, -1).reshape(1, -1, len(parts)) for end in ends))
    ones = Bounds.exactly(DType.F32, np.ones((1, len(parts), 1), np.float32))
    return float_sum(terms, ones, len(parts)).map(lambda a: a.reshape(parts[0].value.shape))


def integer_sum(a: Bounds, b: Bounds, accumulator: DType) -> Bounds:
    pieces = along_k(a, b, _INTEGER_RUN)
    value = _exact_product(pieces[0][0].value, pieces[0][1].value)
    for left, right in pieces[1:]:
        value += _exact_product(left.value, right.value)
    if a.is_exact and b.is_exact:
        return wrap(Bounds.exactly(DType.I64, value), accumulator)
    centre, spread, reach = np.zeros((3, *value.shape))
    for left, right in pieces:
        left, right = left.held_as(np.float64), right.held_as(np.float64)
        centre += _middle(left) @ _middle(right)
        spread += _spread(left, right)
        reach += _magnitude(left) @ _magnitude(right)
    # Middles are multiples of a half, so f64 holds all of this exactly while it is below 2^51.
    low, high = (centre - spread).astype(np.int64), (centre + spread).astype(np.int64)
    return wrap(forget(Bounds(DType.I64, value, low, high), reach >= 2.0**50), accumulator)


def _exact_product(a: Array, b: Array) -> Array:
    """`a @ b` modulo 2^64. BLAS is exact while every partial sum fits the float's significand."""
    a, b = (x if x.dtype.kind == "i" else x.astype(np.int16) for x in (a, b))
    a_most, b_most = (max(-int(x.min()), int(x.max())) for x in (a, b))
    for container, limit in ((np.float32, 2**24), (np.float64, 2**53)):
        if a_most * b_most * a.shape[2] <= limit:
            return np.asarray(a.astype(container) @ b.astype(container), np.int64)
    a, b = a.astype(np.int64), b.astype(np.int64)
    if a_most >= b_most:
        high, low = _exact_product(a >> 16, b), _exact_product(a & 0xFFFF, b)
    else:
        high, low = _exact_product(a, b >> 16), _exact_product(a, b & 0xFFFF)
    return np.asarray((high << 16) + low)


def _magnitude(x: Bounds) -> Array:
    magnitude: Array = np.abs(x.value) if x.is_exact else np.maximum(-x.low, x.high)
    return magnitude


def _middle(x: Bounds) -> Array:
    return x.value if x.is_exact else (x.low + x.high) / 2


def _spread(a: Bounds, b: Bounds) -> Array | float:
    """Tells how far the sum can be from that of the operands' middles."""
    spread: Array | float = 0.0
    if not a.is_exact:
        spread += (a.high - a.low) / 2 @ _magnitude(b)
    if not b.is_exact:
        spread += np.abs(_middle(a)) @ ((b.high - b.low) / 2)
    return spread


def _with_special_values(
    a: Bounds, b: Bounds, value: Array, result: Bounds, in_range: Array
) -> Bounds:
    """An operand's NaN or infinity decides a sum, unless a sign that it meets is in doubt.

    If its finite terms might overflow on the way, a sum can end as anything.
    """

    def in_doubt(x: Bounds) -> Array:
        one_sign = (x.low * x.high > 0) & np.isfinite(x.high - x.low)
        doubt: Array = ~((x.low == x.high) | one_sign)
        return doubt

    def on_either_side(left: Array, right: Array) -> Array:
        return np.asarray(left.any(axis=2, keepdims=True) | right.any(axis=1, keepdims=True))

    a, b = a.held_as(np.float32), b.held_as(np.float32)
    left, right = (np.nan_to_num(_magnitude(x), posinf=0) for x in (a, b))
    decided = ~np.isfinite(value) & (left @ right < _F32_MAX / 2)
    decided &= ~on_either_side(in_doubt(a), in_doubt(b))
    decided |= on_either_side(np.isnan(a.value), np.isnan(b.value))
    result = result.map(lambda array: np.where(decided, result.value, array))
    return forget(result, ~in_range & ~decided)

"""Intervals of values, and their conversion between types.

Rounding is monotonic, so rounding both ends of an interval encloses every rounded value in it.
An interval therefore grows only where a program is free: in the order of a float sum, and in the
last bits of a smooth function. Near a rounding boundary it holds the values on both sides.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from aiesim.arrays import Array, numpy_dtype
from aiesim.dtypes import DType, Rounding
from aiesim.program.kernels import Narrowing


@dataclass(frozen=True)
class Bounds:
    """What each element should be (`value`), and may be (`low` to `high`, both included).

    Where `value` is NaN the element must be NaN. Where only `low` or `high` is, nothing is known.
    """

    dtype: DType
    value: Array
    low: Array
    high: Array

    @staticmethod
    def exactly(dtype: DType, value: Array) -> Bounds:
        return Bounds(dtype, value, value, value)

    @property
    def is_exact(self) -> bool:
        return self.low is self.high

    @property
    def ends(self) -> tuple[Array, ...]:
        return (self.value,) if self.is_exact else (self.low, self.high)

    def map(self, function: Callable[[Array], Array], dtype: DType | None = None) -> Bounds:
        """Applies a function that only moves elements, or that never decreases."""
        if self.is_exact:
            return Bounds.exactly(dtype or self.dtype, function(self.value))
        return Bounds(dtype or self.dtype, *map(function, (self.value, self.low, self.high)))

    def held_as(self, container: type[np.generic] | np.dtype[np.generic]) -> Bounds:
        return self.map(lambda array: array.astype(container, copy=False))


def integer_range(dtype: DType) -> tuple[int, int]:
    least = 0 if dtype.startswith("u") else -(1 << dtype.bits - 1)
    return least, least + (1 << dtype.bits) - 1


def convert(source: Bounds, dtype: DType, narrowing: Narrowing) -> Bounds:
    """`source` as a `dtype`, held in float32 or int64 arrays."""
    if dtype.is_float:
        floats = source.held_as(np.float32)
        if dtype in (DType.F32, source.dtype):
            return floats.map(lambda array: array, dtype)
        return floats.map(lambda array: _narrow_float(array, dtype, narrowing.rounding), dtype)
    if source.dtype.is_float:
        source = _whole(source, narrowing.rounding)
    integers = source.held_as(np.int64)
    if source.dtype == dtype:
        return integers
    if narrowing.saturate:
        return integers.map(lambda array: np.clip(array, *integer_range(dtype)), dtype)
    return wrap(integers, dtype)


def wrap(source: Bounds, dtype: DType) -> Bounds:
    """Keeps the low bits of int64 values. An interval that this breaks becomes the whole range."""
    least, _ = integer_range(dtype)
    if dtype is DType.I64:
        return source.map(lambda array: array, dtype)
    wrapped = source.map(lambda array: ((array - least) & (2**dtype.bits - 1)) + least, dtype)
    if wrapped.is_exact:
        return wrapped
    width = wrapped.high - wrapped.low
    return forget(wrapped, (width < 0) | (width != source.high - source.low))


def forget(bounds: Bounds, where: Array) -> Bounds:
    """Allows any value of the type at some elements."""
    if not where.any():
        return bounds
    least, most = (np.nan, np.nan) if bounds.dtype.is_float else integer_range(bounds.dtype)
    value = np.where(where & (bounds.value != bounds.value), 0, bounds.value)
    low, high = np.where(where, least, bounds.low), np.where(where, most, bounds.high)
    return Bounds(bounds.dtype, value, low, high)


def _narrow_float(array: Array, dtype: DType, rounding: Rounding) -> Array:
    nearest = array.astype(numpy_dtype(dtype))
    if rounding == "floor":
        below = np.nextafter(nearest, np.array(-np.inf, nearest.dtype))
        nearest = np.where(nearest.astype(np.float32) > array, below, nearest)
    return nearest.astype(np.float32)


def _whole(source: Bounds, rounding: Rounding) -> Bounds:
    least, most = integer_range(DType.I64)

    def to_integer(array: Array) -> Array:
        whole = np.floor(array) if rounding == "floor" else np.rint(array)
        inside = np.where(np.abs(whole) < 2.0**63, whole, 0).astype(np.int64)
        return np.where(whole >= 2.0**63, most, np.where(whole <= -(2.0**63), least, inside))

    floats = source.held_as(np.float32)
    integers = floats.map(to_integer, DType.I64)
    if floats.is_exact:
        return integers
    return forget(integers, ~(floats.low <= floats.high) & ~np.isnan(floats.value))

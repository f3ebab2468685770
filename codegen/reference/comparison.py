"""Compares a tensor with its bounds, a block at a time."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from aiesim.arrays import Array
from codegen.reference.bounds import Bounds
from codegen.reference.evaluation import BlockIndex

_NEGLIGIBLE = 2.0**-100  # so that bounds around a zero, which allow for underflow, are not loose


class LooseElements(NamedTuple):
    """The elements whose bounds are too far apart to show a small error."""

    number: int = 0
    squared_errors: float = 0.0
    squared_values: float = 0.0

    @property
    def relative_error(self) -> float:
        """Gives the root mean square of their errors, over that of their values."""
        return math.sqrt(self.squared_errors / max(self.squared_values, _NEGLIGIBLE))


class Tally(NamedTuple):
    elements: int
    wrong: int
    loose: LooseElements
    not_numbers: int  # elements that should be NaN
    largest: tuple[float, float]  # error among those that are numbers, and the one allowed there
    first: tuple[tuple[int, ...], str] | None  # a wrong element's index, and what is wrong with it


def compare(result: Array, widest: float, block: BlockIndex, expected: Bounds) -> Tally:
    got = np.atleast_1d(result)[block].astype(expected.value.dtype, copy=False)
    expected = expected.map(lambda array: np.broadcast_to(array, got.shape))
    right = (expected.low <= got) & (got <= expected.high)
    not_numbers = 0
    if not right.all():
        unknown = np.isnan(expected.low) | np.isnan(expected.high)
        right |= np.where(np.isnan(expected.value), np.isnan(got), unknown)
        not_numbers = int(np.count_nonzero(np.isnan(expected.value)))
    error = np.abs(got - expected.value)
    if not np.isfinite(error.max()):
        error = np.where(np.isfinite(error), error, 0)
    worst = np.unravel_index(error.argmax(), got.shape)
    largest = float(error[worst]), _allowed(expected, worst, got[worst])
    loose = LooseElements() if expected.is_exact else _loose(expected, error, widest)
    wrong = got.size - int(np.count_nonzero(right))
    if not wrong:
        return Tally(got.size, 0, loose, not_numbers, largest, None)

    at = np.unravel_index(right.argmin(), got.shape)
    index = tuple((span.start or 0) + int(i) for span, i in zip(block, at, strict=False))
    problem = f"is {got[at]!s}, not {expected.value[at]!s}"
    if error[at]:
        problem += (
            f": off by {error[at]:.3g}, where {_allowed(expected, at, got[at]):.3g} is allowed"
        )
    return Tally(got.size, wrong, loose, not_numbers, largest, (index, problem))


def total(tallies: Iterable[Tally]) -> Tally:
    elements, wrong, loose, not_numbers, largest, firsts = zip(*tallies, strict=True)
    first = min(filter(None, firsts), default=None)
    all_loose = LooseElements(*map(sum, zip(*loose, strict=True)))
    return Tally(sum(elements), sum(wrong), all_loose, sum(not_numbers), max(largest), first)


def _allowed(expected: Bounds, at: tuple[np.intp, ...], got: Array | float) -> float:
    """Tells how far an element may be from its value, on the side where it lies."""
    end = expected.low if got < expected.value[at] else expected.high
    return abs(float(end[at]) - float(expected.value[at]))


def _loose(expected: Bounds, error: Array, widest: float) -> LooseElements:
    """Gives the elements whose bounds span more than `widest` times the block's mean magnitude."""
    size = np.abs(expected.value, dtype=np.float32)
    finite = np.isfinite(size)  # NaN and infinity are checked exactly
    typical = np.sum(size, where=finite) / max(np.count_nonzero(finite), 1)
    width = np.subtract(expected.high, expected.low, dtype=np.float32)
    allowed = max(widest * typical, _NEGLIGIBLE)
    where = finite & ~(width <= allowed)
    squares = (float(np.square(each[where], dtype=np.float64).sum()) for each in (error, size))
    return LooseElements(int(np.count_nonzero(where)), *squares)

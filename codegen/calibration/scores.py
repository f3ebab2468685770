"""How well predictions match measurements."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

from codegen.calibration.measurements import AnyMeasurement, Gemm, Measurement

CLEARLY_APART = 1.1  # the ratio of two measured times beyond which their order counts


class Comparison(NamedTuple):
    row: AnyMeasurement
    measured: float
    predicted: float

    @property
    def error_percent(self) -> float:
        return 100 * (self.predicted / self.measured - 1)


class PairOrder(NamedTuple):
    right: int
    pairs: int


def mean_error_percent(comparisons: Sequence[Comparison]) -> float:
    return fmean(abs(each.error_percent) for each in comparisons)


def pair_order(comparisons: Sequence[Comparison]) -> PairOrder:
    """Counts the pairs of designs for one problem that measure apart, and those in order."""
    by_time = sorted(comparisons, key=lambda each: each.measured)
    verdicts = [
        fast.predicted < slow.predicted
        for fast, slow in combinations(by_time, 2)
        if _same_problem(fast.row, slow.row) and slow.measured > CLEARLY_APART * fast.measured
    ]
    return PairOrder(sum(verdicts), len(verdicts))


def by_machine(comparisons: Sequence[Comparison]) -> dict[str, list[Comparison]]:
    groups: dict[str, list[Comparison]] = {}
    for each in comparisons:
        groups.setdefault(each.row.machine, []).append(each)
    return groups


def _same_problem(first: Measurement, second: Measurement) -> bool:
    keys = ("machine", "m", "k", "n", "in_dtype", "out_dtype")
    are_matmuls = isinstance(first, Gemm) and isinstance(second, Gemm)
    return are_matmuls and all(vars(first)[key] == vars(second)[key] for key in keys)

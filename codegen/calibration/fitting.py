"""Fitting constants to measurements, and cross-validating the fit.

Programs are generated once and timed again under other constants. The search times an excerpt of
each, scaled to the whole program at a point nearby; what is reported times the whole.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import count
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from aiesim.device.loading import fingerprint
from aiesim.device.model import Device
from aiesim.device.timing import Calibration, Coverage, Fitted
from aiesim.errors import RefusedError
from aiesim.program.switching import dispatch_us
from aiesim.report.accuracy import WORKS, dtypes_in
from codegen.calibration.constants import (
    OTHER_STARTS,
    SPARE_MEASUREMENTS,
    before_calibration,
    constants_to_fit,
    value_of,
    with_values,
)
from codegen.calibration.designs import (
    array_timer,
    excerpt_key,
    prediction,
    program_of,
    undispatched,
)
from codegen.calibration.measurements import AnyMeasurement, Gemm, Operator, TimedDesign
from codegen.calibration.scores import Comparison, mean_error_percent
from codegen.calibration.solver import NOISE, Vector, loss, minimise, nearby

Progress = Callable[[float], None]
Grouping = Callable[[AnyMeasurement], Hashable]

BY_GROUP: Grouping = attrgetter("group")
MOST_FOLDS = 16

_ROUNDS = 2  # of scaling the excerpts and searching
_SIGNIFICANT_DIGITS = 3
_EXPECTED_EVALUATIONS = 200  # for the progress bar
_TRACE_WEIGHT = 0.5  # A trace is of someone's kernel, and only perhaps of this machine's.


class Fold(NamedTuple):
    """Some rows, as they are predicted by constants that were fitted without them."""

    constants: dict[str, float]
    comparisons: list[Comparison]


def is_timed(row: AnyMeasurement) -> bool:
    """Tells whether the host timed a row, which it does not for a trace of one kernel."""
    return isinstance(row, Gemm | Operator | TimedDesign)


def calibrate(
    rows: Sequence[AnyMeasurement],
    device: Device,
    progress: Progress = lambda _: None,
    *,
    cross_validated: bool = False,
) -> Device:
    """Fits a device's constants to the rows, and records their error in it."""
    fitter = Fitter(rows, device, progress)
    return fitter.calibrated(fitter.folds() if cross_validated else [])


def cross_validate(
    rows: Sequence[AnyMeasurement], device: Device, progress: Progress = lambda _: None
) -> list[Comparison]:
    """Predict each tile shape, or operator, with constants fitted to the other rows alone."""
    if not (folds := Fitter(rows, device, progress).folds()):
        raise RefusedError(
            "cross-validation needs measurements of at least two tile shapes, or two operators"
        )
    return [each for fold in folds for each in fold.comparisons]


class Fitter:
    """Works on the logarithms of the constants, which keeps them positive and alike in scale."""

    def __init__(
        self, rows: Sequence[AnyMeasurement], device: Device, progress: Progress = lambda _: None
    ) -> None:
        self.rows, self.timed = list(rows), [row for row in rows if is_timed(row)]
        self.scored = self.timed or self.rows  # whose error is reported
        self.constants = constants_to_fit(device, rows)
        if not self.constants:
            raise RefusedError(
                f"calibration needs more than {SPARE_MEASUREMENTS} measurements, not {len(rows)}"
            )
        self.name, self.progress = rows[0].machine or device.name, progress
        self.shares_done = (1 - 1 / (1 + done / _EXPECTED_EVALUATIONS) ** 3 for done in count())
        self.start = before_calibration(device)
        self.least = np.array([each.coordinate(each.least) for each in self.constants])
        self.most = np.array([each.coordinate(each.most) for each in self.constants])
        self.origin = self._point(self.start)
        self.pull = np.array([NOISE / each.spread for each in self.constants])
        self.program = cache(partial(program_of, device=self.start))
        self.whole = cache(lambda row, device: prediction(row, self.program(row), device))
        alike = {excerpt_key(row, device): row for row in self.timed}
        timers = {key: array_timer(self.program(row, excerpt=True)) for key, row in alike.items()}
        self.excerpt_us = {row: timers[excerpt_key(row, device)] for row in self.timed}
        # Searches share these, since what has been simulated at a point costs nothing again.
        self.reached = [self._point(with_values(self.start, each)) for each in ({}, *OTHER_STARTS)]
        self.slopes_taken_at: list[Vector] = []
        self.scaled_at: list[Vector] = []

    def calibrated(self, folds: Sequence[Fold]) -> Device:
        point = self._search(self.rows)
        point = self._improve(self.rows, point, scaled_at=point)
        fitted = with_values(self.start, self._rounded(point))
        comparisons = self._compare(self.scored, fitted)
        held_out = [each for fold in folds for each in fold.comparisons]
        calibration = Calibration(
            machine=self.name,
            measurements=len(comparisons),
            mean_error_percent=round(mean_error_percent(comparisons), 3),
            fingerprint=fingerprint(fitted),
            fitted=tuple(Fitted(c.key, value_of(self.start, c.key)) for c in self.constants),
            coverage=self._coverage(held_out),
        )
        return replace(fitted, calibration=calibration)

    def folds(self, grouping: Grouping = BY_GROUP, most: int = MOST_FOLDS) -> list[Fold]:
        """Leaves out each group of rows in turn, or several at once if there are many."""
        groups = list(dict.fromkeys(map(grouping, self.scored)))
        folds = []
        for first in range(min(len(groups), most) if len(groups) > 1 else 0):
            left_out = [row for row in self.scored if grouping(row) in groups[first::most]]
            point = self._search([row for row in self.rows if row not in left_out])
            constants = self._rounded(point)
            device = with_values(self.start, constants)
            folds.append(Fold(constants, self._compare(left_out, device)))
        return folds

    def _search(self, rows: Sequence[AnyMeasurement]) -> Vector:
        """It sets out from whichever point reached so far suits these rows best."""
        scaled_at = self.scaled_at[-1] if self.scaled_at else self.origin
        residuals = self._residuals(rows, scaled_at)
        point = min(self.reached, key=lambda each: loss(residuals(each)))
        for _ in range(_ROUNDS):
            point = self._improve(rows, point, nearby(point, self.scaled_at))
        self.reached.append(point)
        return point

    def _improve(self, rows: Sequence[AnyMeasurement], point: Vector, scaled_at: Vector) -> Vector:
        residuals = self._residuals(rows, scaled_at)
        return minimise(residuals, point, self.least, self.most, self.slopes_taken_at)

    def _compare(self, rows: Sequence[AnyMeasurement], device: Device) -> list[Comparison]:
        return [Comparison(row, row.measured, self.whole(row, device)) for row in rows]

    def _residuals(self, rows: Sequence[AnyMeasurement], at: Vector) -> Callable[[Vector], Vector]:
        """Makes the function to minimise: each row's error, and each constant's drift."""
        timed, traces = [r for r in rows if is_timed(r)], [r for r in rows if not is_timed(r)]
        anchor = undispatched(self._device(at))
        scales = [self.whole(row, anchor) / self.excerpt_us[row](anchor) for row in timed]

        def residuals(point: Vector) -> Vector:
            self.progress(next(self.shares_done))
            device = self._device(point)
            array = undispatched(device)
            kernels = replace(anchor, timing=replace(anchor.timing, kernel=device.timing.kernel))
            times = [
                dispatch_us(self.program(row), device) + scale * self.excerpt_us[row](array)
                for row, scale in zip(timed, scales, strict=True)
            ]
            errors = np.log([time / row.measured for row, time in zip(timed, times, strict=True)])
            misses = np.log([self.whole(row, kernels) / row.measured for row in traces])
            pulls = self.pull * (point - self.origin)
            return np.concatenate([errors, _TRACE_WEIGHT * misses, pulls])

        return residuals

    def _point(self, device: Device) -> Vector:
        return np.array([each.coordinate(value_of(device, each.key)) for each in self.constants])

    def _values(self, point: Vector) -> dict[str, float]:
        return {c.key: c.value(at) for c, at in zip(self.constants, point.tolist(), strict=True)}

    def _rounded(self, point: Vector) -> dict[str, float]:
        values = self._values(point)
        return {key: float(f"{round(values[key], 4):.{_SIGNIFICANT_DIGITS}g}") for key in values}

    def _device(self, point: Vector) -> Device:
        return with_values(self.start, self._values(point))

    def _coverage(self, held_out: list[Comparison]) -> tuple[Coverage, ...]:
        coverage = []
        for work in WORKS:
            found = {row: dtypes_in(self.program(row), work) for row in self.timed}
            errors = [each for each in held_out if found.get(each.row)]
            error = round(mean_error_percent(errors), 3) if errors else None
            if dtypes := tuple(sorted(set().union(*found.values()))):
                count = sum(bool(found[row]) for row in self.timed)
                coverage.append(Coverage(work, dtypes, count, error))
        return tuple(coverage)

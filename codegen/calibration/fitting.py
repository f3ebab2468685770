"""Fitting constants to measured matmuls.

Programs are generated once and timed again under other constants. The search times an excerpt of
each, scaled to the whole program at the last point reached; what is reported times the whole.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import count

import numpy as np

from aiesim.device.loading import fingerprint
from aiesim.device.model import Device
from aiesim.device.timing import Calibration, Fitted
from aiesim.errors import RefusedError
from codegen.calibration.constants import (
    SPARE_MEASUREMENTS,
    before_calibration,
    constants_to_fit,
    value_of,
    with_values,
)
from codegen.calibration.designs import array_us, excerpt_sizes, gemm_program, predicted_us
from codegen.calibration.measurements import Gemm
from codegen.calibration.scores import Comparison, mean_error_percent
from codegen.calibration.solver import NOISE, Vector, minimise

_ROUNDS = 2  # of scaling the excerpts and searching
_SIGNIFICANT_DIGITS = 3
_EVALUATIONS_OF_A_FIT = 80  # about, for the progress bar


def calibrate(
    gemms: Sequence[Gemm], device: Device, progress: Callable[[float], None] = lambda _: None
) -> Device:
    """The device with fitted constants and their measured error."""
    fitter = _Fitter(gemms, device, progress, expected_evaluations=_EVALUATIONS_OF_A_FIT)
    fitted = fitter.fit(gemms)
    comparisons = fitter.compare(gemms, fitted)
    calibration = Calibration(
        machine=gemms[0].machine or device.name,
        measurements=len(gemms),
        mean_error_percent=round(mean_error_percent(comparisons), 3),
        fingerprint=fingerprint(fitted),
        fitted=tuple(Fitted(key, value_of(fitter.start, key)) for key in fitter.keys),
    )
    return replace(fitted, calibration=calibration)


def cross_validate(
    gemms: Sequence[Gemm], device: Device, progress: Callable[[float], None] = lambda _: None
) -> list[Comparison]:
    """Predict each tile shape with constants fitted, from the start, to the other shapes alone."""
    tiles = list(dict.fromkeys(gemm.tile for gemm in gemms))
    if len(tiles) < 2:
        raise RefusedError("cross-validation needs measurements of at least two tile shapes")
    fitter = _Fitter(gemms, device, progress, _EVALUATIONS_OF_A_FIT * len(tiles))
    comparisons = []
    visited: list[Vector] = []
    for tile in tiles:
        fitted = fitter.fit([gemm for gemm in gemms if gemm.tile != tile], visited)
        comparisons += fitter.compare([gemm for gemm in gemms if gemm.tile == tile], fitted)
    return comparisons


class _Fitter:
    """Works on the logarithms of the constants, which keeps them positive and alike in scale."""

    def __init__(
        self,
        gemms: Sequence[Gemm],
        device: Device,
        progress: Callable[[float], None],
        expected_evaluations: int,
    ) -> None:
        constants = constants_to_fit(device, len(gemms))
        if not constants:
            raise RefusedError(
                f"calibration needs more than {SPARE_MEASUREMENTS} measurements, not {len(gemms)}"
            )
        self.progress = progress
        self.shares_done = (min(0.99, done / expected_evaluations) for done in count())
        self.start = before_calibration(device)
        self.keys = [each.key for each in constants]
        self.least = np.log([each.least for each in constants])
        self.most = np.log([each.most for each in constants])
        starts = [np.clip(value_of(self.start, c.key), c.least, c.most) for c in constants]
        self.origin = np.log(starts)
        self.pull = np.array([NOISE / each.spread for each in constants])
        self.program = cache(partial(gemm_program, device=self.start))
        self.whole_us = cache(lambda row, device: predicted_us(self.program(row), device))
        self.excerpt_us = cache(
            lambda row, device: array_us(self.program(row, excerpt=True), device)
        )

    def fit(self, gemms: Sequence[Gemm], visited: list[Vector] | None = None) -> Device:
        point = self.origin
        for _ in range(_ROUNDS):
            residuals = self._residuals_near(point, gemms)
            point = minimise(residuals, point, self.least, self.most, visited)
        rounded = [float(f"{value:.{_SIGNIFICANT_DIGITS}g}") for value in np.exp(point)]
        return with_values(self.start, dict(zip(self.keys, rounded, strict=True)))

    def compare(self, gemms: Sequence[Gemm], device: Device) -> list[Comparison]:
        return [Comparison(gemm, gemm.time_us, self.whole_us(gemm, device)) for gemm in gemms]

    def _residuals_near(self, anchor: Vector, gemms: Sequence[Gemm]) -> Callable[[Vector], Vector]:
        """Each row's relative error, and then a weak pull of each constant towards its start."""
        measured = np.array([gemm.time_us for gemm in gemms])
        # Rows that differ in m alone mostly have the same excerpt, which is then timed once.
        excerpts = [replace(gemm, time_us=1, m=excerpt_sizes(gemm)[0]) for gemm in gemms]

        def excerpts_us(point: Vector) -> Vector:
            device = self._undispatched(point)
            return np.array([self.excerpt_us(excerpt, device) for excerpt in excerpts])

        wholes_us = [self.whole_us(gemm, self._undispatched(anchor)) for gemm in gemms]
        scale = np.array(wholes_us) / excerpts_us(anchor)

        def residuals(point: Vector) -> Vector:
            self.progress(next(self.shares_done))
            predicted = self._device(point).timing.host.dispatch_us + scale * excerpts_us(point)
            return np.concatenate([np.log(predicted / measured), self.pull * (point - self.origin)])

        return residuals

    def _device(self, point: Vector) -> Device:
        return with_values(self.start, dict(zip(self.keys, np.exp(point).tolist(), strict=True)))

    def _undispatched(self, point: Vector) -> Device:
        return with_values(self._device(point), {"timing.host.dispatch_us": 0})

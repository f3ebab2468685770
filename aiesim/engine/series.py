"""Joins the series that each stage plotted, in its own bins, into those of the whole run."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aiesim.engine.tables import BINS, SERIES
from aiesim.report.model import Series


class StageSeries(NamedTuple):
    """The first bin starts with the stage."""

    bins: NDArray[np.int64]
    bin_bits: int


def joined(stages: Iterable[tuple[int, StageSeries]], cycles: int) -> Series:
    """Shares each bin of a stage, which comes after its first cycle, among those that it meets."""
    width = 1 << (cycles // BINS).bit_length()
    total = np.zeros((SERIES, -(-cycles // width)), np.int64)
    edges = np.arange(total.shape[1] + 1) * width
    for start, (bins, bits) in stages:
        place = np.clip((edges - start) / (1 << bits), 0, BINS)
        whole = np.minimum(place.astype(np.int64), BINS - 1)
        before = (bins.cumsum(axis=1) - bins)[:, whole]
        total += np.diff(before + (bins[:, whole] * (place - whole)).astype(np.int64))
    return Series(width, *map(tuple, total.tolist()))

"""Bandwidth and load over the array's time."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from aiesim.report.model import Report
from visualizations import palette
from visualizations.text import time_unit

_MOST_MARKED_STAGES = 24

SPREADING = (
    "Bytes are spread evenly over a transfer and its wait for DRAM, "
    "so a bin can exceed DRAM's peak bandwidth."
)


@dataclass(frozen=True)
class Curve:
    name: str
    colour: str
    values: list[float]  # one for each bin


@dataclass(frozen=True)
class Panel:
    title: str
    curves: list[Curve]

    @property
    def key(self) -> dict[str, str]:
        return {curve.name: curve.colour for curve in self.curves}

    @property
    def highest(self) -> float:
        return max((value for curve in self.curves for value in curve.values), default=0) or 1


@dataclass(frozen=True)
class Timeline:
    unit: str
    edges: list[float]  # of the bins
    stage_starts: list[tuple[float, str]]  # empty for a single stage, or too many to tell apart
    panels: list[Panel]


def timeline(report: Report) -> Timeline:
    series, clock_mhz = report.series, report.device.clock_mhz
    unit, scale = time_unit(report.cycles / clock_mhz)
    edges = [*range(0, report.cycles, max(series.bin_cycles, 1)), report.cycles]
    widths = [stop - start for start, stop in pairwise(edges)]

    def curve(name: str, colour: str, bins: Sequence[int], factor: float) -> Curve:
        rates = [amount / width * factor for amount, width in zip(bins, widths, strict=False)]
        return Curve(name, colour, rates)

    gb_per_s = clock_mhz / 1e3
    dram = [
        curve("read", palette.BLUE, series.dram_read_bytes, gb_per_s),
        curve("written", palette.ORANGE, series.dram_write_bytes, gb_per_s),
    ]
    on_chip = [curve("L1", palette.BLUE, series.l1_bytes, gb_per_s)]
    if any(series.l2_bytes):
        on_chip.append(curve("L2", palette.ORANGE, series.l2_bytes, gb_per_s))
    # A bin's cycles are rounded, which must not make more cores busy than there are.
    cores = len({each.tile for each in report.activity if each.kind == "core"})
    cycles = [min(n, cores * w) for n, w in zip(series.core_busy_cycles, widths, strict=False)]
    busy = [curve("busy", palette.GREEN, cycles, 1)]
    starts = [(stage.start_cycle / clock_mhz / scale, stage.name) for stage in report.stages]
    return Timeline(
        unit,
        [edge / clock_mhz / scale for edge in edges],
        starts if 1 < len(starts) <= _MOST_MARKED_STAGES else [],
        [Panel("DRAM, GB/s", dram), Panel("Tile memory DMA, GB/s", on_chip), Panel("Cores", busy)],
    )

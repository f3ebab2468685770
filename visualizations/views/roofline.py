"""The run under its roofline, in MACs a cycle against MACs for each DRAM byte."""

from dataclasses import dataclass
from math import ceil, floor, log10

from aiesim.report.model import Report

X_LABEL = "MACs for each DRAM byte"
Y_LABEL = "MACs a cycle"

Point = tuple[float, float]


@dataclass(frozen=True)
class RooflineChart:
    run: Point
    roof: tuple[Point, Point, Point]  # the foot of the slope, the ridge, the end of the flat
    x_decades: range
    y_decades: range
    compute_label: str
    dram_label: str
    run_label: str


def roofline_chart(report: Report) -> RooflineChart | None:
    """None for a run with no MACs or no DRAM traffic, which has no place on these axes."""
    limits = report.roofline
    peak, slope = limits.peak_macs_per_cycle, limits.dram_bytes_per_cycle
    intensity = limits.macs_per_dram_byte
    if not (report.macs and report.cycles and peak and slope and intensity):
        return None
    rate, ridge = report.macs / report.cycles, peak / slope
    x_decades = _decades(min(intensity, ridge) / 2, max(intensity, ridge) * 3)
    left, right = 10.0 ** x_decades[0], 10.0 ** x_decades[-1]
    return RooflineChart(
        run=(intensity, rate),
        roof=((left, left * slope), (ridge, peak), (right, peak)),
        x_decades=x_decades,
        y_decades=_decades(min(rate / 2, left * slope), peak * 1.5),
        compute_label=f"the cores' peak: {peak:,.0f} MACs a cycle",
        dram_label=f"DRAM: {slope * report.device.clock_mhz / 1e3:.3g} GB/s",
        run_label=f"this run: {rate / min(peak, intensity * slope):.0%} of the roof",
    )


def _decades(low: float, high: float) -> range:
    return range(floor(log10(low)), ceil(log10(high)) + 1)

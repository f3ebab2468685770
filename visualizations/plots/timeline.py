"""Bandwidth and load over time."""

from matplotlib.figure import Figure

from aiesim.report.model import Report
from visualizations import palette
from visualizations.plots.canvas import LITERAL, Canvas, label_axes
from visualizations.text import shorten
from visualizations.views.timeline import SPREADING, timeline


def plot_timeline(report: Report) -> Figure:
    """DRAM bandwidth, the tiles' DMA bandwidth and the busy cores, over the array's time."""
    chart = timeline(report)
    subtitle = f"Means over equal bins. {SPREADING}"
    canvas = Canvas.sized(9, 6, f"Timeline on {report.device.name}", subtitle)
    for row, panel in enumerate(chart.panels):
        axes = canvas.panel(0.8, 1.0 + 1.55 * row, 7.3, 1.25)
        for curve in panel.curves:
            axes.stairs(
                curve.values, chart.edges, color=curve.colour, label=curve.name, baseline=None
            )
        axes.set(xlim=(0, chart.edges[-1] or 1), ylim=(0, panel.highest * 1.08))
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
        label_axes(axes, y=panel.title)
        for start, name in chart.stage_starts:
            axes.axvline(start, color=palette.MUTED, linewidth=0.6, linestyle=":")
            if row == 0:
                axes.text(start, panel.highest * 1.12, shorten(name, 16), size=8, **LITERAL)
    label_axes(axes, f"array time, {chart.unit}", panel.title)
    return canvas

"""The run under its roofline."""

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, StrMethodFormatter

from aiesim.errors import RefusedError
from aiesim.report.model import Report
from visualizations import palette
from visualizations.plots.canvas import Canvas, label_axes
from visualizations.views.roofline import X_LABEL, Y_LABEL, roofline_chart


def plot_roofline(report: Report) -> Figure:
    """Plots the run's useful MACs a cycle, under the limits of its cores and of DRAM."""
    chart = roofline_chart(report)
    if chart is None:
        raise RefusedError("a roofline needs a run with MACs and DRAM traffic")
    canvas = Canvas.sized(7, 4.6, f"Roofline on {report.device.name}", "Dispatch is left out.")
    axes = canvas.panel(0.9, 0.8, 5.7, 3.15)
    foot, ridge, end = chart.roof
    axes.loglog(*zip(ridge, end, strict=True), color=palette.GREEN, label=chart.compute_label)
    axes.loglog(*zip(foot, ridge, strict=True), color=palette.RED, label=chart.dram_label)
    axes.loglog(*chart.run, "o", color=palette.BLUE, label=chart.run_label)
    axes.set(xlim=(foot[0], end[0]), ylim=(10.0 ** chart.y_decades[0], 10.0 ** chart.y_decades[-1]))
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
        axis.set_minor_locator(NullLocator())
    axes.grid(color=palette.EMPTY)
    axes.legend(loc="lower right", frameon=False, fontsize=8)
    label_axes(axes, X_LABEL, Y_LABEL)
    return canvas

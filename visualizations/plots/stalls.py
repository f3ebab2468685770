"""The stall breakdown."""

from math import ceil

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from aiesim.report.model import Report
from visualizations.plots.canvas import Canvas, chosen_stages
from visualizations.views.stalls import Split, group_splits, reason_colours, reason_key

KEY_COLUMNS = 5


def plot_stalls(report: Report, stage: int | None = None) -> Figure:
    """Plots how long each kind of unit is busy and why it waits, by default over the whole run."""
    chosen_stages(report, stage)
    splits = group_splits(report, stage)
    colours = reason_colours(splits)
    key = reason_key(colours)
    depth = 0.34 * max(len(splits), 1)
    canvas = Canvas.sized(
        9,
        1.3 + depth + 0.2 * ceil(len(key) / KEY_COLUMNS),
        f"Stalls on {report.device.name}",
        "Where the cycles go, as a mean over each kind of unit.",
    )
    draw_splits(canvas.panel(1.5, 0.8, 7.1, depth), splits, colours)
    if key:
        canvas.key(key, KEY_COLUMNS)
    return canvas


def draw_splits(axes: Axes, splits: list[Split], colours: dict[str, str]) -> None:
    for row, split in enumerate(splits):
        left = 0.0
        for reason, share in split.shares.items():
            axes.barh(row, share, 0.72, left, color=colours[reason], edgecolor="white", lw=0.5)
            left += share
    axes.set_yticks(range(len(splits)), [split.name for split in splits])
    axes.set(xlim=(0, 1), ylim=(max(len(splits), 1) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))

"""Predicted against measured."""

from collections.abc import Mapping, Sequence
from itertools import cycle

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

from visualizations import palette
from visualizations.plots.canvas import Canvas, label_axes

_COLOURS = (
    palette.BLUE,
    palette.ORANGE,
    palette.GREEN,
    palette.PURPLE,
    palette.RED,
    *palette.TENSORS,
)
_BAND = 1.1
_PANEL_INCHES = 4.0

Points = Mapping[str, Sequence[tuple[float, float]]]  # (measured, predicted), by machine


def plot_accuracy(panels: Mapping[str, Points]) -> Figure:
    """Plots predictions against measurements, with a panel for each quantity."""
    pitch = _PANEL_INCHES + 1.1
    subtitle = f"The band is {_BAND - 1:.0%} either way."
    canvas = Canvas.sized(pitch * len(panels) + 0.3, 5.8, "Predicted against measured", subtitle)
    machines = dict.fromkeys(machine for points in panels.values() for machine in points)
    colours = dict(zip(machines, cycle(_COLOURS)))
    for index, (quantity, points) in enumerate(panels.items()):
        axes = canvas.panel(1.0 + index * pitch, 0.8, _PANEL_INCHES, _PANEL_INCHES)
        values = [value for pairs in points.values() for pair in pairs for value in pair]
        ends = (min(values) / 1.3, max(values) * 1.3)
        below, above = [end / _BAND for end in ends], [end * _BAND for end in ends]
        axes.fill_between(ends, below, above, color=palette.EMPTY)
        axes.loglog(ends, ends, color=palette.RULE)
        for machine, pairs in points.items():
            axes.plot(*zip(*pairs, strict=True), "o", color=colours[machine], ms=4, alpha=0.8)
        axes.set(xlim=ends, ylim=ends)
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
            axis.set_minor_locator(NullLocator())
        label_axes(axes, f"measured {quantity}", f"predicted {quantity}")
    canvas.key(colours, columns=2 * len(panels))
    return canvas

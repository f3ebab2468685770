"""A sweep's plots: the Pareto front, and the effect of each key."""

from collections.abc import Callable
from math import ceil
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from visualizations import palette
from visualizations.plots.canvas import LITERAL, Canvas, label_axes
from visualizations.text import duration, shorten
from visualizations.views.sweep import SweepPoint, SweepResults, read_results

MAX_NAMED = 12  # points on the front, or values of a key
PANELS_ACROSS = 3
LEAST_SPAN = 0.05  # of its values. A shorter axis would magnify noise, and repeat its labels.
LOG_RATIO = 8  # an axis whose values span more than this is logarithmic


def plot_pareto(results: str | Path) -> Figure:
    """Plots the Pareto front of a sweep's results.csv, or its folder, on its first two axes."""
    sweep = read_results(Path(results))
    up, across, *more = sweep.axes
    placed = [each for each in sweep.ran if each.costs]
    unique = {each.costs: each for each in placed[::-1] if each.pareto}
    front = [unique[costs] for costs in sorted(unique, reverse=True)]
    named = front[:: -ceil(len(front) / MAX_NAMED) or 1]  # from the best on the first axis
    title = " against ".join(axis.name for axis in sweep.axes)
    canvas = Canvas.sized(8, 5.2 + 0.2 * len(named), title[0].upper() + title[1:], sweep.coverage)
    axes = canvas.panel(1.0, 0.85, 6.6, 3.5)
    axes.plot(*_costs(placed), "o", color=palette.STACK, markersize=4)
    style = "o" if more else "o-"  # A front of more than two axes is no line in this plane.
    axes.plot(*_costs(front), style, color=palette.BLUE, markersize=6, drawstyle="steps-post")
    listed = f"{len(named)} of the front's {len(front)} points" if named != front else "The front"
    heading = f"{listed}, by {', '.join(sweep.values)}:"
    canvas.write(0.3, 5.0, heading, color=palette.MUTED)
    for number, point in enumerate(named, 1):
        place = point.costs[1], point.costs[0]
        axes.annotate(str(number), place, (5, 4), textcoords="offset points", size=8)
        costs = ", ".join(a.spell(cost) for a, cost in zip(sweep.axes, point.costs, strict=True))
        canvas.write(0.3, 5.0 + 0.2 * number, f"{number}.  {costs}", size=8)
        left = 2.2 + 0.7 * len(more)
        canvas.write(left, 5.0 + 0.2 * number, ",  ".join(point.values.values()), size=8)
    _upright_axis(axes, _costs(placed)[1], up.spell)
    if _spans_widely(_costs(placed)[0]):
        axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: across.spell(value)))
    label_axes(axes, across.heading, up.heading)
    return canvas


def plot_effects(results: str | Path) -> Figure:
    """Plots time against each varied key, for a sweep's results.csv or its folder."""
    sweep = read_results(Path(results))
    across = max(1, min(len(sweep.values), PANELS_ACROSS))
    canvas = Canvas.sized(
        max(0.3 + 4.2 * across, 7.5),
        0.9 + 3.5 * ceil(len(sweep.values) / across),
        "The effect of each key",
        f"{sweep.coverage} Grey lines hold the other keys still; blue is the best.",
    )
    width = (canvas.get_figwidth() - 0.3) / across
    for index, key in enumerate(sweep.values):
        axes = canvas.panel(
            1.0 + width * (index % across), 0.9 + 3.5 * (index // across), width - 1, 2.5
        )
        _draw_effect(axes, sweep, key)
        _upright_axis(axes, [point.time_us for point in sweep.ran], duration)
        label_axes(axes, key)
    return canvas


def _draw_effect(axes: Axes, sweep: SweepResults, key: str) -> None:
    places = {value: place for place, value in enumerate(sweep.values[key])}
    lines: dict[tuple[str, ...], list[tuple[int, float]]] = {}
    best: dict[int, float] = {}
    for point in sweep.ran:
        place = places[point.values[key]]
        others = tuple(value for other, value in point.values.items() if other != key)
        lines.setdefault(others, []).append((place, point.time_us))
        best[place] = min(point.time_us, best.get(place, point.time_us))
    dots = [dot for line in lines.values() for dot in line]
    axes.add_collection(LineCollection(list(lines.values()), colors=palette.RULE, linewidths=0.8))
    axes.plot([x for x, _ in dots], [y for _, y in dots], "o", color=palette.STACK, markersize=3)
    axes.plot(sorted(best), [best[place] for place in sorted(best)], "o-", color=palette.BLUE)
    named = list(places)[:: ceil(len(places) / MAX_NAMED) or 1]
    labels = [shorten(value, 24) for value in named]
    angle, align = (25, "right") if sum(map(len, labels)) > 32 else (0, "center")
    axes.set_xticks([places[value] for value in named], labels, rotation=angle, ha=align, **LITERAL)
    axes.set_xlim(-0.4, len(places) - 0.4)


def _costs(points: list[SweepPoint]) -> tuple[list[float], list[float]]:
    return [point.costs[1] for point in points], [point.costs[0] for point in points]


def _spans_widely(values: list[float]) -> bool:
    return 0 < min(values, default=0) * LOG_RATIO < max(values, default=0)


def _upright_axis(axes: Axes, values: list[float], spell: Callable[[float], str]) -> None:
    if _spans_widely(values):
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_minor_locator(NullLocator())
    elif values and max(values) - min(values) < LEAST_SPAN * max(values):
        axes.set_ylim(min(values) * (1 - LEAST_SPAN), max(values) * (1 + LEAST_SPAN))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: spell(value)))
    axes.grid(axis="y", color=palette.EMPTY)

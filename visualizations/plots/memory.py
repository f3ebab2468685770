"""memory.png: each tile's address map, with its banks."""

from math import ceil

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from aiesim.report.model import Report
from visualizations import palette
from visualizations.plots.canvas import DPI, LITERAL, Canvas, chosen_stages
from visualizations.text import shorten
from visualizations.views.memory import MemoryMap, key, memory_maps, owner_colours

MAX_MAPS = 40
KEY_COLUMNS = 5

# In inches.
WIDTH = 10.0
BAR = 9.4
BAR_HEIGHT = 0.42
PITCH = 1.05
CHARACTER = 0.06


def plot_memory(report: Report, stage: int | None = None) -> Figure:
    """Plots the address map of each tile. Tiles that are laid out alike share a bar."""
    stages, omission = chosen_stages(report, stage)
    maps = [(index, each) for index in stages for each in memory_maps(report, index)]
    if len(maps) > MAX_MAPS:
        omission += f" The first {MAX_MAPS} of {len(maps)} maps."
        del maps[MAX_MAPS:]
    colours = owner_colours(report)
    legend = key((each for _, each in maps), colours)

    depth = max(len(maps), 1) * PITCH
    canvas = Canvas.sized(
        WIDTH,
        1.0 + depth + 0.2 * ceil(len(legend) / KEY_COLUMNS),
        f"Memory on {report.device.name}",
        f"Tiles that are laid out alike share a map. Tiles are (columns, rows).{omission}",
    )
    for row, (index, memory) in enumerate(maps):
        prefix = f"{shorten(report.stages[index].name, 24)}: " if len(report.stages) > 1 else ""
        draw_map(canvas.panel(0.3, 0.8 + row * PITCH, BAR, PITCH), memory, colours, prefix)
    if legend:
        canvas.key(legend, KEY_COLUMNS)
    return canvas


def draw_map(axes: Axes, memory: MemoryMap, colours: dict[str, str], prefix: str = "") -> None:
    axes.set(xlim=(0, 1), ylim=(PITCH, 0))
    axes.set_axis_off()
    top, bottom = 0.28, 0.28 + BAR_HEIGHT
    inches = axes.bbox.width / DPI

    def write(x: float, y: float, text: str, colour: str, points: int, align: str) -> None:
        axes.text(x, y, text, color=colour, size=points, ha=align, va="center", **LITERAL)

    write(0, top - 0.12, shorten(prefix + memory.title, 70), palette.INK, 9, "left")
    write(1, top - 0.12, memory.fill, palette.MUTED, 8, "right")

    spans = [(0.0, 1.0)]
    for block in memory.blocks:
        left, width = block.address / memory.capacity, block.bytes / memory.capacity
        spans.append((left, left + max(width, 0.003)))
    for run in memory.runs:
        left, width = run.block.address / memory.capacity, run.bytes / memory.capacity
        if width * inches > CHARACTER * max(len(run.block.name), len(run.caption)):
            label = f"{shorten(run.block.name, 80)}\n{run.caption}"
            write(left + width / 2, top + BAR_HEIGHT / 2, label, palette.INK, 7, "center")
    boxes = [[(a, top), (b, top), (b, bottom), (a, bottom)] for a, b in spans]
    fills = [palette.EMPTY, *(colours[block.owner] for block in memory.blocks)]
    axes.add_collection(
        PolyCollection(boxes, facecolors=fills, edgecolors="#ffffff99", linewidths=0.6)
    )

    sections = [(address / memory.capacity, label) for address, label in memory.sections]
    ticks = [[(x, bottom), (x, bottom + 0.18)] for x, _ in sections]
    axes.add_collection(LineCollection(ticks, colors=palette.MUTED, linewidths=0.8, clip_on=False))
    for x, label in sections[:: ceil(len(sections) / 8)]:
        write(x + 0.005, bottom + 0.12, label, palette.MUTED, 7, "left")

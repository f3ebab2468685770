"""traffic.png: the bytes on each link, on the array's grid."""

from functools import lru_cache
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D

from aiesim.report.model import Report
from visualizations import palette
from visualizations.plots.canvas import Canvas, chosen_stages
from visualizations.views.array import Grid, grid, key

# In inches.
LABELLED_PITCH = 1.0
DENSE_PITCH = 0.32
MARGIN = 0.7
MIN_WIDTH = 6.4
MAX_ROW_WIDTH = 18.0


def plot_traffic(report: Report, stage: int | None = None) -> Figure:
    """Plots the bytes on each link and each core's busy share, with a panel for each stage."""
    stages, omission = chosen_stages(report, stage)
    grids = {index: grid(report, index) for index in stages}
    width, height = max(map(_inches, grids.values()), default=(0, 0))
    across = max(1, min(len(grids), int(MAX_ROW_WIDTH / (width + MARGIN))))
    canvas_width = max(across * (width + MARGIN) + 0.3, MIN_WIDTH)
    canvas = Canvas.sized(
        canvas_width,
        1.2 + ceil(len(grids) / across) * (height + MARGIN),
        f"Traffic on {report.device.name}",
        f"Bytes on each link; cores by their busy share.{omission}",
    )
    indent = (canvas_width - across * (width + MARGIN) - 0.3) / 2 + MARGIN
    for place, (index, each) in enumerate(grids.items()):
        left = indent + place % across * (width + MARGIN)
        top = 1.05 + place // across * (height + MARGIN)
        if len(report.stages) > 1:
            canvas.write(left, top - 0.12, report.stages[index].name[:60], weight="bold")
        draw_grid(canvas.panel(left, top, width, height), each)
    canvas.key(key(grids.values()), 5)
    return canvas


def _inches(array: Grid) -> tuple[float, float]:
    pitch = LABELLED_PITCH if array.labelled else DENSE_PITCH
    return len(array.columns) * pitch, len(array.rows) * pitch


def draw_grid(axes: Axes, array: Grid) -> None:
    half = array.tile_size / 2
    corners = (-half, -half), (half, -half), (half, half), (-half, half)
    tiles = PolyCollection(
        [[(cell.tile.col + x, cell.tile.row + y) for x, y in corners] for cell in array.cells],
        facecolors=[cell.colour for cell in array.cells],
        edgecolors=[palette.MUTED if cell.used else palette.RULE for cell in array.cells],
        linewidths=0.6,
    )
    arrows = PolyCollection(
        [link.arrow(array.tile_size) for link in array.links],
        facecolors=[link.colour for link in array.links],
        linewidths=0,
    )
    axes.add_collection(tiles)
    axes.add_collection(arrows)
    # As outlines in one collection, hundreds of labels take as long to draw as a few texts.
    outlines = [
        _outline(label.text).transformed(
            Affine2D().scale(label.height).rotate_deg(label.angle).translate(label.x, label.y)
        )
        for label in array.labels()
    ]
    labels = PathCollection(outlines, facecolors=palette.INK, linewidths=0, clip_on=False)
    axes.add_collection(labels, autolim=False)
    axes.set_xlim(array.columns.start - 0.5, array.columns.stop - 0.5)
    axes.set_ylim(-0.5, array.rows.stop - 0.5)
    axes.set_axis_off()


@lru_cache(maxsize=512)
def _outline(text: str) -> Path:
    """Outlines a number or a fixed word, one unit high and centred."""
    path = TextPath((0, 0), text, size=1)
    return path.transformed(
        Affine2D().translate(-np.ptp(np.asarray(path.vertices)[:, 0]) / 2, -0.36)
    )

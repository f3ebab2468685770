"""Draws the README's picture into the file given: the example design on all the cores of npu1."""

import sys

import aiesim
import codegen
from visualizations import palette
from visualizations.plots.canvas import Canvas
from visualizations.plots.memory import PITCH, draw_map
from visualizations.plots.stalls import draw_splits
from visualizations.plots.traffic import draw_grid
from visualizations.views import array, facts, memory, stalls

design = codegen.load_design("matmul_bias", {"schedule.cores": {"rows": 4, "cols": 4}})
report = aiesim.simulate(codegen.generate(design), timing_only=True).report

canvas = Canvas.sized(11.2, 6.0, facts.headline(report))
for left, top, heading in [
    (0.3, 0.72, "Bytes on each link, load on each core"),
    (4.3, 0.72, "Memory"),
    (4.3, 3.15, "Where the cycles go"),
]:
    canvas.write(left, top, heading, weight="bold", color=palette.MUTED)

draw_grid(canvas.panel(0.45, 0.75, 3.32, 4.98), array.grid(report, 0))

for row, each in enumerate(memory.memory_maps(report, 0)[:2]):
    draw_map(canvas.panel(4.3, 0.82 + row * PITCH, 6.6, PITCH), each, memory.owner_colours(report))

splits = [each for each in stalls.group_splits(report) if each.name != "host"]
axes = canvas.panel(5.45, 3.35, 3.4, 2.25)
draw_splits(axes, splits, stalls.reason_colours(splits))
for row, split in enumerate(splits):
    axes.text(1.03, row, split.gist, size=8, va="center", color=palette.MUTED)

canvas.savefig(sys.argv[1], pil_kwargs={"optimize": True})

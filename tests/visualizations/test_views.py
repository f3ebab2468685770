"""What the pictures show agrees with the report."""

from collections import Counter
from itertools import pairwise

import pytest

from visualizations.views.array import grid
from visualizations.views.memory import Block, MemoryMap, memory_maps
from visualizations.views.roofline import roofline_chart
from visualizations.views.stalls import family, group_splits, reason_colours
from visualizations.views.timeline import timeline


def test_the_maps_hold_every_buffer_once(result):
    report = result.report
    drawn = Counter(
        (stage, tile, block.address, block.bytes)
        for stage in range(len(report.stages))
        for memory in memory_maps(report, stage)
        for tile in memory.tiles
        for block in memory.blocks
    )
    assert drawn == Counter((b.stage, b.tile, b.address, b.bytes) for b in report.buffers)


def test_400_cores_share_one_map(simulated):
    (memory,) = memory_maps(simulated("400 cores").report, 0)
    assert memory.title == "400 core tiles at (0-49, 1-8)"
    assert memory.banks_of(Block(8192, 8192, "", "")) == range(1, 2)
    assert memory.banks_of(Block(8191, 2, "", "")) == range(2)


def test_copies_that_lie_end_to_end_share_a_label():
    slots = {0: "A", 1: "A", 2: "B", 3: "B", 5: "B"}
    blocks = [Block(1024 * slot, 1024, name, name) for slot, name in slots.items()]
    runs = MemoryMap("core", [], 65536, 4, tuple(blocks)).runs
    assert [(run.block.name, run.caption) for run in runs] == [
        ("A", "2 x 1 KiB"),
        ("B", "2 x 1 KiB"),
        ("B", "1 KiB"),
    ]


def test_the_grid_holds_every_link_and_core(result):
    report = result.report
    for index, stage in enumerate(report.stages):
        array = grid(report, index)
        carried = sum(link.bytes for link in report.links if link.stage == index)
        assert sum(link.bytes for link in array.links) == carried > 0
        ends = {end for link in array.links for end in (link.source, link.target)}
        assert ends <= {cell.tile for cell in array.cells}
        assert sum(cell.load is not None for cell in array.cells) == stage.cores
        assert {cell.tile for cell in array.cells if cell.text == "idle"} == set(stage.idle_cores)


def test_an_arrow_points_at_its_target(simulated):
    array = grid(simulated("npu2").report, 0)
    for link in array.links:
        tail, *_, tip = link.arrow(array.tile_size)[:4]
        assert tuple(map(round, tail)) == link.source
        assert tuple(map(round, tip)) == link.target


def test_every_split_is_whole_and_has_its_colours(result):
    colours = reason_colours(group_splits(result.report, 0, with_idle=True))
    for split in group_splits(result.report, 0):
        assert sum(split.shares.values()) == pytest.approx(1)
    units = (unit for unit in result.report.activity if unit.stage == 0)
    assert {family(reason) for unit in units for reason in unit.waits} <= colours.keys()
    assert len(colours) < 16


def test_the_area_under_the_dram_curves_is_the_traffic(result):
    chart, traffic = timeline(result.report), result.report.traffic
    assert chart.unit == "us"
    widths = [stop - start for start, stop in pairwise(chart.edges)]
    areas = [
        sum(gb_per_s * 1e3 * us for gb_per_s, us in zip(curve.values, widths, strict=True))
        for curve in chart.panels[0].curves
    ]
    expected = [traffic.l3_to_l2 + traffic.l3_to_l1, traffic.l2_to_l3 + traffic.l1_to_l3]
    if result.report.device.name == "vc1902":
        expected[0] = (128 + 800) * 32  # A and B are read once, and delivered to many cores
    assert areas == pytest.approx(expected, rel=1e-3)


def test_a_run_lies_under_its_roof(simulated):
    chart = roofline_chart(simulated("npu2").report)
    (intensity, rate), (foot, ridge, _) = chart.run, chart.roof
    assert 10 ** chart.y_decades[0] < rate <= min(ridge[1], intensity * foot[1] / foot[0])
    assert 10 ** chart.x_decades[0] < intensity < 10 ** chart.x_decades[-1]

"""Figures that a reader would add up or set side by side."""

import re
from pathlib import Path

import pytest

import aiesim
import codegen
from codegen.design.examples import find_file
from visualizations.views import array, stalls, tables, timeline


def report_of(program):
    return aiesim.simulate(program, timing_only=True).report


def test_a_broadcast_is_read_from_dram_once():
    design = codegen.load_design(Path(__file__).with_name("versal_two_stages.yaml"))
    table = tables.stages(report_of(codegen.generate(design)))
    assert [row[table.header.index("DRAM read")] for row in table.rows] == ["128 KiB"] * 2


def test_a_cores_total_leaves_out_other_cores_buffers():
    report = report_of(aiesim.parse_program(find_file("iron_matmul").read_text()))
    totals = {row[0]: row[-1] for row in tables.allocations(report, 0).rows}
    assert totals["all, for a core"] == "16,384"


def test_a_core_has_one_busy_share():
    report = report_of(codegen.generate(codegen.load_design("matmul_bias")))
    tile = tuple(map(int, re.search(r"core \((\d+), (\d+)\) is busy", report.verdict).groups()))
    cell = next(cell for cell in array.grid(report, 0).cells if cell.tile == tile)
    assert cell.title.endswith(f" {cell.text} busy")
    assert f"core {cell.tile} is busy {cell.text} " in report.verdict
    assert stalls.group_splits(report)[0].gist.startswith(f"{cell.text} busy")


def test_no_more_cores_are_busy_than_there_are(result):
    cores = {unit.tile for unit in result.report.activity if unit.kind == "core"}
    assert timeline.timeline(result.report).panels[-1].highest <= len(cores)


def test_a_stage_that_stays_loaded_beside_another_is_left_out_of_its_means(simulated):
    report = simulated("side by side").report
    for index, stage in enumerate(report.stages):
        cells = array.grid(report, index).cells
        loads = [cell.load for cell in cells if cell.load is not None]
        assert len(loads) == sum(cell.text == "idle" for cell in cells) == stage.cores
        mean = stalls.group_splits(report, index)[0].shares["busy"]
        assert mean == pytest.approx(sum(loads) / len(loads))


def test_links_are_ranked_within_their_capacity_and_their_tiles_are_not_unused(result):
    for grid in array.grids(result.report):
        shares = [link.of_capacity for link in grid.links]
        assert shares == sorted(shares, reverse=True)
        assert all(0 < link.of_capacity <= 1 and 0 < link.of_one_port <= 1 for link in grid.links)
        ends = {end for link in grid.links for end in (link.source, link.target)}
        assert not any("unused" in cell.title for cell in grid.cells if cell.tile in ends)


def test_a_reason_keeps_its_colour_from_stage_to_stage():
    stages = [
        [stalls.Split("cores", {"buffer A": 0.7, "buffer B": 0.3})],
        [stalls.Split("cores", {"buffer C": 0.6, "buffer B": 0.4})],
    ]
    first, second = stalls.lasting_colours(stages)
    assert first["buffer B"] == second["buffer B"]
    assert len({*first.values(), *second.values()}) == 3

"""Shapes for which a default was once poor, refused or never found."""

import random

import pytest

from aiesim import load_device, simulate
from benchmarks.problems import product
from benchmarks.tuning_problems import (
    attention,
    four_bit,
    gated_four_bit,
    layers,
    mlp,
    tensor,
    weighted_values,
)
from codegen import generate, load_design
from codegen.pipeline import build_graph
from codegen.search import best_first, defaults
from codegen.switches.choosing import choose

MACHINE = "ryzen-ai-350"


def predict(design):
    return simulate(generate(load_design(design)), timing_only=True).report


def share_of_dram_peak(report, device, nbytes):
    bound_us = nbytes / load_device(device).timing.dram.gb_per_s / 1000
    return bound_us / (report.time_us - report.dispatch_us)


@pytest.fixture
def planned(monkeypatch):
    """The choices that searches plan."""
    found, plan_stage = [], best_first.plan_stage
    monkeypatch.setattr(
        best_first, "plan_stage", lambda *args: found.append(args) or plan_stage(*args)
    )
    return found


def choices_for(source):
    design = load_design(source)
    return choose(build_graph(design.workload(), design.schedule, design.device))


def test_a_dot_product_of_ten_million_runs_as_fast_as_dram():
    report = predict(product("npu1", 1, 1, 10_000_000))
    assert share_of_dram_peak(report, "npu1", 40_000_000) > 0.9


@pytest.mark.parametrize("schedule", [{}, {"tile": {"m": 512, "n": 2}}], ids=["open", "tile"])
def test_the_search_over_twenty_dims_ends(schedule, planned):
    dims = [f"d{at}" for at in range(20)]
    shuffled = random.Random(0).sample(dims, len(dims))
    workload = {
        "dims": dict.fromkeys(dims, 2),
        "inputs": {"x": tensor(" ".join(shuffled), "f32")},
        "outputs": {"y": tensor(" ".join(dims), "f32", "x + 1")},
    }
    assert choices_for({"device": "npu1", "workload": workload, "schedule": schedule})
    assert len(planned) < 2 * defaults.PLANS


@pytest.mark.parametrize(
    ("design", "nbytes"),
    [
        (weighted_values(MACHINE, 4096), 2 * 8 * 4096 * (4 + 64)),
        (attention(MACHINE, 4, 4096), 2 * 8 * 64 * (4 + 2 * 4096)),
        (four_bit(MACHINE, 1, 8192, 2048), 2 * 2048 + 8192 * (1024 + 2 * 16)),
    ],
    ids=["weighted values", "attention", "4-bit"],
)
def test_decoding_spreads_over_the_array_and_reads_its_inputs_once(design, nbytes):
    report = predict(design)
    assert report.dram_bytes()[0] == pytest.approx(nbytes, rel=0.001)
    cores = sum(each.kind == "core" for each in report.activity)
    assert cores == 32 or share_of_dram_peak(report, MACHINE, nbytes) > 0.85


def test_a_gated_four_bit_layer_is_not_far_from_the_speed_of_dram():
    report = predict(gated_four_bit(MACHINE, 8192, 2048))
    assert share_of_dram_peak(report, MACHINE, 2 * 8192 * (1024 + 2 * 16)) > 0.6


def test_more_memory_is_no_slower():
    def time_us(l1_bytes):
        device = {"base": "npu2", "columns": 16, "timing": {"dram": {"gb_per_s": 28}}}
        device["core_tile"] = {"memory": {"bytes": l1_bytes}}
        return predict(product(device, 512, 2048, 2048, "i8 i32")).time_us

    assert time_us(65536) <= time_us(32768)


def test_two_small_layers_take_as_few_cores_as_load_and_run_soonest():
    assert predict(mlp("npu2", 128, 256, 512, 256)).time_us < 300


def test_equal_stages_are_searched_once(planned):
    counts = []
    for count in (4, 12):
        planned.clear()
        choices = choices_for(layers("npu1", count, 16, 32))
        counts.append(len(planned))
    assert counts[0] == counts[1]
    assert len({tuple(extent for _, extent in each.block) for each in choices[1:-1]}) == 1


def test_a_ragged_product_costs_about_as_much_as_the_next_whole_one():
    ragged, whole = (predict(product("npu2", m, 512, 512, "i8 i32")) for m in (509, 512))
    assert not ragged.host_steps
    assert ragged.cycles < 1.25 * whole.cycles

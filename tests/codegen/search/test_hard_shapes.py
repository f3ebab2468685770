"""Shapes for which a default was once poor, refused or never found."""

import random

import pytest

from aiesim import load_device, simulate
from benchmarks.problems import product
from benchmarks.tuning_problems import (
    attention,
    four_bit,
    gated_four_bit,
    grouped_attention,
    layers,
    mlp,
    residual_convolution,
    tensor,
    weighted_values,
)
from codegen import generate, load_design, run_design, tune
from codegen.pipeline import build_graph
from codegen.search import best_first, defaults
from codegen.switches.choosing import choose
from tests.codegen.generator.rig import design, timing_of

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


def test_a_row_more_or_less_makes_little_difference():
    times = [
        predict(product("npu2", m, 1024, 1024, "i8 i32")).time_us for m in (1020, 1023, 1024, 1025)
    ]
    assert max(times) < 1.25 * min(times)


def test_an_odd_vocabulary_costs_about_as_much_as_a_round_one():
    odd, whole = (predict(product(MACHINE, 1, n, 768)) for n in (50257, 50304))
    assert not odd.host_steps
    assert odd.time_us < 1.25 * whole.time_us


def test_a_product_that_is_ragged_on_every_side_costs_about_as_much_as_the_next_whole_one():
    ragged, whole = (predict(product("npu1", *e)) for e in ((499, 502, 506), (512, 512, 512)))
    assert not ragged.host_steps
    assert ragged.cycles < 1.25 * whole.cycles


def test_a_sum_of_squares_costs_on_a_temporary_what_it_does_on_an_input():
    def cycles(**sections):
        workload = {"outputs": {"ss": tensor("m", "f32", "H @ H")}, **sections}
        return predict({"device": MACHINE, "workload": workload}).stages[-1].cycles

    made = cycles(
        dims={"m": 512, "k": 64, "d": 2048},
        inputs={"A": tensor("m k"), "W": tensor("k d")},
        temporaries={"H": tensor("m d", value="A @ W")},
    )
    assert made < 1.25 * cycles(dims={"m": 512, "d": 2048}, inputs={"H": tensor("m d")})


def test_nested_integer_products_run_on_the_first_generation():
    workload = {
        "dims": dict.fromkeys("mkhn", 64),
        "inputs": {"x": tensor("m k", "i8"), "u": tensor("k h", "i8"), "v": tensor("h n", "i8")},
        "outputs": {"Y": tensor("m n", "i8", "x @ u @ v")},
    }
    run = run_design(load_design({"device": "vc1902", "workload": workload}))
    assert run.result.report.check.passed


def test_a_requantised_convolution_keeps_sixteen_cores_half_busy():
    report = predict("convolution")
    assert report.stages[0].cores == 16
    assert report.utilization >= 0.5


def test_a_residual_does_not_leave_a_convolution_waiting_for_the_host():
    report = predict(residual_convolution("npu1", 14, 256))
    assert report.utilization > 0.25


def test_four_bit_weights_decode_much_faster_than_bf16():
    plain = predict(product(MACHINE, 1, 8192, 4096, "bf16 bf16", prepacked=["B"]))
    assert plain.time_us >= 2.5 * predict(four_bit(MACHINE, 1, 8192, 4096, math="fast")).time_us


def test_causal_attention_is_no_slower_than_a_published_design():
    """benchmarks/tuning.py has the source of this time, and the six others."""
    assert predict(grouped_attention(MACHINE, 2048, 64, 14, 2)).time_us <= 7270


def test_a_default_is_near_the_tuned_time_of_a_gated_four_bit_layer():
    tuning = tune(load_design(gated_four_bit(MACHINE, 8192, 2048)), budget=3)
    assert tuning.baseline.report.time_us <= 1.25 * tuning.report.time_us


def test_a_default_plans_few_choices(planned):
    choices_for(product(MACHINE, 512, 2048, 2048, "bf16 bf16"))
    assert len(planned) <= 16


def test_a_choice_whose_load_on_the_host_is_unknown_never_wins():
    """Several choices here look equally fast until their rings are counted."""
    assert predict(four_bit(MACHINE, 256, 2048, 2048)).bound == "compute"


def test_a_batch_of_short_sequences_takes_its_instruction_along_the_tokens():
    tensors = "X[b t k] bf16", "W[k n] bf16", "P[t n] f32", "Y[b t n] bf16 = X @ W + P"
    odd, whole = (
        timing_of(design({"b": 4, "t": tokens, "k": 384, "n": 1536}, *tensors)).time_us
        for tokens in (19, 20)
    )
    assert odd < 1.25 * whole

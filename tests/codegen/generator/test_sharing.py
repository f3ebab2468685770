"""Stages that keep one configuration: equal ones, variants of one fabric, and narrow neighbours."""

import pytest

from aiesim import parse_program, print_program
from aiesim.program.model import WriteWord
from codegen.lowering import assembly
from codegen.pipeline import compile_design, generate
from tests.codegen.generator.rig import checked, design, timing_of

SMALL = {"cores": (2, 2), "tile": (8, 16, 16), "on_chip": False}


def layers(*values, sizes=None, **schedule):
    """A chain of products. Each value is a format for one layer's `X @ W`."""
    sizes = sizes or [32] * (len(values) + 1)
    dims = {"m": 16} | {f"d{at}": size for at, size in enumerate(sizes)}
    tensors = ["H0[m d0] bf16"]
    for at, value in enumerate(values):
        tensors += [
            f"W{at}[d{at} d{at + 1}] bf16",
            f"H{at + 1}[m d{at + 1}] bf16 = " + value.format(f"H{at} @ W{at}"),
        ]
    temporaries = [f"H{at}" for at in range(1, len(values))]
    return design(dims, *tensors, temporaries=temporaries, **(SMALL | schedule))


def loads(program):
    return [stage.name for stage in program.stages if not stage.continues]


def writes(stage):
    return {op.value for op in stage.sequence if isinstance(op, WriteWord)}


def twice(design):
    run = checked(design, runs=2)
    assert run.result.report.toolchain == run.result.report.warnings == ()
    assert parse_program(print_program(run.program)) == run.program
    return run


def test_equal_stages_are_lowered_and_printed_once(monkeypatch):
    lowered, lower = [], assembly._stage
    monkeypatch.setattr(assembly, "_stage", lambda plan: lowered.append(plan) or lower(plan))
    run = twice(layers(*["relu({})"] * 6))
    # The first reads a user's tensor and the last writes one. The others read and write strips.
    assert [plan.group.name for plan in lowered] == ["H1", "H2", "H6"]
    text = print_program(run.program)
    assert (text.count("aiex.configure"), text.count("aiex.run ")) == (len(loads(run.program)), 6)
    assert [stage.continues for stage in run.program.stages[2:5]] == [True] * 3
    assert list(run.program.stages[3].labels.tensors) == ["H3", "W3", "H4"]


def test_stages_that_differ_in_a_constant_are_not_taken_for_equal():
    run = twice(layers("{}", "({}) * 0.5", "({}) * 0.25", "({}) * 0.5", "{}"))
    _, half, quarter, again, _ = run.program.stages
    assert quarter.continues and again.continues
    assert writes(half) == writes(again) != writes(quarter)


@pytest.mark.parametrize("sizes", [[32, 32, 96, 32, 32], [16, 48, 80, 16, 48]])
def test_variants_go_on_from_where_the_rings_were_left(sizes):
    """An odd number of tiles leaves the double buffers at their second copy."""
    run = twice(layers(*["{}"] * 4, sizes=sizes, cores=(1, 1), tile=(16, 16, 16)))
    _, first, second, _ = run.program.stages
    assert first.cores == second.cores and writes(first) != writes(second)


def test_narrow_stages_lie_side_by_side():
    unlike = layers("relu({})", "{}", stages={"H2": {"tile": {"m": 4, "n": 8, "k": 32}}})
    run = twice(unlike)
    assert loads(run.program) == ["H1"]
    assert {core.tile.col for core in run.program.stages[0].cores} == {0, 1, 2, 3}
    assert compile_design(unlike).locate("H2", (0, 0))[1].col == 2
    assert [len(stage.cores) for stage in run.program.stages] == [8, 8]
    assert [stage.cores for stage in run.result.report.stages] == [4, 4]


def test_stages_that_hand_over_in_the_mem_tiles_stay_in_their_columns():
    run = twice(layers(*["{}"] * 5, on_chip=True))
    assert {core.tile.col for stage in run.program.stages for core in stage.cores} == {0, 1}


@pytest.mark.parametrize("schedule", [{"switch": "xclbin"}, {"device": "ve2802"}])
def test_only_equal_stages_share_where_no_stream_of_instructions_joins_them(schedule):
    program = twice(layers("{}", "relu({})", "relu({})", "abs({})", "{}", **schedule)).program
    assert loads(program) == ["H1", "H2", "H4", "H5"]


def test_sharing_saves_the_switches_and_can_be_turned_off():
    shared, apart = (layers(*["{}"] * 5, passes={"share": each}) for each in (True, False))
    assert len(loads(generate(apart))) == 5
    switch_us = timing_of(apart).stages[1].reconfiguration_us
    assert timing_of(apart).time_us - timing_of(shared).time_us > 2 * switch_us > 0

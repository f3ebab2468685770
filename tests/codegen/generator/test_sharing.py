"""Stages that keep one configuration: equal ones, variants of one fabric, and narrow neighbours."""

import pytest

from aiesim import parse_program, print_program
from aiesim.errors import CapacityError, RefusedError
from aiesim.program.model import WriteWord
from aiesim.verifier.toolchain import toolchain_findings
from codegen.lowering import assembly
from codegen.pipeline import build_graph, compile_design, generate
from codegen.sharing import streaming
from codegen.switches.choosing import choose
from codegen.tuning.freedom import open_space
from codegen.tuning.stage import StageSearch
from codegen.tuning.trials import Trials
from codegen.tuning.tuner import tune
from tests.codegen.generator.rig import checked, depths, design, timing_of

SMALL = {"cores": (2, 2), "tile": (8, 16, 16), "on_chip": False, "strips": True}


def layers(*values, m=16, sizes=None, **schedule):
    """A chain of products. Each value is a format for one layer's `X @ W`."""
    sizes = sizes or [32] * (len(values) + 1)
    dims = {"m": m} | {f"d{at}": size for at, size in enumerate(sizes)}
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
    lowered, lower = [], assembly.lower_plan
    monkeypatch.setattr(assembly, "lower_plan", lambda plan: lowered.append(plan) or lower(plan))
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


def test_the_first_and_the_last_layer_share_too_if_no_temporary_lies_in_strips():
    run = twice(layers(*["relu({})"] * 3, strips=None, cores=(1, 4), tile=(8, 8, 16)))
    assert loads(run.program) == ["H1"] and len(run.program.stages[0].cores) == 4
    assert [stage.schedule["strips"] for stage in run.result.report.stages] == [False] * 3
    assert not run.result.report.tensors["H1"].packed


def test_a_stage_takes_its_neighbours_tile_where_that_saves_a_switch():
    open_ = {"m": 256, "sizes": [256, 512, 256], "cores": (4, 4), "tile": (None,) * 3}
    shared = layers("{}", "{}", strips=None, **open_)
    program = generate(shared)
    assert loads(program) == ["H1"] and writes(program.stages[0]) != writes(program.stages[1])
    apart = shared.with_overrides({"schedule.passes.share": False})
    assert timing_of(shared).time_us < 0.75 * timing_of(apart).time_us


TWO_LAYERS = (
    "X[m d] bf16",
    "W1[d h] bf16",
    "W2[h n] bf16",
    "H[m h] bf16 = relu(X @ W1)",
    "Y[m n] f32 = H @ W2",
)


def two_layers(m=128, d=256, h=512, n=256, device="npu2", **schedule):
    dims = {"m": m, "d": d, "h": h, "n": n}
    return design(dims, *TWO_LAYERS, temporaries=["H"], device=device, **schedule)


def test_small_stages_give_up_columns_to_do_without_a_switch():
    report = timing_of(two_layers(stream=False))
    assert [stage.reconfiguration_us for stage in report.stages] == [0, 0]
    assert report.time_us < 300


def test_stages_stream_where_that_is_faster_and_run_in_turn_if_it_fails(monkeypatch):
    streamed = timing_of(two_layers(m=512))
    assert streamed.stages[0].schedule["stream"] and streamed.roofline.cycles < streamed.cycles

    def refuse(*_):
        raise CapacityError("no way through", "streaming")

    monkeypatch.setattr(streaming, "pipelined", refuse)  # The search has its own name for it.
    in_turn = timing_of(two_layers(m=512))
    assert in_turn.l3_scratch_bytes and streamed.time_us < 0.8 * in_turn.time_us


@pytest.mark.parametrize("n", [16, 64])
def test_a_streamed_result_never_reaches_dram(n):
    block = {"m": 8, "d": 16, "h": 8, "n": 8}
    run = twice(two_layers(64, 32, 32, n, "npu1", stream=True, cores=(2, 2), block=block))
    report = run.result.report
    assert "aiex.run @run_Y(%X)" in print_program(run.program), "AMD's parser needs an argument"
    assert (report.traffic.l2_to_l3, report.l3_scratch_bytes) == (64 * n * 4, 0)
    assert (report.macs, report.tensors["H"].home) == (64 * 32 * (32 + n), "L2")
    assert [(stage.cores, stage.cycles) for stage in report.stages] == [(8, report.cycles), (4, 0)]


@pytest.mark.parametrize("rows", [1, 3])
def test_a_width_that_the_best_tile_does_not_divide_into_strips_still_streams(rows):
    run = twice(two_layers(16, 32, 80, 32, "npu1", stream=True, cores=(rows, 1)))
    assert run.result.report.l3_scratch_bytes == 0


def test_three_stages_stream_and_the_reported_schedule_gives_them_again():
    open_ = {"cores": (2, 1), "tile": (None,) * 3, "on_chip": None}
    run = twice(layers("relu({})", "{}", "abs({})", stream=True, **open_))
    assert [bool(stage.sequence) for stage in run.program.stages] == [True, False, False]
    given = {f"schedule.stages.{each.name}": each.schedule for each in run.result.report.stages}
    again = generate(layers("relu({})", "{}", "abs({})", **open_).with_overrides(given))
    assert again.stages[0].sequence == run.program.stages[0].sequence


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ({"switch": "xclbin"}, "schedule.stream is true, and no intermediate can stream"),
        ({"cores": (1, 3)}, "H cannot stream to the next stage: the stages need more than the 4"),
        ({"spread": {"rows": ["m"], "cols": ["h", "n"]}}, "Y does not read it once, in the order"),
    ],
)
def test_a_wish_to_stream_that_cannot_be_met_is_refused(schedule, message):
    given = {"cores": (2, 2), "block": {"m": 8, "d": 16, "h": 8, "n": 8}} | schedule
    with pytest.raises(RefusedError, match=message):
        generate(two_layers(48, 32, 32, 32, "npu1", stream=True, **given))


@pytest.mark.parametrize("m", [8, 24])
def test_a_resident_operand_has_no_copy_that_its_chain_skips(m):
    """The spare count of its lock would let the next stage's first fetch start unordered."""
    schedule = {"cores": (1, 1), "tile": (8, 32, 8), "dataflow": "b_resident", "strips": False}
    run = twice(layers(*["{}"] * 3, m=m, **schedule))
    assert loads(run.program) == ["H1"] and depths(run.result.report, "L2")["W0_shared"] == 1


def test_a_lock_that_several_runs_set_must_not_be_a_symbol():
    text = print_program(generate(layers("{}", "relu({})", strips=False, cores=(1, 1))))
    assert toolchain_findings(parse_program(text)) == ()
    named = text.replace('aiesim.name = "variant_ready', 'sym_name = "variant_ready')
    (finding,) = toolchain_findings(parse_program(named))
    assert "lock variant_ready_0_2 has a `sym_name`, and more than one `aiex.run` sets" in finding


def test_the_tuner_changes_together_the_stages_that_share_a_configuration():
    """Each stage takes the whole width, so a change of one alone would bring a switch back."""
    given = layers("{}", "{}", m=8, sizes=[64, 128, 64], cores=(1, 4), tile=(4, 4, 8), strips=False)
    graph = build_graph(given.workload(), given.schedule, given.device)
    trials = Trials(graph, "time", lambda: None)
    start = trials.judge(choose(graph))
    spaces = [open_space(graph, (), False, group, ()) for group in graph.groups]
    StageSearch(trials, spaces, [0], budget=4).run(affordable=0)
    best = trials.simulated[0].report
    assert [stage.reconfiguration_us for stage in best.stages] == [0, 0]
    assert all(
        new.cycles < old.cycles for new, old in zip(best.stages, start.report.stages, strict=True)
    )


def test_a_pipeline_that_is_tuned_still_streams_and_replays():
    block = {"m": 8, "d": 16, "h": 8, "n": 8}
    tuning = tune(
        two_layers(64, 32, 32, 16, "npu1", stream=True, cores=(2, 2), block=block), budget=4
    )
    assert tuning.report.time_us < tuning.baseline.report.time_us
    assert tuning.report.l3_scratch_bytes == 0
    assert twice(tuning.design).result.report.cycles == tuning.report.cycles

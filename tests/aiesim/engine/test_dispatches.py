"""What the array keeps between runs and between stages, and what the host can do to it."""

import weakref
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from aiesim.arrays import random_array
from aiesim.cores.dram import HostBuffer
from aiesim.engine.turns import plan_turns
from aiesim.errors import RefusedError
from aiesim.faults import DeadlockError, RaceError, UnwrittenError
from aiesim.program.code import FOREVER, BufferRef, Carried, For, Let, Load, Store, Var, forever
from aiesim.program.fabric import Buffer, Descriptor, Lock, Stride, Task, TokenRoute
from aiesim.program.model import (
    Await,
    HostCopy,
    Program,
    ResetChannel,
    RestartCore,
    SetLock,
    WriteWord,
)
from aiesim.program.sharing import on_tensors
from aiesim.simulation import simulate, simulate_runs
from tests.aiesim.engine import rig
from tests.aiesim.engine.rig import CORE, I32, MEM, SHIM, give, mm2s, s2mm, take

B, COUNT, N = BufferRef("b"), BufferRef("count"), Var("n")
ENGINES = pytest.mark.parametrize("engine", ["compiled", "simpy"])


def counter(loops=True, initial=bytes(4)):
    """Each time the host asks, a core sends how often it has been asked before."""
    body = (
        take("b_empty"),
        take("asked"),
        Load(N, COUNT, (0,)),
        Store(N, B, (0,)),
        Let(Var("next"), "addi", (N, 1), "i32"),
        Store(Var("next"), COUNT, (0,)),
        give("b_full"),
    )
    program = rig.scalar_program(
        [],
        words=1,
        buffers=[Buffer("count", CORE, (1,), I32, initial=initial)],
        locks=[Lock("b_empty", CORE, 2, 1), Lock("asked", CORE, 3)],
    )
    (core,) = program.stages[0].cores
    send = Descriptor(1, "b", 0, 1, acquire=take("b_full"), release=give("b_empty"))
    program = rig.with_stage(
        program,
        tasks=(Task(mm2s(CORE), (send,), loop_to=0),),
        cores=(replace(core, body=(forever(Var("i"), body),) if loops else body),),
        sequence=(SetLock("asked", 1), rig.drain(1), Await(s2mm(SHIM))),
    )
    return replace(program, tensors=program.tensors[1:])


@ENGINES
def test_a_second_run_finds_the_array_as_the_first_left_it(engine):
    results = simulate_runs(counter(), lambda _: {}, runs=3, engine=engine)
    assert [each.outputs["y"].item() for each in list(results)] == [0, 1, 2]


def test_a_program_that_reloads_starts_afresh():
    assert simulate(replace(counter(loops=False), reloads=True), runs=3).outputs["y"].item() == 0


@ENGINES
def test_each_run_has_fresh_inputs_and_the_report_is_of_one(engine):
    program = rig.pipeline(tiles=3, loops=FOREVER)  # the rings end each run in another place
    once, thrice = (simulate(program, seed=5, runs=runs, engine=engine) for runs in (1, 3))
    assert np.array_equal(thrice.outputs["y"], random_array("x", (192,), I32, 7) + 1)
    assert thrice.report == replace(once.report, runs=3)


def test_an_output_of_the_first_run_does_not_stand_in_for_the_second():
    program = rig.relay(64)
    (main,) = program.stages
    drains_once = rig.with_stage(
        program, tasks=(*main.tasks, rig.drain(64)), sequence=(rig.fill(64), Await(s2mm(SHIM)))
    )
    with pytest.raises(DeadlockError, match=r"^run 2: deadlock"):
        simulate(drains_once, runs=2)


@pytest.mark.parametrize("timing_only", [False, True])
def test_a_program_that_runs_once_is_pointed_out_and_then_hangs(timing_only):
    program = rig.stored("runs_once")
    (warning,) = simulate(program, timing_only=timing_only).report.warnings
    assert warning.startswith("the program can run only once")
    with pytest.raises(DeadlockError, match=r"(?s)^run 2: deadlock.*has reached the end"):
        simulate(program, timing_only=timing_only, runs=2)


def test_a_lock_that_is_not_given_back_also_ends_the_runs():
    program = replace(counter(), foreign=True)
    assert simulate(program).report.warnings == ()
    (main,) = program.stages
    primed = tuple(replace(k, initial=1) if k.name == "asked" else k for k in main.locks)
    (warning,) = simulate(
        rig.with_stage(program, locks=primed, sequence=main.sequence[1:])
    ).report.warnings
    assert "can run only once" in warning and "waits for lock asked, which is 0" in warning


@pytest.mark.parametrize("runs", [0, -1, 1.5, "2"])
def test_the_number_of_runs_is_checked(runs):
    with pytest.raises(RefusedError, match="runs must be a whole number of at least 1"):
        simulate(rig.relay(), runs=runs)


@ENGINES
def test_a_stage_that_continues_keeps_the_cores_running(engine):
    program = counter()
    (first,) = program.stages
    sequence = SetLock("asked", 1), rig.drain(1, "z"), Await(s2mm(SHIM))
    second = replace(first, name="again", sequence=sequence, continues=True)
    tensors = *program.tensors, rig.tensor("z", "output", 1)
    result = simulate(
        replace(program, tensors=tensors, steps=(first, second)), engine=engine, runs=2
    )
    assert (result.outputs["y"].item(), result.outputs["z"].item()) == (2, 3)
    for each in result.report.activity:
        assert each.busy + sum(each.waits.values()) == result.report.stages[each.stage].cycles
    with pytest.raises(RefusedError, match="differs from it in more than its sequence"):
        simulate(replace(program, tensors=tensors, steps=(first, replace(second, tasks=()))))


def test_a_token_needs_a_route():
    program, x = rig.stored("token_no_route"), np.arange(1024)
    with pytest.raises(DeadlockError, match=r"S2MM 0 of tile \(0, 1\), which has no route"):
        simulate(program)
    routed = simulate(
        rig.with_stage(program, token_routes=(TokenRoute(MEM, SHIM, 1),)), {"arg0": x}
    )
    assert np.array_equal(routed.outputs["arg1"], x) and routed.report.warnings == ()
    own = simulate(replace(program, foreign=False)).report  # as our first release stored them
    assert "token" in " ".join(own.toolchain)


@ENGINES
def test_the_host_restarts_a_core(engine):
    program = counter(loops=False)
    sequence = *program.stages[0].sequence, RestartCore(CORE)
    assert (
        simulate(rig.with_stage(program, sequence=sequence), runs=3, engine=engine).outputs["y"]
        == 2
    )


def test_a_foreign_core_may_count_from_what_its_memory_holds():
    program = counter(initial=None)
    with pytest.raises(UnwrittenError):
        simulate(program)
    (warning,) = simulate(replace(program, foreign=True)).report.warnings
    assert "loads from count before anything has written it" in warning


@ENGINES
def test_resetting_a_channel_drops_its_tasks(engine):
    def send(name):
        return Task(mm2s(CORE), (Descriptor(1, name, 0, 1, acquire=take("b_full")),))

    stale, good = (Buffer(f"v{n}", CORE, (1,), I32, initial=bytes([n, 0, 0, 0])) for n in (9, 1))
    sequence = send("v9"), send("v9"), ResetChannel(mm2s(CORE)), send("v1"), SetLock("b_full", 1)
    program = rig.with_stage(
        rig.scalar_program([], words=1, buffers=[stale, good]),
        tasks=(),
        cores=(),
        sequence=(*sequence, rig.drain(1), Await(s2mm(SHIM))),
    )
    assert simulate(program, engine=engine, runs=2).outputs["y"] == 1


def test_resetting_a_channel_in_mid_stream_is_a_race():
    sequence = rig.fill(4096), *[SetLock("held_full", 0)] * 9, ResetChannel(s2mm(MEM))
    with pytest.raises(RaceError, match="while words are moving through it"):
        simulate(rig.with_stage(rig.relay(4096), sequence=sequence))


def test_the_host_writes_part_of_a_word():
    program = counter(initial=b"\x11\x22\x33\x44")
    sequence = WriteWord("count", 0, 0xABCDEF01, mask=0x00FF00F0), *program.stages[0].sequence
    assert simulate(rig.with_stage(program, sequence=sequence)).outputs["y"] == 0x44CD2201


def test_padding_sends_its_own_value():
    program = rig.relay(4)
    filling, sending = program.stages[0].tasks
    padded = replace(
        sending.chain[0], length=7, dims=(Stride(4, 1),), padding=((1, 2),), pad_value=5
    )
    program = rig.with_stage(
        replace(program, tensors=(program.tensors[0], rig.tensor("y", "output", 7))),
        tasks=(filling, replace(sending, chain=(padded,))),
        sequence=(rig.fill(4), rig.drain(7), Await(s2mm(SHIM))),
    )
    assert simulate(program, {"x": range(4)}).outputs["y"].tolist() == [5, 0, 1, 2, 3, 5, 5]


def test_a_loop_may_end_on_a_value():
    doubled, small = Var("doubled"), Var("small")
    body = Let(doubled, "muli", (N, 2), "i32"), Let(small, "cmpi slt", (doubled, 100), "i1", "i32")
    loop = For(Var("i"), 0, FOREVER, 1, body, (Carried(N, 3, doubled, Var("last")),), small)
    assert simulate(rig.scalar_program([loop, Store(Var("last"), B, (0,))], 1)).outputs["y"] == 192


def layers(names=("x", "t1", "t2", "t3", "t4", "y")):
    """Five stages on two configurations, from each tensor to the next. Three of them add 1."""
    (add,), (relay,) = rig.pipeline(tiles=3, loops=FOREVER).stages, rig.relay(192).stages
    pairs = zip([add, relay, add, add, relay], pairwise(names), strict=True)
    stages = [
        replace(stage, name=target, sequence=on_tensors(stage.sequence, {"x": source, "y": target}))
        for stage, (source, target) in pairs
    ]
    kinds = "input", *["scratch"] * 4, "output"
    tensors = tuple(rig.tensor(*each, 192) for each in zip(names, kinds, strict=True))
    return Program(rig.DEVICE, tensors, tuple(stages))


@ENGINES
def test_a_configuration_that_comes_back_starts_afresh_and_takes_the_same_time(engine):
    x = np.arange(192)
    result = simulate(layers(), {"x": x}, engine=engine, runs=2)
    assert np.array_equal(result.outputs["y"], x + 3)
    adding, relaying = (simulate(each).report.cycles for each in (rig.pipeline(3), rig.relay(192)))
    assert [each.cycles for each in result.report.stages] == [
        adding,
        relaying,
        adding,
        adding,
        relaying,
    ]
    assert [each.calls for each in result.report.kernels] == [3, 3, 3]


def test_an_input_that_is_left_out_of_a_later_run_keeps_its_bytes():
    x = np.arange(256)
    results = simulate_runs(
        rig.pipeline(loops=FOREVER), lambda run: {} if run else {"x": x}, runs=2
    )
    assert all(np.array_equal(each.outputs["y"], x + 1) for each in results)


def test_a_repeated_stage_is_measured_as_if_it_had_been_simulated():
    program = layers()
    assert [turn.original for turn in plan_turns(program)] == [0, 1, 0, 0, 1]
    unshared = simulate(replace(program, foreign=True), trace=True)
    assert simulate(program, timing_only=True).report == unshared.report
    traced = simulate(program, trace=True)
    assert (traced.report, traced.trace) == (unshared.report, unshared.trace)
    assert sum(traced.report.series.dram_write_bytes) == 5 * 192 * 4


@pytest.mark.parametrize("timing_only", [False, True])
def test_a_repeated_stage_may_not_read_what_nothing_wrote(timing_only):
    program = layers()
    skipping = replace(program, steps=program.steps[:2] + program.steps[3:])
    with pytest.raises(UnwrittenError, match=r"stage t4: read of unwritten memory.* t3"):
        simulate(skipping, timing_only=timing_only)


def test_a_stage_that_works_in_place_repeats_none_that_does_not():
    first, *_ = layers().steps
    in_place = replace(first, sequence=on_tensors(first.sequence, {"x": "t1"}))
    assert plan_turns(replace(layers(), steps=(first, in_place)))[1].original == 1


def test_the_host_copies_a_kept_input_once_and_a_new_one_again(monkeypatch):
    program, x = layers(), np.arange(192)
    program = replace(program, steps=(HostCopy("pack", "x", "t1"), *program.steps[1:]))
    placed, place = [], HostBuffer.place
    monkeypatch.setattr(
        HostBuffer, "place", lambda own, array: placed.append(own.tensor.name) or place(own, array)
    )
    results = simulate_runs(program, [{"x": x}, {}, {"x": -x}].__getitem__, runs=3)
    assert np.array_equal([each.outputs["y"] for each in results], [x + 2, x + 2, 2 - x])
    assert placed == ["x", "t1", "x", "t1"]


def test_an_input_is_let_go_once_dram_has_it():
    references = []

    def inputs_of(run):
        x = np.arange(256, dtype=np.int32)
        references.append(weakref.ref(x))
        return {"x": x}

    results = simulate_runs(rig.pipeline(loops=FOREVER), inputs_of, runs=2)
    next(results)
    assert references[0]() is None

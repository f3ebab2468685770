import re
from dataclasses import replace

import numpy as np
import pytest

from aiesim.engine import limits
from aiesim.errors import RefusedError, RunError
from aiesim.faults import (
    CoreError,
    DeadlockError,
    LockOverflowError,
    QueueOverflowError,
    RaceError,
    UnwrittenError,
)
from aiesim.mlir.parsing import parse_program
from aiesim.mlir.printing import print_program
from aiesim.program.code import BufferRef, Call, For, Let, Load, Store, Var
from aiesim.program.fabric import Buffer, Descriptor, Flow, Lock, Stride, Task
from aiesim.program.kernels import External
from aiesim.program.model import Await, Core, Program
from aiesim.simulation import simulate
from tests.aiesim.engine import rig
from tests.aiesim.engine.rig import DEVICE, I32, MEM, SHIM, give, mm2s, s2mm, take

A, B, FOREVER = BufferRef("a"), BufferRef("b"), 2**62


@pytest.fixture(params=[False, True], ids=["values", "timing-only"])
def message(request):
    def of(kind, program):
        with pytest.raises(kind) as raised:
            simulate(program, timing_only=request.param)
        return str(raised.value)

    return of


def without(program, *unwanted):
    (core,) = program.steps[0].cores
    (loop,) = core.body
    body = tuple(each for each in loop.body if each not in unwanted)
    return rig.with_stage(program, cores=(replace(core, body=(replace(loop, body=body),)),))


def test_a_deadlock_follows_the_chain_of_waits(message):
    assert message(DeadlockError, without(rig.pipeline(), give("a_empty"))).splitlines() == [
        "deadlock at cycle 462:",
        "  the host (step 3 of its sequence) waits for a token from S2MM 0 of tile (0, 0)",
        "  S2MM 0 of tile (0, 0) (descriptor 1, on y) waits for MM2S 0 of tile (0, 2) to send "
        "data, after 128 of 256 words",
        "  MM2S 0 of tile (0, 2) (descriptor 2, on b0) waits for lock b_full, which is 0; "
        "core (0, 2) should release it",
        "  core (0, 2) waits for lock a_full, which is 0; S2MM 0 of tile (0, 2) should release it",
        "  S2MM 0 of tile (0, 2) (descriptor 0, on a0) waits for lock a_empty, which is 0; "
        "nothing in the program releases it",
    ]


def test_a_deadlock_gives_the_lines_of_a_parsed_program(message):
    lines = print_program(rig.generated(16, 16, 64, 1, 1)).splitlines()
    acquire, release = (
        next(i for i, line in enumerate(lines) if f"use_lock(%A_local_{what}" in line)
        for what in ("full_0_2, Acquire", "free_0_2, Release")
    )
    lines[release] = ""
    text = message(DeadlockError, parse_program("\n".join(lines)))
    assert f"core (0, 2) (line {acquire + 1}) waits for lock A_local_full_0_2" in text


def test_a_generated_program_fails_with_the_lines_of_its_text(message):
    program = rig.generated(16, 16, 64, 1, 1)
    (stage,) = program.stages
    starved = [replace(lock, initial=0) if lock.tile == rig.CORE else lock for lock in stage.locks]
    program = rig.with_stage(program, locks=tuple(starved))
    text = message(DeadlockError, program)
    line, lock = re.search(r"core \(0, 2\) \(line (\d+)\) waits for lock (\w+)", text).groups()
    assert f"use_lock(%{lock}, Acquire" in print_program(program).splitlines()[int(line) - 1]
    assert text.endswith("the text that `aiesim compile` writes.")


def test_a_deadlock_names_a_core_that_has_ended_and_a_channel_without_a_task(message):
    assert "core (0, 2) has reached the end" in message(DeadlockError, rig.pipeline(loops=3))
    unfed = rig.with_stage(rig.relay(), sequence=(rig.drain(64), Await(s2mm(SHIM))))
    assert "MM2S 0 of tile (0, 0) has no task left" in message(DeadlockError, unfed)


def test_a_deadlock_names_the_receiver_that_holds_up_a_stream(message):
    overfed = replace(rig.fill(64), repeat=3, issue_token=True)
    program = rig.with_stage(rig.relay(), sequence=(overfed, Await(mm2s(SHIM))))
    text = message(DeadlockError, program)
    assert "waits for S2MM 0 of tile (0, 1) to take its data, after 0 of 64 words" in text


def test_a_core_that_releases_the_wrong_lock_and_finishes_on_stale_data_is_pointed_out():
    lines = print_program(rig.generated(16, 16, 64, 1, 1))
    wrong = lines.replace("%A_local_free_0_2, Release", "%A_local_full_0_2, Release")
    (warning,) = simulate(parse_program(wrong)).report.warnings
    assert warning.startswith("data was left undelivered")
    assert warning.endswith("was waiting for lock A_local_free_0_2")


def test_a_tile_of_input_that_no_core_takes_is_pointed_out():
    program = rig.pipeline()
    *fills, drain, wait = program.steps[0].sequence
    surplus = rig.with_stage(program, sequence=(rig.fill(64, id=2), *fills, drain, wait))
    assert simulate(surplus).report.warnings == (
        "data was left unread: S2MM 0 of tile (0, 2) released lock a_full, and nothing had "
        "acquired it when the host finished",
    )


def test_cores_may_loop_for_ever():
    x = np.arange(256)
    assert np.array_equal(simulate(rig.pipeline(loops=FOREVER), {"x": x}).outputs["y"], x + 1)


def test_a_core_that_spins_while_the_host_waits_is_a_deadlock(message, monkeypatch):
    monkeypatch.setattr("aiesim.engine.compiled.EVENTS_PER_CHECKPOINT", 1000)
    spin = For(Var("i"), 0, FOREVER, 1, (For(Var("j"), 0, 3, 1, ()),))
    text = message(DeadlockError, rig.scalar_program([spin]))
    assert text.startswith("deadlock by cycle") and "core (0, 2) loops for ever" in text


def test_a_long_loop_that_ends_is_no_deadlock(monkeypatch):
    monkeypatch.setattr("aiesim.engine.compiled.EVENTS_PER_CHECKPOINT", 10)
    body = [For(Var("i"), 0, 10_000, 1, ()), Call("add_one", (A, B))]
    program = rig.scalar_program(body, kernels=[External("add_one", rig.add_one, 1)])
    assert simulate(program, {"x": np.arange(4)}).outputs["y"].tolist() == [1, 2, 3, 4]


def test_a_core_that_spins_beside_the_work_is_normal(monkeypatch):
    monkeypatch.setattr("aiesim.engine.compiled.EVENTS_PER_CHECKPOINT", 1)
    spinner = Core(rig.CORE, (For(Var("i"), 0, FOREVER, 1, ()),), 1024)
    program = rig.with_stage(rig.relay(1024), cores=(spinner,))
    assert np.array_equal(simulate(program, {"x": np.arange(1024)}).outputs["y"], np.arange(1024))


def test_a_core_that_spins_on_its_own_lock_is_stopped(message, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EVENTS_WITHOUT_PROGRESS", 1000)
    monkeypatch.setattr("aiesim.engine.compiled.EVENTS_PER_CHECKPOINT", 1000)
    spin = For(Var("i"), 0, FOREVER, 1, (give("a_full"), take("a_full")))
    text = message(DeadlockError, rig.scalar_program([spin]))
    assert text.startswith("no progress by cycle") and "core (0, 2) keeps running" in text


def test_a_buffer_written_while_it_is_read(message):
    program = rig.pipeline(depth=1)
    (core,) = program.steps[0].cores
    *start, call, free, full = core.body[0].body
    early = replace(core.body[0], body=(*start, free, call, full))
    assert message(RaceError, rig.with_stage(program, cores=(replace(core, body=(early,)),))) == (
        "race: S2MM 0 of tile (0, 2) (descriptor 0, on a0) at cycle 170 writes bytes 0 to 255 of "
        "a0 on tile (0, 2) while core (0, 2) reads them; hand the buffer over with a release and "
        "an acquire"
    )


def test_a_race_is_found_even_if_the_timing_is_lucky():
    pause = For(Var("i"), 0, 100, 1, ())
    program = rig.scalar_program(
        [pause, Call("add", (A, B))], kernels=[External("add", rig.add_one, 1)]
    )
    (core,) = program.steps[0].cores
    with pytest.raises(RaceError, match="no lock makes it wait for the write by S2MM 0 of tile"):
        simulate(rig.with_stage(program, cores=(replace(core, body=core.body[1:]),)))


def test_interleaved_writes_to_one_buffer_are_no_race():
    rows = (Stride(4, 4), Stride(2, 1))
    main = rig.stage(
        buffers=[Buffer("joined", MEM, (16,), I32)],
        locks=[Lock("full", MEM, 0)],
        flows=[
            *(Flow(mm2s(SHIM, i), (s2mm(MEM, i),)) for i in (0, 1)),
            Flow(mm2s(MEM), (s2mm(SHIM),)),
        ],
        tasks=[
            *(rig.fill(8, number=i, id=2 + i, offset=8 * i) for i in (0, 1)),
            *(
                Task(
                    s2mm(MEM, i),
                    (Descriptor(24 * i, "joined", 2 * i, 8, rows, release=give("full")),),
                )
                for i in (0, 1)
            ),
            rig.fill(16, "joined", MEM, id=1, acquire=take("full", 2)),
        ],
        sequence=[rig.drain(16), Await(s2mm(SHIM))],
    )
    x = np.arange(16)
    result = simulate(Program(DEVICE, rig.relay(16).tensors, (main,)), {"x": x})
    assert np.array_equal(result.outputs["y"], x.reshape(2, 4, 2).transpose(1, 0, 2).ravel())


def test_a_read_of_bytes_never_written(message):
    program = rig.scalar_program([Store(1, B, (i,)) for i in (0, 1, 3)])
    assert message(UnwrittenError, program).startswith(
        "read of unwritten memory: MM2S 0 of tile (0, 2) (descriptor 1, on b) at cycle 130 reads "
        "bytes 8 to 11 of b on tile (0, 2), which nothing has written"
    )


def test_a_later_stage_may_read_only_what_an_earlier_one_wrote(message):
    (first,) = rig.relay(64).steps
    sequence = rig.fill(128, "held0", MEM), rig.drain(128, "z"), Await(s2mm(SHIM))
    longer = replace(first.buffers[0], shape=(128,))
    second = replace(first, name="second", buffers=(longer,), tasks=(), sequence=sequence)
    tensors = (*rig.relay(64).tensors, rig.tensor("z", "output", 128))
    text = message(UnwrittenError, Program(DEVICE, tensors, (first, second)))
    assert text.startswith("stage second: ") and "bytes 256 to 511 of held0" in text


def test_a_read_of_scratch_that_was_never_written(message):
    program = rig.relay(64)
    program = replace(program, tensors=(rig.tensor("x", "scratch", 64), program.tensors[1]))
    assert "at cycle 86 reads x from element 0 on" in message(UnwrittenError, program)


def test_a_read_of_scratch_that_was_written_in_part():
    (relay,) = rig.relay(64).steps
    first = replace(relay, sequence=(rig.fill(64), rig.drain(64, "t"), Await(s2mm(SHIM))))
    tensors = (*rig.relay(64).tensors, rig.tensor("t", "scratch", 128))

    def reading_from(offset):
        second = replace(relay, sequence=(rig.fill(64, "t", offset=offset), *relay.sequence[1:]))
        return simulate(Program(DEVICE, tensors, (first, replace(second, name="second"))))

    reading_from(0)
    with pytest.raises(UnwrittenError, match="reads t from element 1 on"):
        reading_from(1)


def test_an_output_left_partly_unwritten(message):
    program = rig.relay(64)
    program = replace(program, tensors=(program.tensors[0], rig.tensor("y", "output", 128)))
    assert "wrote 64 of its 128 elements" in message(UnwrittenError, program)


def test_an_output_that_the_host_does_not_await(message):
    program = rig.with_stage(rig.relay(), sequence=rig.relay().steps[0].sequence[:-1])
    assert message(UnwrittenError, program).startswith("output y: ")


def test_a_lock_overflow(message):
    program = rig.scalar_program([For(Var("i"), 0, 64, 1, (give("a_full"),))])
    assert message(LockOverflowError, program).endswith(
        "releases lock a_full to 64, and a lock holds at most 63; it is released more often than "
        "it is acquired"
    )


def test_a_push_on_a_queue_that_never_drains_is_a_deadlock(message):
    fills = [rig.fill(64, id=i, offset=64 * i) for i in range(16)]
    program = rig.with_stage(rig.pipeline(tiles=16), sequence=tuple(fills))
    text = message(QueueOverflowError, program)
    assert "(step 10 of its sequence) waits for room in the queue of MM2S 0 of tile (0, 0)" in text
    assert "S2MM 0 of tile (0, 0) has no task left" in text


def test_more_pushes_than_a_queue_holds_are_pointed_out_however_fast_they_drain():
    def in_pieces(count):
        quick = rig.retimed(dma={"shim_read_task_cycles": 0})
        fills = [rig.fill(1, id=i, offset=i) for i in range(count)]
        sequence = *fills, rig.drain(count, id=0), Await(s2mm(SHIM))
        program = rig.with_stage(rig.relay(count, quick), sequence=sequence)
        result = simulate(program, {"x": range(count)})
        assert result.outputs["y"].tolist() == list(range(count))
        return result.report.warnings

    assert in_pieces(5) == ()
    assert in_pieces(16)[0].startswith(
        "the host (step 6 of its sequence) pushes a task on MM2S 0 of tile (0, 0), whose queue of "
        "4 may be full"
    )


def test_a_descriptor_rewritten_while_its_task_is_queued(message):
    sequence = rig.fill(32), rig.fill(32, id=2, offset=32), rig.drain(64, id=2)
    assert message(RaceError, rig.with_stage(rig.relay(), sequence=sequence)) == (
        "descriptor in use: the host (step 3 of its sequence) at cycle 90 rewrites descriptor 2, "
        "which a task of MM2S 0 of tile (0, 0) (on x) has yet to run; await that task first, or "
        "use another id"
    )


def test_a_descriptor_may_be_rewritten_once_its_last_run_has_begun(message):
    def sharing_an_id(first):
        return rig.with_stage(rig.relay(), sequence=(first, rig.drain(64, id=0), Await(s2mm(SHIM))))

    x = np.arange(64)
    assert np.array_equal(simulate(sharing_an_id(rig.fill(64)), {"x": x}).outputs["y"], x)
    assert "descriptor in use" in message(RaceError, sharing_an_id(replace(rig.fill(32), repeat=2)))


def test_faults_of_scalar_code(message):
    i, j = Var("i"), Var("j")
    beyond = rig.scalar_program([For(i, 0, 5, 1, (Load(j, A, (i,)),))])
    assert message(CoreError, beyond).endswith("uses element 4 of a, whose shape is [4]")
    by_zero = rig.scalar_program([Let(i, "divsi", (1, 0), line=12)])
    assert (
        message(CoreError, by_zero) == "core (0, 2) (line 12) at cycle 107 divides by zero in divsi"
    )
    stuck = rig.scalar_program([Let(j, "subi", (1, 1)), For(i, 0, 5, j, ())])
    assert "enters a loop with step 0" in message(CoreError, stuck)


def test_a_users_kernel_that_raises():
    with pytest.raises(CoreError, match="calls broken, which raises ZeroDivisionError"):
        simulate(rig.pipeline(kernel=External("broken", lambda a, b: 1 // 0, 1)))


def test_time_has_a_limit(message):
    program = rig.pipeline(kernel=External("slow", rig.add_one, 10**30))
    assert "goes on beyond cycle 70,368,744,177,664" in message(RefusedError, program)


@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ((32, 32, 48, 1, 1), {}),
        ((32, 32, 48, 1, 1), {"buffers": {"A": 1, "C": 1}}),
        ((96, 16, 32, 3, 1), {"device": "vc1902"}),
    ],
)
def test_deleting_any_lock_operation_gives_a_diagnosis_or_the_right_values(
    sizes, options, monkeypatch
):
    monkeypatch.setattr("aiesim.simulation._add_lines", lambda *_: None)  # slow, and tested above
    program = rig.generated(*sizes, **options)
    expected = simulate(program).outputs["C"]
    diagnoses = []
    for steps in rig.without_each_lock_operation(program.steps):
        try:
            assert np.array_equal(simulate(replace(program, steps=steps)).outputs["C"], expected)
        except (RunError, RefusedError) as error:
            diagnoses.append(type(error))
    assert len(diagnoses) >= 15
    assert {DeadlockError, RaceError} <= set(diagnoses)

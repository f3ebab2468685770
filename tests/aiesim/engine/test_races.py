"""Races of a user's kernel, of run-time parameters and in DRAM, and their harmless neighbours."""

from dataclasses import replace

import numpy as np
import pytest

from aiesim.device.model import Tile
from aiesim.faults import RaceError
from aiesim.program.code import FOREVER, BufferRef, Call, For, Let, Load, Store, Var
from aiesim.program.fabric import Buffer, Descriptor, Flow, Lock, Task
from aiesim.program.kernels import External
from aiesim.program.model import Await, Core, Program, WriteWord
from aiesim.simulation import simulate
from tests.aiesim.engine import rig
from tests.aiesim.engine.rig import CORE, I32, MEM, SHIM, give, mm2s, s2mm, take

A, B, P, N = BufferRef("a"), BufferRef("b"), BufferRef("p"), Var("n")
PARAMETER = Buffer("p", CORE, (1,), I32, initial=bytes(4))


def twice(a, b, out):
    out[:] = a + b


def test_a_users_kernel_that_writes_before_it_holds_the_lock():
    program = rig.stored("own_kernel_race", kernels=[External("twice", twice, 10)])
    with pytest.raises(RaceError, match=r"bytes 0 to 127 of o on tile .* write by core \(0, 2\)"):
        simulate(program)


@pytest.mark.parametrize(("second_half", "races"), [(4, False), (3, True)])
def test_two_cores_may_each_write_their_part_of_a_buffer(second_half, races):
    def fill(buffer, first):
        buffer[first : first + 4] = first + 1

    program = rig.scalar_program(
        [Call("fill", (B, 0)), take("done")],
        words=8,
        locks=[Lock("done", CORE, 2)],
        kernels=[External("fill", fill, 500)],
    )
    neighbour = Core(Tile(0, 3), (Call("fill", (B, second_half)), give("done")), 1024)
    program = rig.with_stage(program, cores=(*program.stages[0].cores, neighbour))
    if races:
        with pytest.raises(RaceError, match="writes bytes 12 to 15 of b"):
            simulate(program)
    else:
        assert simulate(program).outputs["y"].tolist() == [1] * 4 + [5] * 4


def test_a_parameter_that_is_loaded_before_the_host_writes_it():
    with pytest.raises(RaceError, match=r"the host .* writes bytes 0 to 3 of rtp .* by core"):
        simulate(rig.stored("parameter_race"))


def with_parameter(body, value=7):
    return rig.scalar_program(body, 1, buffers=[PARAMETER], sequence=[WriteWord("p", 0, value)])


def test_a_parameter_that_is_loaded_after_the_write_only_by_luck():
    pause = For(Var("i"), 0, 1000, 1, ())
    program = with_parameter([pause, Load(N, P, (0,)), Store(N, B, (0,))])
    assert simulate(program).outputs["y"] == 7
    write, fill, *rest = program.stages[0].sequence
    with pytest.raises(RaceError, match="no lock makes it wait for the write by the host"):
        simulate(rig.with_stage(program, sequence=(fill, write, *rest)))


def test_a_write_that_changes_nothing_is_no_race():
    program = with_parameter([Load(N, P, (0,)), Store(N, B, (0,))], value=0)
    write, fill, *rest = program.stages[0].sequence
    assert simulate(rig.with_stage(program, sequence=(fill, write, *rest))).outputs["y"] == 0


def test_a_core_may_poll_a_parameter():
    unset = Var("unset")
    look = Load(N, P, (0,)), Let(unset, "cmpi eq", (N, 0), "i1", "i32")
    poll = For(Var("i"), 0, FOREVER, 1, look, proceed=unset)
    program = with_parameter([poll, Load(Var("m"), P, (0,)), Store(Var("m"), B, (0,))])
    write, fill, drain, wait = program.stages[0].sequence
    idle = [WriteWord("p", 0, 0)] * 30
    assert (
        simulate(rig.with_stage(program, sequence=(fill, drain, *idle, write, wait))).outputs["y"]
        == 7
    )


def in_place(*sequence):
    program = rig.pipeline(loops=FOREVER)
    program = replace(program, tensors=(rig.tensor("x", "inout", 512),))
    return rig.with_stage(program, sequence=(*sequence, Await(s2mm(SHIM))))


@pytest.mark.parametrize("engine", ["compiled", "simpy"])
def test_a_design_may_work_in_place(engine):
    x = np.arange(512)
    result = simulate(in_place(rig.fill(512), rig.drain(512, "x")), {"x": x}, engine=engine)
    assert np.array_equal(result.outputs["x"], x + 1)


def test_results_that_overwrite_input_still_to_be_read():
    with pytest.raises(RaceError, match=r"writes x in DRAM, at word 0 of its transfer, .* read by"):
        simulate(in_place(rig.fill(448), rig.drain(448, "x", offset=64)))


def test_reading_back_results_needs_their_token():
    first = rig.fill(256), rig.drain(256, "x", offset=256)
    second = rig.fill(256, id=2, offset=256), rig.drain(256, "x", id=3)
    x = np.arange(512)
    result = simulate(in_place(*first, Await(s2mm(SHIM)), *second), {"x": x})
    assert np.array_equal(result.outputs["x"][:256], x[:256] + 2)
    with pytest.raises(RaceError, match=r"reads x in DRAM, .* wait for the write by S2MM 0"):
        simulate(in_place(*first, *second, Await(s2mm(SHIM))))


@pytest.mark.parametrize("awaits", [True, False])
def test_a_receiver_writes_only_once_its_sender_has_started(awaits):
    """No lock keeps the second transfer out of the buffer, but the host may hold it back."""
    wait = Await(s2mm(SHIM))
    first = rig.drain(64), rig.fill(64)
    second = rig.drain(64, id=3, offset=64), rig.fill(64, id=2, offset=64)
    main = rig.stage(
        buffers=[Buffer("b", MEM, (64,), I32)],
        locks=[Lock("full", MEM, 0)],
        flows=[Flow(mm2s(SHIM), (s2mm(MEM),)), Flow(mm2s(MEM), (s2mm(SHIM),))],
        tasks=[
            Task(s2mm(MEM), (Descriptor(0, "b", 0, 64, release=give("full")),), loop_to=0),
            Task(mm2s(MEM), (Descriptor(1, "b", 0, 64, acquire=take("full")),), loop_to=0),
        ],
        sequence=[*first, wait, *second, wait] if awaits else [*first, *second, wait, wait],
    )
    tensors = rig.tensor("x", "input", 128), rig.tensor("y", "output", 128)
    program = Program(rig.DEVICE, tensors, (main,))
    if awaits:
        assert simulate(program, {"x": range(128)}).outputs["y"].tolist() == [*range(128)]
    else:
        with pytest.raises(RaceError, match="writes bytes 0 to 255 of b"):
            simulate(program)

"""Cycle counts derived by hand from the constants in rig.py.

A push takes 20 + 10 cycles and an await 5. A task starts in 2 + 4, and a shim's needs 50 more to
read or 30 to write. A stream across s switches has a latency of 4 s + 3, and moves a word a cycle.
"""

from dataclasses import replace

import numpy as np
import pytest

from aiesim.cost import kernel_cost
from aiesim.device.model import Tile
from aiesim.program import builders
from aiesim.program.code import BufferRef, For, Let, Load, Store, Var
from aiesim.program.fabric import Buffer, Descriptor, Flow, Lock, Stride, Task, UseLock
from aiesim.program.kernels import External, Step
from aiesim.program.model import Await, HostCopy, Program, SetLock, WriteWord
from aiesim.simulation import simulate
from tests.aiesim.engine import rig
from tests.aiesim.engine.rig import CORE, DEVICE, I32, MEM, SHIM, activity, give, mm2s, s2mm, take


@pytest.fixture(params=["compiled", "simpy"])
def run(request):
    return lambda program, **inputs: simulate(program, inputs, engine=request.param)


def test_a_relay_pays_for_each_step_in_turn(run):
    x = np.arange(64, dtype=np.int32)
    result = run(rig.relay(64), x=x)
    in_mem_tile = 30 + 56 + 64 + 11
    assert result.report.cycles == in_mem_tile + 1 + 1 + 64 + 11 + 5
    assert np.array_equal(result.outputs["y"], x)
    reader, sender = activity(result, mm2s(SHIM)), activity(result, mm2s(MEM))
    assert (reader.busy, reader.waits) == (64, {"set-up": 56, "idle": 243 - 120})
    assert sender.waits["buffer held"] == in_mem_tile + 1 - 6


def test_a_wider_stream_takes_less(run):
    wide = rig.retimed(stream={"bytes_per_cycle": 8})
    assert run(rig.relay(64, wide)).report.cycles == 243 - 2 * 32


def test_slow_dram_holds_up_both_ends(run):
    result = run(rig.relay(64, rig.retimed(dram={"gb_per_s": 2})))
    assert result.report.cycles == 243 + 2 * 64
    for channel in (mm2s(SHIM), s2mm(MEM), mm2s(MEM), s2mm(SHIM)):
        assert activity(result, channel).waits["DRAM"] == 64


def test_channels_share_dram(run):
    tiles = [Tile(0, 1), Tile(1, 1)]
    device = rig.retimed(dram={"gb_per_s": 4})
    main = rig.stage(
        device,
        buffers=[Buffer(f"b{tile.col}", tile, (1000,), I32) for tile in tiles],
        flows=[Flow(mm2s(Tile(tile.col, 0)), (s2mm(tile),)) for tile in tiles],
        tasks=[
            *(rig.fill(1000, tile=Tile(tile.col, 0)) for tile in tiles),
            *(rig.drain(1000, f"b{tile.col}", tile) for tile in tiles),
        ],
        sequence=[Await(s2mm(tiles[1]))],
    )
    program = Program(device, (rig.tensor("x", "input", 1000),), (main,))
    assert run(program).report.cycles == 56 + 2 * 1000 + 11 + 5


def test_one_tile_through_a_core(run):
    arrives = 30 + 56 + 64 + 15 + 1
    computed = arrives + 2 + 100 + 2  # two acquires, the call, two releases
    assert run(rig.pipeline(tiles=1)).report.cycles == computed + 1 + 64 + 15 + 5


@pytest.mark.parametrize(
    ("depth", "period"),
    [
        (2, 4 + 2 + 100 + 2 + 6),  # the core alone: picks, acquires, the call, releases, the loop
        (1, 1 + 64 + 1 + 1 + 100 + 2),  # and with one buffer, the way out is part of each turn
    ],
)
def test_double_buffering_overlaps_transfer_with_compute(run, depth, period):
    short, long = (run(rig.pipeline(tiles, depth=depth)).report.cycles for tiles in (4, 14))
    assert long - short == 10 * period


def test_a_short_kernel_leaves_the_stream_as_the_limit(run):
    quick = External("add_one", rig.add_one, 10)
    short, long = (run(rig.pipeline(tiles, kernel=quick)).report.cycles for tiles in (4, 14))
    assert long - short == 10 * (64 + 1 + 2 + 1)  # release, chain and acquire between two tiles


def test_a_multicast_waits_for_its_slowest_receiver(run):
    late = Tile(0, 3)
    main = rig.stage(
        buffers=[Buffer("near", CORE, (80,), I32), Buffer("far", late, (80,), I32)],
        locks=[Lock("go", late, 0)],
        flows=[Flow(mm2s(SHIM), (s2mm(CORE), s2mm(late)))],
        tasks=[
            rig.fill(80),
            rig.drain(80, "near", CORE),
            Task(s2mm(late), (Descriptor(0, "far", 0, 80, acquire=take("go")),)),
        ],
        sequence=[*[SetLock("go", 0)] * 19, SetLock("go", 1), Await(s2mm(CORE))],
    )
    result = run(Program(DEVICE, (rig.tensor("x", "input", 80),), (main,)))
    start = 20 * 10 + 1 - 19  # so that the words reach the late receiver just as it is ready
    assert result.report.cycles == start + 80 + 15 + 5
    assert activity(result, mm2s(SHIM)).waits["back-pressure"] == start - 56
    assert activity(result, s2mm(CORE)).waits["back-pressure"] == start - 56
    assert result.report.traffic.l3_to_l1 == 2 * 320


def test_packets_take_turns_and_pay_for_a_header(run):
    senders = [Tile(0, 2), Tile(0, 3)]
    main = rig.stage(
        buffers=[
            Buffer(f"b{id}", tile, (100,), I32, initial=np.full(100, id, np.int32).tobytes())
            for id, tile in enumerate(senders)
        ],
        flows=[Flow(mm2s(tile), (s2mm(SHIM),), packet=id) for id, tile in enumerate(senders)],
        tasks=[
            *(
                Task(mm2s(tile), (Descriptor(0, f"b{id}", 0, 100, packet=id),), repeat=2)
                for id, tile in enumerate(senders)
            ),
            rig.drain(400),
        ],
        sequence=[Await(s2mm(SHIM))],
    )
    result = run(Program(DEVICE, (rig.tensor("y", "output", 400),), (main,), foreign=True))
    assert np.array_equal(result.outputs["y"], np.repeat([0, 1, 0, 1], 100))
    assert result.report.warnings[0].startswith("packets race to S2MM 0 of tile (0, 0): no lock")
    # The farther sender's 4 more cycles show twice: it starts only when the other has finished.
    assert result.report.cycles == 36 + 4 * 101 + 2 * 4 + 5


def test_iteration_repeat_and_padding(run):
    padded = Descriptor(
        1, "held", 0, 6, (Stride(4, 1),), Stride(2, 4), take("full"), padding=((1, 1),)
    )
    main = rig.stage(
        buffers=[Buffer("held", MEM, (8,), I32)],
        locks=[Lock("full", MEM, 0)],
        flows=[Flow(mm2s(SHIM), (s2mm(MEM),)), Flow(mm2s(MEM), (s2mm(SHIM),))],
        tasks=[
            rig.fill(8),
            Task(s2mm(MEM), (Descriptor(0, "held", 0, 8, release=give("full", 3)),)),
            Task(mm2s(MEM), (padded,), repeat=3),
            rig.drain(18),
        ],
        sequence=[Await(s2mm(SHIM))],
    )
    tensors = rig.tensor("x", "input", 8), rig.tensor("y", "output", 18)
    result = run(Program(DEVICE, tensors, (main,)), x=np.arange(1, 9))
    assert result.outputs["y"].tolist() == [0, 1, 2, 3, 4, 0, 0, 5, 6, 7, 8, 0, 0, 1, 2, 3, 4, 0]
    assert result.report.cycles == (56 + 8 + 11 + 1) + 3 * (1 + 6) + 2 * 2 + 11 + 5


def test_scalar_code_has_its_stated_costs(run):
    i, x, y = Var("i"), Var("x"), Var("y")
    body = (
        Load(x, BufferRef("a"), (i,)),
        Let(y, "muli", (x, 3), "i32"),
        Store(y, BufferRef("b"), (i,)),
    )
    result = run(rig.scalar_program([For(i, 0, 50, 1, body)], 50), x=np.arange(50))
    assert activity(result, CORE).busy == 50 * (7 + 1 + 7 + 6)
    assert result.report.cycles == (30 + 56 + 50 + 15 + 2) + 50 * 21 + (2 + 50 + 15 + 5)


def test_each_call_is_priced_for_its_own_buffers(run):
    view = rig.linear(64)
    double = builders.elementwise("sum", (view, view), (view,), (Step("add", I32, (0, 1)),), (2,))
    program = rig.pipeline(tiles=5, kernel=External("sum", rig.add_one, 1))
    addresses = {"a0": 1024, "a1": 16384, "b0": 32768, "b1": 49152}
    buffers = {b.name: replace(b, address=addresses[b.name]) for b in program.steps[0].buffers}
    other = Buffer("c", CORE, (64,), I32, address=2048, initial=bytes(256))
    (core,) = program.steps[0].cores
    (loop,) = core.body
    body = [
        replace(each, args=(BufferRef("c"), *each.args)) if hasattr(each, "kernel") else each
        for each in loop.body
    ]
    program = rig.with_stage(
        program,
        buffers=(*buffers.values(), other),
        kernels=(double,),
        cores=(replace(core, body=(replace(loop, body=tuple(body)),)),),
    )
    ping, pong = (
        kernel_cost(DEVICE, double, [other, buffers[f"a{i}"], buffers[f"b{i}"]]) for i in (0, 1)
    )
    assert ping.conflict_cycles > pong.conflict_cycles == 0
    core = activity(run(program), CORE)
    assert core.waits["bank conflict"] == 3 * ping.conflict_cycles
    assert core.busy == 5 * (pong.cycles + 4 + 6)


def test_binary_locks_hand_a_buffer_over(run):
    device = replace(DEVICE, max_lock_value=1)

    def hand_over(channel, id, value):
        locks = UseLock("held", "acquire", value), UseLock("held", "release", 1 - value)
        descriptor = Descriptor(id, "held0", 0, 64, acquire=locks[0], release=locks[1])
        return Task(channel, (descriptor,), loop_to=0)

    program = rig.with_stage(
        rig.relay(64, device),
        locks=(Lock("held", MEM, 0),),
        tasks=(hand_over(s2mm(MEM), 0, 0), hand_over(mm2s(MEM), 1, 1)),
        sequence=(rig.fill(128), rig.drain(128), Await(s2mm(SHIM))),
    )
    tensors = rig.tensor("x", "input", 128), rig.tensor("y", "output", 128)
    result = run(replace(program, tensors=tensors), x=np.arange(128))
    assert np.array_equal(result.outputs["y"], np.arange(128))
    assert result.report.cycles == 243 + 2 * (1 + 1 + 64)


def test_the_host_writes_parameters(run):
    program = rig.scalar_program(
        [Load(Var("n"), BufferRef("p"), (1,)), Store(Var("n"), BufferRef("b"), (0,))],
        words=1,
        buffers=[Buffer("p", CORE, (2,), I32)],
        sequence=[WriteWord("p", 1, -7)],
    )
    result = run(program)
    assert result.outputs["y"].tolist() == [-7]
    assert activity(result, None).busy == 10 + 30 + 30 + 5


def test_stages_and_host_steps_add_up(run):
    (both,) = rig.relay(64).steps
    keep = replace(both, name="keep", tasks=(), sequence=())
    keep = replace(keep, tasks=(rig.fill(64), rig.drain(64, "held0", MEM)))
    keep = replace(keep, sequence=(Await(s2mm(MEM)),))
    send = replace(keep, name="send", tasks=(rig.fill(64, "held0", MEM), rig.drain(64, "t")))
    send = replace(send, sequence=(Await(s2mm(SHIM)),))
    tensors = (*rig.relay(64).tensors, rig.tensor("t", "scratch", 64))
    steps = keep, send, HostCopy("unpack", "t", "y")
    result = run(Program(DEVICE, tensors, steps, switch="context"), x=range(64))
    report = result.report
    assert np.array_equal(result.outputs["y"], np.arange(64))
    first, second = 56 + 64 + 11 + 5, 36 + 64 + 5
    assert [(each.start_cycle, each.cycles) for each in report.stages] == [
        (0, first),
        (first, second),
    ]
    assert report.time_us == pytest.approx(1 + (first + second) / 1000 + 10 + 512 / 1000)
    assert (report.host_steps[0].bytes, report.l3_scratch_bytes) == (512, 256)

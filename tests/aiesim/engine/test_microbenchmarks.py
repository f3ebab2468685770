"""Published microbenchmarks of DRAM and the streams, run as the programs that they were."""

import pytest

from aiesim.device.loading import load_device
from aiesim.device.model import Tile
from aiesim.program.fabric import Buffer, Descriptor, Flow, Task
from aiesim.program.model import Await, Program
from aiesim.simulation import simulate
from tests.aiesim.engine import rig
from tests.aiesim.engine.rig import I32, mm2s, s2mm

WORDS, TILE = 1 << 20, 2048  # of each stream, and of each of its buffers


def streaming(device, streams, copies=False):
    """Streams from DRAM straight to cores' memories, a column at a time, and perhaps back."""
    buffers, flows, tasks, pushes, waits = [], [], [], [], []
    for at in range(streams):
        number, col = divmod(at, device.columns)
        shim, core, name = Tile(col, 0), Tile(col, 2 + number), f"b{at}"
        buffers.append(Buffer(name, core, (2 * TILE,), I32, initial=bytes(8 * TILE)))
        ways = [(mm2s(shim, number), s2mm(core)), (mm2s(core), s2mm(shim, number))][: 1 + copies]
        for way, (source, target) in enumerate(ways):
            flows.append(Flow(source, (target,)))
            host, local = (target, source) if way else (source, target)
            tasks.append(Task(local, (Descriptor(way, name, way * TILE, TILE),), loop_to=0))
            whole = Descriptor(2 * number + way, "xy"[way], at * WORDS, WORDS)
            pushes.append(Task(host, (whole,), issue_token=True))
            waits.append(Await(host))
    main = rig.stage(device, buffers=buffers, flows=flows, tasks=tasks, sequence=pushes + waits)
    tensors = (rig.tensor(name, "inout", streams * WORDS) for name in "xy")
    return simulate(Program(device, tuple(tensors), (main,)), timing_only=True).report


@pytest.mark.parametrize(
    ("machine", "streams", "copies", "gb_per_s"),
    [
        ("npu1", 1, False, 3.97),  # xynexus/hipfire, on a Phoenix at 1015 MHz
        ("npu1", 4, False, 15.4),
        ("npu1", 8, False, 30.79),
        ("npu2", 1, False, 13.4),  # the same, on a Ryzen AI Max+ 395
        ("npu2", 2, False, 25.8),
        ("npu2", 4, False, 43.9),
        ("npu2", 8, False, 56.52),
        ("ryzen-8700g", 1, True, 6.9),  # jdominick05/ignite-xdna, each way
        ("ryzen-8700g", 2, True, 13.55),
        ("ryzen-8700g", 4, True, 28.1),
        ("npu2", 16, True, 36.6),  # amd/IRON on a Krackan, less its dispatch
    ],
)
def test_bandwidth(machine, streams, copies, gb_per_s):
    device = load_device(machine)
    nanoseconds = streaming(device, streams, copies).cycles * 1000 / device.clock_mhz
    assert streams * WORDS * 4 / nanoseconds == pytest.approx(gb_per_s, rel=0.08)


def test_a_dispatch_grows_with_the_channels_in_use():
    device = rig.retimed(host={"dispatch_us": 100, "channel_dispatch_us": 2})
    assert streaming(device, 1).dispatch_us == 102
    assert streaming(device, 8, copies=True).dispatch_us == 132

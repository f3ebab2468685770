"""SimPy and the compiled loop, with values and without, give the same run."""

from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from aiesim.device.model import Tile
from aiesim.errors import RunError
from aiesim.program.code import Call, For, Var
from aiesim.program.fabric import Flow
from aiesim.program.kernels import External
from aiesim.program.model import Await, Core, Program
from aiesim.simulation import simulate
from tests.aiesim.engine import rig
from tests.aiesim.engine.rig import MEM, SHIM, give, mm2s, s2mm, take

small = st.integers(0, 5)
depths = st.integers(1, 3)


@st.composite
def devices(draw):
    return rig.retimed(
        stream={"bytes_per_cycle": draw(st.sampled_from([4, 8])), "hop_cycles": draw(small)},
        dma={"chaining_cycles": draw(small), "lock_cycles": draw(small)},
        dram={"gb_per_s": draw(st.sampled_from([1, 3, 1000])), "turnaround_share": 1},
        core={"scalar_op_cycles": draw(small), "loop_iteration_cycles": draw(small)},
    )


@st.composite
def broadcasts(draw):
    """x is broadcast to cores, whose packets race back. Every ring has its own size and depth."""
    device, total = draw(devices()), 48
    sizes = st.sampled_from([1, 2, 3, 4, 6, 8, 12, 16, 24])
    places = st.builds(Tile, st.integers(0, 2), st.integers(2, 4))
    tiles = draw(st.lists(places, min_size=1, max_size=4, unique=True))
    buffers, locks, tasks, cores, kernels = [], [], [], [], []

    def add_ring(name, tile, words, first_lock, *ends):
        depth = draw(depths)
        for parts, new in zip(
            (buffers, locks), rig.fifo(name, tile, words, depth, first_lock), strict=True
        ):
            parts.extend(new)
        for channel, first_id, fields in ends:
            tasks.append(rig.ring_task(channel, name, words, depth, first_id, **fields))
        return rig.pick(name, depth, Var("i"))

    add_ring("down", MEM, draw(sizes), 0, (s2mm(MEM), 0, {}), (mm2s(MEM), 4, {}))
    add_ring("up", MEM, draw(sizes), 2, (s2mm(MEM, 1), 24, {}), (mm2s(MEM, 1), 28, {}))
    for id, tile in enumerate(tiles):
        words, a, b = draw(sizes), f"a{id}_", f"b{id}_"
        kernels.append(External(f"add{id}", rig.add_one, draw(st.integers(0, 60))))
        body = (
            *add_ring(a, tile, words, 0, (s2mm(tile), 0, {})),
            *add_ring(b, tile, words, 2, (mm2s(tile), 4, {"packet": id})),
            *draw(st.permutations([take(f"{a}_full"), take(f"{b}_empty")])),
            Call(f"add{id}", (Var(a), Var(b))),
            *draw(st.permutations([give(f"{a}_empty"), give(f"{b}_full")])),
        )
        cores.append(Core(tile, (For(Var("i"), 0, 2**62, 1, body),), 1024))
    first = draw(st.integers(1, total - 1))
    main = rig.stage(
        device,
        buffers=buffers,
        locks=locks,
        flows=[
            Flow(mm2s(SHIM), (s2mm(MEM),)),
            Flow(mm2s(MEM), tuple(map(s2mm, tiles))),
            *(Flow(mm2s(tile), (s2mm(MEM, 1),), packet=id) for id, tile in enumerate(tiles)),
            Flow(mm2s(MEM, 1), (s2mm(SHIM),)),
        ],
        tasks=tasks,
        kernels=kernels,
        cores=cores,
        sequence=[
            rig.fill(first),
            rig.drain(total * len(tiles)),
            rig.fill(total - first, offset=first, id=2),
            Await(s2mm(SHIM)),
        ],
    )
    tensors = rig.tensor("x", "input", total), rig.tensor("y", "output", total * len(tiles))
    return Program(device, tensors, (main,), foreign=True)


def assert_all_agree(program):
    results = [
        simulate(program, engine=engine, timing_only=timing_only, trace=True)
        for timing_only in (False, True)
        for engine in ("simpy", "compiled")
    ]
    reference = results[0]
    for other in results[1:]:
        assert replace(other.report, warnings=()) == replace(reference.report, warnings=())
        assert other.trace == reference.trace
    assert results[1].report.warnings == reference.report.warnings
    for name, array in reference.outputs.items():
        assert np.array_equal(results[1].outputs[name], array)
    for each in reference.report.activity:
        assert each.busy + sum(each.waits.values()) == reference.report.stages[each.stage].cycles
    return reference.report


@settings(max_examples=30)
@given(broadcasts())
def test_on_random_programs(program):
    assert_all_agree(program)


@settings(max_examples=25)
@given(broadcasts(), st.data())
def test_on_what_is_wrong_with_a_broken_program(program, data):
    (main,) = program.steps
    broken = data.draw(st.sampled_from(list(rig.without_each_lock_operation(main))))
    outcomes = []
    for engine in ("simpy", "compiled"):
        try:
            outcomes.append(simulate(replace(program, steps=(broken,)), engine=engine).report)
        except RunError as error:
            outcomes.append(str(error))
    assert outcomes[0] == outcomes[1]


@settings(max_examples=12)
@given(
    st.tuples(*[st.integers(1, 70)] * 3, st.integers(1, 4), st.integers(1, 3)),
    st.sampled_from(["npu1", "npu2", "ve2802", "vc1902"]),
)
def test_on_generated_programs(sizes, device):
    assert not assert_all_agree(rig.generated(*sizes, device=device)).warnings

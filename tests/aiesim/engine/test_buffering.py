"""The words that switches hold, and the tasks that queues hold, keep these designs from hanging."""

from dataclasses import replace

import numpy as np
import pytest

from aiesim.device.model import Tile
from aiesim.faults import DeadlockError
from aiesim.program.fabric import Buffer, Descriptor, Flow, Lock, Task
from aiesim.program.model import Await, Program
from aiesim.simulation import simulate
from tests.aiesim.engine import rig
from tests.aiesim.engine.rig import CORE, DEVICE, I32, SHIM, give, mm2s, s2mm, take


def head_of_line(words, tile):
    """Two packets leave one channel. Only one word of the first is taken before the second."""
    first = Descriptor(0, "a", 0, 1), Descriptor(1, "a", 1, words - 1, acquire=take("second"))
    main = rig.stage(
        buffers=[Buffer("a", tile, (words,), I32), Buffer("b", tile, (4,), I32)],
        locks=[Lock("second", tile, 0), Lock("whole", tile, 1)],
        flows=[
            *(Flow(mm2s(SHIM), (s2mm(tile, id),), packet=id) for id in (0, 1)),
            Flow(mm2s(tile), (s2mm(SHIM),)),
        ],
        tasks=[
            Task(s2mm(tile), (first[0], replace(first[1], release=give("whole")))),
            Task(s2mm(tile, 1), (Descriptor(2, "b", 0, 4, release=give("second")),)),
            rig.fill(words, "a", tile, id=3, acquire=take("whole")),
        ],
        sequence=[
            rig.drain(words),
            rig.fill(words, packet=0),
            rig.fill(4, id=2, packet=1),
            Await(s2mm(SHIM)),
        ],
    )
    tensors = rig.tensor("x", "input", words), rig.tensor("y", "output", words)
    return Program(DEVICE, tensors, (main,))


@pytest.mark.parametrize("tile", [CORE, Tile(0, 5)])
def test_a_packets_path_holds_eight_words_however_long_it_is(tile):
    assert simulate(head_of_line(9, tile), {"x": range(9)}).outputs["y"].tolist() == [*range(9)]
    with pytest.raises(DeadlockError, match="to take its data, after 1 of 10 words"):
        simulate(head_of_line(10, tile))


def test_a_circuit_holds_eight_words_in_each_switch():
    def sent_before_it_is_wanted(words):
        sequence = (
            replace(rig.fill(words), issue_token=True),
            Await(mm2s(SHIM)),
            rig.relay(words).stages[0].tasks[0],
            rig.drain(words),
            Await(s2mm(SHIM)),
        )
        program = rig.relay(words)
        return rig.with_stage(program, tasks=program.stages[0].tasks[1:], sequence=sequence)

    x = np.arange(16)
    assert np.array_equal(simulate(sent_before_it_is_wanted(16), {"x": x}).outputs["y"], x)
    with pytest.raises(DeadlockError):
        simulate(sent_before_it_is_wanted(17))


@pytest.mark.parametrize("engine", ["compiled", "simpy"])
def test_the_host_waits_for_room_in_a_queue(engine):
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 8, 8))
    result = simulate(rig.stored("many_pushes"), {"arg0": a, "arg1": b}, engine=engine)
    assert np.array_equal(result.outputs["arg2"].reshape(8, 8), a @ b.T)
    (warning,) = result.report.warnings
    assert "whose queue of 4 is full. Since its change 3734" in warning
    assert rig.activity(result, None).waits["full queue"] > 0

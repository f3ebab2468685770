"""Conflicts between a DMA and a core that work on one bank at once."""

from dataclasses import replace

import pytest

from aiesim.program.kernels import Kernel, Loop, Output, Parameter
from aiesim.simulation import simulate
from tests.aiesim.engine import rig
from tests.aiesim.engine.rig import CORE, I32

WORDS, TILES = 256, 20


def stalls(addresses, cycles_lost=1):
    """The core's conflicts and its kernel's cycles, for a slow copy from a ring into another."""
    loops = Loop(64), Loop(WORDS)  # 64 passes outlast the transfers, which so lie within calls
    kernel = Kernel(
        "sum", loops, (Parameter(I32, (0, 1)),), (Output(Parameter(I32, (0, 1)), 0, "add"),), ()
    )
    device = rig.retimed(dma={"bank_conflict_cycles": cycles_lost})
    program = rig.pipeline(TILES, WORDS, kernel=kernel, device=device)
    buffers = tuple(replace(b, address=addresses[b.name]) for b in program.stages[0].buffers)
    result = simulate(rig.with_stage(program, buffers=buffers), timing_only=True)
    return rig.activity(result, CORE).waits.get("bank conflict", 0), result.report.cycles


APART = {"a0": 1024, "a1": 16384, "b0": 32768, "b1": 49152}
TOGETHER = APART | {"a1": 2048}


def test_a_dma_in_another_bank_costs_nothing():
    assert stalls(APART) == stalls(APART, cycles_lost=0)


def test_a_dma_in_the_same_bank_lengthens_the_calls():
    (free, short), (lost, long) = stalls(TOGETHER, cycles_lost=0), stalls(TOGETHER)
    assert 0 < lost - free <= TILES * WORDS / 4  # a DMA has four words in each access
    assert long - short == lost - free
    assert stalls(TOGETHER, cycles_lost=2)[0] - free == pytest.approx(2 * (lost - free), abs=2)

"""The cycles of a call of C++, from the operations that it counted."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from math import inf

from aiesim.cost import KernelCost, counted_cycles
from aiesim.cost.memory import shared_bank_chance
from aiesim.cpp.runtime import Profile
from aiesim.device.model import Device
from aiesim.program.fabric import Buffer
from aiesim.program.kernels import External


def call_cost(
    device: Device, kernel: External, profile: Profile, buffers: Sequence[Buffer] = ()
) -> KernelCost:
    """Gives the user's measured cycles if there are any, or else those of the busiest slot."""
    if kernel.cycles:
        return KernelCost(kernel.cycles, 0)
    timing, cycles = device.timing.kernel, counted_cycles(device, dict(profile.counts))
    lost = round(_conflicts(device, profile, buffers, cycles) * timing.bank_conflict_cycles)
    return KernelCost(round(timing.call_cycles + cycles) + lost, lost)


def _conflicts(device: Device, profile: Profile, buffers: Sequence[Buffer], cycles: float) -> float:
    """Counts the accesses that meet in a bank. A matmul loads both factors in one bundle."""
    is_matmul = "matrix_result" in profile.counts
    uses = zip(buffers, profile.transfers, profile.written, strict=False)
    transfers = {buffer: count for buffer, count, written in uses if not (is_matmul and written)}
    return sum(
        min(one, other, inf if is_matmul else one * other / max(cycles, 1))
        * shared_bank_chance(device, first, second)
        for (first, one), (second, other) in combinations(transfers.items(), 2)
    )

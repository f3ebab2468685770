"""The cycles of a call of C++, from the operations that it counted."""

from __future__ import annotations

from collections.abc import Sequence

from aiesim.cost import KernelCost, counted_cycles
from aiesim.cpp.runtime import Profile
from aiesim.device.model import Device
from aiesim.program.fabric import Buffer
from aiesim.program.kernels import External


def call_cost(
    device: Device, kernel: External, profile: Profile, buffers: Sequence[Buffer] = ()
) -> KernelCost:
    """The user's measured cycles if there are any, and otherwise those of the busiest slot."""
    if kernel.cycles:
        return KernelCost(kernel.cycles, 0)
    cycles = device.timing.kernel.call_cycles + counted_cycles(device, dict(profile.counts))
    return KernelCost(round(cycles), 0)

"""The cycles of a call of C++, from the operations that it counted."""

from __future__ import annotations

from collections.abc import Sequence

from aiesim.cost import KernelCost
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
    timing, n = device.timing.kernel, dict(profile.counts)
    loads = (n.pop("load", 0) + n.pop("scalar_load", 0)) / timing.load_slots
    stores = (n.pop("store", 0) + n.pop("scalar_store", 0)) / timing.store_slots
    moves, _ = n.pop("move", 0), n.pop("matrix_result", 0)
    vector = sum(count / 128 if name.startswith("matrix") else count for name, count in n.items())
    return KernelCost(round(timing.call_cycles + max(loads, stores, moves, vector)), 0)

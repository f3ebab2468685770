"""The cost of any kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from aiesim.cost.elementwise import elementwise_cycles
from aiesim.cost.matmul import matmul_cycles
from aiesim.device.model import Device
from aiesim.program.fabric import Buffer
from aiesim.program.kernels import AnyKernel, External


class KernelCost(NamedTuple):
    cycles: int  # of the whole call
    conflict_cycles: int  # those of them that are lost to bank conflicts


def kernel_cost(
    device: Device, kernel: AnyKernel, buffers: Sequence[Buffer] | None = None
) -> KernelCost:
    """One call on `buffers`, its arguments in order. Without them, no two share a bank."""
    if isinstance(kernel, External):
        return KernelCost(kernel.cycles, 0)
    if kernel.instruction:
        issued, conflicts = matmul_cycles(device, kernel, buffers)
    else:
        issued, conflicts = elementwise_cycles(device, kernel, buffers)
    busy = max(1, round(device.timing.kernel.call_cycles + issued))
    return KernelCost(busy + round(conflicts), round(conflicts))

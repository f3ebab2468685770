"""The cost of any kernel."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from aiesim.cost.loops import loop_price, tuned
from aiesim.cost.matmul import matmul_price
from aiesim.cost.memory import Price, shared_bank_chance
from aiesim.cost.operations import Counts
from aiesim.device.model import CoreSpec, Device
from aiesim.device.timing import KernelTiming
from aiesim.program.fabric import Buffer
from aiesim.program.kernels import AnyKernel, Kernel
from aiesim.vector.loop import VectorLoop, vector_loop, without_instruction
from aiesim.vector.matrix import MatrixLoop, matrix_loop


class KernelCost(NamedTuple):
    cycles: int  # of the whole call
    conflict_cycles: int  # those of them that are lost to bank conflicts


def kernel_cost(
    device: Device, kernel: AnyKernel, buffers: Sequence[Buffer] | None = None
) -> KernelCost:
    """Prices one call on `buffers`, its arguments in order. Without them, no two share a bank."""
    if not isinstance(kernel, Kernel):
        return KernelCost(kernel.cycles, 0)
    timing = device.timing.kernel
    _, price = _cheapest(device.core, timing, kernel)
    conflicts = price.own_conflicts
    if buffers is not None:
        has_all = len(buffers) == len(kernel.parameters)  # a stand-in for the cascade included
        numbers = [at for at, each in enumerate(kernel.parameters) if has_all or not each.cascade]
        given = dict(zip(numbers, buffers, strict=False))
        for first, second, meetings in price.meetings:
            conflicts += meetings * shared_bank_chance(device, given[first], given[second])
    lost = round(conflicts * timing.bank_conflict_cycles)
    return KernelCost(max(1, round(timing.call_cycles + price.cycles)) + lost, lost)


def kernel_operations(device: Device, kernel: Kernel) -> Counts:
    """Counts what one call does, in the classes of `aiesim.cost.operations`."""
    return _cheapest(device.core, device.timing.kernel, kernel)[1].counts


def chosen_loop(device: Device, kernel: Kernel) -> VectorLoop | MatrixLoop:
    """Gives the loop that a kernel is priced by."""
    return _cheapest(device.core, device.timing.kernel, kernel)[0]


@lru_cache(maxsize=4096)
def _cheapest(
    core: CoreSpec, timing: KernelTiming, kernel: Kernel
) -> tuple[VectorLoop | MatrixLoop, Price]:
    """Prices a kernel by its vector loop, or by its matrix instruction.

    A product with one row or one column is a vector loop if a tuned one would be quicker. Such
    a kernel is written that way whatever the compiler, and so it suffers from a poor one.
    """
    if kernel.instruction is None:
        loop = vector_loop(kernel, core)
        return loop, loop_price(core, timing, loop)
    matrix = matrix_loop(kernel, core)
    by_instruction = matmul_price(core, timing, matrix)
    if matrix.is_thin:
        loop = vector_loop(without_instruction(matrix.kernel), core)
        if loop_price(core, tuned(timing), loop).cycles < by_instruction.cycles:
            return loop, loop_price(core, timing, loop)
    return matrix, by_instruction

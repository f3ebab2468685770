"""Energy: the work that a run was counted to do, at the device's prices."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from math import prod

from aiesim.device.energy import EnergySpec
from aiesim.device.instructions import macs_per_cycle
from aiesim.device.model import Device, Instruction
from aiesim.program.kernels import Kernel
from aiesim.report.measurements import KernelUse, StageMeasurements
from aiesim.report.model import Report

_PJ_PER_UJ = 1e6
_MW_US_PER_UJ = 1e3
_VECTOR_LANES = 16


def energy_parts(
    device: Device, report: Report, stages: Sequence[StageMeasurements]
) -> dict[str, float]:
    """Microjoules by where they go, or nothing for a device with no energy figures."""
    prices = device.energy
    if prices is None:
        return {}
    moved: Counter[str] = Counter()
    for each in report.activity:
        if each.tile:
            moved[device.kind(each.tile)] += each.bytes
    picojoules = {
        "macs": 0.0,
        "vector_ops": 0.0,
        "l1": moved["core"] * prices.l1_byte_pj,
        "l2": moved["mem"] * prices.l2_byte_pj,
        "links": sum(link.bytes for link in report.links) * prices.link_byte_pj,
        "dram": (moved["shim"] + sum(s.bytes for s in report.host_steps)) * prices.dram_byte_pj,
    }
    for use in (use for stage in stages for use in stage.kernels):
        for part, amount in _in_kernel(device, prices, use).items():
            picojoules[part] += amount
    static_mw = device.cores * prices.core_mw + device.memory_bytes / 2**20 * prices.memory_mib_mw
    parts = {part: amount / _PJ_PER_UJ for part, amount in picojoules.items()}
    return parts | {"static": static_mw * report.time_us / _MW_US_PER_UJ}


def _in_kernel(device: Device, prices: EnergySpec, use: KernelUse) -> dict[str, float]:
    kernel = use.kernel
    if not isinstance(kernel, Kernel):  # Nothing is known of its work but how long it takes.
        return {"vector_ops": use.cycles * prices.vector_op_pj}
    operations, nbytes = _counted(kernel)
    mac_pj = _mac_pj(device, prices, kernel.instruction) if kernel.instruction else 0
    return {
        "macs": use.calls * kernel.points * mac_pj,
        "vector_ops": use.calls * operations * prices.vector_op_pj,
        "l1": use.calls * nbytes * prices.l1_byte_pj,
    }


def _counted(kernel: Kernel) -> tuple[float, float]:
    """The vector operations of one call, and the bytes that it loads and stores."""
    varied = zip(kernel.steps, kernel.variation()[len(kernel.inputs) :], strict=True)
    points = [kernel.extent(loops) for step, loops in varied if step.args]
    elements = [kernel.extent(kernel.moving(each)) for each in kernel.parameters]
    if instruction := kernel.instruction:
        points.pop()
        (r, _, t), (u, v) = instruction.shape, instruction.unroll
        reuse = prod((r * u, t * v)) ** 0.5
        elements[: len(kernel.inputs)] = [int(kernel.points / reuse)] * len(kernel.inputs)
    sizes = zip(kernel.parameters, elements, strict=True)
    return sum(points) / _VECTOR_LANES, sum(each.dtype.bytes_of(count) for each, count in sizes)


def _mac_pj(device: Device, prices: EnergySpec, instruction: Instruction) -> float:
    types = f"{instruction.a}_{instruction.b}"
    if types in prices.mac_pj and instruction in device.core.instructions:
        return prices.mac_pj[types]
    return prices.matrix_cycle_pj / macs_per_cycle(instruction)

"""Energy: the work that a run was counted to do, at the device's prices."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from aiesim.cost import kernel_operations
from aiesim.cost.operations import MATRIX_OPERANDS
from aiesim.device.energy import EnergySpec
from aiesim.device.instructions import macs_per_cycle
from aiesim.device.model import Device, Instruction
from aiesim.program.kernels import Kernel
from aiesim.report.measurements import KernelUse, StageMeasurements
from aiesim.report.model import Report

_PJ_PER_UJ = 1e6
_MW_US_PER_UJ = 1e3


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
    counts = kernel_operations(device, kernel)
    macs = sum(counts.get(name, 0) for name in MATRIX_OPERANDS)
    accesses = counts.get("load", 0) + counts.get("store", 0)
    operations = sum(count for name, count in counts.items() if not name.startswith("matrix_"))
    # An emulated product is many instructions, which the core's rate for it counts.
    issue = device.timing.kernel.issue
    emulation = counts.get("multiply_f32", 0) * (issue.multiply_f32_cycles - 1)
    emulation += counts.get("multiply_i32", 0) * (issue.multiply_i32_cycles - 1)
    mac_pj = _mac_pj(device, prices, kernel.instruction) if kernel.instruction else 0
    return {
        "macs": use.calls * macs * mac_pj,
        "vector_ops": use.calls * (operations - accesses + emulation) * prices.vector_op_pj,
        "l1": use.calls * accesses * device.core.vector_bits / 8 * prices.l1_byte_pj,
    }


def _mac_pj(device: Device, prices: EnergySpec, instruction: Instruction) -> float:
    types = f"{instruction.a}_{instruction.b}"
    if types in prices.mac_pj and instruction in device.core.instructions:
        return prices.mac_pj[types]
    return prices.matrix_cycle_pj / macs_per_cycle(instruction)

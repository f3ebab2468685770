"""From counted operations to cycles. With no interlocks, the busiest slot sets a loop's pace."""

from __future__ import annotations

from math import prod

from aiesim.cost.operations import MATRIX_OPERANDS, REGISTER_BITS, Counts
from aiesim.device.instructions import macs_per_cycle, select_instruction
from aiesim.device.model import Device
from aiesim.device.timing import KernelTiming

_LOADS_TO_A_STORE = 8  # in a reduction, at least


def busiest_slot(timing: KernelTiming, counts: Counts, matrix_cycles: float = 0) -> float:
    """Conversions ride on loads and stores. Any more share the move slot and the store slot."""
    issue, get = timing.issue, counts.get
    loads, stores = get("load", 0), get("store", 0)
    load_slot = (loads + get("scalar_load", 0)) / timing.load_slots
    store_slot = (stores + get("scalar_store", 0)) / timing.store_slots
    move_slot = (
        get("move", 0)
        + get("alu", 0) * issue.simple_cycles
        + get("smooth", 0) * issue.smooth_cycles
    )
    vector_slot = (
        matrix_cycles
        + get("multiply", 0)
        + get("float_add", 0) * issue.simple_cycles
        + get("multiply_i32", 0) * issue.multiply_i32_cycles
        + get("multiply_f32", 0) * issue.multiply_f32_cycles
        + get("to_bfp16", 0) * timing.bfp16_conversion_cycles
    )
    return max(
        load_slot + get("lookup", 0) * issue.lookup_cycles,
        store_slot,
        move_slot,
        vector_slot,
        (move_slot + store_slot + max(0, get("convert", 0) - loads - stores)) / 2,
        get("cascade_get", 0),
        get("cascade_put", 0),
    )


def latencies(timing: KernelTiming) -> dict[str, float]:
    """Gives, by class, the cycles from an operation's issue until its result can be used."""
    issue, latency = timing.issue, timing.latency
    return {
        **dict.fromkeys(("load", "scalar_load"), latency.load_cycles),
        **dict.fromkeys(("store", "scalar_store", "cascade_get", "cascade_put"), 1),
        **dict.fromkeys(("move", "alu", "convert"), latency.simple_cycles),
        **dict.fromkeys(("multiply", "float_add"), latency.multiply_cycles),
        "multiply_i32": issue.multiply_i32_cycles + latency.multiply_cycles,
        "multiply_f32": issue.multiply_f32_cycles + latency.multiply_cycles,
        "smooth": issue.smooth_cycles + latency.simple_cycles,
        "lookup": issue.lookup_cycles * 2,
        "scalar_function": latency.scalar_function_cycles,
    }


def loop_cycles(timing: KernelTiming, counts: Counts, least: float = 0) -> float:
    """Gives the cycles of loops that do these operations, once their pipelines are full.

    `least` is what something other than the slots needs, such as a chain of dependences.
    """
    pipelined = max(least, busiest_slot(timing, counts))
    share = timing.unpipelined_share
    if counts.get("lookup"):
        share = max(share, timing.table_unpipelined_share)
    if share:
        waits = latencies(timing) | {
            "load": timing.latency.load_cycles / timing.load_slots,
            "scalar_function": 0,  # `waiting_cycles` has them
        }
        serial = sum(count * waits.get(name, 0) for name, count in counts.items())
        pipelined += share * max(0, serial - pipelined)
    return pipelined / timing.lanes_share + waiting_cycles(timing, counts)


def waiting_cycles(timing: KernelTiming, counts: Counts) -> float:
    """Gives the cycles of the operations that nothing overlaps."""
    return counts.get("scalar_function", 0) * timing.issue.scalar_function_cycles


def _recurrence(device: Device, counts: Counts) -> float:
    """Code that stores little of what it loads is taken to combine it, one register at a time."""
    loads, timing = counts.get("load", 0), device.timing.kernel
    if counts.get("store", 0) * _LOADS_TO_A_STORE >= loads:
        return 0
    registers = loads * device.core.vector_bits / REGISTER_BITS
    return (
        min(registers, counts.get("alu", 0) + counts.get("float_add", 0))
        * timing.latency.simple_cycles
    )


def _float_pace(device: Device, counts: Counts) -> float:
    """Code that computes and stores floats takes `float_load_cycles` for each full load of them."""
    if not (counts.get("store") and (counts.get("multiply") or counts.get("float_add"))):
        return 0
    loads = counts.get("float_bytes", 0) * 8 / device.core.vector_bits
    return loads * device.timing.kernel.float_load_cycles


def counted_cycles(device: Device, counts: Counts) -> float:
    """Gives the cycles inside a call of which only the totals are known, as of a user's C++.

    Matrix instructions are taken to be in register blocks of the device's `unroll`, around which
    the sums are loaded and stored. Any other code is taken for one loop.
    """
    timing, issues, steps, blocks = device.timing.kernel, 0.0, 0.0, 0.0
    for name, operands in MATRIX_OPERANDS.items():
        if counts.get(name):
            instruction = select_instruction(device, *operands, bfp16=name == "matrix_bfp16")
            issues += counts[name] / macs_per_cycle(instruction)
            steps += counts[name] / prod(instruction.shape) / prod(instruction.unroll)
            blocks = counts.get("matrix_result", 0) / prod(instruction.unroll)
    if not issues:
        waits = latencies(timing)  # its pipeline is taken to hold one operation of each class
        fill = sum(waits.get(name, 0) for name, count in counts.items() if count)
        least = max(_recurrence(device, counts), _float_pace(device, counts))
        return loop_cycles(timing, counts, least) + fill
    sums = min(counts.get("store", 0), counts.get("load", 0))
    inner = {
        **counts,
        "load": counts.get("load", 0) - sums,
        "store": 0,
        "convert": max(0, counts.get("convert", 0) - 2 * sums),
    }
    around = sums + counts.get("store", 0) + blocks * timing.block_cycles
    loop = busiest_slot(timing, inner, issues) + steps * timing.step_cycles
    return around + loop + waiting_cycles(timing, counts)

"""Estimates what a printed kernel takes of a core's memories. Only its compiler knows for sure."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from aiesim.cost.operations import REGISTER_BITS, step_counts, total
from aiesim.cost.slots import busiest_slot
from aiesim.cpp.printing.source import print_kernels, printed_loops
from aiesim.device.model import Device
from aiesim.program.kernels import Kernel, Step
from aiesim.program.program_size import BUNDLE_BYTES
from aiesim.vector.loop import VectorLoop
from aiesim.vector.matrix import MatrixLoop, register_blocks

_LOCAL_ARRAY = re.compile(r"(?m)^ +alignas\(\w+\) [a-z]+(\d*)(?:_t)? \w+\[(\d+)]")
_TABLE = re.compile(r"(?m)^alignas\(\S+\) uint(\d+)_t \w+\[] = \{(\w+)}")
_MACRO = re.compile(r"(?m)^#define (\w+) ((?:.*\\\n)+.*)")
_MEAN_BUNDLE_BYTES = BUNDLE_BYTES // 2  # a bundle is only as long as the slots that it fills
_VECTOR_REGISTERS = (
    12  # of 512 bits (AM020). The accumulators are left out, to err on the safe side
)


class Footprint(NamedTuple):
    """Each of these is in bytes."""

    spills: int  # of the values that find no register at the loop's busiest point
    arrays: int  # that the kernel declares on its stack, which is no estimate
    code: int  # a bundle for each cycle of one pass through its loops' bodies


@lru_cache(maxsize=256)
def footprint(device: Device, kernel: Kernel) -> Footprint:
    declared = _LOCAL_ARRAY.findall(print_kernels(device, {"kernel": kernel}))
    arrays = sum(max(8, int(bits or 32)) // 8 * int(count) for bits, count in declared)
    registers, bundles = zip(
        *(
            _of_product(device, loop) if isinstance(loop, MatrixLoop) else _of_loop(device, loop)
            for loop, _ in printed_loops(device, kernel)
        ),
        strict=True,
    )
    spills = max(0, max(registers) - _VECTOR_REGISTERS) * REGISTER_BITS // 8
    return Footprint(spills, arrays, round(sum(bundles)) * _MEAN_BUNDLE_BYTES)


@lru_cache(maxsize=256)
def table_bytes(device: Device, kernels: frozenset[Kernel]) -> int:
    """Gives the size of the look-up tables that some kernels share."""
    source = print_kernels(device, {f"kernel{at}": each for at, each in enumerate(kernels)})
    entries = {macro: body.count("0x") for macro, body in _MACRO.findall(source)}
    return sum(int(bits) // 8 * entries[macro] for bits, macro in _TABLE.findall(source))


def _of_loop(device: Device, loop: VectorLoop) -> tuple[int, float]:
    """Gives the registers and the bundles. A partial last vector has a body of its own."""
    steps, inner = loop.steps, max(loop.depths)
    last_uses = list(range(len(steps)))
    for value, step in enumerate(steps):
        for arg in step.args:
            last_uses[arg] = value if loop.depths[arg] == inner else len(steps)
    sizes = [1 if step.op == "constant" else _registers(step, loop.width) for step in steps]
    alive = max(
        sum(size for size, last in zip(sizes[: at + 1], last_uses, strict=False) if last >= at)
        for at in range(len(steps))
    )
    is_ragged = any(loop.kernel.loops[at].size % count for at, count in loop.across)
    return alive, (1 + is_ragged) * _bundles(device, steps, range(len(steps)), loop.width)


def _of_product(device: Device, loop: MatrixLoop) -> tuple[int, float]:
    """Gives the registers and the bundles. Each size of register block has a body of its own."""
    (r, s, t), unroll = loop.instruction.shape, loop.instruction.unroll
    blocks = -(-loop.extent("M") // r), -(-loop.extent("N") // t)
    rows, cols = map(min, blocks, unroll)
    sides = (loop.preparing(0), r * s, rows), (loop.preparing(1), s * t, cols)
    registers = sum(
        count * pieces * _registers(loop.steps[values[-1]], lanes)
        + sum(_registers(loop.steps[value], lanes) for value in values[:-1])
        for (values, lanes, count), pieces in zip(sides, loop.pieces, strict=True)
    )
    left, right = (_bundles(device, loop.steps, values, lanes) for values, lanes, _ in sides)
    accesses = -(-r * t * loop.instruction.accumulator.bits // device.core.vector_bits)
    return registers, sum(
        u * left + v * right + u * v * (loop.instruction.issues + 2 * accesses)
        for (u, _), (v, _) in product(*map(register_blocks, blocks, unroll))
    )


def _registers(step: Step, lanes: int) -> int:
    return -(-lanes * step.dtype.bits // REGISTER_BITS)


def _bundles(device: Device, steps: Sequence[Step], values: Collection[int], lanes: int) -> float:
    bits = device.core.vector_bits
    counts = (
        {"move": -(-lanes * steps[value].dtype.bits // bits)}
        if steps[value].op in ("load", "store", "reduce", "fold")
        else step_counts(steps, steps[value], lanes, bits, is_uniform=True)
        for value in values
    )
    return busiest_slot(device.timing.kernel, total(*((each, 1) for each in counts)))

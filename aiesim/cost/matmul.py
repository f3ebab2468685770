"""The cycles of a matmul kernel.

    for each register block of C:     # up to `unroll` instruction blocks along m and n
        load it
        for each step of s along k:
            load its rows of A and columns of B, and issue every product
        store it

The core has no interlocks, so a step takes as long as its busiest slot. Shuffles and widenings have
a slot of their own, but they deepen the pipeline that each register block must fill.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

from aiesim.cost.memory import contiguous_run, shared_bank_chance, vectors
from aiesim.device.instructions import pieces
from aiesim.device.model import Device, Instruction
from aiesim.dtypes import DType
from aiesim.program.fabric import Buffer, Stride
from aiesim.program.kernels import Kernel, Role, View


class _Access(NamedTuple):
    """What it takes to bring one instruction block from memory into registers, or back."""

    transfers: int  # loads or stores
    moves: int  # shuffles and widenings, in the move slot


def matmul_cycles(
    device: Device, kernel: Kernel, buffers: Sequence[Buffer] | None
) -> tuple[float, float]:
    """The cycles of the loop nest, and those that bank conflicts add."""
    timing = device.timing.kernel
    cycles, paired_loads = _loop_nest(device, kernel)
    if buffers is None or len(buffers) < 2 or timing.load_slots < 2:
        return cycles, 0.0
    chance = shared_bank_chance(device, buffers[0], buffers[1])
    return cycles, paired_loads * chance * timing.bank_conflict_cycles


@lru_cache(maxsize=256)
def _loop_nest(device: Device, kernel: Kernel) -> tuple[float, float]:
    """Its cycles, and how many of its bundles load from both A and B."""
    timing, instruction = device.timing.kernel, kernel.instruction
    assert instruction
    r, s, t = instruction.shape
    batch, m, n, k = (kernel.extent(kernel.loops_of(role)) for role in (None, "M", "N", "K"))
    a = _operand(device, _factor(kernel, 0, "M", "K"), instruction.a, (r, s), transposed=False)
    b = _operand(
        device,
        _factor(kernel, 1, "K", "N"),
        instruction.b,
        (s, t),
        transposed=instruction.b_transposed,
    )
    c = _block(
        device,
        kernel.view(kernel.parameters[-1], *map(kernel.loops_of, (None, "M", "N"))),
        (r, t),
        transposed=False,
    )
    steps = -(-k // s)

    cycles = paired_loads = 0.0
    for rows, row_count in _register_blocks(-(-m // r), instruction.unroll[0]):
        for cols, col_count in _register_blocks(-(-n // t), instruction.unroll[1]):
            count = batch * row_count * col_count
            loop = steps * _step_cycles(device, instruction, rows, cols, a, b)
            load_and_store = rows * cols * 2 * max(c.transfers, c.moves)
            fill = timing.block_cycles + max(a.moves, b.moves)
            cycles += count * (fill + load_and_store + loop)
            paired_loads += count * steps * min(rows * a.transfers, cols * b.transfers)
    return cycles, paired_loads


def _factor(kernel: Kernel, side: int, *roles: Role) -> View:
    """The largest input of a factor."""
    sources = kernel.sources([kernel.steps[-1].args[side]])
    inputs = [kernel.inputs[value] for value in sources if value < len(kernel.inputs)]
    largest = max(inputs or kernel.parameters, key=lambda p: kernel.extent(kernel.moving(p)))
    return kernel.view(largest, *map(kernel.loops_of, (None, *roles)))


def _register_blocks(blocks: int, unroll: int) -> list[tuple[int, int]]:
    """(size, count) of the whole register blocks along one axis, and of the remainder."""
    whole, rest = divmod(blocks, unroll)
    return [(size, count) for size, count in ((unroll, whole), (rest, 1)) if size and count]


def _step_cycles(
    device: Device, instruction: Instruction, rows: int, cols: int, a: _Access, b: _Access
) -> float:
    timing = device.timing.kernel
    vector: float = rows * cols * instruction.issues
    if instruction.bfp16:
        vector += (rows + cols) * timing.bfp16_conversion_cycles
    loads = -(-(rows * a.transfers + cols * b.transfers) // timing.load_slots)
    moves = rows * a.moves + cols * b.moves
    floats = instruction.accumulator.is_float
    dependence = timing.float_dependence_cycles if floats else timing.integer_dependence_cycles
    return max(vector, loads, moves, dependence) + timing.step_cycles


def _operand(
    device: Device, view: View, native: DType, shape: tuple[int, int], transposed: bool
) -> _Access:
    access = _block(device, view, shape, transposed)
    sign_only = not native.is_float and view.dtype.bits == native.bits
    if view.dtype == native or sign_only:
        return access
    converted = pieces(view.dtype, native) * _registers(device, native, prod(shape))
    return _Access(access.transfers, access.moves + converted)


def _block(device: Device, view: View, shape: tuple[int, int], transposed: bool) -> _Access:
    """A block in the instruction's order is loaded as it is; any other is shuffled into it."""
    rows, cols = (_inner_digits(*each) for each in zip(view.axes[1:], shape, strict=True))
    digits = rows + cols if transposed else cols + rows
    elements = prod(digit.size for digit in digits)
    if contiguous_run(digits) == elements:
        return _Access(vectors(device, view.dtype, elements), 0)
    run = contiguous_run(sorted(digits, key=lambda digit: digit.stride))
    runs = elements // run
    # Joining n runs takes n - 1 shuffles, and one more puts each register's lanes in order.
    reorder = _registers(device, view.dtype, elements) if contiguous_run(digits) < run else 0
    return _Access(runs * vectors(device, view.dtype, run), runs - 1 + reorder)


def _inner_digits(axis: tuple[Stride, ...], extent: int) -> list[Stride]:
    """The digits, innermost first, that walk the first `extent` elements of an axis."""
    digits = []
    for size, stride in reversed(axis):
        if extent > 1 and stride:
            digits.append(Stride(min(size, extent), stride))
        extent = -(-extent // size)
    return digits


def _registers(device: Device, dtype: DType, elements: int) -> int:
    return -(-elements * dtype.bits // device.timing.kernel.move_bits)

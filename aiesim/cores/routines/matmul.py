"""Lowers a kernel's matrix product: it widens both operands, and multiplies them."""

from __future__ import annotations

from itertools import chain

import numpy as np

from aiesim.cores.native.formats import BFP_BLOCK
from aiesim.cores.native.multiply import COLUMNS, ROWS
from aiesim.cores.routines.assembler import Assembler, Offsets, VectorOperand
from aiesim.cores.routines.conversion import convert
from aiesim.cores.routines.expression import Evaluator, Strided, dense_strides
from aiesim.device.model import Instruction
from aiesim.dtypes import DType
from aiesim.program.kernels import Kernel, Role


def multiply(code: Assembler, kernel: Kernel, instruction: Instruction) -> Strided:
    """Gives the sums over the K loops, in a type that holds the accumulator's result."""
    batch, m, n, k = (kernel.extent(kernel.loops_of(role)) for role in (None, "M", "N", "K"))
    operand, dtype = _types(kernel, instruction, k)
    a, b = (_operand(code, kernel, role, operand, instruction.bfp16) for role in ("M", "N"))
    product = f"matmul {dtype}"
    if operand is DType.I16:
        product, b, k = "matmul i16 pairs", code.apply("pair rows", operand, b), k // 2
    rows, columns = _round_up(m, ROWS), _round_up(n, COLUMNS)
    shape = code.table(np.array([batch, rows, columns, k], np.int64))
    sums = code.emit(product, dtype, batch * rows * columns, a.address, b.address, shape)
    return Strided(
        sums,
        dense_strides(kernel, kernel.loops_of(None), rows * columns)
        | dense_strides(kernel, kernel.loops_of("M"), columns)
        | dense_strides(kernel, kernel.loops_of("N")),
    )


def _types(kernel: Kernel, instruction: Instruction, k: int) -> tuple[DType, DType]:
    """Gives the quickest types of operands and of sums that give the accumulator's result."""
    accumulator = instruction.accumulator
    if accumulator.is_float:
        return DType.F32, DType.F32
    a, b = (kernel.types[value] for value in kernel.steps[-1].args)
    if a.is_float or b.is_float or max(a.bits, b.bits) > 16:
        return DType.I32, accumulator
    fits = k << a.bits + b.bits <= 2**31  # every product is smaller than 2^(a.bits + b.bits)
    sums = DType.I32 if fits else accumulator
    return DType.I16 if sums is DType.I32 and k % 2 == 0 else DType.I32, sums


def _operand(
    code: Assembler, kernel: Kernel, role: Role, dtype: DType, bfp16: bool
) -> VectorOperand:
    """Widens the operand with the M loops or the N loops, and lays it out for the registers."""
    value = kernel.steps[-1].args[role == "N"]
    tile = Evaluator(code, kernel, [value]).values[value]
    axes = [kernel.loops_of(each) for each in (None, role, "K")]
    offsets = tile.offsets(kernel, chain(*axes)).reshape([kernel.extent(axis) for axis in axes])
    arrange = _as_rows if role == "M" else _as_panels
    if not bfp16:
        return convert(code, code.take(tile.vector, arrange(offsets)), dtype, kernel.narrowing)
    k = offsets.shape[2]
    blocks = offsets[:, :, np.minimum(np.arange(_round_up(k, BFP_BLOCK)), k - 1)]
    wide = convert(code, code.take(tile.vector, blocks), DType.F32, kernel.narrowing)
    shared = code.apply(f"{kernel.narrowing.rounding} to bfp16", DType.F32, wide)
    return code.take(shared, arrange(np.arange(blocks.size).reshape(blocks.shape)[:, :, :k]))


def _as_rows(offsets: Offsets) -> Offsets:
    return _in_whole_blocks(offsets, ROWS)


def _as_panels(offsets: Offsets) -> Offsets:
    batch, _, k = offsets.shape
    return _in_whole_blocks(offsets, COLUMNS).reshape(batch, -1, COLUMNS, k).swapaxes(2, 3)


def _in_whole_blocks(offsets: Offsets, block: int) -> Offsets:
    """Fills the last block with lines from the first, whose sums nobody reads."""
    return offsets.take(np.arange(_round_up(offsets.shape[1], block)), axis=1, mode="wrap")


def _round_up(size: int, multiple: int) -> int:
    return size + -size % multiple

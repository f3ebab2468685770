"""Lowers a Matmul kernel: widen both tiles, multiply them, and add the sums to C."""

from __future__ import annotations

import numpy as np

from aiesim.cores.native.formats import BFP_BLOCK
from aiesim.cores.native.multiply import COLUMNS, ROWS
from aiesim.cores.routines.assembler import Assembler, Offsets, Vector, offsets_of
from aiesim.cores.routines.conversion import convert
from aiesim.dtypes import DType
from aiesim.program.kernels import Matmul

_A, _B, _C = range(3)


def lower_matmul(code: Assembler, kernel: Matmul) -> None:
    c_offsets = offsets_of(kernel.c)
    order = np.argsort(c_offsets, axis=None, kind="stable")
    stored = c_offsets.ravel()[order]
    sums, sum_offsets = _multiply(code, kernel)
    sums = code.take(sums, sum_offsets.ravel()[order])
    in_f32 = kernel.c.dtype.is_float or kernel.instruction.accumulator.is_float
    dtype = DType.F32 if in_f32 else kernel.instruction.accumulator
    c = code.load(_C, kernel.c.dtype, stored)
    terms = [convert(code, term, dtype, kernel.narrowing) for term in (c, sums)]
    total = code.apply(f"add {dtype}", dtype, *terms)
    code.store_last(_C, stored, convert(code, total, kernel.c.dtype, kernel.narrowing))


def _multiply(code: Assembler, kernel: Matmul) -> tuple[Vector, Offsets]:
    """A @ B, and where each of its (batch, m, n) elements lies."""
    batch, m, n = kernel.c.shape
    k = kernel.a.shape[2]
    operand, dtype = _types(kernel)
    a = _operand(code, kernel, _A, offsets_of(kernel.a), operand)
    b = _operand(code, kernel, _B, offsets_of(kernel.b).swapaxes(1, 2), operand)
    product = f"matmul {dtype}"
    if operand is DType.I16:
        product, b, k = "matmul i16 pairs", code.apply("pair rows", operand, b), k // 2
    rows, columns = _round_up(m, ROWS), _round_up(n, COLUMNS)
    shape = code.table(np.array([batch, rows, columns, k], np.int64))
    length = batch * rows * columns
    sums = code.emit(product, dtype, length, a.address, b.address, shape)
    return sums, np.arange(length).reshape(batch, rows, columns)[:, :m, :n]


def _types(kernel: Matmul) -> tuple[DType, DType]:
    """The quickest types of operands and of sums that give the accumulator's result."""
    accumulator, k = kernel.instruction.accumulator, kernel.a.shape[2]
    if accumulator.is_float:
        return DType.F32, DType.F32
    a, b = kernel.a.dtype, kernel.b.dtype
    if a.is_float or b.is_float or max(a.bits, b.bits) > 16:
        return DType.I32, accumulator
    fits = k << a.bits + b.bits <= 2**31  # every product is smaller than 2^(a.bits + b.bits)
    sums = DType.I32 if fits else accumulator
    return DType.I16 if sums is DType.I32 and k % 2 == 0 else DType.I32, sums


def _operand(
    code: Assembler, kernel: Matmul, argument: int, offsets: Offsets, dtype: DType
) -> Vector:
    """A tile whose `offsets` have k last, widened and laid out for the register block."""
    stored = (kernel.a, kernel.b)[argument].dtype
    arrange = _as_rows if argument == _A else _as_panels
    if not kernel.instruction.bfp16:
        return convert(code, code.load(argument, stored, arrange(offsets)), dtype, kernel.narrowing)
    k = offsets.shape[2]
    blocks = offsets[:, :, np.minimum(np.arange(_round_up(k, BFP_BLOCK)), k - 1)]
    wide = convert(code, code.load(argument, stored, blocks), DType.F32, kernel.narrowing)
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

"""The matrix product, one register block at a time."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from aiesim.cores.native.values import F32, I16, I32, I64, LlvmValue, Type, Variable, bits_of, loop
from aiesim.jit.host import cpu_features

ROWS, COLUMNS = 8, 16  # m and n are padded to multiples of these


class MultiplyAdd(NamedTuple):
    operand: Type
    accumulator: Type
    multiply_add: Callable[[LlvmValue, LlvmValue, LlvmValue], LlvmValue]


def multiply(
    product: MultiplyAdd, target: LlvmValue, a: LlvmValue, b: LlvmValue, shape: LlvmValue
) -> None:
    """target[batch, m, n] = a[batch, m, k] @ b[batch, n / COLUMNS, k, COLUMNS].

    `shape` points at batch, m, n and k, where m and n are whole blocks. Every sum starts at zero
    and takes k in order, so the block's size never changes a result.
    """
    batches, m, n, k = (shape.load(I64, index) for index in range(4))
    operand_bytes = bits_of(product.operand) // 8
    # Eight vector registers of sums, at least, hide the latency of a multiply-add.
    height = ROWS if "+avx512f" in cpu_features() else ROWS // 2
    with loop(batches) as batch, loop(n, COLUMNS) as column, loop(m, height) as row:
        first_row = batch * m + row
        rows = [a + (first_row + i) * k * operand_bytes for i in range(height)]
        panel = b + (batch * n + column) * k * operand_bytes
        for i, total in enumerate(_block(product, rows, panel, k)):
            target.store(total, (first_row + i) * n + column)


def _block(
    product: MultiplyAdd, rows: list[LlvmValue], panel: LlvmValue, k: LlvmValue
) -> list[LlvmValue]:
    operand, accumulator, multiply_add = product
    zeros = k.wrap(accumulator(0)).splat(COLUMNS)
    totals = [Variable(zeros) for _ in rows]
    with loop(k) as step:
        right = panel.load(operand, step * COLUMNS, COLUMNS)
        for row, total in zip(rows, totals, strict=True):
            total.set(multiply_add(row.load(operand, step).splat(COLUMNS), right, total.get()))
    return [total.get() for total in totals]


def _multiply_add(left: LlvmValue, right: LlvmValue, total: LlvmValue) -> LlvmValue:
    if total.is_float:
        return left.call("fmuladd", right, total)
    return left.cast("sext", total.element) * right.cast("sext", total.element) + total


def _multiply_add_pairs(left: LlvmValue, right: LlvmValue, total: LlvmValue) -> LlvmValue:
    """Each i32 holds two i16, of consecutive k. On x86, LLVM makes one instruction of this."""
    products = left.split(I16).cast("sext", I32) * right.split(I16).cast("sext", I32)
    even, odd = (products.shuffle(range(first, products.lanes, 2)) for first in (0, 1))
    return even + odd + total


def pair_rows(target: LlvmValue, panels: LlvmValue, _: LlvmValue, count: LlvmValue) -> None:
    """Interleaves each two rows of panels of i16."""
    with loop(count, 2 * COLUMNS) as at:
        upper, lower = (panels.load(I16, at + start, COLUMNS) for start in (0, COLUMNS))
        target.store(upper.interleave(lower), at)


PRODUCTS = {
    "f32": MultiplyAdd(F32, F32, _multiply_add),
    "i32": MultiplyAdd(I32, I32, _multiply_add),
    "i64": MultiplyAdd(I32, I64, _multiply_add),
    "i16 pairs": MultiplyAdd(I32, I32, _multiply_add_pairs),
}

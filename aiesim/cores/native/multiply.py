"""The matrix product, one register block at a time."""

from __future__ import annotations

from numba.core.codegen import get_host_cpu_features

from aiesim.cores.native.values import I64, Type, Value, Variable, bits_of, loop

ROWS, COLUMNS = 8, 16  # m and n are padded to multiples of these


def multiply(
    operand: Type, accumulator: Type, target: Value, a: Value, b: Value, shape: Value
) -> None:
    """target[batch, m, n] = a[batch, m, k] @ b[batch, n / COLUMNS, k, COLUMNS].

    `shape` points at batch, m, n and k, where m and n are whole blocks. Every sum starts at zero
    and takes k in order, so the block's size never changes a result.
    """
    batches, m, n, k = (shape.load(I64, index) for index in range(4))
    operand_bytes = bits_of(operand) // 8
    # Eight vector registers of sums, at least, hide the latency of a multiply-add.
    height = ROWS if "+avx512f" in get_host_cpu_features() else ROWS // 2
    with loop(batches) as batch, loop(n, COLUMNS) as column, loop(m, height) as row:
        first_row = batch * m + row
        rows = [a + (first_row + i) * k * operand_bytes for i in range(height)]
        panel = b + (batch * n + column) * k * operand_bytes
        for i, total in enumerate(_block(operand, accumulator, rows, panel, k)):
            target.store(total, (first_row + i) * n + column)


def _block(
    operand: Type, accumulator: Type, rows: list[Value], panel: Value, k: Value
) -> list[Value]:
    zeros = k.wrap(accumulator(0)).splat(COLUMNS)
    totals = [Variable(zeros) for _ in rows]
    with loop(k) as step:
        right = panel.load(operand, step * COLUMNS, COLUMNS)
        for row, total in zip(rows, totals, strict=True):
            total.set(_multiply_add(row.load(operand, step).splat(COLUMNS), right, total.get()))
    return [total.get() for total in totals]


def _multiply_add(left: Value, right: Value, total: Value) -> Value:
    if total.is_float:
        return left.call("fmuladd", right, total)
    return left.cast("sext", total.element) * right.cast("sext", total.element) + total

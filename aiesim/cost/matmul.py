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

from math import gcd, prod
from typing import NamedTuple

from aiesim.cost.memory import Price, contiguous_run
from aiesim.cost.operations import Counts, matrix_class, step_counts, total
from aiesim.cost.slots import busiest_slot, waiting_cycles
from aiesim.device.model import CoreSpec
from aiesim.device.timing import KernelTiming
from aiesim.dtypes import DType
from aiesim.program.fabric import Stride
from aiesim.program.kernels import Parameter, Role
from aiesim.vector.matrix import MatrixLoop, register_blocks
from aiesim.vector.patterns import CASCADE_BITS


class _OperandCost(NamedTuple):
    """What it takes to get one instruction block of A or of B, on average over the steps."""

    counts: Counts
    depth: float  # by which it deepens the pipeline
    largest: int | None  # the parameter that it loads most of


def matmul_price(core: CoreSpec, timing: KernelTiming, loop: MatrixLoop) -> Price:
    instruction, output = loop.instruction, loop.kernel.outputs[0]
    r, s, t = instruction.shape
    pricer = _Pricer(core, timing, loop)
    a, b = pricer.factor(0, ("M", "K"), (r, s)), pricer.factor(1, ("K", "N"), (s, t))
    transfers, moves = pricer.block(output.parameter, ("M", "N"), (r, t), transposed=False)
    steps, passes = -(-loop.extent("K") // s), 1 + output.accumulates
    floats = instruction.accumulator.is_float
    dependence = timing.float_dependence_cycles if floats else timing.integer_dependence_cycles
    sums = {
        "cascade_put" if output.parameter.cascade else "store": transfers,
        "load": transfers * output.accumulates,
        "move": moves * passes,
        "matrix_result": 1,
    }
    left, right = (loop.steps[factor].dtype for factor in loop.factors)
    products = {matrix_class(left, right, instruction.bfp16): r * s * t}

    cycles = paired_loads = 0.0
    counts: list[tuple[Counts, float]] = []
    for rows, row_count in register_blocks(-(-loop.extent("M") // r), instruction.unroll[0]):
        for cols, col_count in register_blocks(-(-loop.extent("N") // t), instruction.unroll[1]):
            count = loop.extent(None) * row_count * col_count
            step = total((a.counts, rows), (b.counts, cols), (products, rows * cols))
            bundles = -(-step.get("load", 0) // timing.load_slots)
            busiest = busiest_slot(timing, step, rows * cols * instruction.issues)
            each = (
                max(busiest, bundles, dependence)
                + timing.step_cycles
                + waiting_cycles(timing, step)
            )
            fill = timing.block_cycles + max(a.depth, b.depth)
            cycles += count * (fill + rows * cols * passes * max(transfers, moves) + steps * each)
            loads = rows * a.counts.get("load", 0), cols * b.counts.get("load", 0)
            paired_loads += count * steps * min(loads)
            counts += [(step, count * steps), (sums, count * rows * cols)]
    meets = a.largest is not None and b.largest is not None and timing.load_slots > 1
    meetings = ((a.largest or 0, b.largest or 0, paired_loads),) if meets else ()
    return Price(cycles, total(*counts), meetings)


class _Pricer(NamedTuple):
    core: CoreSpec
    timing: KernelTiming
    loop: MatrixLoop

    def factor(self, side: int, roles: tuple[Role, Role], shape: tuple[int, int]) -> _OperandCost:
        loop, instruction = self.loop, self.loop.instruction
        transposed = side == 1 and instruction.b_transposed
        terms, loaded = [], {}
        for value in loop.preparing(side):
            step = loop.steps[value]
            if step.op == "load":
                parameter = loop.kernel.inputs[int(step.constant)]
                transfers, moves = self.block(parameter, roles, shape, transposed)
                counts: Counts = {
                    "cascade_get" if parameter.cascade else "load": transfers,
                    "move": moves,
                }
                if not parameter.cascade:
                    loaded[int(step.constant)] = transfers * self._share(value)
            else:
                counts = step_counts(loop.steps, step, prod(shape), self.core.vector_bits)
            terms.append((counts, self._share(value)))
        if loop.pieces[side] > 1:
            native = (instruction.a, instruction.b)[side]
            terms.append(({"move": self._registers(native, prod(shape))}, loop.pieces[side]))
        counts = total(*terms, ({"to_bfp16": 1}, instruction.bfp16))
        depth = sum(counts.get(name, 0) for name in ("move", "convert", "alu", "multiply"))
        return _OperandCost(counts, depth, max(loaded, key=loaded.__getitem__, default=None))

    def _share(self, value: int) -> float:
        """Gives the share of the steps along k in which a value changes. Constants never do."""
        kernel, varies = self.loop.kernel, self.loop.variation[value]
        inner = 1
        for loop in reversed(kernel.loops_of("K")):
            if loop in varies:
                break
            inner *= kernel.loops[loop].size
        return min(1, self.loop.instruction.shape[1] / inner) if varies else 0

    def block(
        self,
        parameter: Parameter,
        roles: tuple[Role, Role],
        shape: tuple[int, int],
        transposed: bool,
    ) -> tuple[int, int]:
        """Counts the accesses and moves between memory and a block in the instruction's order."""
        kernel, dtype = self.loop.kernel, parameter.dtype
        if parameter.cascade:
            return -(-prod(shape) * dtype.bits // CASCADE_BITS), 0
        view = kernel.view(parameter, *map(kernel.loops_of, roles))
        rows, cols = (_inner_digits(*each) for each in zip(view.axes, shape, strict=True))
        digits = rows + cols if transposed else cols + rows
        elements = prod(digit.size for digit in digits)
        # Lanes beyond those that are loaded are repeats, unless the instruction is partly filled.
        filled = prod(map(min, view.shape, shape))
        repeats = self._registers(dtype, filled) if elements < filled else 0
        run = contiguous_run(sorted(digits, key=lambda digit: digit.stride))
        runs, each = elements // run, -(-run * dtype.bits // self.core.vector_bits)
        # Joining n runs takes n - 1 shuffles, and one more puts each register's lanes in order.
        reorder = self._registers(dtype, elements) if contiguous_run(digits) < run else 0
        # A run that can start anywhere, as a convolution's does, takes another load and a shift.
        outer = [
            by for loop, by in zip(kernel.loops, parameter.strides, strict=True) if loop.size > 1
        ]
        for _, stride in digits:
            outer.remove(stride)
        start_bits = gcd(parameter.offset, *outer) * dtype.bits
        shifted = runs * bool(start_bits % min(run * dtype.bits, self.core.vector_bits))
        return runs * each + shifted, runs - 1 + reorder + repeats + shifted

    def _registers(self, dtype: DType, elements: int) -> int:
        return -(-elements * dtype.bits // self.timing.move_bits)


def _inner_digits(axis: tuple[Stride, ...], extent: int) -> list[Stride]:
    """Gives the digits, innermost first, that walk the first `extent` elements of an axis."""
    digits = []
    for size, stride in reversed(axis):
        if extent > 1 and size > 1 and stride:
            digits.append(Stride(min(size, extent), stride))
        extent = -(-extent // size)
    return digits

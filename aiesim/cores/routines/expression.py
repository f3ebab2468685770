"""Lowers a kernel's steps. Each is computed once for each point of the loops that it varies on."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from aiesim.cores.routines.assembler import (
    FIRST_ARGUMENT,
    Address,
    Assembler,
    Offsets,
    VectorOperand,
)
from aiesim.cores.routines.conversion import convert
from aiesim.dtypes import DType
from aiesim.ops import WORKING_TYPES, find_op, working_type
from aiesim.ops.formulas import expand
from aiesim.program.kernels import Kernel, Parameter, Step


class Strided(NamedTuple):
    """An array over some of a kernel's loops, and where its elements lie in a vector."""

    vector: VectorOperand
    strides: Mapping[int, int]  # by loop
    offset: int = 0

    def offsets(self, kernel: Kernel, loops: Iterable[int]) -> Offsets:
        return walk(kernel, loops, self.strides, self.offset)


def walk(kernel: Kernel, loops: Iterable[int], strides: Mapping[int, int], start: int) -> Offsets:
    """Gives the offsets that these loops visit, in order."""
    offsets = np.array([start], np.int64)
    for loop in loops:
        along = np.arange(kernel.loops[loop].size) * strides.get(loop, 0)
        offsets = np.add.outer(offsets, along).ravel()
    return offsets


def dense_strides(kernel: Kernel, loops: Sequence[int], unit: int = 1) -> dict[int, int]:
    return {loop: unit * kernel.extent(loops[at + 1 :]) for at, loop in enumerate(loops)}


def load(code: Assembler, kernel: Kernel, number: int) -> Strided:
    """Gives a parameter where it lies."""
    parameter, access = kernel.parameters[number], kernel.accesses()[number]
    assert access.view
    whole = code.whole(number, parameter.dtype, access.offset + access.view.span)
    strides = {loop: parameter.strides[loop] for loop in kernel.moving(parameter)}
    return Strided(whole, strides, parameter.offset)


class Evaluator:
    """Computes some values. All that it makes are dense, in the order of the largest parameter."""

    def __init__(
        self, code: Assembler, kernel: Kernel, wanted: Iterable[int], also: Iterable[Parameter] = ()
    ) -> None:
        self._code, self._kernel = code, kernel
        needed, inputs = kernel.sources(wanted), len(kernel.inputs)
        parameters = [*also, *(kernel.inputs[value] for value in needed if value < inputs)]
        largest = max(
            parameters or kernel.parameters, key=lambda each: kernel.extent(kernel.moving(each))
        )
        self._order = kernel.memory_order(largest)
        self._spread: dict[tuple[int, frozenset[int]], VectorOperand] = {}
        self.values: dict[int, Strided] = {}
        variation = kernel.variation()
        for value in needed:
            if value < inputs:
                self.values[value] = load(code, kernel, value)
            else:
                vector = self._step(kernel.steps[value - inputs], variation[value])
                self.values[value] = self._dense(vector, variation[value])

    def over(self, value: int, loops: frozenset[int]) -> VectorOperand:
        """Gives a value at each point of these loops, among which are all that it varies on."""
        if (value, loops) not in self._spread:
            self._spread[value, loops] = self._broadcast(self.values[value], loops)
        return self._spread[value, loops]

    def everywhere(self, value: int) -> Strided:
        """Gives a value at each point of all the loops."""
        loops = frozenset(at for at, loop in enumerate(self._kernel.loops) if loop.size > 1)
        return self._dense(self.over(value, loops), loops)

    def reduced(self, value: int, combiner: str, kept: frozenset[int]) -> Strided:
        """Gives a value combined over all loops but those that are kept, the outermost first."""
        kernel = self._kernel
        loops = [loop for loop in self._order if kernel.loops[loop].size > 1]
        vector, run = self.over(value, frozenset(loops)), kernel.points
        for is_kept, group in groupby(loops, kept.__contains__):
            count = kernel.extent(group)
            run //= count
            if not is_kept:
                vector = self._code.reduce(combiner, vector, run, count)
        return self._dense(vector, kept)

    def _ordered(self, loops: Collection[int]) -> list[int]:
        return [loop for loop in self._order if loop in loops]

    def _dense(self, vector: VectorOperand, loops: Collection[int]) -> Strided:
        return Strided(vector, dense_strides(self._kernel, self._ordered(loops)))

    def _broadcast(self, array: Strided, loops: frozenset[int]) -> VectorOperand:
        code, kernel = self._code, self._kernel
        if array.vector.dtype not in WORKING_TYPES:
            return code.take(array.vector, array.offsets(kernel, self._ordered(loops)))
        vector, run = (
            code.take(array.vector, array.offsets(kernel, self._ordered(array.strides))),
            1,
        )
        for varies, group in groupby(reversed(self._ordered(loops)), array.strides.__contains__):
            count = kernel.extent(group)
            if not varies:
                vector = code.repeat(vector, run, count)
            run *= count
        return vector

    def _step(self, step: Step, loops: frozenset[int]) -> VectorOperand:
        code, kernel = self._code, self._kernel
        operands = [self.over(arg, loops) for arg in step.args]
        match step.op:
            case "convert":
                return convert(code, operands[0], step.dtype, kernel.narrowing)
            case "constant":
                wide = code.constant(step.constant, working_type(step.dtype))
                return convert(code, wide, step.dtype, kernel.narrowing)
            case "index":
                return code.literal(np.arange(kernel.extent(loops), dtype=np.int32), DType.I32)
            case "scalar":
                argument = FIRST_ARGUMENT + len(kernel.parameters) + int(step.constant)
                return code.emit("move", DType.I32, 1, Address(argument))
        return self._apply(step.op, *operands)

    def _apply(self, name: str, *arguments: VectorOperand | float) -> VectorOperand:
        code, op = self._code, find_op(name)
        like = [each for each in arguments if isinstance(each, VectorOperand)][-1]
        operands = [
            each
            if isinstance(each, VectorOperand)
            else code.constant(each, like.dtype, like.length)
            for each in arguments
        ]
        types, result = op.signature([each.dtype for each in operands])
        operands = [
            convert(code, *pair, self._kernel.narrowing)
            for pair in zip(operands, types, strict=True)
        ]
        if op.values is None:
            assert op.expansion
            expanded: VectorOperand = expand(op.expansion, self._apply, *operands)
            return expanded
        if op.types != "selection":
            return code.apply(f"{name} {types[0]}", result, *operands)
        condition, x, y = operands
        if condition.dtype is not DType.I32:
            condition = self._apply("not_equal", condition, 0)
        return code.select(f"{name} {result}", condition, x, y)

"""Lowers an Elementwise kernel: one instruction, or a few, for each step."""

from __future__ import annotations

import numpy as np

from aiesim.cores.routines.assembler import Address, Assembler, Vector, offsets_of
from aiesim.cores.routines.conversion import convert
from aiesim.dtypes import DType
from aiesim.program.kernels import Elementwise, Narrowing, Step


def lower_elementwise(code: Assembler, kernel: Elementwise) -> None:
    # Elements are independent, so take them in the order in which the first output lies.
    order = np.argsort(offsets_of(kernel.outputs[0]), axis=None, kind="stable")
    values = [
        code.load(argument, view.dtype, offsets_of(view).ravel()[order])
        for argument, view in enumerate(kernel.inputs)
    ]
    for step in kernel.steps:
        operands = [values[index] for index in step.args]
        values.append(_lower_step(code, step, operands, order.size, kernel.narrowing))
    results = [code.detach(values[index]) for index in kernel.results]
    for index, (view, result) in enumerate(zip(kernel.outputs, results, strict=True)):
        code.store(len(kernel.inputs) + index, offsets_of(view).ravel()[order], result)


def _lower_step(
    code: Assembler, step: Step, operands: list[Vector], length: int, narrowing: Narrowing
) -> Vector:
    match step.op:
        case "convert":
            return convert(code, operands[0], step.dtype, narrowing)
        case "constant":
            wide = DType.F32 if step.dtype.is_float else DType.I32
            like = Vector(Address(), DType.I64 if step.dtype is DType.I64 else wide, length)
            return convert(code, code.constant(step.constant, like), step.dtype, narrowing)
        case "neg":
            op, operands = "mul", [*operands, code.constant(-1, operands[0])]
        case "relu":
            op, operands = "maximum", [*operands, code.constant(0, operands[0])]
        case _:
            op = step.op
    return code.apply(f"{op} {step.dtype}", step.dtype, *operands)

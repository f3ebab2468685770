"""Lowers a whole kernel: it computes every output, and only then stores any."""

from __future__ import annotations

from aiesim.cores.routines.assembler import Assembler, Offsets, VectorOperand
from aiesim.cores.routines.conversion import convert
from aiesim.cores.routines.expression import Evaluator, Strided, load, walk
from aiesim.cores.routines.matmul import multiply
from aiesim.program.kernels import Kernel


def lower_kernel(code: Assembler, kernel: Kernel) -> None:
    results = [_finish(code, kernel, *each) for each in enumerate(_results(code, kernel))]
    if len(results) == 1 and kernel.outputs[0].accumulates:
        code.store_last(len(kernel.inputs), *results[0])
        return
    results = [(offsets, code.detach(vector)) for offsets, vector in results]
    for argument, (offsets, vector) in enumerate(results, len(kernel.inputs)):
        code.store(argument, offsets, vector)


def _results(code: Assembler, kernel: Kernel) -> list[Strided]:
    if kernel.instruction:
        return [multiply(code, kernel, kernel.instruction)]
    outputs = kernel.outputs
    evaluator = Evaluator(code, kernel, (o.value for o in outputs), (o.parameter for o in outputs))
    return [
        evaluator.reduced(output.value, output.combiner, kernel.moving(output.parameter))
        if output.combiner
        else evaluator.everywhere(output.value)
        for output in outputs
    ]


def _finish(
    code: Assembler, kernel: Kernel, number: int, result: Strided
) -> tuple[Offsets, VectorOperand]:
    """Tells where an output's elements go, in memory order, and what goes there."""
    output = kernel.outputs[number]
    parameter, narrowing = output.parameter, kernel.narrowing
    loops = [loop for loop in kernel.memory_order(parameter) if parameter.strides[loop]]
    offsets = walk(kernel, loops, dict(enumerate(parameter.strides)), parameter.offset)
    vector = code.take(result.vector, result.offsets(kernel, loops))
    if output.accumulates:
        held = code.take(load(code, kernel, len(kernel.inputs) + number).vector, offsets)
        dtype = output.combining_type(kernel.types[output.value])
        terms = [convert(code, term, dtype, narrowing) for term in (held, vector)]
        vector = code.apply(f"{output.combiner} {dtype}", dtype, *terms)
    return offsets, convert(code, vector, parameter.dtype, narrowing)

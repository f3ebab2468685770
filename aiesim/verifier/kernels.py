"""Kernels by themselves: their parameters fit their loops, and their steps are well formed."""

from __future__ import annotations

from typing import get_args

from aiesim.device.model import Instruction
from aiesim.dtypes import DType
from aiesim.ops import OPS, WORKING_TYPES, Combiner
from aiesim.program.kernels import AnyKernel, External, Kernel, Output, Parameter, Role, Step
from aiesim.verifier.scope import Scope, refusal

_ARITIES = {"constant": 0, "index": 0, "scalar": 0, "convert": 1}


def check_kernels(scope: Scope) -> None:
    for kernel in scope.stage.kernels:
        if isinstance(kernel, Kernel):
            check_kernel(kernel)
        elif isinstance(kernel, External):
            _require(kernel, kernel.cycles >= 0, "needs a cost of 0 cycles or more")


def check_kernel(kernel: Kernel) -> None:
    _require(kernel, bool(kernel.outputs), "has no output")
    _require(kernel, all(loop.size >= 1 for loop in kernel.loops), "needs loops of positive sizes")
    _check_parameters(kernel)
    types = [parameter.dtype for parameter in kernel.inputs]
    for step in kernel.steps:
        is_product = (
            kernel.instruction is not None
            and step.op == "mul"
            and len(types) == len(kernel.types) - 1
        )
        _check_step(kernel, step, types, is_product)
        types.append(step.dtype)
    for output in kernel.outputs:
        _check_output(kernel, output)
    if kernel.instruction:
        _check_product(kernel, kernel.instruction)
    else:
        roles = any(loop.role for loop in kernel.loops)
        _require(kernel, not roles, "gives its loops roles, and has no matrix instruction")


def _check_parameters(kernel: Kernel) -> None:
    _require(
        kernel,
        all(len(each.strides) == len(kernel.loops) for each in kernel.parameters),
        f"needs {len(kernel.loops)} strides in each parameter, one for each loop",
    )
    first = min(access.offset for access in kernel.accesses())
    _require(kernel, first >= 0, f"reaches element {first} of a buffer; raise its offset")
    for side in (kernel.inputs, [output.parameter for output in kernel.outputs]):
        streams = [parameter for parameter in side if parameter.cascade]
        _require(kernel, len(streams) < 2, "has two parameters on the cascade in one direction")
        for stream in streams:
            loops = sorted(kernel.moving(stream))
            dense = [kernel.extent(loops[at + 1 :]) for at in range(len(loops))]
            _require(
                kernel,
                [stream.strides[loop] for loop in loops] == dense and not stream.offset,
                f"has a cascade that is not dense in loop order; its strides must be {dense}",
            )


def _check_step(kernel: Kernel, step: Step, types: list[DType], is_product: bool) -> None:
    what = f"has a step '{step.op}'"
    _require(
        kernel, step.op in OPS or step.op in _ARITIES, f"{what} in {step.dtype}, which cores lack"
    )
    count = OPS[step.op].arity if step.op in OPS else _ARITIES[step.op]
    _require(
        kernel,
        len(step.args) == count and all(0 <= arg < len(types) for arg in step.args),
        f"{what} that needs {count} earlier values, and has {list(step.args)}",
    )
    if step.op in ("index", "scalar"):
        _require(kernel, step.dtype is DType.I32, f"{what} in {step.dtype}; it must be an i32")
        exists = step.constant >= 0 and (step.op == "scalar" or step.constant < len(kernel.loops))
        _require(kernel, exists, f"{what} of number {step.constant}, and there is no such")
    if step.op in OPS and not is_product:
        given = tuple(types[arg] for arg in step.args)
        wanted = OPS[step.op].signature(given)
        _require(
            kernel,
            OPS[step.op].signature([step.dtype] * count).result is step.dtype,
            f"{what} in {step.dtype}, which cores lack; convert to {wanted.result} first",
        )
        _require(
            kernel,
            wanted == (given, step.dtype),
            f"{what} in {step.dtype} with an argument of another type; convert it",
        )


def _check_output(kernel: Kernel, output: Output) -> None:
    dtype = kernel.types[output.value] if 0 <= output.value < len(kernel.types) else None
    if output.combiner is None:
        _require(kernel, not output.accumulates, "needs a combiner in an output that accumulates")
        _require(
            kernel,
            dtype is output.parameter.dtype,
            "must give each output one value of that output's type",
        )
    else:
        combiners = get_args(Combiner)
        _require(kernel, output.combiner in combiners, f"can reduce only by {', '.join(combiners)}")
        _require(kernel, dtype in WORKING_TYPES, f"reduces in {dtype}; convert to f32 or i32 first")
    streams = output.parameter.cascade
    _require(kernel, not (streams and output.accumulates), "cannot accumulate into the cascade")
    _check_distinct(kernel, output.parameter, reduces=output.combiner is not None)


def _check_distinct(kernel: Kernel, parameter: Parameter, reduces: bool) -> None:
    """Each element that a kernel writes needs a place of its own."""
    span = 1
    sizes = (loop.size for loop in kernel.loops)
    for stride, size in sorted(zip(map(abs, parameter.strides), sizes, strict=True)):
        _require(
            kernel,
            size == 1 or stride >= span or (reduces and not stride),
            f"has a layout of {'C' if kernel.instruction else 'an output'} that overlaps itself: "
            f"it has a stride of {stride}, and needs at least {span} there",
        )
        span += (size - 1) * stride


def _check_product(kernel: Kernel, instruction: Instruction) -> None:
    last = kernel.steps[-1] if kernel.steps else Step("", DType.I32)
    summed = [(output.value, output.combiner) for output in kernel.outputs]
    _require(
        kernel,
        (last.op, last.dtype, summed)
        == ("mul", instruction.accumulator, [(len(kernel.types) - 1, "add")]),
        f"has a matrix instruction, so its last step must be a 'mul' in {instruction.accumulator}, "
        "which its one output adds up",
    )
    a, b = (kernel.variation()[value] for value in last.args)
    c = kernel.moving(kernel.outputs[0].parameter)
    for number, loop in enumerate(kernel.loops):
        absent: dict[Role | None, frozenset[int]] = {"M": b, "N": a, "K": c}
        _require(
            kernel,
            loop.size == 1
            or (number not in absent.get(loop.role, ()) and (loop.role == "K" or number in c)),
            f"has a loop {number} that does not fit its role, {loop.role or 'batch'}: A must be "
            "still along N, B along M, and C along K alone",
        )


def _require(kernel: AnyKernel, condition: bool, fault: str) -> None:
    if not condition:
        raise refusal(kernel, f"kernel {kernel.name} {fault}")

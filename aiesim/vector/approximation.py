"""What `math: fast` does to a kernel. Its values, its price and its C++ all follow from this."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

from aiesim.device.model import CoreSpec
from aiesim.dtypes import DType
from aiesim.ops import OPS
from aiesim.ops.formulas import TO_BF16, expand
from aiesim.ops.functions import nearest_bf16
from aiesim.program.builders import StepBuilder
from aiesim.program.kernels import Kernel, Step

# Takes the number that a step has in the old kernel, and the step with its arguments in the new.
_Rule = Callable[[StepBuilder, int, Step], int]

_LARGEST_BF16 = 3.3e38


def approximated(kernel: Kernel, core: CoreSpec) -> Kernel:
    """A fast kernel as an exact one that does the same.

    Functions become the chip's approximations, and a multiplication rounds its operands to bf16.
    One keeps them whole if a loop shares its result, so that it is cheap, or if that result is
    stored with more digits than a bf16 has.
    """
    if not kernel.fast:
        return kernel
    return _approximated(kernel, core.smooth_functions == "instructions")


@lru_cache(maxsize=1024)
def _approximated(kernel: Kernel, has_instructions: bool) -> Kernel:
    def approximate(steps: StepBuilder, _: int, step: Step) -> int:
        return _expanded(steps, step, has_instructions)

    kernel = _rewritten(kernel, approximate)
    precise, variation = _precise_values(kernel), kernel.variation()
    most = max(map(len, variation))

    def round_operands(steps: StepBuilder, value: int, step: Step) -> int:
        rounds = value not in precise and len(variation[value]) == most
        if (step.op, step.dtype, rounds) == ("mul", DType.F32, True):
            step = replace(step, args=tuple(_as_bf16(steps, arg) for arg in step.args))
        return steps.add(step)

    return replace(_rewritten(kernel, round_operands), fast=False)


def _rewritten(kernel: Kernel, rule: _Rule) -> Kernel:
    """Applies a rule to every step but a matrix instruction's."""
    steps = StepBuilder(each.dtype for each in kernel.inputs)
    numbers = list(range(len(kernel.inputs)))
    product = []
    for value, old in enumerate(kernel.steps, len(numbers)):
        step = replace(old, args=tuple(numbers[arg] for arg in old.args))
        if kernel.instruction and value == len(kernel.inputs) + len(kernel.steps) - 1:
            product.append(step)
            numbers.append(len(steps.types))
        else:
            numbers.append(rule(steps, value, step))
    outputs = tuple(replace(output, value=numbers[output.value]) for output in kernel.outputs)
    return replace(kernel, steps=(*steps.steps, *product), outputs=outputs)


def _expanded(steps: StepBuilder, step: Step, has_instructions: bool) -> int:
    def emit(name: str, *arguments: int | float | _Value) -> _Value:
        args = [a.number if isinstance(a, _Value) else steps.constant(a) for a in arguments]
        if name == TO_BF16:
            return _Value(_as_bf16(steps, *args))
        return _Value(steps.apply(name, *args))

    fast = OPS[step.op].fast if step.op in OPS and step.dtype.is_float else None
    if fast is None:
        return steps.add(step)
    result: _Value = expand(
        fast.formula, emit, *map(_Value, step.args), has_instructions=has_instructions
    )
    return result.number


class _Value:
    """A value's number, which a formula must not take for a constant."""

    def __init__(self, number: int) -> None:
        self.number = number


def _as_bf16(steps: StepBuilder, value: int) -> int:
    step = steps.step_of(value)
    if step and step.op == "constant" and abs(step.constant) < _LARGEST_BF16:
        return steps.constant(nearest_bf16(float(step.constant)))
    return steps.convert(steps.convert(value, DType.BF16), DType.F32)


def _precise_values(kernel: Kernel) -> set[int]:
    """The values that reach an output with more digits than a bf16 has. A reduction is coarse."""
    precise = {o.value for o in kernel.outputs if kernel.instruction or not o.combiner}
    for value, step in reversed(list(enumerate(kernel.steps, len(kernel.inputs)))):
        is_coarse = step.dtype is DType.BF16 or step.dtype.bits <= 8
        if value in precise and not is_coarse:
            precise.update(step.args)
    return precise

"""What `math: fast` does to a kernel. Its values, its price and its C++ all follow from this."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from math import inf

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
    """Turns a fast kernel into an exact one that does the same.

    Functions become the chip's approximations, and a multiplication rounds its operands to bf16.
    One keeps them whole if a loop shares its result, so that it is cheap, or if that result is
    stored with more digits than a bf16 has. In that last case an f32 that meets a bf16 is cut to
    two bf16 pieces.
    """
    if not kernel.fast:
        return kernel
    return _approximated(kernel, core.smooth_functions == "instructions")[0]


def origins(kernel: Kernel, core: CoreSpec) -> Sequence[int]:
    """Tells which value of this kernel each value of the approximated one is a part of."""
    if not kernel.fast:
        return range(len(kernel.types))
    return _approximated(kernel, core.smooth_functions == "instructions")[1]


@lru_cache(maxsize=1024)
def _approximated(kernel: Kernel, has_instructions: bool) -> tuple[Kernel, list[int]]:
    def approximate(steps: StepBuilder, _: int, step: Step) -> int:
        return _expanded(steps, step, has_instructions)

    kernel, expanded_from = _rewritten(kernel, approximate)
    precise, variation = _precise_values(kernel), kernel.variation()
    most = max(map(len, variation))

    def round_operands(steps: StepBuilder, value: int, step: Step) -> int:
        if (step.op, step.dtype, len(variation[value])) != ("mul", DType.F32, most):
            return steps.add(step)
        if value not in precise:
            return steps.add(replace(step, args=tuple(_as_bf16(steps, arg) for arg in step.args)))
        wide, narrow = sorted(step.args, key=lambda arg: _is_bf16(steps, arg))
        if _is_bf16(steps, narrow) and not _is_bf16(steps, wide):
            return _in_two_pieces(steps, wide, narrow)
        return steps.add(step)

    result, rounded_for = _rewritten(kernel, round_operands)
    return replace(result, fast=False), [expanded_from[value] for value in rounded_for]


def _rewritten(kernel: Kernel, rule: _Rule) -> tuple[Kernel, list[int]]:
    """Applies a rule to every step but a matrix instruction's. Says where each value came from."""
    steps = StepBuilder(each.dtype for each in kernel.inputs)
    numbers = list(range(len(kernel.inputs)))
    product, came_from = [], numbers.copy()
    for value, old in enumerate(kernel.steps, len(numbers)):
        step = replace(old, args=tuple(numbers[arg] for arg in old.args))
        if kernel.instruction and value == len(kernel.inputs) + len(kernel.steps) - 1:
            product.append(step)
            numbers.append(len(steps.types))
        else:
            numbers.append(rule(steps, value, step))
        came_from += [value] * (len(steps.types) + len(product) - len(came_from))
    outputs = tuple(replace(output, value=numbers[output.value]) for output in kernel.outputs)
    return replace(kernel, steps=(*steps.steps, *product), outputs=outputs), came_from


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


def _is_bf16(steps: StepBuilder, value: int) -> bool:
    step = steps.step_of(value)
    if step and step.op == "constant":
        return nearest_bf16(float(step.constant)) == step.constant
    return step is not None and step.op == "convert" and steps.types[step.args[0]] is DType.BF16


def _in_two_pieces(steps: StepBuilder, wide: int, narrow: int) -> int:
    """Multiplies an f32 by a bf16 in two native products, which is right to 16 bits."""
    high = _as_bf16(steps, wide)
    low = steps.apply("mul", _as_bf16(steps, steps.apply("sub", wide, high)), narrow)
    # With an infinite factor, the high piece has all of the product and the low one may be NaN.
    finite = steps.apply("less", steps.apply("abs", low), steps.constant(inf))
    return steps.apply(
        "add",
        steps.apply("mul", high, narrow),
        steps.apply("where", finite, low, steps.constant(0.0)),
    )


def _precise_values(kernel: Kernel) -> set[int]:
    """Finds the values that reach an output with more digits than a bf16 has, unreduced."""
    precise = {o.value for o in kernel.outputs if kernel.instruction or not o.combiner}
    for value, step in reversed(list(enumerate(kernel.steps, len(kernel.inputs)))):
        is_coarse = step.dtype is DType.BF16 or step.dtype.bits <= 8
        if value in precise and not is_coarse:
            precise.update(step.args)
    return precise

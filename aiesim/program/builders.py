"""Shorthand for building kernels: from views of their buffers, and step by step."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import copysign

from aiesim.device.model import Instruction
from aiesim.dtypes import DType
from aiesim.ops import find_op
from aiesim.program.kernels import Kernel, Loop, Narrowing, Output, Parameter, Role, Step, View

_NEAREST_EVEN = Narrowing()


class StepBuilder:
    """Numbers the values of an expression, converts operands, and computes nothing twice."""

    def __init__(self, inputs: Iterable[DType]) -> None:
        self.types = list(inputs)
        self._inputs = len(self.types)
        self._steps: list[Step] = []
        self._values: dict[tuple[Step, float], int] = {}

    @property
    def steps(self) -> tuple[Step, ...]:
        return tuple(self._steps)

    def step_of(self, value: int) -> Step | None:
        """None for an input."""
        return self._steps[value - self._inputs] if value >= self._inputs else None

    def add(self, step: Step) -> int:
        key = step, copysign(1, step.constant)  # -0.0 equals 0.0, and is another constant
        if key not in self._values:
            self._values[key] = len(self.types)
            self._steps.append(step)
            self.types.append(step.dtype)
        return self._values[key]

    def constant(self, number: float, dtype: DType = DType.F32) -> int:
        return self.add(Step("constant", dtype, constant=number))

    def convert(self, value: int, dtype: DType) -> int:
        return value if self.types[value] is dtype else self.add(Step("convert", dtype, (value,)))

    def apply(self, op: str, *args: int) -> int:
        operands, result = find_op(op).signature([self.types[arg] for arg in args])
        return self.add(Step(op, result, tuple(map(self.convert, args, operands))))


def matmul(
    name: str,
    a: View,
    b: View,
    c: View,
    instruction: Instruction,
    narrowing: Narrowing = _NEAREST_EVEN,
) -> Kernel:
    """C += A @ B, of views with the axes (batch, m, k), (batch, k, n) and (batch, m, n)."""
    axes: dict[Role | None, tuple[int | None, ...]] = {
        None: (0, 0, 0),
        "M": (1, None, 1),
        "N": (None, 2, 2),
        "K": (2, 1, None),
    }
    loops: list[Loop] = []
    strides: list[list[int]] = [[], [], []]
    for role, places in axes.items():
        digits = [() if at is None else v.axes[at] for v, at in zip((a, b, c), places, strict=True)]
        sizes = [digit.size for digit in digits[0] or digits[1]]
        loops += (Loop(size, role) for size in sizes)
        for own, axis in zip(strides, digits, strict=True):
            own += [digit.stride for digit in axis] or [0] * len(sizes)
    left, right, total = (
        Parameter(v.dtype, tuple(s)) for v, s in zip((a, b, c), strides, strict=True)
    )
    output, product = Output(total, 2, "add", True), Step("mul", instruction.accumulator, (0, 1))
    return Kernel(name, tuple(loops), (left, right), (output,), (product,), instruction, narrowing)


def elementwise(
    name: str,
    inputs: Sequence[View],
    outputs: Sequence[View],
    steps: Sequence[Step],
    results: Sequence[int],
    narrowing: Narrowing = _NEAREST_EVEN,
) -> Kernel:
    """Builds a map over views whose digits agree in size, with a loop for each digit."""

    def parameter(view: View) -> Parameter:
        return Parameter(view.dtype, tuple(digit.stride for axis in view.axes for digit in axis))

    return Kernel(
        name,
        tuple(Loop(digit.size) for view in outputs[:1] for axis in view.axes for digit in axis),
        tuple(map(parameter, inputs)),
        tuple(map(Output, map(parameter, outputs), results)),
        tuple(steps),
        narrowing=narrowing,
    )

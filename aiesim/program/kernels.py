"""The functions that cores call. A kernel is data: shapes, layouts, types and an expression."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import Literal

from aiesim.device.model import Instruction
from aiesim.dtypes import DType, Rounding
from aiesim.program.fabric import Stride
from aiesim.program.source import Located

Operation = Literal[
    "add", "sub", "mul", "div", "shr", "minimum", "maximum",
    "neg", "relu", "gelu", "silu", "sigmoid", "tanh",
]  # fmt: skip


def arity(op: str) -> int:
    """How many earlier values a step takes."""
    if op == "constant":
        return 0
    return 2 if op in ("add", "sub", "mul", "div", "shr", "minimum", "maximum") else 1


@dataclass(frozen=True, slots=True)
class View:
    """Where the elements of a logical array lie in a buffer.

    Each logical axis is a mixed-radix number, outermost digit first, and each digit has a stride
    in elements; stride 0 broadcasts. A 64x64 tile packed as [k/8, m/4, 4, 8] has the axes
    m = ((16, 32), (4, 8)) and k = ((8, 512), (8, 1)). An axis with no digits has one element.
    """

    dtype: DType
    axes: tuple[tuple[Stride, ...], ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(prod(digit.size for digit in axis) for axis in self.axes)

    @property
    def span(self) -> int:
        """Elements from the first to the last that the view touches."""
        return 1 + sum((digit.size - 1) * digit.stride for axis in self.axes for digit in axis)


@dataclass(frozen=True, slots=True)
class Narrowing:
    """How a value is converted to a type that may not hold it.

    A float is rounded by `rounding`. An integer target then clamps if `saturate` and otherwise
    wraps; NaN gives 0, and what is beyond 64 bits is clamped to them first. An integer on its way
    to a float becomes an f32 first, to nearest even.
    """

    rounding: Rounding = "nearest_even"
    saturate: bool = False


@dataclass(frozen=True, slots=True)
class Matmul(Located):
    """C += A @ B, called with the buffers (A, B, C).

    The views have the axes (batch, m, k), (batch, k, n) and (batch, m, n), whose digits agree in
    size between views. Products are summed in the instruction's accumulator type: f32, or a
    wrapping i32 or i64. C is loaded, added to and narrowed back to its own type in every call;
    if just one of C and the sum is a float, that addition is in f32. With a bfp16 instruction,
    each 8 consecutive k of an operand share an exponent.
    """

    name: str
    a: View
    b: View
    c: View
    instruction: Instruction
    narrowing: Narrowing = Narrowing()

    @property
    def views(self) -> tuple[View, ...]:
        """How the kernel sees each of its arguments."""
        return self.a, self.b, self.c


@dataclass(frozen=True, slots=True)
class Step:
    """One value of an elementwise expression.

    `args` number earlier values: the kernel's inputs first, then its steps. `convert` takes any
    type to `dtype`. Any other step is in f32, i32 or i64, and its arguments have that type.
    Integers wrap; `shr` floors (x / 2^y, an integer y clamped to 0..63); NaN propagates.
    """

    op: Operation | Literal["constant", "convert"]
    dtype: DType
    args: tuple[int, ...] = ()
    constant: float = 0


@dataclass(frozen=True, slots=True)
class Elementwise(Located):
    """A map over equally shaped views, called with the inputs' buffers and then the outputs'.

    Every axis has one digit. The core walks the axes in order, so a view that is not contiguous
    in that order costs a layout conversion. An output may be an input's buffer, with equal views.
    """

    name: str
    inputs: tuple[View, ...]
    outputs: tuple[View, ...]
    steps: tuple[Step, ...]
    results: tuple[int, ...]  # for each output, a value of its type
    narrowing: Narrowing = Narrowing()

    @property
    def views(self) -> tuple[View, ...]:
        """How the kernel sees each of its arguments."""
        return *self.inputs, *self.outputs


@dataclass(frozen=True, slots=True)
class External(Located):
    """A user's function, given a NumPy view of each buffer and each scalar as it is."""

    name: str
    function: Callable[..., object]
    cycles: int


Kernel = Matmul | Elementwise | External

"""The functions that cores call. A kernel is data: loops, layouts, types and an expression."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from math import inf, prod
from pathlib import Path
from typing import Literal, NamedTuple

from aiesim.device.model import Instruction
from aiesim.dtypes import DType, Rounding
from aiesim.ops import Combiner
from aiesim.program.fabric import Stride
from aiesim.program.source import Located

Role = Literal["M", "N", "K"]
AccessMode = Literal["read", "write", "update"]

_CASCADE_BITS = 512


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
class Loop:
    """One loop of a kernel. Under a matrix instruction, a loop without a role is a batch."""

    size: int
    role: Role | None = None


@dataclass(frozen=True, slots=True)
class Parameter:
    """A buffer as a kernel's loops walk it: from `offset`, by a stride for each, in elements.

    A stride may be 0 or negative, and those of an input may overlap. With `cascade` the parameter
    is the core's cascade stream, which is dense in loop order, and a call has no buffer for it.
    """

    dtype: DType
    strides: tuple[int, ...]
    offset: int = 0
    cascade: bool = False


@dataclass(frozen=True, slots=True)
class Step:
    """One value of a kernel's expression.

    `args` number earlier values: the kernel's inputs first, then its steps. `op` is in the op
    table, with arguments of the types that its signature asks for, or is one of these:
    - "convert" takes any type to `dtype`;
    - "constant" is `constant`;
    - "index" is the position in the loop that `constant` numbers;
    - "scalar" is the call's integer argument that `constant` numbers. They follow its buffers.
    """

    op: str
    dtype: DType
    args: tuple[int, ...] = ()
    constant: float = 0


@dataclass(frozen=True, slots=True)
class Output:
    """A parameter that is written, and the value that goes there.

    Without a combiner the value has the parameter's type. With one, it is reduced in its own type
    over the loops along which the stride is 0. If the output `accumulates`, the result is then
    combined with what the buffer holds, in f32 if either is a float. Last, it is narrowed.
    """

    parameter: Parameter
    value: int
    combiner: Combiner | None = None
    accumulates: bool = False

    def combining_type(self, reduced: DType) -> DType:
        """Gives the type in which a reduction's result joins what the buffer holds."""
        return DType.F32 if self.parameter.dtype.is_float else reduced


class Access(NamedTuple):
    """What a call does to one parameter. Without a view, it may touch the whole buffer."""

    view: View | None  # with no negative stride
    offset: int  # of the view's first element
    reads: bool
    writes: bool
    cascade: bool = False


@dataclass(frozen=True, slots=True)
class Kernel(Located):
    """A loop nest around an expression, called with its inputs' buffers and then its outputs'.

    Every input is read before any output is written, and an output may be an input's buffer if
    the two parameters are equal. The core walks the loops in order, outermost first.

    With an `instruction`, the last step is a "mul" in its accumulator's type, of two values of any
    type, and the one output adds it up over the K loops. With a bfp16 instruction, each 8
    consecutive k of an operand share an exponent.
    """

    name: str
    loops: tuple[Loop, ...]
    inputs: tuple[Parameter, ...]
    outputs: tuple[Output, ...]
    steps: tuple[Step, ...]
    instruction: Instruction | None = None
    narrowing: Narrowing = Narrowing()
    fast: bool = False  # multiplies in bf16, and takes the chip's own approximations
    stack_bytes: int = field(default=0, compare=False)  # that the text it was read from allocates

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return *self.inputs, *(output.parameter for output in self.outputs)

    @property
    def scalars(self) -> int:
        """Counts the integers that a call passes after its buffers."""
        return int(max((s.constant + 1 for s in self.steps if s.op == "scalar"), default=0))

    @property
    def points(self) -> int:
        """Counts the runs of the innermost body. Under an instruction, these are the MACs."""
        return prod(loop.size for loop in self.loops)

    @property
    def types(self) -> tuple[DType, ...]:
        """Gives the type of each value."""
        return *(each.dtype for each in self.inputs), *(step.dtype for step in self.steps)

    @property
    def independent_loops(self) -> int:
        """Counts the outermost loops that only cut the work into like blocks of whole words."""
        counted = {step.constant for step in self.steps if step.op == "index"}
        streams = [each for each in self.parameters if each.cascade]
        for at in range(len(self.loops)):
            is_shared = not all(output.parameter.strides[at] for output in self.outputs)
            splits_word = any(
                not each.strides[at] or each.strides[at] * each.dtype.bits % _CASCADE_BITS
                for each in streams
            )
            if at in counted or (self.loops[at].size > 1 and (is_shared or splits_word)):
                return at
        return len(self.loops)

    def accesses(self, buffers: int = 0) -> tuple[Access, ...]:
        """Gives one access for each parameter, those on the cascade included."""
        modes = [(True, False)] * len(self.inputs) + [(o.accumulates, True) for o in self.outputs]
        accesses = []
        for parameter, mode in zip(self.parameters, modes, strict=True):
            digits = list(zip((loop.size for loop in self.loops), parameter.strides, strict=True))
            view = View(parameter.dtype, tuple((Stride(size, abs(by)),) for size, by in digits))
            first = parameter.offset + sum((size - 1) * by for size, by in digits if by < 0)
            accesses.append(Access(view, first, *mode, parameter.cascade))
        return tuple(accesses)

    def view(self, parameter: Parameter, *axes: Iterable[int]) -> View:
        """Gives a parameter as an array, each of whose axes is some of the loops."""
        digits = [
            Stride(loop.size, by) for loop, by in zip(self.loops, parameter.strides, strict=True)
        ]
        return View(parameter.dtype, tuple(tuple(digits[at] for at in axis) for axis in axes))

    def loops_of(self, role: Role | None) -> list[int]:
        return [number for number, loop in enumerate(self.loops) if loop.role == role]

    def extent(self, loops: Iterable[int]) -> int:
        return prod(self.loops[number].size for number in loops)

    def moving(self, parameter: Parameter) -> frozenset[int]:
        """Gives the loops along which a parameter moves."""
        strides = enumerate(parameter.strides)
        return frozenset(at for at, stride in strides if stride and self.loops[at].size > 1)

    def memory_order(self, parameter: Parameter) -> list[int]:
        """Orders the loops as a parameter lies in memory. Those it stays still on come first."""
        return sorted(range(len(self.loops)), key=lambda at: -abs(parameter.strides[at] or inf))

    def variation(self) -> list[frozenset[int]]:
        """Gives, for each value, the loops along which it varies."""
        loops = [self.moving(parameter) for parameter in self.inputs]
        for step in self.steps:
            counts = step.op == "index" and self.loops[int(step.constant)].size > 1
            own = frozenset([int(step.constant)] if counts else [])
            loops.append(own.union(*(loops[arg] for arg in step.args)))
        return loops

    def sources(self, values: Iterable[int]) -> list[int]:
        """These values and all that they are computed from, in order."""
        needed = set(values)
        for value, step in reversed(list(enumerate(self.steps, len(self.inputs)))):
            if value in needed:
                needed.update(step.args)
        return sorted(needed)


@dataclass(frozen=True, slots=True)
class CppFunction:
    """A function of a user's C++ file, compiled for the host."""

    library: Path
    symbol: str
    parameters: str  # a letter for each: buffer, integer, bf16 (h) or float


@dataclass(frozen=True, slots=True)
class External(Located):
    """A user's function, given a NumPy view of each buffer and each scalar as it is.

    `modes` says what it does to each buffer, so that races on them are found. C++ shows that
    as it runs, and with 0 `cycles` is priced by the operations that it counts.
    """

    name: str
    function: Callable[..., object] | CppFunction
    cycles: int
    modes: tuple[AccessMode, ...] = ()

    def accesses(self, buffers: int) -> tuple[Access, ...]:
        """Gives each of so many buffers an access. Without a mode it neither reads nor writes."""
        modes = (*self.modes, *[None] * buffers)[:buffers]
        return tuple(
            Access(None, 0, mode in ("read", "update"), mode in ("write", "update"))
            for mode in modes
        )


AnyKernel = Kernel | External


def cpp_function(kernel: AnyKernel) -> CppFunction | None:
    function = kernel.function if isinstance(kernel, External) else None
    return function if isinstance(function, CppFunction) else None

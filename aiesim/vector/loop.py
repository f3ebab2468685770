"""The vector loop: which of a kernel's loops lie across a vector, and where each step goes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import gcd, prod

from aiesim.device.model import CoreSpec
from aiesim.dtypes import DType
from aiesim.program.builders import StepBuilder
from aiesim.program.fabric import Stride
from aiesim.program.kernels import Kernel, Loop, Parameter, Step
from aiesim.vector.approximation import approximated
from aiesim.vector.patterns import LEAST_VECTOR_BITS, MOST_VECTOR_BITS, Pattern, pattern_of
from aiesim.vector.selection import select, variation_of

Across = tuple[tuple[int, int], ...]  # loops, and their points in a vector; innermost first

_LEAST_LANES, _MOST_LANES = 16, 64
_LONG_BODY = 6  # emulated products


@dataclass(frozen=True)
class VectorLoop:
    """A kernel's loops, of which the innermost points lie across the lanes of a vector.

    Each step sits in the outermost loop that it can. `outer` loops that a reduction keeps come
    before those that it reduces, so that partial results stay in registers. Otherwise the loops
    along which most steps vary come first, so that most are hoisted.
    """

    kernel: Kernel
    steps: tuple[Step, ...]
    across: Across
    outer: tuple[int, ...]  # the loops that remain, outermost first
    width: int  # the lanes of a vector, of which some may be unused

    @property
    def origins(self) -> tuple[int, ...]:
        return select(self.kernel).origins

    @cached_property
    def per_vector(self) -> list[int]:
        counts = dict(self.across)
        return [counts.get(loop, 1) for loop in range(len(self.kernel.loops))]

    def trips(self, loop: int) -> int:
        return -(-self.kernel.loops[loop].size // self.per_vector[loop])

    @cached_property
    def variation(self) -> list[frozenset[int]]:
        """Gives, for each step, the loops along which it varies."""
        return variation_of(self.kernel, self.steps)

    @cached_property
    def depths(self) -> list[int]:
        """Gives, for each step, how many of the outer loops are around it."""
        depth = {loop: at + 1 for at, loop in enumerate(self.outer)}
        return [max((depth.get(at, 0) for at in loops), default=0) for loops in self.variation]

    @cached_property
    def repeats(self) -> list[int]:
        """Gives, for each step, how often a call does it."""
        inside = [1]
        for loop in self.outer:
            inside.append(inside[-1] * self.trips(loop))
        return [inside[depth] for depth in self.depths]

    @property
    def is_nested(self) -> bool:
        """Tells whether each reduction has its kept loops outside those that it reduces."""
        kept = (
            [bool(output.parameter.strides[loop]) for loop in self.outer]
            for output in self.kernel.outputs
        )
        return all(each == sorted(each, reverse=True) for each in kept)

    def is_uniform(self, value: int) -> bool:
        """Tells whether all lanes of a step are the same."""
        return self.variation[value].isdisjoint(loop for loop, _ in self.across)

    @cached_property
    def counters(self) -> frozenset[int]:
        """Finds the steps that only work on the loops' counters and the call's integers."""
        found: set[int] = set()
        for value, step in enumerate(self.steps):
            is_leaf = step.op in ("constant", "scalar", "index") and self.is_uniform(value)
            follows = step.op in ("add", "sub", "mul") and found.issuperset(step.args)
            if step.dtype is DType.I32 and (is_leaf or follows):
                found.add(value)
        return frozenset(found)

    def pattern(self, number: int, vector_bits: int) -> Pattern:
        """Gives a parameter's layout. A reduced output has only the lanes that a fold leaves."""
        parameter = self.kernel.parameters[number]
        digits = [Stride(count, parameter.strides[loop]) for loop, count in self.across]
        steps = [parameter.strides[loop] * self.per_vector[loop] for loop in self.outer]
        moving = [digit for digit in digits if digit.stride or number < len(self.kernel.inputs)]
        return pattern_of(parameter, moving, steps, vector_bits)


def vector_loop(kernel: Kernel, core: CoreSpec) -> VectorLoop:
    """Gives the loop of a kernel that has no matrix instruction."""
    kernel = approximated(kernel, core)
    steps = select(kernel).steps
    least = max(_LEAST_LANES, LEAST_VECTOR_BITS // min(step.dtype.bits for step in steps))
    most = max(least, _most_lanes(steps))
    is_long = sum(_is_emulated(steps, step) for step in steps) >= _LONG_BODY
    if is_long:  # those products go 16 lanes at a time, so a wider loop would only be more code
        least = most = _LEAST_LANES
    loops = [at for at, loop in enumerate(kernel.loops) if loop.size > 1]
    across = _across(kernel, loops, most)
    across = across if is_long else _square(kernel, across, core.vector_bits) or across
    whole = {loop for loop, count in across if count == kernel.loops[loop].size}
    reducing = [output.parameter for output in kernel.outputs if output.combiner]
    outer = _by_work(kernel, steps, [loop for loop in loops if loop not in whole])
    outer.sort(key=lambda loop: sum(not parameter.strides[loop] for parameter in reducing))
    width = 1 << (prod(count for _, count in across) - 1).bit_length()
    return VectorLoop(kernel, steps, across, tuple(outer), max(least, width))


def _by_work(kernel: Kernel, steps: Sequence[Step], loops: list[int]) -> list[int]:
    """Puts those loops first along which most steps vary. The cascade's order cannot change."""
    if len(loops) < 2 or any(parameter.cascade for parameter in kernel.parameters):
        return loops
    variation = variation_of(kernel, steps)
    return sorted(loops, key=lambda loop: -sum(loop in varies for varies in variation))


def _most_lanes(steps: Sequence[Step]) -> int:
    """A sum of native products has its floats in accumulators, which are wider than vectors."""
    last = max((at for at, step in enumerate(steps) if step.op == "reduce"), default=0)
    if len(steps[last].args) == 2 and sum(step.op == "store" for step in steps) == 1:
        steps = [step for step in steps[:last] if step.dtype is not DType.F32 or step.op == "load"]
    return min(
        _MOST_LANES, MOST_VECTOR_BITS // max((step.dtype.bits for step in steps), default=16)
    )


def _is_emulated(steps: Sequence[Step], step: Step) -> bool:
    return step.op == "mul" and steps[step.args[0]].dtype is DType.F32


def _square(kernel: Kernel, across: Across, vector_bits: int) -> Across | None:
    """Finds a block that a transposed input and the others can all load in runs."""
    if not across or any(parameter.cascade for parameter in kernel.parameters):
        return None
    inner = across[0][0]
    for parameter in kernel.inputs:
        digits = [Stride(count, parameter.strides[loop]) for loop, count in across]
        along = [at for at in kernel.moving(parameter) if parameter.strides[at] == 1]
        if along and pattern_of(parameter, digits, (), vector_bits).kind == "scattered":
            others = [each.dtype.bits for each in kernel.parameters if each.strides[inner] == 1]
            down = LEAST_VECTOR_BITS // parameter.dtype.bits
            square = (inner, _MOST_LANES // down), (along[0], down)
            divides = all(kernel.loops[loop].size % count == 0 for loop, count in square)
            has_runs = square[0][1] * min(others, default=32) >= LEAST_VECTOR_BITS
            if along[0] != inner and divides and has_runs and 8 <= parameter.dtype.bits <= 32:
                return square
    return None


def _across(kernel: Kernel, loops: list[int], room: int) -> Across:
    """Fills a vector from the innermost loop on. A long loop may end in a partial one."""
    across: list[tuple[int, int]] = []
    for loop in reversed(loops):
        size = kernel.loops[loop].size
        common = gcd(size, room)
        divides = common in (size, room) or common >= 16 or (common >= 8 and size < 4 * room)
        count = common if divides or across else min(size, room)
        if count > 1:
            across.append((loop, count))
        room //= count
        if count < size or count & (count - 1) or room == 1:
            break
    return tuple(across)


def without_instruction(kernel: Kernel) -> Kernel:
    """Turns a product into a plain reduction, which walks its largest input in memory order."""
    *earlier, product = kernel.steps
    steps = StepBuilder(each.dtype for each in kernel.inputs)
    numbers = list(range(len(kernel.inputs)))
    largest = max(kernel.inputs or kernel.parameters, key=lambda p: kernel.extent(kernel.moving(p)))
    order = kernel.memory_order(largest)
    for step in earlier:
        constant = order.index(int(step.constant)) if step.op == "index" else step.constant
        args = tuple(numbers[arg] for arg in step.args)
        numbers.append(steps.add(replace(step, args=args, constant=constant)))
    value = steps.apply("mul", *(steps.convert(numbers[x], product.dtype) for x in product.args))

    def reordered(parameter: Parameter) -> Parameter:
        return replace(parameter, strides=tuple(parameter.strides[loop] for loop in order))

    (output,) = kernel.outputs
    return replace(
        kernel,
        loops=tuple(Loop(kernel.loops[loop].size) for loop in order),
        inputs=tuple(map(reordered, kernel.inputs)),
        outputs=(replace(output, parameter=reordered(output.parameter), value=value),),
        steps=steps.steps,
        instruction=None,
    )

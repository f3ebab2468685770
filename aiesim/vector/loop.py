"""The vector loop: which of a kernel's loops lie across a vector, and where each step goes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from math import gcd, prod

from aiesim.device.model import CoreSpec
from aiesim.program.builders import StepBuilder
from aiesim.program.fabric import Stride
from aiesim.program.kernels import Kernel, Loop, Parameter, Step
from aiesim.vector.approximation import approximated
from aiesim.vector.patterns import LEAST_VECTOR_BITS, Pattern, pattern_of
from aiesim.vector.selection import select, variation_of

_MOST_VECTOR_BITS = 1024
_MOST_LANES = 64


@dataclass(frozen=True)
class VectorLoop:
    """A kernel's loops, of which the innermost points lie across the lanes of a vector.

    Each step sits in the outermost loop that it can. `outer` loops that a reduction keeps come
    before those that it reduces, so that partial results stay in registers.
    """

    kernel: Kernel
    steps: tuple[Step, ...]
    across: tuple[tuple[int, int], ...]  # loops, and their points in a vector; innermost first
    outer: tuple[int, ...]  # the loops that remain, outermost first
    width: int  # the lanes of a vector, of which some may be unused

    @cached_property
    def per_vector(self) -> list[int]:
        counts = dict(self.across)
        return [counts.get(loop, 1) for loop in range(len(self.kernel.loops))]

    def trips(self, loop: int) -> int:
        return -(-self.kernel.loops[loop].size // self.per_vector[loop])

    @cached_property
    def variation(self) -> list[frozenset[int]]:
        """For each step, the loops along which it varies."""
        return variation_of(self.kernel, self.steps)

    @cached_property
    def depths(self) -> list[int]:
        """For each step, how many of the outer loops are around it."""
        depth = {loop: at + 1 for at, loop in enumerate(self.outer)}
        return [max((depth.get(at, 0) for at in loops), default=0) for loops in self.variation]

    @cached_property
    def repeats(self) -> list[int]:
        """For each step, how often a call does it."""
        inside = [1]
        for loop in self.outer:
            inside.append(inside[-1] * self.trips(loop))
        return [inside[depth] for depth in self.depths]

    @property
    def is_nested(self) -> bool:
        """Whether each reduction has the loops that it keeps outside those that it reduces."""
        kept = (
            [bool(output.parameter.strides[loop]) for loop in self.outer]
            for output in self.kernel.outputs
        )
        return all(each == sorted(each, reverse=True) for each in kept)

    def is_uniform(self, value: int) -> bool:
        """Whether all lanes of a step are the same."""
        return self.variation[value].isdisjoint(loop for loop, _ in self.across)

    def pattern(self, number: int, vector_bits: int) -> Pattern:
        """Of a parameter. The vector of a reduced output has only the lanes that a fold leaves."""
        parameter = self.kernel.parameters[number]
        digits = [Stride(count, parameter.strides[loop]) for loop, count in self.across]
        steps = [parameter.strides[loop] * self.per_vector[loop] for loop in self.outer]
        moving = [digit for digit in digits if digit.stride or number < len(self.kernel.inputs)]
        return pattern_of(parameter, moving, steps, vector_bits)


def vector_loop(kernel: Kernel, core: CoreSpec) -> VectorLoop:
    """The loop of a kernel that has no matrix instruction."""
    kernel = approximated(kernel, core)
    steps = select(kernel).steps
    widest = max(step.dtype.bits for step in steps)
    narrowest = min(step.dtype.bits for step in steps)
    width = max(LEAST_VECTOR_BITS // narrowest, min(_MOST_LANES, _MOST_VECTOR_BITS // widest))
    loops = [at for at, loop in enumerate(kernel.loops) if loop.size > 1]
    across = _across(kernel, loops, width)
    whole = {loop for loop, count in across if count == kernel.loops[loop].size}
    reducing = [output.parameter for output in kernel.outputs if output.combiner]
    outer = sorted(
        (loop for loop in loops if loop not in whole),
        key=lambda loop: sum(not parameter.strides[loop] for parameter in reducing),
    )
    lanes = prod(count for _, count in across)
    while width > 16 and lanes <= width // 2 and width // 2 * narrowest >= LEAST_VECTOR_BITS:
        width //= 2
    return VectorLoop(kernel, steps, across, tuple(outer), width)


def _across(kernel: Kernel, loops: list[int], room: int) -> tuple[tuple[int, int], ...]:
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
    """A product as a plain reduction, which walks its largest input in memory order."""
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

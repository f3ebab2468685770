"""Cuts a product's loops into the blocks of a matrix instruction, and finds each block's lanes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from aiesim.cpp.printing import text
from aiesim.cpp.printing.sites import Counter, Site
from aiesim.program.kernels import Kernel, Loop, Parameter, Role
from aiesim.vector.matrix import MatrixLoop

_SHAPE_ROLES: tuple[Role, ...] = ("M", "K", "N")
_Digit = tuple[int, int, int]  # a loop, the size of the digit, and the loop's points in one unit


class RoleAxis(NamedTuple):
    """The loops of one role, cut into the points of an instruction and the blocks of those."""

    points: int  # in one instruction
    extent: int
    loops: list[tuple[int, int]]  # with their sizes, innermost first
    inner: list[tuple[int, int]]  # loops and their points in a block, innermost first
    outer: list[_Digit]  # of a block's number, innermost first
    is_regular: bool  # whether `inner` and `outer` say it all

    @property
    def blocks(self) -> int:
        return -(-self.extent // self.points)

    @property
    def repeats(self) -> int:
        """Tells how many times a regular axis that is too short goes into an instruction."""
        return max(1, self.points // self.extent) if self.is_regular else 1


class KLoop(NamedTuple):
    counter: str
    trips: int
    moves: frozenset[int]  # the kernel's loops


class Blocks:
    """The three axes of a product, and the C++ loops along k, outermost first.

    Its `kernel` has one more loop, along which no parameter moves. The points of an instruction
    that a short N or K leaves spare lie along that, so they repeat the others.
    """

    def __init__(self, loop: MatrixLoop, vector_bits: int) -> None:
        self.kernel = kernel = _with_still_loop(loop.kernel)
        shape = zip(_SHAPE_ROLES, loop.instruction.shape, strict=True)
        self._vector_bits = vector_bits
        self.axes = {role: _axis(kernel, role, points) for role, points in shape}
        self.batch = [at for at in kernel.loops_of(None) if kernel.loops[at].size > 1]
        k = self.axes["K"]
        self.k_loops = [KLoop("k", k.blocks, frozenset(kernel.loops_of("K")))]
        if k.is_regular:
            self.k_loops = [
                KLoop(f"k{at}" if len(k.outer) > 1 else "k", trips, frozenset([own]))
                for at, (own, trips, _) in enumerate(reversed(k.outer))
            ]

    def site(self, slow: Role, fast: Role, numbers: Mapping[Role, str], depth: int = 0) -> Site:
        """Finds a block whose lanes run along one role within another, `depth` loops into k.

        `numbers` has the block's number along M and along N.
        """
        rows, cols = self.axes[slow], self.axes[fast]
        counters = [Counter(f"batch{at}", at) for at in self.batch]
        site = Site(rows.points * cols.points, self._vector_bits, (), ())
        for role in (role for role in (slow, fast) if self.axes[role].is_regular):
            if role == "K":
                along = zip(self.k_loops[:depth], reversed(self.axes[role].outer), strict=False)
                counters += [Counter(k.counter, loop, scale) for k, (loop, _, scale) in along]
            else:
                counters += _digits(numbers[role], self.axes[role].outer)
        if rows.is_regular and cols.is_regular:
            return replace(site, counters=tuple(counters), across=(*cols.inner, *rows.inner))
        guards = []
        for role, lane in (slow, f"lane / {cols.points}"), (fast, f"lane % {cols.points}"):
            axis, point = self.axes[role], lane
            if not axis.is_regular and axis.blocks > 1:
                point = text.linear([(axis.points, numbers.get(role, "k")), (1, lane)])
            loops = axis.inner if axis.is_regular else axis.loops
            counters += _digits(point, [(*each, 1) for each in loops])
            if axis.extent % axis.points and not (role == "N" and axis.is_regular):
                guards.append(f"{point} < {axis.extent}")
        return replace(site, counters=tuple(counters), guard=" && ".join(guards) or "true")


def _with_still_loop(kernel: Kernel) -> Kernel:
    def still(parameter: Parameter) -> Parameter:
        return replace(parameter, strides=(*parameter.strides, 0))

    outputs = tuple(replace(each, parameter=still(each.parameter)) for each in kernel.outputs)
    inputs = tuple(map(still, kernel.inputs))
    return replace(kernel, loops=(*kernel.loops, Loop(1)), inputs=inputs, outputs=outputs)


def _digits(number: str, digits: list[_Digit]) -> list[Counter]:
    counters, inside = [], 1
    for at, (loop, size, scale) in enumerate(digits, 1):
        counters.append(Counter(number, loop, scale, inside, size if at < len(digits) else None))
        inside *= size
    return counters[::-1]


def _axis(kernel: Kernel, role: Role, points: int) -> RoleAxis:
    loops = [(at, kernel.loops[at].size) for at in reversed(kernel.loops_of(role))]
    loops = [each for each in loops if each[1] > 1]
    inner, outer, room, divides = [], [], points, True
    for loop, size in loops:
        count = min(size, room)
        divides &= size % count == room % count == 0
        room //= count
        inner += [(loop, count)] * (count > 1)
        outer += [(loop, size // count, count)] * (size > count)
    if divides and room > 1 and role != "M":  # spare rows come last, so they can hold anything
        inner.append((len(kernel.loops) - 1, room))
    extent = kernel.extent(kernel.loops_of(role))
    return RoleAxis(points, extent, loops, inner, outer, divides)

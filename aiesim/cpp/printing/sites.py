"""Where in a kernel's loops a vector is, and so where its lanes are in each buffer."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

from aiesim.cpp.printing import text
from aiesim.dtypes import WORD_BITS, DType
from aiesim.program.fabric import Stride
from aiesim.program.kernels import Parameter
from aiesim.vector.patterns import Pattern, pattern_of


class Counter(NamedTuple):
    """A C++ expression, each unit of which moves a kernel's loop on by `scale` points.

    With `inside` or a `size`, it is only one digit of the mixed-radix number that `name` is.
    """

    name: str
    loop: int
    scale: int = 1
    inside: int = 1
    size: int | None = None


@dataclass(frozen=True)
class Site:
    """Where in a kernel's loops a vector is."""

    width: int
    vector_bits: int
    counters: tuple[Counter, ...]
    across: tuple[tuple[int, int], ...]  # loops, and their points in the vector; innermost first
    # If there is one, the counters depend on `lane`, and only lanes for which it holds exist.
    guard: str = ""

    @property
    def lanes(self) -> int:
        return self.width if self.guard else prod(count for _, count in self.across)

    def pattern(self, parameter: Parameter) -> Pattern:
        digits = [Stride(count, parameter.strides[loop]) for loop, count in self.across]
        return pattern_of(
            parameter, digits, [by for by, _ in self.terms(parameter)], self.vector_bits
        )

    def terms(self, parameter: Parameter) -> list[tuple[int, str]]:
        """Gives the multiples of the counters that lead to a vector's first element."""
        return _terms(self.counters, parameter)

    def lane_terms(self, parameter: Parameter) -> list[tuple[int, str]]:
        digits, inside = [], 1
        for loop, count in self.across:
            size = None if inside * count == self.lanes else count
            digits += [Counter("lane", loop, 1, inside, size)] * (count > 1)
            inside *= count
        return _terms(digits[::-1], parameter)

    def of_lane(self, parameter: Parameter) -> str:
        """Gives the element that `lane` has."""
        return text.linear(self.terms(parameter) + self.lane_terms(parameter), parameter.offset)

    def lane_digit(self, counter: Parameter) -> str | None:
        """Gives each lane's position along one loop, if a few selections can make that."""
        run = 1
        for loop, count in self.across:
            if counter.strides[loop] and self.width <= WORD_BITS and run.bit_count() == 1:
                return f"lane_digit<{self.width}>(/*run=*/{run}, /*count=*/{count})"
            run *= count
        return None

    def moving(self, parameter: Parameter) -> Site:
        """Without the lanes along which a parameter stays still."""
        return replace(self, across=tuple(x for x in self.across if parameter.strides[x[0]]))

    def by_lanes(self, dtype: DType, value: str) -> str:
        """Builds a vector from an expression in `lane`."""
        packs = text.is_packed(dtype, self.width)
        type = (
            f"aie::vector<{text.element(dtype)}, {self.width}>"
            if packs
            else text.vector(dtype, self.width)
        )
        value = f"{self.guard} ? {value} : {text.element(dtype)}(0)" if self.guard else value
        vector = f"by_lanes<{type}>({self.lanes}, [&](int lane) {{ return {value}; }})"
        return f"{vector}.pack()" if packs else vector


def _terms(counters: Iterable[Counter], parameter: Parameter) -> list[tuple[int, str]]:
    """Neighbouring digits of one number are taken together where they are contiguous."""
    terms: list[tuple[int, Counter]] = []
    for digit in (each for each in counters if each.name != "0"):
        factor = digit.scale * parameter.strides[digit.loop]
        if terms and digit.size:
            outer_factor, outer = terms[-1]
            follows = (outer.name, outer.inside) == (digit.name, digit.inside * digit.size)
            if follows and outer_factor == factor * digit.size:
                terms.pop()
                digit = digit._replace(size=outer.size and outer.size * digit.size)
        terms.append((factor, digit))
    return [(by, text.digit(each.name, each.inside, each.size)) for by, each in terms]

"""Indices as mixed-radix numbers. Loop nests, tiles, layouts and DMA patterns are all made so."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise, product
from math import gcd, prod
from typing import NamedTuple

from aiesim.dtypes import DType
from aiesim.program.fabric import Stride


class Digit(NamedTuple):
    """A loop of `size` rounds, each of which advances the index along `dim` by `step`."""

    dim: str
    size: int
    step: int = 1

    @property
    def reach(self) -> int:
        return self.size * self.step


Digits = tuple[Digit, ...]  # outermost first
Index = Mapping[str, int]
Pattern = tuple[Stride, ...]


class MisalignedError(Exception):
    """Two ways to cut a dim do not nest, so no strides lead from one to the other."""


def volume(digits: Iterable[Digit]) -> int:
    return prod([digit.size for digit in digits])


def extents(digits: Iterable[Digit]) -> dict[str, int]:
    """Tells how far the digits reach along each dim."""
    found: dict[str, int] = {}
    for digit in digits:
        found[digit.dim] = max(found.get(digit.dim, 1), digit.reach)
    return found


def only(digits: Iterable[Digit], dims: Iterable[str]) -> Digits:
    kept = set(dims)
    return tuple([digit for digit in digits if digit.dim in kept])


def indices(digits: Sequence[Digit]) -> Iterator[dict[str, int]]:
    """Yields every index that a loop nest visits, in order."""
    for rounds in product(*(range(digit.size) for digit in digits)):
        index: dict[str, int] = {}
        for digit, at in zip(digits, rounds, strict=True):
            index[digit.dim] = index.get(digit.dim, 0) + at * digit.step
        yield index


@lru_cache(maxsize=4096)
def factor_out(digits: Digits, size: int) -> tuple[Digits, Digits]:
    """Outer and inner digits, the inner of `size` rounds taken from as far in as they divide."""
    outer: Digits = ()
    inner: Digits = ()
    for digit in reversed(digits):
        taken = gcd(digit.size, size)
        size //= taken
        outer = (Digit(digit.dim, digit.size // taken, digit.step * taken), *outer)
        inner = (digit._replace(size=taken), *inner)
    return outer, inner


def innermost_counts(digits: Digits) -> list[int]:
    """Gives the sizes that `factor_out` can take without changing the order of the rounds."""
    counts, whole = [1], 1
    for digit in reversed(digits):
        counts += [whole * divisor for divisor in divisors(digit.size)[1:]]
        whole *= digit.size
    return counts


def round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def divisors(number: int) -> list[int]:
    small = [each for each in range(1, int(number**0.5) + 1) if number % each == 0]
    return sorted({*small, *(number // each for each in small)})


def cut(digits: Iterable[Digit], at: Iterable[Digit]) -> Digits:
    """Split digits where those of `at` begin, and drop the ones of a single round."""
    bounds = [(other.dim, other.step) for other in at if other.size > 1]
    pieces: list[Digit] = []
    for digit in digits:
        inside = {step for dim, step in bounds if dim == digit.dim and step > digit.step}
        edges = sorted({digit.step, digit.reach, *(step for step in inside if step < digit.reach)})
        if any(upper % lower for lower, upper in pairwise(sorted({*edges, *inside}))):
            raise MisalignedError
        pieces += [Digit(digit.dim, hi // lo, lo) for lo, hi in pairwise(edges)][::-1]
    return tuple(pieces)


@dataclass(frozen=True)
class Layout:
    """Where a tensor's elements lie: a stride for each digit of its index."""

    digits: Digits
    strides: tuple[int, ...]

    @classmethod
    def dense(cls, digits: Iterable[Digit]) -> Layout:
        return _dense(tuple(digits))

    @property
    def span(self) -> int:
        return 1 + sum((digit.size - 1) * stride for digit, stride in self.pairs)

    @property
    def bounds(self) -> tuple[int, int]:
        """Gives the least and the greatest offset, for strides of either sign."""
        spans = [(digit.size - 1) * stride for digit, stride in self.pairs]
        return sum(min(0, span) for span in spans), sum(max(0, span) for span in spans)

    def covering(self, reach: Index) -> Layout:
        """Continues the layout at the same strides, as far as `reach` along each of its dims."""
        ends = extents(self.digits)
        if all(reach.get(dim, 0) <= end for dim, end in ends.items()):
            return self
        outermost = {e.dim: e for e in sorted(self.digits, key=lambda e: (e.step, e.size))}
        longer = {
            digit: digit._replace(size=max(digit.size, -(-reach.get(dim, 0) // digit.step)))
            for dim, digit in outermost.items()
        }
        return Layout(tuple(longer.get(digit, digit) for digit in self.digits), self.strides)

    def stride(self, digit: Digit) -> int:
        """Gives how far a round moves in memory, which is 0 along a dim that the tensor lacks."""
        for own, stride in self.pairs:
            if own.dim == digit.dim and own.step <= digit.step < own.reach:
                if digit.step % own.step:
                    raise MisalignedError
                return digit.step // own.step * stride
        return 0

    def walk(self, nest: Iterable[Digit]) -> Pattern:
        """Gives the access pattern that visits elements in the order of a loop nest."""
        return _walk(self, tuple(nest))

    def offset(self, index: Index) -> int:
        total = 0
        for (dim, size, step), stride in self.pairs:
            total += index.get(dim, 0) // step % size * stride
        return total

    def order_within(self, box: Digits) -> Digits:
        """Gives the digits of a box of the tensor, in the order that they have in memory."""
        least = {e.dim: e.step for e in sorted(box, key=lambda digit: -digit.step)}
        whole = (Digit(dim, end // least[dim], least[dim]) for dim, end in extents(box).items())
        return tuple(sorted(cut(whole, self.digits), key=lambda digit: -abs(self.stride(digit))))

    def dense_box(self, box: Digits) -> Layout:
        """Lays out a copy of a box of the tensor, in the same order and with no gaps."""
        return _dense_box(self, box)

    @cached_property
    def pairs(self) -> tuple[tuple[Digit, int], ...]:
        return tuple(zip(self.digits, self.strides, strict=True))


# Lowering asks for the same few walks for every transfer, and a search for every plan.
@lru_cache(maxsize=4096)
def _walk(layout: Layout, nest: Digits) -> Pattern:
    return simplify(Stride(each.size, layout.stride(each)) for each in cut(nest, layout.digits))


@lru_cache(maxsize=4096)
def _dense(digits: Digits) -> Layout:
    return Layout(digits, tuple(volume(digits[at + 1 :]) for at in range(len(digits))))


@lru_cache(maxsize=4096)
def _dense_box(layout: Layout, box: Digits) -> Layout:
    return Layout.dense(layout.order_within(box))


def simplify(pattern: Iterable[Stride]) -> Pattern:
    """Gives the same visits in the fewest dimensions."""
    merged: list[Stride] = []
    for size, stride in pattern:
        if size == 1:
            continue
        if merged and merged[-1].stride == size * stride:
            size *= merged.pop().size
        merged.append(Stride(size, stride))
    return tuple(merged)


def is_contiguous(pattern: Pattern) -> bool:
    return all(stride == 1 for _, stride in pattern) and len(pattern) <= 1


def run_length(pattern: Pattern) -> int:
    """Gives the elements that a pattern visits before it first jumps."""
    return pattern[-1].size if pattern and pattern[-1].stride == 1 else 1


def moves_whole_words(pattern: Pattern, dtype: DType) -> bool:
    jumps = (stride for _, stride in (pattern[:-1] if run_length(pattern) > 1 else pattern))
    return all(elements % dtype.per_word == 0 for elements in (run_length(pattern), *jumps))

"""Where the lanes of a vector lie in a buffer, which decides how it is loaded or stored."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import gcd, prod
from typing import Literal, NamedTuple

from aiesim.dtypes import WORD_BITS
from aiesim.program.fabric import Stride
from aiesim.program.kernels import Parameter

LEAST_VECTOR_BITS = 128
MOST_VECTOR_BITS = 1024  # that aie_api can load unaligned or transpose
CASCADE_BITS = 512  # of one word of the cascade stream

_MOST_BLENDED = 8


class Shuffle(NamedTuple):
    """A transposition of rows of `chunk` lanes, or taking the even chunks before the odd ones."""

    kind: Literal["transpose", "unzip"]
    chunk: int


class Pattern(NamedTuple):
    """The layout of one vector, whose lanes are, by `kind`:

    - "uniform": one element;
    - "runs": runs that can each be loaded as a vector, perhaps with repeats and shuffles;
    - "blended": a few elements or words, each of which is broadcast and selected into place;
    - "scattered": anything else.
    """

    kind: Literal["uniform", "runs", "blended", "scattered"]
    digits: tuple[Stride, ...]  # innermost first
    run: int  # the elements that one access takes
    is_aligned: bool
    shuffles: tuple[Shuffle, ...] = ()  # between the lanes as `digits` has them, and the vector

    @property
    def lanes(self) -> int:
        return prod(size for size, _ in self.digits)

    @property
    def distinct(self) -> int:
        return prod(size for size, stride in self.digits if stride)

    @property
    def offsets(self) -> list[int]:
        """Gives each lane's distance from the first."""
        offsets = [0]
        for size, stride in self.digits:
            offsets = [offset + index * stride for index in range(size) for offset in offsets]
        return offsets


def pattern_of(
    parameter: Parameter, digits: Sequence[Stride], steps: Iterable[int], vector_bits: int
) -> Pattern:
    """`digits` walk one vector, innermost first, and `steps` lead from one vector to the next."""
    digits, bits = tuple(digit for digit in digits if digit.size > 1), parameter.dtype.bits
    if not any(stride for _, stride in digits):
        return Pattern("uniform", digits, 1, True)
    start = gcd(parameter.offset, *steps)
    plain, start_bits = _in_runs(digits, start, bits, vector_bits)
    if plain.kind == "runs" or not 8 <= bits <= WORD_BITS:
        return plain
    if plain.lanes.bit_count() == 1:
        strides, shuffles = in_memory_order(digits, bits)
        loaded, _ = _in_runs(tuple(Stride(2, by) for by in strides), start, bits, vector_bits)
        if loaded.kind == "runs":
            return loaded._replace(shuffles=shuffles)
    in_words = (plain.run & -plain.run) * bits % WORD_BITS == start_bits % WORD_BITS == 0
    blend = Pattern("blended", digits, parameter.dtype.per_word if in_words else 1, True)
    repeats = blend.distinct < blend.lanes and blend.distinct <= _MOST_BLENDED * blend.run
    return blend if repeats else plain


def in_memory_order(digits: Sequence[Stride], bits: int) -> tuple[list[int], tuple[Shuffle, ...]]:
    """Sorts the bits of a lane's number by their strides, and finds the shuffles that undo it."""
    strides = [by << bit for size, by in digits for bit in range(size.bit_length() - 1)]
    order = sorted(range(len(strides)), key=lambda bit: (strides[bit] <= 0, abs(strides[bit])))
    return [strides[bit] for bit in order], _shuffles(order, bits)


def _in_runs(
    digits: tuple[Stride, ...], start: int, bits: int, vector_bits: int
) -> tuple[Pattern, int]:
    """Takes the lanes as they come, and tells how many bits each run is aligned to."""
    run, inner = 1, 0
    while inner < len(digits) and digits[inner].stride == run:
        run, inner = run * digits[inner].size, inner + 1
    start_bits = bits * gcd(start, *(stride for _, stride in digits[inner:]))
    piece = min(run & -run, MOST_VECTOR_BITS // bits)  # a run of 24 is three of 8
    if piece * bits < LEAST_VECTOR_BITS or start_bits % 8:
        return Pattern("scattered", digits, run, False), start_bits
    is_aligned = start_bits % min(piece * bits, vector_bits) == 0
    return Pattern("runs", digits, piece, is_aligned), start_bits


def _shuffles(order: list[int], bits: int) -> tuple[Shuffle, ...]:
    """Tells what brings the bits of the lanes' numbers from this order into their own."""
    turn, shuffles = order.index(0), []
    if order[turn:] + order[:turn] == sorted(order) and bits << len(order) <= MOST_VECTOR_BITS:
        return (Shuffle("transpose", 1 << turn),)
    for bit in range(len(order)):
        if order != sorted(order):
            shuffles.append(Shuffle("unzip", 1 << order.index(bit)))
            order = [each for each in order if each != bit] + [bit]
    return tuple(shuffles)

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


class Pattern(NamedTuple):
    """The layout of one vector, whose lanes are, by `kind`:

    - "uniform": one element;
    - "runs": runs that can each be loaded as a vector, perhaps with repeats;
    - "blended": a few elements or words, each of which is broadcast and selected into place;
    - "scattered": anything else, which needs shuffles.
    """

    kind: Literal["uniform", "runs", "blended", "scattered"]
    digits: tuple[Stride, ...]  # innermost first
    run: int  # the elements that one access takes
    is_aligned: bool

    @property
    def lanes(self) -> int:
        return prod(size for size, _ in self.digits)

    @property
    def distinct(self) -> int:
        return prod(size for size, stride in self.digits if stride)

    @property
    def offsets(self) -> list[int]:
        """Of each lane, from the first."""
        offsets = [0]
        for size, stride in self.digits:
            offsets = [offset + index * stride for index in range(size) for offset in offsets]
        return offsets


def pattern_of(
    parameter: Parameter, digits: Sequence[Stride], steps: Iterable[int], vector_bits: int
) -> Pattern:
    """`digits` walk one vector, innermost first, and `steps` lead from one vector to the next."""
    digits, run, inner = tuple(digit for digit in digits if digit.size > 1), 1, 0
    if not any(stride for _, stride in digits):
        return Pattern("uniform", digits, 1, True)
    while inner < len(digits) and digits[inner].stride == run:
        run, inner = run * digits[inner].size, inner + 1
    bits = parameter.dtype.bits
    start_bits = bits * gcd(parameter.offset, *steps, *(stride for _, stride in digits[inner:]))
    piece = min(run & -run, MOST_VECTOR_BITS // bits)  # a run of 24 is three of 8
    if piece * bits >= LEAST_VECTOR_BITS and start_bits % 8 == 0:
        return Pattern("runs", digits, piece, start_bits % min(piece * bits, vector_bits) == 0)
    in_words = piece * bits % WORD_BITS == start_bits % WORD_BITS == 0
    blend = Pattern("blended", digits, parameter.dtype.per_word if in_words else 1, True)
    repeats = blend.distinct < blend.lanes and blend.distinct <= _MOST_BLENDED * blend.run
    if repeats and 8 <= bits <= WORD_BITS:
        return blend
    return Pattern("scattered", digits, run, False)

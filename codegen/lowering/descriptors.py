"""Cutting moves to what a descriptor can say, and folding them into few tasks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

from aiesim.device.model import DmaSpec
from aiesim.dtypes import WORD_BITS, DType
from aiesim.program.fabric import Descriptor, Stride
from codegen.lowering.moves import Access, Move
from codegen.mapping.indexing import Pattern, divisors, is_contiguous, simplify


class Piece(NamedTuple):
    """One run of one descriptor."""

    access: Access
    offset: int
    time: float


class Run(NamedTuple):
    """A chain that is repeated, each of its links advancing by its own stride."""

    chain: Sequence[Piece]
    repeat: int = 1
    advances: Sequence[int] = ()

    @property
    def pieces(self) -> int:
        return self.repeat * len(self.chain)


def legalise(moves: Iterable[Move], dma: DmaSpec) -> Iterator[Piece]:
    """A descriptor takes as many of a move's inner dimensions as it can, and reruns for others."""
    for access, offset, window in moves:
        inner, offsets = _split(access.pattern, access.dtype, dma)
        if len(offsets) == 1:
            whole = access if inner == access.pattern else access._replace(pattern=inner)
            yield Piece(whole, offset, window.start)
            continue
        middle = access._replace(pattern=inner, acquire=None, release=None)
        ends = {
            0: middle._replace(acquire=access.acquire),
            len(offsets) - 1: middle._replace(release=access.release),
        }
        for at, shift in enumerate(offsets):
            yield Piece(ends.get(at, middle), offset + shift, window.at(at, len(offsets)))


@lru_cache(maxsize=1024)
def _split(pattern: Pattern, dtype: DType, dma: DmaSpec) -> tuple[Pattern, Sequence[int]]:
    """The part of a pattern that fits in a descriptor, and the offsets at which to run it."""
    outer = list(simplify(pattern))
    inner: list[Stride] = []
    room = _elements(2**dma.length_bits - 1, dtype)
    while outer and len(inner) < dma.dimensions:
        size, stride = outer.pop()
        is_run = stride == 1 and not inner
        if not is_run and not (is_step(stride, dtype, dma) and dma.dimensions > 1):
            outer.append(Stride(size, stride))
            break
        unit = dtype.per_word if is_run else 1
        wrap = _elements(2**dma.wrap_bits - 1, dtype) if is_run else 2**dma.wrap_bits - 1
        fitting = [each for each in divisors(size) if each % unit == 0 and each <= room]
        taken = max((each for each in fitting if each <= wrap), default=unit)
        is_top = len(inner) == dma.dimensions - 1
        # The outermost dimension has no wrap, so a size with no useful divisor can end the pattern.
        if is_top or taken == unit < fitting[-1] or (is_run and not outer):
            taken, is_top = fitting[-1], True
        if size > taken:
            outer.append(Stride(size // taken, stride * taken))
        if is_top and taken > wrap and not is_run:
            inner = [Stride(1, 1)] * (dma.dimensions - 1 - len(inner)) + inner
        inner.insert(0, Stride(taken, stride))
        room //= taken
        if is_top:
            break
    shifts = product(*([at * stride for at in range(size)] for size, stride in outer))
    return tuple(inner), [sum(shift) for shift in shifts]


def is_step(stride: int, dtype: DType, dma: DmaSpec) -> bool:
    """Whether a dimension, or the iteration, can advance by so many elements."""
    words, rest = divmod(stride * dtype.bits, WORD_BITS)
    return rest == 0 and 1 <= words <= 2**dma.step_bits


def _elements(words: int, dtype: DType) -> int:
    return words * WORD_BITS // dtype.bits


def shortest_cycle(pieces: Sequence[Piece], longest: int) -> Sequence[Piece] | None:
    """The shortest chain, of at most `longest` links, that gives these pieces when it loops."""
    plain = [piece[:2] for piece in pieces]
    lengths = (n for n in range(1, min(longest, len(plain)) + 1) if len(plain) % n == 0)
    return next((pieces[:n] for n in lengths if plain[n:] == plain[:-n]), None)


def fold(pieces: Sequence[Piece], dma: DmaSpec, descriptors: int) -> Iterator[Run]:
    """Gather pieces into tasks for a channel that owns so many descriptors.

    Chains that do not repeat take half of them, so the host writes one while another runs.
    """
    longest_plain = max(1, descriptors // 2)
    plain: list[Piece] = []
    at = 0
    while at < len(pieces):
        following = enumerate(pieces[at + 1 : at + 1 + descriptors], 1)
        lengths = (length for length, later in following if later.access == pieces[at].access)
        run = Run(pieces[at : at + 1])
        for length in lengths:
            longer = _run_at(pieces, at, length, dma)
            if longer.repeat > 1 and longer.pieces > run.pieces:
                run = longer
            if at + run.pieces == len(pieces):
                break
        if run.repeat > 1:
            yield from [Run(plain)] if plain else []
            yield run
            plain = []
        else:
            plain.append(pieces[at])
            if len(plain) == longest_plain:
                yield Run(plain)
                plain = []
        at += run.pieces
    yield from [Run(plain)] if plain else []


def _run_at(pieces: Sequence[Piece], at: int, length: int, dma: DmaSpec) -> Run:
    chain, second = pieces[at : at + length], pieces[at + length : at + 2 * length]
    if len(second) < length or any(
        a.access != b.access for a, b in zip(chain, second, strict=True)
    ):
        return Run(chain)
    advances = [later.offset - first.offset for first, later in zip(chain, second, strict=True)]
    moving = [(piece, step) for piece, step in zip(chain, advances, strict=True) if step]
    if not all(is_step(step, piece.access.dtype, dma) for piece, step in moving):
        return Run(chain)
    most = min(dma.task_repeats, dma.iterations) if moving else dma.task_repeats
    end = at + length
    while end < min(len(pieces), at + most * length):
        later, earlier = pieces[end], pieces[end - length]
        step = advances[(end - at) % length]
        if later.offset - earlier.offset != step or later.access != earlier.access:
            break
        end += 1
    return Run(chain, (end - at) // length, advances)


def descriptor(piece: Piece, number: int, iteration: Stride | None = None) -> Descriptor:
    access = piece.access
    dims = () if is_contiguous(access.pattern) else access.pattern
    length = prod(size for size, _ in access.pattern)
    return Descriptor(
        number,
        access.buffer,
        piece.offset,
        length,
        dims,
        iteration,
        access.acquire,
        access.release,
        access.packet,
    )

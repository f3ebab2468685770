"""Cutting moves to what a descriptor can say."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

from aiesim.device.model import DmaSpec
from aiesim.dtypes import WORD_BITS, DType
from aiesim.program.fabric import Descriptor, Stride, UseLock
from aiesim.program.toolchain import PatternLimits
from codegen.lowering.moves import Move, TimeWindow, TransferShape
from codegen.mapping.indexing import Pattern, divisors, is_contiguous, simplify

_SHORT_RUN_BITS = 8 * 1024


class Piece(NamedTuple):
    """One run of one descriptor."""

    access: TransferShape
    offset: int
    time: float


def legalise(moves: Iterable[Move], dma: DmaSpec, limits: PatternLimits) -> Iterator[Piece]:
    """A descriptor takes as many of a move's inner dimensions as it can, and reruns for others."""
    for access, offset, window in moves:
        inner, offsets = _split(access.pattern, access.dtype, dma, limits)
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
def _split(
    pattern: Pattern, dtype: DType, dma: DmaSpec, limits: PatternLimits
) -> tuple[Pattern, Sequence[int]]:
    """Gives the part of a pattern that fits in a descriptor, and the offsets at which to run it."""
    outer = list(simplify(pattern))
    # An element of two words is a run by itself, and takes a dimension even where it stands alone.
    is_scattered = dtype.bits > WORD_BITS and outer and outer[-1].stride != 1
    inner = [Stride(1, 1)] if is_scattered else []
    is_full = False
    while outer and not is_full:
        size, stride = outer[-1]
        is_run = stride == 1 and not inner
        if not (is_run or (dma.dimensions > 1 and is_step(stride, dtype, dma))):
            break
        # A run of neighbouring elements counts in words.
        unit = dtype.per_word if is_run else 1
        wrap = _elements(2**dma.wrap_bits - 1, dtype) if is_run else 2**dma.wrap_bits - 1
        room = _elements(2**dma.length_bits - 1, dtype) // prod(each.size for each in inner)
        parts = [each for each in divisors(size) if each % unit == 0 and each <= room]
        is_linear = is_run and len(outer) == 1
        largest = limits.longest_run(dtype) if is_run else limits.largest_size
        allowed = [each for each in parts if largest is None or each <= largest]
        wrapped = max((each for each in allowed if each <= wrap), default=unit)
        # The outermost dimension has no wrap, so a size with no useful divisor can end the pattern.
        is_awkward = wrapped == unit < parts[-1]
        is_full = len(inner) == limits.dimensions - 1 or is_awkward or is_linear
        # A run that stands alone is a linear transfer, and has no sizes to limit.
        taken = (parts if is_run else allowed)[-1] if is_full else wrapped
        unused = limits.dimensions - 1 - len(inner) if taken > wrap and not is_run else 0
        inner = [Stride(taken, stride), *[Stride(1, 1)] * unused, *inner]
        outer[-1:] = [Stride(size // taken, stride * taken)] if size > taken else []
    shifts = product(*([at * stride for at in range(size)] for size, stride in outer))
    return tuple(inner), [sum(shift) for shift in shifts]


def joined(pieces: Sequence[Piece], dma: DmaSpec, limits: PatternLimits) -> list[Piece]:
    """Makes one transfer of equal runs that take no lock, if they are neighbours or are short.

    Each run of a descriptor opens its page of DRAM anew, which is most of a short run's time.
    """
    found: list[Piece] = []
    at = 0
    while at < len(pieces):
        first, (count, step) = pieces[at], _evenly_spaced(pieces, at, dma)
        if count == 1:
            found.append(first)
        else:
            access = first.access._replace(pattern=(Stride(count, step), *first.access.pattern))
            parts = list(legalise([Move(access, first.offset, TimeWindow(0, 0))], dma, limits))
            # Runs that are evenly spaced in memory need not be so in time.
            starts = (pieces[at + part * count // len(parts)].time for part in range(len(parts)))
            found += (part._replace(time=time) for part, time in zip(parts, starts, strict=True))
        at += count
    return found


def _evenly_spaced(pieces: Sequence[Piece], at: int, dma: DmaSpec) -> Stride:
    """Counts the pieces from `at` on that can be joined, and gives the step between them."""
    access, offset, _ = pieces[at]
    step = pieces[at + 1].offset - offset if at + 1 < len(pieces) else 0
    is_run = is_contiguous(access.pattern) and access.acquire is access.release is None
    is_short = access.bits <= _SHORT_RUN_BITS and is_step(step, access.dtype, dma)
    end = at + 1
    if is_run and access.packet is None and (is_short or step == access.elements):
        while end < len(pieces) and pieces[end][:2] == (access, offset + (end - at) * step):
            end += 1
    return Stride(end - at, step)


def _elements(words: int, dtype: DType) -> int:
    return words * WORD_BITS // dtype.bits


def is_step(stride: int, dtype: DType, dma: DmaSpec) -> bool:
    """Tells whether a dimension, or the iteration, can advance by so many elements."""
    words, rest = divmod(stride * dtype.bits, WORD_BITS)
    return rest == 0 and 1 <= words <= 2**dma.step_bits


def descriptor(
    piece: Piece, number: int, idle_lock: str | None, iteration: Stride | None = None
) -> Descriptor:
    """Makes the descriptor for a piece. With `idle_lock`, it has both lock operations or neither.

    AMD's compiler demands that. A release of 0 changes nothing, but an acquire of 0 waits until
    its lock is 0, so it takes a lock that always is.
    """
    access = piece.access
    acquire, release = access.acquire, access.release
    if idle_lock and acquire and not release:
        release = UseLock(acquire.lock, "release", 0)
    elif idle_lock and release and not acquire:
        acquire = UseLock(idle_lock, "acquire", 0)
    dims = () if is_contiguous(access.pattern) else access.pattern
    return Descriptor(
        number,
        access.buffer,
        piece.offset,
        access.elements,
        dims,
        iteration,
        acquire,
        release,
        access.packet,
    )

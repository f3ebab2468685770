"""Moves: transfers as the schedule wants them, before any limit of a descriptor applies."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from aiesim.dtypes import DType
from aiesim.program.fabric import Channel, Stride, UseLock
from codegen.mapping.indexing import Pattern, simplify


class TransferShape(NamedTuple):
    """All of a transfer but where it starts. Transfers with the same one can share a descriptor."""

    buffer: str
    dtype: DType
    pattern: Pattern
    packet: int | None = None
    acquire: UseLock | None = None
    release: UseLock | None = None
    # In a backing store, each use of a tensor moves on in its own way, so a transfer names its use.
    local: str = ""

    @property
    def elements(self) -> int:
        return prod(size for size, _ in self.pattern)

    @property
    def bits(self) -> int:
        return self.elements * self.dtype.bits


class TimeWindow(NamedTuple):
    """When a transfer would run if the stage did one thing at a time, counted in k steps.

    The host issues tasks in this order, so whatever it waits for has all that it needs. A transfer
    of several `beats` takes the same window again every `spacing` steps.
    """

    start: float
    width: float
    beats: int = 1
    spacing: int = 0

    def at(self, done: int, total: int) -> float:
        beat, within = divmod(done * self.beats, total)
        return self.start + beat * self.spacing + self.width * within / total

    def part(self, done: int, size: int, total: int) -> TimeWindow:
        start, width = self.start + self.width * done / total, self.width * size / total
        return TimeWindow(start, width, self.beats, self.spacing)


class Move(NamedTuple):
    access: TransferShape
    offset: int
    window: TimeWindow  # from the start of its block


@dataclass(frozen=True)
class Script:
    """All that one channel does, block by block. Blocks of one `phase` make the same moves.

    A channel on a ring does so for ever, in a `cycle`. One on the tensors' backing stores moves
    on through them: each block `shifts` its moves, by local, and the host must lead.

    A cycle goes on in the next run from where it stopped, while the host starts each run at the
    first copies. Where those differ, all channels of one `unfinished` ring must do the same.
    """

    channel: Channel
    moves: Callable[[int], Iterable[Move]]
    phase: Callable[[int], Hashable]
    cycle: Callable[[], Iterable[Move]] | None = None
    shifts: Callable[[int], Mapping[str, int]] | None = None
    unfinished: Hashable | None = None  # names the rings that a run leaves in mid-cycle


Span = tuple[TransferShape, int]  # an access, and its offset


def linear(buffer: str, dtype: DType, elements: int, packet: int | None = None) -> Span:
    return TransferShape(buffer, dtype, (Stride(elements, 1),), packet), 0


def guarded(spans: Sequence[Span], acquire: UseLock | None, release: UseLock | None) -> list[Span]:
    """Gives the spans, the first of which takes a lock and the last of which gives one."""
    result = list(spans)
    if acquire:
        result[0] = result[0][0]._replace(acquire=acquire), result[0][1]
    if release:
        result[-1] = result[-1][0]._replace(release=release), result[-1][1]
    return result


def timed(spans: Sequence[Span], window: TimeWindow) -> list[Move]:
    """Share a window among spans that follow each other on a stream."""
    if len(spans) == 1:
        return [Move(*spans[0], window)]
    total, done, moves = sum(access.bits for access, _ in spans), 0, []
    for access, offset in spans:
        moves.append(Move(access, offset, window.part(done, access.bits, total)))
        done += access.bits
    return moves


def repeated(span: Span, outer: Pattern) -> Span:
    access, offset = span
    return access._replace(pattern=simplify(outer + access.pattern)), offset


def joined(spans: Sequence[Span]) -> list[Span]:
    """Gives the same transfers, with each evenly spaced run of equal ones as one."""
    result: list[Span] = []
    at = 0
    while at < len(spans):
        access, offset = spans[at]
        step = spans[at + 1][1] - offset if at + 1 < len(spans) else 0
        count = 1
        while step > 0 and spans[at + count : at + count + 1] == [(access, offset + count * step)]:
            count += 1
        result.append(repeated(spans[at], (Stride(count, step),)))
        at += count
    return result if len(result) == len(spans) else joined(result)

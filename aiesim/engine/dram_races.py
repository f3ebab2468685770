"""Races in DRAM, between a transfer that writes some words and one that reads them.

A design may work in place, with one long read and one long write under way together. So order is
asked of each segment and not of whole descriptors, and only where their addresses can meet.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from aiesim.dtypes import WORD_BITS
from aiesim.engine import tables as t
from aiesim.engine.lowering.shims import ShimDescriptor
from aiesim.engine.lowering.stage import LoweredStage
from aiesim.engine.waits import party
from aiesim.faults import RaceError


class DramWatch:
    """Watches the sequence that the host is about to run."""

    def __init__(self, lowered: LoweredStage) -> None:
        self._lowered = lowered
        self._watched = {each.row: each for each in _overlapping(lowered.in_dram)}
        # For each tensor and channel: the epoch in which the channel last used each word.
        self._epochs: dict[str, dict[int, NDArray[np.int32]]] = defaultdict(dict)
        self._mark(True)

    def close(self) -> None:
        self._mark(False)

    def _mark(self, watched: bool) -> None:
        for row in self._watched:
            self._lowered.machine.descriptors[row].watched = watched

    def check(self) -> None:
        """Looks at both ends of the segment that has just ended."""
        machine = self._lowered.machine
        ends = [machine.actors[machine.culprit]]
        if ends[0].sends and not ends[0].parks:
            flow = machine.flows[machine.descriptors[ends[0].descriptor].flow]
            receivers = range(flow.first_receiver, flow.stop_receiver)
            ends += [machine.actors[machine.receivers[at].actor] for at in receivers]
        for channel in ends:
            if channel.descriptor in self._watched:
                self._access(channel, self._watched[channel.descriptor])

    def _access(self, channel: t.Actor, descriptor: ShimDescriptor) -> None:
        lowered, tensor = self._lowered, descriptor.tensor
        users = self._epochs[tensor.name]
        if channel.index not in users:
            users[channel.index] = np.zeros(-(-tensor.nbytes * 8 // WORD_BITS), np.int32)
        run = lowered.machine.descriptors[descriptor.row].runs
        segment = slice(channel.position - channel.segment, channel.position)
        for other, epochs in users.items():
            runs = descriptor.words_in(epochs)
            words = runs[run % len(runs)].flat
            if other == channel.index:
                words[segment] = channel.epoch - 1
            elif lowered.machine.actors[other].sends != channel.sends:
                known = max(1, lowered.knowledge[channel.index, other])
                if (unordered := words[segment] >= known).any():
                    position = segment.start + int(unordered.argmax())
                    raise self._race(channel, descriptor, other, position)

    def _race(
        self, channel: t.Actor, descriptor: ShimDescriptor, other: int, position: int
    ) -> RaceError:
        mine, theirs = ("reads", "write") if channel.sends else ("writes", "read")
        return RaceError(
            f"race: {party(self._lowered, channel.index)} at cycle {channel.clock:,} {mine} "
            f"{descriptor.tensor.name} in DRAM, at word {position:,} of its transfer, and nothing "
            f"makes it wait for the {theirs} by {self._lowered.actor_name(other)}; await that "
            "transfer before this one starts"
        )


def _overlapping(descriptors: Iterable[ShimDescriptor]) -> Iterator[ShimDescriptor]:
    """Yields the descriptors whose range of addresses meets that of one in the other direction."""
    by_use: dict[tuple[str, bool], list[ShimDescriptor]] = defaultdict(list)
    for each in descriptors:
        by_use[each.tensor.name, each.reads].append(each)
    for (name, reads), mine in by_use.items():
        if theirs := by_use.get((name, not reads)):
            starts, stops = np.array(sorted(map(_extent, theirs))).T
            furthest = np.maximum.accumulate(stops)
            for each in mine:
                start, stop = _extent(each)
                before = np.searchsorted(starts, stop)
                if before and furthest[before - 1] > start:
                    yield each


def _extent(descriptor: ShimDescriptor) -> tuple[int, int]:
    source = descriptor.source
    dims = (*(source.dims or [(source.length, 1)]), source.iteration or (1, 0))
    return source.offset, source.offset + 1 + sum((size - 1) * stride for size, stride in dims)

"""Which parts of the tensors in DRAM have been written, going by the shims' descriptors.

With values this is exact. A timing-only run keeps no mark for each word, only their count.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Set
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aiesim.dtypes import WORD_BITS
from aiesim.engine.lowering.stage import LoweredStage
from aiesim.engine.lowering.transfers import ShimDescriptor
from aiesim.faults import UnwrittenError
from aiesim.program.fabric import Task
from aiesim.program.model import DramTensor, HostCopy, Program


class _Access(NamedTuple):
    cycle: int
    reads: bool
    descriptor: ShimDescriptor
    runs: int


class DramCoverage:
    def __init__(self, program: Program, read: Set[str] | None) -> None:
        """`read` names the tensors that shims read, and is None in a timing-only run."""
        self._blank = {t.name: t for t in program.tensors if t.kind in ("output", "scratch")}
        self._with_values = read is not None
        self._elements: Counter[str] = Counter()  # written, some perhaps more than once
        self._marks = {
            name: _margins(self._blank[name]) for name in self._blank.keys() & (read or set())
        }

    def after_stage(self, lowered: LoweredStage) -> None:
        for access in sorted(self._accesses(lowered), key=lambda each: each[:2]):
            descriptor = access.descriptor.source
            if access.reads:
                self._check_read(access)
                continue
            self._elements[descriptor.buffer] += descriptor.length * access.runs
            if descriptor.buffer in self._marks:
                self._marks_under(access)[...] = True

    def after_host_copy(self, copy: HostCopy) -> None:
        self._require_whole(copy.source)
        self._blank.pop(copy.target, None)

    def at_end(self) -> None:
        for name, tensor in self._blank.items():
            if tensor.kind == "output":
                self._require_whole(name)

    def _accesses(self, lowered: LoweredStage) -> Iterator[_Access]:
        """Each at the cycle that counts: a write's end and a read's start, if they run but once."""
        for each in lowered.in_dram:
            if each.tensor.name in self._blank:
                row = lowered.transfers.descriptors[each.row]
                cycle = row.began if each.reads == (row.runs == 1) else row.ended
                if row.runs:
                    yield _Access(cycle, each.reads, each, row.runs)

    def _marks_under(self, access: _Access) -> NDArray[np.bool_]:
        marks = self._marks[access.descriptor.tensor.name]
        return access.descriptor.words_in(marks)[: access.runs]

    def _check_read(self, access: _Access) -> None:
        channel, descriptor = access.descriptor.task.channel, access.descriptor.source
        name = descriptor.buffer
        if self._marks_under(access).all() if self._with_values else self._elements[name]:
            return
        line = "" if descriptor.line is None else f"line {descriptor.line}, "
        raise UnwrittenError(
            f"read of unwritten memory: {channel} ({line}descriptor {descriptor.id}) at "
            f"cycle {access.cycle:,} reads {name} from element {descriptor.offset:,} on, not all "
            "of which has been written; await the transfers that write it first"
        )

    def _require_whole(self, name: str) -> None:
        """With values the datapath does this, and can name the first element that is missing."""
        tensor = self._blank.get(name)
        if tensor and not self._with_values and self._elements[name] < prod(tensor.shape):
            raise UnwrittenError(
                f"{tensor.kind} {name}: DMAs wrote {self._elements[name]:,} of its "
                f"{prod(tensor.shape):,} elements. Check that the host queues and awaits all of "
                "its transfers"
            )


def _margins(tensor: DramTensor) -> NDArray[np.bool_]:
    """A mark for each word, set for those around the array: they keep the zeros they start as."""
    bits = tensor.view.dtype.bits
    marks = np.ones(-(-tensor.elements * bits // WORD_BITS), np.bool_)
    end = tensor.offset + tensor.view.span
    marks[tensor.offset * bits // WORD_BITS : -(-end * bits // WORD_BITS)] = False
    return marks


def read_by_shims(program: Program) -> set[str]:
    return {
        descriptor.buffer
        for stage in program.stages
        for task in (*stage.tasks, *stage.sequence)
        if isinstance(task, Task) and task.channel.tile.row == 0
        for descriptor in (task.chain if task.channel.direction == "MM2S" else ())
    }

"""Which parts of the tensors in DRAM have been written, going by the shims' descriptors.

With values this is exact. A timing-only run keeps no mark for each word, only their count.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Set
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aiesim.dtypes import WORD_BITS
from aiesim.engine.lowering.shims import ShimDescriptor
from aiesim.engine.lowering.stage import LoweredStage
from aiesim.faults import UnwrittenError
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
        # For each stage: the tensors that must have been written before it, and what it writes.
        self._uses: dict[int, tuple[set[str], Counter[str]]] = {}
        self._marks = {
            name: _margins(self._blank[name]) for name in self._blank.keys() & (read or set())
        }

    def after_stage(self, index: int, lowered: LoweredStage) -> None:
        needs, writes = self._uses[index] = set(), Counter()
        for access in sorted(self._accesses(lowered), key=lambda each: each[:2]):
            name = access.descriptor.tensor.name
            if not access.reads:
                writes[name] += access.descriptor.source.length * access.runs
                if name in self._marks:
                    self._marks_under(access)[...] = True
            elif name in self._marks:
                self._check_read(access, bool(self._marks_under(access).all()))
            elif name not in writes:
                needs.add(name)
                self._check_read(access, name not in self._blank or self._elements[name] > 0)
        self._elements.update(writes)

    def repeat(self, original: int, renamed: Mapping[str, str]) -> None:
        """Counts a stage of a timing-only run that does to other tensors what `original` did."""
        needs, writes = self._uses[original]
        for name in sorted(renamed[each] for each in needs):
            if name in self._blank and not self._elements[name]:
                raise UnwrittenError(
                    f"read of unwritten memory: a shim reads {name}, none of which has been "
                    "written; await the transfers that write it first"
                )
        self._elements.update({renamed[name]: count for name, count in writes.items()})

    def after_host_copy(self, copy: HostCopy) -> None:
        self._require_whole(copy.source)
        self._blank.pop(copy.target, None)
        self._marks.pop(copy.target, None)

    def at_end(self) -> None:
        for name, tensor in self._blank.items():
            if tensor.kind == "output":
                self._require_whole(name)

    def _accesses(self, lowered: LoweredStage) -> Iterator[_Access]:
        """Yields the accesses. One that runs once counts as a write ends, or as a read starts."""
        for each in lowered.in_dram:
            if self._with_values and each.tensor.name not in self._marks:
                continue
            row = lowered.transfers.descriptors[each.row]
            if row.runs:
                cycle = row.began if each.reads == (row.runs == 1) else row.ended
                yield _Access(cycle, each.reads, each, row.runs)

    def _marks_under(self, access: _Access) -> NDArray[np.bool_]:
        marks = self._marks[access.descriptor.tensor.name]
        return access.descriptor.words_in(marks)[: access.runs]

    def _check_read(self, access: _Access, is_written: bool) -> None:
        if is_written:
            return
        channel, descriptor = access.descriptor.task.channel, access.descriptor.source
        name = access.descriptor.tensor.name
        line = "" if descriptor.line is None else f"line {descriptor.line}, "
        raise UnwrittenError(
            f"read of unwritten memory: {channel} ({line}descriptor {descriptor.id}) at "
            f"cycle {access.cycle:,} reads {name} from element {descriptor.offset:,} on, not all "
            "of which has been written; await the transfers that write it first"
        )

    def _require_whole(self, name: str) -> None:
        """Checks a timing-only run. With values the datapath does, and names the first gap."""
        tensor = self._blank.get(name)
        if tensor and not self._with_values and self._elements[name] < prod(tensor.shape):
            raise UnwrittenError(
                f"{tensor.kind} {name}: DMAs wrote {self._elements[name]:,} of its "
                f"{prod(tensor.shape):,} elements. Check that the host queues and awaits all of "
                "its transfers"
            )


def _margins(tensor: DramTensor) -> NDArray[np.bool_]:
    """Makes a mark for each word, and sets those around the array, which stay zeros."""
    bits = tensor.view.dtype.bits
    marks = np.ones(-(-tensor.elements * bits // WORD_BITS), np.bool_)
    end = tensor.offset + tensor.view.span
    marks[tensor.offset * bits // WORD_BITS : -(-end * bits // WORD_BITS)] = False
    return marks

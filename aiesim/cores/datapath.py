"""The datapath: it owns every byte, and does the work that the timing engine logs."""

from __future__ import annotations

import ctypes
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set
from functools import cached_property
from typing import NamedTuple

import numpy as np

from aiesim.arrays import Array, numpy_dtype
from aiesim.cores.draining import DrainContext, drain
from aiesim.cores.dram import HostBuffer
from aiesim.cores.patterns import MARKS, ORIGIN, Place, pattern_table
from aiesim.cores.routines.assembler import OVERRUN_BYTES
from aiesim.cores.routines.library import Library
from aiesim.cores.scheduling import Tables
from aiesim.cores.work import Table
from aiesim.cores.workers import Workers, aligned_zeros
from aiesim.device.model import Tile
from aiesim.dtypes import DType
from aiesim.jit.rows import matrix_over, table_of
from aiesim.program.code import BufferRef
from aiesim.program.dram_use import read_by_shims, written_by_shims
from aiesim.program.fabric import Buffer, Descriptor
from aiesim.program.kernels import External
from aiesim.program.model import HostCopy, Program, Stage


class CompiledStage(NamedTuple):
    buffers: dict[str, Buffer]
    rings: list[Array]
    patterns: Table
    tensor_rows: dict[str, Table]  # the patterns that lie in each tensor
    workers: Workers


class Datapath:
    """The memories of one run. Tile memories start as zeros and outlive each stage.

    Compiled code checks no address, so the program must have passed the verifier.
    """

    def __init__(
        self, program: Program, inputs: Mapping[str, Array], threads: int | None = None
    ) -> None:
        """Places the inputs. Each has its tensor's shape and dtype; an inout may be left out."""
        self.read_by_shims = read_by_shims(program)
        self._program, self._device = program, program.device
        self._copies = [step for step in program.steps if isinstance(step, HostCopy)]
        self._kept_copies: set[str] = set()
        self._threads = threads or _usable_cpus()
        self._tiles: dict[Tile, Array] = {}
        self._dram = {tensor.name: HostBuffer(tensor) for tensor in program.tensors}
        for name, array in inputs.items():
            self._dram[name].place(array)

    def begin_again(self, inputs: Mapping[str, Array], kept: Set[str] = frozenset()) -> None:
        """Gives DRAM another run's inputs, and clears all else that is not `kept`.

        A copy that the host made of a tensor that cannot have changed is kept too.
        """
        unchanged = kept - inputs.keys() - self._rewritten
        self._kept_copies = set()
        for step in self._copies:
            is_fixed = step.source in unchanged or step.source in self._kept_copies
            if is_fixed and step.target not in self._rewritten and step.target not in inputs:
                self._kept_copies.add(step.target)
        for name, host in self._dram.items():
            if name in inputs or not (name in kept or name in self._kept_copies):
                host.clear()
            if name in inputs:
                host.place(inputs[name])

    @cached_property
    def _rewritten(self) -> set[str]:
        """Gives the tensors that a run writes, but for those that only one host copy fills."""
        targets = Counter(step.target for step in self._copies)
        inputs = {t.name for t in self._program.tensors if t.kind in ("input", "inout")}
        copied = {name for name, count in targets.items() if count > 1 or name in inputs}
        return written_by_shims(self._program) | copied

    def load_stage(
        self, stage: Stage, descriptors: Sequence[Descriptor], ring_words: Sequence[int] = ()
    ) -> CompiledStage:
        """Compiles a stage and loads it. Logs then number `descriptors` in this order.

        Each ring holds words in transit. It is a further buffer, and a further descriptor whose
        positions wrap around.
        """
        rings = [aligned_zeros(4 * words + OVERRUN_BYTES)[: 4 * words] for words in ring_words]
        places = self._places(stage.buffers, rings, {each.buffer for each in descriptors})
        wrapping = [Descriptor(0, f"ring {at}", 0, words) for at, words in enumerate(ring_words)]
        library = Library(self._device.core, stage.kernels)
        patterns = pattern_table([*descriptors, *wrapping], places)
        tables = Tables(
            table_of([place.address for place in places.values()]),
            matrix_over(patterns),
            matrix_over(library.routines),
            matrix_over(library.rows),
            regions=len(places),
        )
        threads = min(self._threads, max(1, len(stage.cores)))
        workers = Workers(tables, library, (self._tiles, rings, self._dram), threads)
        buffers = {buffer.name: buffer for buffer in stage.buffers}
        rows = defaultdict(list)
        for row, descriptor in enumerate(descriptors):
            rows[descriptor.buffer].append(row)
        tensor_rows = {name: np.array(rows[name]) for name in rows if name in self._dram}
        compiled = CompiledStage(buffers, rings, patterns, tensor_rows, workers)
        self.load_again(compiled, {})
        return compiled

    def load_again(self, stage: CompiledStage, renamed: Mapping[str, str]) -> None:
        """Makes a stage the current one, on other tensors where `renamed` gives them."""
        self._stage = stage
        for name, rows in stage.tensor_rows.items():
            host = self._dram[renamed.get(name, name)]
            stage.patterns[rows, ORIGIN] = host.bytes.ctypes.data
            stage.patterns[rows, MARKS] = host.marks.ctypes.data
        for buffer in stage.buffers.values():
            if buffer.initial is not None:
                self._bytes(buffer)[: len(buffer.initial)] = np.frombuffer(buffer.initial, np.uint8)

    def run(self, log: Table) -> None:
        """Does the work of every row, with the result of doing it in order."""
        if len(log):
            self._stage.workers.run(log)

    def drain(self, log: Table) -> tuple[int, int]:
        """Gives a C function that does a log's copies, and the argument that precedes its rows."""
        patterns, scratch = self._stage.patterns, self._stage.workers.scratch
        self._drain_context = DrainContext(matrix_over(log), matrix_over(patterns), scratch)
        return drain.address, ctypes.addressof(self._drain_context)

    def buffer(self, name: str) -> Array:
        """Gives a live view of a buffer of the stage, in its shape and dtype (i4 as flat bytes)."""
        buffer = self._stage.buffers[name]
        if buffer.dtype.bits == 4:
            return self._bytes(buffer)
        return self._bytes(buffer).view(numpy_dtype(buffer.dtype)).reshape(buffer.shape)

    def dram(self, name: str) -> Array:
        """Gives a tensor's logical array as it is now. It may share the bytes of DRAM."""
        return self._dram[name].read()

    def ring(self, number: int) -> Array:
        """Gives a live view of a ring's bytes."""
        return self._stage.rings[number]

    def call_external(self, kernel: External, args: Sequence[BufferRef | int | float]) -> None:
        assert callable(kernel.function)
        kernel.function(*(self.buffer(a.name) if isinstance(a, BufferRef) else a for a in args))

    def host_copy(self, step: HostCopy) -> None:
        if step.target in self._kept_copies:
            return
        source = self._dram[step.source]
        if source.tensor.kind in ("output", "scratch"):
            source.require_written()
        array, target = source.read(), self._dram[step.target]
        array = array.copy() if source is target else array
        target.clear()
        target.place(array)
        target.marks[:] = True

    def outputs(self) -> dict[str, Array]:
        """Gives every output, and each inout that was written. An output with a gap is an error."""
        outputs = {}
        for name, host in self._dram.items():
            if host.tensor.kind == "output":
                host.require_written()
            if host.tensor.kind == "output" or (host.tensor.kind == "inout" and host.marks.any()):
                outputs[name] = host.read()
        return outputs

    def _bytes(self, buffer: Buffer) -> Array:
        if buffer.tile not in self._tiles:
            memory = self._device.spec(buffer.tile).memory
            assert memory is not None
            self._tiles[buffer.tile] = aligned_zeros(memory.bytes + OVERRUN_BYTES)
        return self._tiles[buffer.tile][buffer.address :][: buffer.nbytes]

    def _places(
        self, buffers: Sequence[Buffer], rings: Sequence[Array], used: Set[str]
    ) -> dict[str, Place]:
        """A buffer's region is its number. The rings' and the tensors' regions follow."""
        places = {
            buffer.name: Place(self._bytes(buffer).ctypes.data, buffer.dtype, region)
            for region, buffer in enumerate(buffers)
        }
        for at, ring in enumerate(rings):
            places[f"ring {at}"] = Place(ring.ctypes.data, DType.I32, len(places))
        for name in sorted(used & self._dram.keys()):
            host = self._dram[name]
            address, marks = host.bytes.ctypes.data, host.marks.ctypes.data
            places[name] = Place(address, host.tensor.view.dtype, len(places), marks)
        return places


def _usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1

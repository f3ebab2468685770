"""Runs tasks, on one thread or several."""

from __future__ import annotations

from collections.abc import Sequence
from threading import Thread
from time import perf_counter, process_time

import numpy as np

from aiesim import jit
from aiesim.arrays import Array
from aiesim.cores.dma import WORD_BYTES, transfer
from aiesim.cores.native.instructions import execute
from aiesim.cores.native.memory import raise_counter, raise_counter_from, read_counter
from aiesim.cores.routines.assembler import FIRST_ARGUMENT, SCRATCH
from aiesim.cores.routines.library import ARITY, END_ROW, FIRST_ROW, Library
from aiesim.cores.scheduling import END, FIRST, GATE, Tables, in_levels, in_order
from aiesim.cores.work import CALL, SOURCE, TARGET, Table, argument

_CACHE_LINE = 64
_STREAM_WORDS = 4096  # a copy passes through scratch memory in pieces that stay in the L1 cache
_PATIENCE = 200_000  # looks at a closed gate, a fraction of a millisecond
_LOGS_ALONE = 7  # before a busy machine is tried again
# With shorter logs or smaller kernels than these, sharing the work costs more than it saves.
_ROWS_TO_SHARE = 256
_SCRATCH_BYTES_TO_SHARE = 16_384


def aligned_zeros(size: int) -> Array:
    """Bytes that start on a cache line, and share none with anything else."""
    padded = np.zeros(size + 2 * _CACHE_LINE, np.uint8)
    return padded[-padded.ctypes.data % _CACHE_LINE :][:size]


class Crew:
    """The threads of a stage. They last for one log, so none is left to trouble a fork."""

    def __init__(self, tables: Tables, library: Library, threads: int) -> None:
        self._tables = tables
        self._library = library  # it owns what the instructions point at
        size = max(library.scratch_bytes, _STREAM_WORDS * WORD_BYTES)
        self._scratch = [
            aligned_zeros(size)
            for _ in range(threads if library.scratch_bytes >= _SCRATCH_BYTES_TO_SHARE else 1)
        ]
        self._bases = [
            aligned_zeros(8 * (FIRST_ARGUMENT + library.arity)).view(np.int64)
            for _ in self._scratch
        ]
        for bases, scratch in zip(self._bases, self._scratch, strict=True):
            bases[SCRATCH] = scratch.ctypes.data
        self._logs_alone = 0

    def run(self, log: Table) -> None:
        """Shares the log out, unless threads lately got no more CPU time than one would."""
        self._logs_alone -= 1
        if len(self._bases) == 1 or len(log) < _ROWS_TO_SHARE or self._logs_alone >= 0:
            self._run(log, in_order(log), helpers=[])
            return
        tasks = in_levels(log, self._tables)
        cpu, wall = process_time(), perf_counter()
        self._run(log, tasks, helpers=self._bases[1:])
        if process_time() - cpu < perf_counter() - wall:
            self._logs_alone = _LOGS_ALONE

    def _run(self, log: Table, tasks: Table, helpers: Sequence[Table]) -> None:
        counters = aligned_zeros(2 * _CACHE_LINE)
        shared = (log, self._tables, tasks, counters.ctypes.data)
        threads = [Thread(target=_work, args=(*shared, bases)) for bases in helpers]
        try:
            for thread in threads:
                thread.start()
            _work(*shared, self._bases[0])
        finally:
            for thread in filter(Thread.is_alive, threads):
                thread.join()


@jit.entry
def _work(log: Table, tables: Tables, tasks: Table, counters: int, bases: Table) -> None:
    """Takes the next task whenever its gate is open.

    A thread that is kept waiting gives up, as the one in its way must carry on. So a busy machine
    ends up with one thread that works, and none that spins.
    """
    started, ended = counters, counters + _CACHE_LINE
    addresses, patterns, routines, code, _ = tables
    looks = 0
    while looks < _PATIENCE:
        looks += 1
        task = read_counter(started)
        if task == len(tasks):
            return
        if read_counter(ended) < tasks[task, GATE] or not raise_counter_from(started, task):
            continue
        first = tasks[task, FIRST]
        kind, subject = log[first, 0], log[first, 1]
        if kind == CALL:
            for index in range(routines[subject, ARITY]):
                bases[FIRST_ARGUMENT + index] = addresses[argument(log, first, index)]
            for at in range(routines[subject, FIRST_ROW], routines[subject, END_ROW]):
                execute(
                    code[at, 0],
                    bases[code[at, 1]] + code[at, 2],
                    bases[code[at, 3]] + code[at, 4],
                    bases[code[at, 5]] + code[at, 6],
                    bases[code[at, 7]] + code[at, 8],
                )
        else:
            for done in range(0, subject, _STREAM_WORDS):
                words = min(_STREAM_WORDS, subject - done)
                for end in range(first - 1, tasks[task, END]):  # the source, then each target
                    reads = end < first
                    row, column = (first, SOURCE) if reads else (end, TARGET)
                    pattern, run = patterns[log[row, column]], log[row, column + 1]
                    transfer(
                        pattern, run, log[row, column + 2] + done, words, bases[SCRATCH], reads
                    )
        raise_counter(ended)
        looks = 0

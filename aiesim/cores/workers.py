"""Runs tasks, on one thread or several."""

from __future__ import annotations

from collections.abc import Sequence
from threading import Thread

import numpy as np

from aiesim import jit
from aiesim.arrays import Array
from aiesim.cores.dma import WORD_BYTES, transfer
from aiesim.cores.native.instructions import execute
from aiesim.cores.native.memory import raise_counter, raise_counter_from, read_counter
from aiesim.cores.routines.assembler import FIRST_ARGUMENT, SCRATCH
from aiesim.cores.routines.library import ARITY, END_ROW, FIRST_ROW, Library
from aiesim.cores.scheduling import ADDRESS, END, FIRST, GATE, Tables
from aiesim.cores.work import CALL, SOURCE, TARGET, Table, argument

_CACHE_LINE = 64
_STREAM_WORDS = 4096  # a copy passes through scratch memory in pieces that stay in the L1 cache
_PATIENCE = 200_000  # looks at a closed gate, a fraction of a millisecond


def aligned_zeros(size: int) -> Array:
    """Bytes that start on a cache line."""
    padded = np.zeros(size + _CACHE_LINE, np.uint8)
    return padded[-padded.ctypes.data % _CACHE_LINE :][:size]


class Worker:
    """One thread's scratch memory, and the bases that a routine's addresses start from."""

    def __init__(self, library: Library) -> None:
        self._scratch = aligned_zeros(max(library.scratch_bytes, _STREAM_WORDS * WORD_BYTES))
        self.bases = np.zeros(FIRST_ARGUMENT + library.arity + _CACHE_LINE // 8, np.int64)
        self.bases[SCRATCH] = self._scratch.ctypes.data


def run_tasks(log: Table, tables: Tables, tasks: Table, workers: Sequence[Worker]) -> None:
    """Threads last for one call, so none is left to trouble a fork."""
    counters = aligned_zeros(2 * _CACHE_LINE)
    shared = (log, tables, tasks, counters.ctypes.data)
    helpers = [Thread(target=_work, args=(*shared, worker.bases)) for worker in workers[1:]]
    try:
        for helper in helpers:
            helper.start()
        _work(*shared, workers[0].bases)
    finally:
        for helper in filter(Thread.is_alive, helpers):
            helper.join()


@jit.entry
def _work(log: Table, tables: Tables, tasks: Table, counters: int, bases: Table) -> None:
    """Takes the next task whenever its gate is open.

    A thread that is kept waiting gives up, as the one in its way must carry on. So a busy machine
    ends up with one thread that works, and none that spins.
    """
    started, ended = counters, counters + _CACHE_LINE
    buffers, patterns, routines, code = tables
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
                bases[FIRST_ARGUMENT + index] = buffers[argument(log, first, index), ADDRESS]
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

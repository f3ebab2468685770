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
from aiesim.cores.routines.library import ARITY, END_ROW, FIRST_ROW, SCALARS, Library
from aiesim.cores.scheduling import END, FIRST, GATE, Tables, in_levels, in_order
from aiesim.cores.work import CALL, SOURCE, TARGET, Table, argument
from aiesim.jit.rows import Matrix, Pointer, matrix_over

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


class Workers:
    """The threads of a stage. They last for one log, so none is left to trouble a fork."""

    def __init__(self, tables: Tables, library: Library, memories: object, threads: int) -> None:
        self._tables = tables
        # Tables hold bare addresses. A thread that outlives a Ctrl-C keeps their owners alive.
        self._owners = library, memories
        count = threads if library.scratch_bytes >= _SCRATCH_BYTES_TO_SHARE else 1
        self._workspaces = [_workspace(library) for _ in range(count)]
        self._logs_alone = 0

    def run(self, log: Table) -> None:
        """Shares the log out, unless threads lately got no more CPU time than one would."""
        self._logs_alone -= 1
        if len(self._workspaces) == 1 or len(log) < _ROWS_TO_SHARE or self._logs_alone >= 0:
            self._run(log, in_order(log), helpers=[])
            return
        tasks = in_levels(log, self._tables)
        cpu, wall = process_time(), perf_counter()
        self._run(log, tasks, helpers=self._workspaces[1:])
        if process_time() - cpu < perf_counter() - wall:
            self._logs_alone = _LOGS_ALONE

    @property
    def scratch(self) -> int:
        """Gives the address of memory that is free between two logs."""
        return int(self._workspaces[0][SCRATCH])

    def _run(self, log: Table, tasks: Table, helpers: Sequence[Table]) -> None:
        counters = aligned_zeros(2 * _CACHE_LINE)

        def work(workspace: Table) -> None:
            rows = map(matrix_over, (log, tasks, workspace[None]))
            _work(self._tables, counters.ctypes.data, *rows)

        threads = [Thread(target=work, args=(workspace,)) for workspace in helpers]
        for thread in threads:
            thread.start()
        work(self._workspaces[0])
        for thread in threads:
            thread.join()


def _workspace(library: Library) -> Table:
    """Allocates a thread's bases, from which a routine's addresses start, and its scratch."""
    header = (8 * (FIRST_ARGUMENT + library.arity) // _CACHE_LINE + 1) * _CACHE_LINE
    scratch = max(library.scratch_bytes, _STREAM_WORDS * WORD_BYTES)
    bases = aligned_zeros(header + scratch).view(np.int64)
    bases[SCRATCH] = bases.ctypes.data + header
    return bases


@jit.entry
def _work(tables: Tables, counters: int, log: Matrix, tasks: Matrix, own: Matrix) -> int:
    """Takes the next task whenever its gate is open.

    A thread that is kept waiting gives up, as the one in its way must carry on. So a busy machine
    ends up with one thread that works, and none that spins.
    """
    bases = own.numbers
    started, ended = counters, counters + _CACHE_LINE
    looks = 0
    while looks < _PATIENCE:
        looks += 1
        task = read_counter(started)
        if task == tasks.rows:
            break
        if read_counter(ended) < tasks[task, GATE] or not raise_counter_from(started, task):
            continue
        first = tasks[task, FIRST]
        if log[first, 0] == CALL:
            _call(log, first, tables, bases)
        else:
            copy_rows(log, first, tasks[task, END], tables.patterns, bases[SCRATCH])
        raise_counter(ended)
        looks = 0
    return 0


@jit.inner
def _call(log: Matrix, row: int, tables: Tables, bases: Pointer[int]) -> None:
    kernel, code, routines = log[row, 1], tables.instructions, tables.routines
    buffers = routines[kernel, ARITY]
    for index in range(buffers + routines[kernel, SCALARS]):
        given = argument(log, row, index)
        bases[FIRST_ARGUMENT + index] = tables.addresses[given] if index < buffers else given
    for at in range(routines[kernel, FIRST_ROW], routines[kernel, END_ROW]):
        target, x = bases[code[at, 1]] + code[at, 2], bases[code[at, 3]] + code[at, 4]
        y, count = bases[code[at, 5]] + code[at, 6], bases[code[at, 7]] + code[at, 8]
        execute(code[at, 0], target, x, y, count)


@jit.inner
def copy_rows(log: Matrix, first: int, end: int, patterns: Matrix, stream: int) -> None:
    """Reads the source once, and writes each row's target."""
    for done in range(0, log[first, 1], _STREAM_WORDS):
        words = min(_STREAM_WORDS, log[first, 1] - done)
        run, position = log[first, SOURCE + 1], log[first, SOURCE + 2] + done
        transfer(patterns, log[first, SOURCE], run, position, words, stream, True)
        for row in range(first, end):
            run, position = log[row, TARGET + 1], log[row, TARGET + 2] + done
            transfer(patterns, log[row, TARGET], run, position, words, stream, False)

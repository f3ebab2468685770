"""The work log: what the timing engine asks of the datapath, in simulated order.

A log is an int64 array of shape (rows, WIDTH). Each `log_*` function writes at row `at` and returns
the next free row; the caller leaves room. Buffers and kernels are numbered as in their Stage, and
descriptors as in the list given to `Datapath.load_stage`.

    COPY   words   source  its run  its position  target  its run  its position
    CALL   kernel  buffer  buffer   ...           (further buffers follow in ARGUMENTS rows)
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from aiesim import jit
from aiesim.jit.rows import Matrix, Pointer

Table = NDArray[np.int64]

WIDTH = 8
COPY, CALL, ARGUMENTS = range(3)
SOURCE, TARGET = 2, 5  # columns of a COPY
BUFFERS_PER_ROW = WIDTH - 2


def new_log(rows: int) -> Table:
    return np.zeros((rows, WIDTH), np.int64)


@jit.inner
def log_copy(
    log: Matrix,
    at: int,
    words: int,
    source: int,
    source_run: int,
    source_position: int,
    target: int,
    target_run: int,
    target_position: int,
) -> int:
    """Logs one stream segment to one destination. A multicast is consecutive copies.

    A run counts how often the descriptor has finished since it was written. A position counts the
    words that it has streamed in this run, with padding and without a packet header.
    """
    log[at, 0] = COPY
    log[at, 1] = words
    log[at, 2] = source
    log[at, 3] = source_run
    log[at, 4] = source_position
    log[at, 5] = target
    log[at, 6] = target_run
    log[at, 7] = target_position
    return at + 1


@jit.inner
def call_rows(buffers: int) -> int:
    """Gives the rows that a call with so many buffers takes."""
    return max(1, (buffers + BUFFERS_PER_ROW - 1) // BUFFERS_PER_ROW)


@jit.inner
def log_call(log: Matrix, at: int, kernel: int, buffers: Pointer[int], count: int) -> int:
    """Logs a call of a kernel on the first `count` of `buffers`, of which the last are scalars."""
    rows = call_rows(count)
    for row in range(rows):
        log[at + row, 0] = ARGUMENTS if row else CALL
        log[at + row, 1] = kernel
    for index in range(count):
        log[at + index // BUFFERS_PER_ROW, 2 + index % BUFFERS_PER_ROW] = buffers[index]
    return at + rows


@jit.inner
def argument(log: Matrix, call: int, index: int) -> int:
    """Gives a buffer of the call that starts at row `call`."""
    return log[call + index // BUFFERS_PER_ROW, 2 + index % BUFFERS_PER_ROW]

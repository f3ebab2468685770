"""Moves words between a descriptor's pattern and a stream."""

from __future__ import annotations

from aiesim import jit
from aiesim.cores.native.memory import copy_runs, fill_bytes
from aiesim.cores.patterns import (
    BEFORE,
    DIMENSION_WIDTH,
    DIMENSIONS,
    EXTENT,
    ITERATION_STEP,
    ITERATIONS,
    MARKS,
    ORIGIN,
    PAD,
    RANK,
    SIZE,
    START,
    STEP,
)
from aiesim.cores.work import Table

WORD_BYTES = 4

_RUN = DIMENSIONS
_ROW_OF_RUNS = DIMENSIONS + DIMENSION_WIDTH


@jit.inner
def transfer(pattern: Table, run: int, position: int, words: int, stream: int, reads: bool) -> None:
    """Reads `words` of a pattern into the address `stream`, or writes them from it.

    Each turn moves the most that has one stride: a row of whole runs, or else a piece of one run.
    """
    start = pattern[START] + run % pattern[ITERATIONS] * pattern[ITERATION_STEP]
    step = pattern[_ROW_OF_RUNS + STEP]
    while words > 0:
        word, rest, is_data, size, runs = start, position, True, 0, 0
        for dim in range(_RUN, _RUN + pattern[RANK] * DIMENSION_WIDTH, DIMENSION_WIDTH):
            index = rest % pattern[dim + EXTENT] - pattern[dim + BEFORE]
            rest //= pattern[dim + EXTENT]
            word += index * pattern[dim + STEP]
            left = pattern[dim + SIZE] - index
            is_data &= (index >= 0) & (left > 0)
            if dim == _RUN:  # up to the next edge between zeros and data
                after = pattern[dim + EXTENT] - pattern[dim + BEFORE] - index
                size = min(words, -index if index < 0 else left if left > 0 else after)
            elif dim == _ROW_OF_RUNS:
                runs = min(left, words // size)
        if not is_data or size < pattern[_RUN + EXTENT]:
            runs = 1
        address, nbytes = pattern[ORIGIN] + word * WORD_BYTES, size * WORD_BYTES
        if not reads:
            copy_runs(address, step * WORD_BYTES, stream, nbytes, nbytes, runs)
            for index in range(runs if pattern[MARKS] else 0):
                fill_bytes(pattern[MARKS] + word + index * step, 1, size)
        elif is_data:
            copy_runs(stream, nbytes, address, step * WORD_BYTES, nbytes, runs)
        else:
            copy_runs(stream, WORD_BYTES, pattern.ctypes.data + 8 * PAD, 0, WORD_BYTES, size)
        position += runs * size
        words -= runs * size
        stream += runs * nbytes

"""Moves words between a descriptor's pattern and a stream."""

from __future__ import annotations

from aiesim import jit
from aiesim.cores.native.memory import copy_runs, fill_bytes, fill_words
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
from aiesim.jit.rows import Matrix

WORD_BYTES = 4

_RUN = DIMENSIONS
_ROW_OF_RUNS = DIMENSIONS + DIMENSION_WIDTH


@jit.inner
def transfer(
    patterns: Matrix, at: int, run: int, position: int, words: int, stream: int, reads: bool
) -> None:
    """Reads `words` of the pattern `at` into the address `stream`, or writes them from it.

    Each turn moves the most that has one stride: a row of whole runs, or else a piece of one run.
    """
    start = patterns[at, START] + run % patterns[at, ITERATIONS] * patterns[at, ITERATION_STEP]
    step = patterns[at, _ROW_OF_RUNS + STEP]
    while words > 0:
        word, rest, is_data, size, runs = start, position, True, 0, 0
        for dim in range(_RUN, _RUN + patterns[at, RANK] * DIMENSION_WIDTH, DIMENSION_WIDTH):
            index = rest % patterns[at, dim + EXTENT] - patterns[at, dim + BEFORE]
            rest //= patterns[at, dim + EXTENT]
            word += index * patterns[at, dim + STEP]
            left = patterns[at, dim + SIZE] - index
            is_data &= (index >= 0) & (left > 0)
            if dim == _RUN:  # up to the next edge between zeros and data
                after = patterns[at, dim + EXTENT] - patterns[at, dim + BEFORE] - index
                size = min(words, -index if index < 0 else left if left > 0 else after)
            elif dim == _ROW_OF_RUNS:
                runs = min(left, words // size)
        if not is_data or size < patterns[at, _RUN + EXTENT]:
            runs = 1
        address, nbytes = patterns[at, ORIGIN] + word * WORD_BYTES, size * WORD_BYTES
        if not reads:
            copy_runs(address, step * WORD_BYTES, stream, nbytes, nbytes, runs)
            for index in range(runs if patterns[at, MARKS] else 0):
                fill_bytes(patterns[at, MARKS] + word + index * step, 1, size)
        elif is_data:
            copy_runs(stream, nbytes, address, step * WORD_BYTES, nbytes, runs)
        else:
            fill_words(stream, patterns[at, PAD], size)
        position += runs * size
        words -= runs * size
        stream += runs * nbytes

"""Descriptors as rows of integers: access patterns in words, with their dimensions merged."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from aiesim.cores.work import Table
from aiesim.dtypes import WORD_BITS, DType
from aiesim.program.fabric import Descriptor, Stride

# The columns of a pattern. Its dimensions follow, innermost first, each a `Dimension`.
START, ORIGIN, REGION, MARKS, ITERATIONS, ITERATION_STEP, PAD, RANK, DIMENSIONS = range(9)
SIZE, STEP, BEFORE, EXTENT, DIMENSION_WIDTH = range(5)


class Place(NamedTuple):
    """Where a buffer or a DRAM tensor lies in the host's memory."""

    address: int
    dtype: DType
    region: int  # its number among the things that tasks wait for
    marks: int = 0  # the address of a byte for each word, set once that word is written


class Dimension(NamedTuple):
    size: int
    step: int
    before: int  # zeros
    extent: int  # with the zeros before and after


def pattern_table(descriptors: Sequence[Descriptor], places: Mapping[str, Place]) -> Table:
    rows = [_pattern(descriptor, places[descriptor.buffer]) for descriptor in descriptors]
    width = max(map(len, rows), default=DIMENSIONS)
    return np.array([row + (0,) * (width - len(row)) for row in rows], np.int64).reshape(-1, width)


def _pattern(descriptor: Descriptor, place: Place) -> tuple[int, ...]:
    bits = place.dtype.bits
    iterations, step = descriptor.iteration or (1, 0)
    start = descriptor.offset * bits // WORD_BITS
    shape = _shape(descriptor.dims, descriptor.padding, descriptor.length, bits)
    step = step * bits // WORD_BITS
    pad = descriptor.pad_value
    return (start, place.address, place.region, place.marks, iterations, step, pad, *shape)


@lru_cache(maxsize=1024)
def _shape(
    dims: tuple[Stride, ...], padding: tuple[tuple[int, int], ...], length: int, bits: int
) -> tuple[int, ...]:
    """Gives the rank, then at least two dimensions, of which the first is a contiguous run."""
    dims = dims or (Stride(length, 1),)
    given = [
        Dimension(size, stride * bits, before, before + size + after)
        for (size, stride), (before, after) in zip(
            dims, padding or [(0, 0)] * len(dims), strict=True
        )
    ]
    run, *outer = _merged([Dimension(bits, 1, 0, bits), *reversed(given)])
    in_words = [
        Dimension(run.size // WORD_BITS, 1, run.before // WORD_BITS, run.extent // WORD_BITS),
        *(dim._replace(step=dim.step // WORD_BITS) for dim in outer or [Dimension(1, 0, 0, 1)]),
    ]
    return (len(in_words), *(number for dim in in_words for number in dim))


def _merged(dims: list[Dimension]) -> list[Dimension]:
    """Joins each dimension to the one inside it, where it just carries on from that."""
    merged = dims[:1]
    for dim in dims[1:]:
        inner = merged[-1]
        if inner.size == inner.extent and (dim.size == 1 or dim.step == inner.size * inner.step):
            size, before, extent = (n * inner.size for n in (dim.size, dim.before, dim.extent))
            merged[-1] = Dimension(size, inner.step, before, extent)
        elif dim.extent > 1:
            merged.append(dim)
    return merged

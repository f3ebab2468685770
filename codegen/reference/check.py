"""Compares every element of a run's outputs with the reference."""

from __future__ import annotations

import math
import os
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from aiesim.arrays import Array
from aiesim.report.model import Check
from codegen.compiled import Compiled, Reduction
from codegen.reference.bounds import Bounds
from codegen.reference.evaluation import Block, Evaluation
from codegen.schedule import Schedule
from codegen.workload.model import Ref, Workload, walk
from codegen.workload.scope import softmax_of

_MOST_THREADS = 8  # each holds a block's operands
_MOST_HELD_ELEMENTS = 2**24
_LONGEST_UNHELD_CHAIN = 3
_WIDEST = 0.04  # of a typical element: bounds that are further apart are loose
_MOST_LOOSE = 0.25  # of an output; well under a half, as relu makes half of the elements exact


class _Tally(NamedTuple):
    wrong: int
    loose: int  # elements whose bounds are too far apart
    max_error: float  # over the elements where that is a number
    first: tuple[tuple[int, ...], str] | None  # a wrong element's index, and what is wrong with it


def check_outputs(
    workload: Workload,
    compiled: Compiled,
    schedule: Schedule,
    inputs: Mapping[str, Array],
    outputs: Mapping[str, Array],
    threads: int | None = None,
) -> tuple[Check, tuple[str, ...]]:
    """The verdict, and a warning for each output that the reference cannot pin down.

    What follows from an output is checked against the output as it came, so bounds start afresh.
    """
    known = {each.name: Bounds.exactly(each.dtype, inputs[each.name]) for each in workload.inputs}
    tallies = {}
    unstored = _computed_where_used(workload, outputs)
    ordered = (each for each in compiled.reductions.values() if each.order)
    widest = min([_WIDEST, *map(_share_of_a_tile, ordered)])
    workers = min(threads or os.cpu_count() or 1, _MOST_THREADS)
    # Blocks are too small for BLAS's own threads, which would mostly wait for each other.
    with threadpool_limits(1), ThreadPoolExecutor(workers) as pool, np.errstate(all="ignore"):
        for tensor in workload.definitions:
            if tensor.name in unstored:
                continue
            evaluation = Evaluation(workload, tensor, known, compiled.reductions, schedule)
            if tensor.name in workload.outputs:
                output = outputs[tensor.name]
                tallies[tensor.name] = _total(
                    evaluation.each_block(pool, partial(_compare, output, widest))
                )
                known[tensor.name] = Bounds.exactly(tensor.dtype, output)
            else:
                known[tensor.name] = evaluation.whole(pool)
    failures = (_failure(name, outputs[name], tally, compiled) for name, tally in tallies.items())
    failure = next(filter(None, failures), None)
    check = Check(failure is None, max(tally.max_error for tally in tallies.values()), failure)
    warnings = (_warning(name, outputs[name], tally, widest) for name, tally in tallies.items())
    return check, tuple(filter(None, warnings))


def _computed_where_used(workload: Workload, observed: Collection[str]) -> set[str]:
    """The temporaries that are too large to hold, and those that the online rule may round."""
    nodes = {t.name: list(walk(t.value)) for t in workload.definitions if t.value is not None}
    refs = {name: [e for e in each if isinstance(e, Ref)] for name, each in nodes.items()}
    held = {*observed, *(ref.name for each in refs.values() for ref in each if ref.subscripts)}
    depths: dict[str, int] = {}
    for tensor in (tensor for tensor in workload.definitions if tensor.name not in held):
        depth = 1 + max((depths.get(ref.name, 0) for ref in refs[tensor.name]), default=0)
        is_large = math.prod(workload.shape(tensor)) > _MOST_HELD_ELEMENTS
        if depth <= _LONGEST_UNHELD_CHAIN and (is_large or softmax_of(nodes[tensor.name][-1])):
            depths[tensor.name] = depth
    return set(depths)


def _share_of_a_tile(reduction: Reduction) -> float:
    """How much of a typical sum goes with one k tile, if the terms have random signs."""
    return math.sqrt(reduction.tile_k / math.prod(count for _, count, _ in reduction.order))


def _compare(output: Array, widest: float, block: Block, expected: Bounds) -> _Tally:
    got = np.atleast_1d(output)[block].astype(expected.value.dtype, copy=False)
    expected = expected.map(lambda array: np.broadcast_to(array, got.shape))
    error = np.abs(got - expected.value)
    max_error = float(error.max())
    if not np.isfinite(max_error):
        max_error = float(error.max(where=np.isfinite(error), initial=0))
    loose = 0 if expected.is_exact else _count_loose(expected, widest)
    right = (expected.low <= got) & (got <= expected.high)
    if not right.all():
        unknown = np.isnan(expected.low) | np.isnan(expected.high)
        right |= np.where(np.isnan(expected.value), np.isnan(got), unknown)
    if right.all():
        return _Tally(0, loose, max_error, None)

    at = np.unravel_index(right.argmin(), got.shape)
    index = tuple((span.start or 0) + int(i) for span, i in zip(block, at, strict=False))
    low, high = expected.low[at], expected.high[at]
    allowed = f" ({low!s} to {high!s} would do)" if low < high else ""
    first = (index, f"is {got[at]!s}, not {expected.value[at]!s}{allowed}")
    return _Tally(got.size - int(np.count_nonzero(right)), loose, max_error, first)


def _count_loose(expected: Bounds, widest: float) -> int:
    """The elements whose bounds span more than `widest` times the block's mean magnitude."""
    size = np.abs(expected.value, dtype=np.float32)
    finite = np.isfinite(size)  # NaN and infinity are checked exactly
    typical = np.sum(size, where=finite) / max(np.count_nonzero(finite), 1)
    width = np.subtract(expected.high, expected.low, dtype=np.float32)
    allowed = max(widest * typical, np.finfo(np.float32).tiny)  # a sum of zeros is not loose
    return int(np.count_nonzero(finite & ~(width <= allowed)))


def _total(tallies: Iterable[_Tally]) -> _Tally:
    wrong, loose, errors, firsts = zip(*tallies, strict=True)
    return _Tally(sum(wrong), sum(loose), max(errors), min(filter(None, firsts), default=None))


def _failure(name: str, output: Array, tally: _Tally, compiled: Compiled) -> str | None:
    if tally.first is None:
        return None
    index, problem = tally.first
    tile, core = compiled.locate(name, index)
    return (
        f"{tally.wrong:,} of the {output.size:,} elements of {name} are wrong. The first, "
        f"{name}{list(index)}, {problem}. It is in tile {tile}, from core {core}"
    )


def _warning(name: str, output: Array, tally: _Tally, widest: float) -> str | None:
    if tally.loose <= _MOST_LOOSE * output.size:
        return None
    return (
        f"the check of {name} is weak: rounding could change {tally.loose:,} of its "
        f"{output.size:,} elements by over {widest:.1%} of a typical one. In a chain, return a "
        "temporary as an output to check the steps before and after it separately"
    )

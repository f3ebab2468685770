"""Compares every element of what each stage made with the reference, on the stage's own inputs."""

from __future__ import annotations

import math
import os
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from aiesim.arrays import Array
from aiesim.report.model import Check
from codegen.compiled import Compiled, Reduction
from codegen.reference.bounds import Bounds
from codegen.reference.comparison import Tally, compare, total
from codegen.reference.evaluation import Evaluation
from codegen.reference.parts import computed_where_used, with_parts_named
from codegen.schedule import Schedule
from codegen.workload.model import Workload

_MOST_THREADS = 8  # each holds a block's operands
_MOST_WARNINGS = 3
_WIDEST = 0.04  # of a typical element: bounds that are further apart are loose
_MOST_LOOSE = 0.25  # of a tensor; well under a half, as relu makes half of the elements exact


class Findings(NamedTuple):
    check: Check  # with the first failure of any stage, and the largest error of the outputs
    stages: dict[int, Check]  # of what each stage made, by its index
    warnings: tuple[str, ...]  # one for each result that the reference cannot pin down


def check_results(
    workload: Workload,
    compiled: Compiled,
    schedule: Schedule,
    inputs: Mapping[str, Array],
    results: Mapping[str, Array],
    threads: int | None = None,
) -> Findings:
    """Checks the results of a run against the workload as it was written.

    `results` holds the outputs, and the temporaries that stages left in memory. What follows from
    one is checked against it as it came, so bounds start afresh with each stage.
    """
    workload, reductions = with_parts_named(workload, compiled, results)
    known = {each.name: Bounds.exactly(each.dtype, inputs[each.name]) for each in workload.inputs}
    unheld = computed_where_used(workload, reductions, results)
    tallies: dict[str, Tally] = {}
    widest = min([_WIDEST, *(_share_of_a_tile(each) for each in reductions.values() if each.order)])
    workers = min(threads or os.cpu_count() or 1, _MOST_THREADS)
    # Blocks are too small for BLAS's own threads, which would mostly wait for each other.
    with threadpool_limits(1), ThreadPoolExecutor(workers) as pool, np.errstate(all="ignore"):
        for tensor in (tensor for tensor in workload.definitions if tensor.name not in unheld):
            evaluation = Evaluation(workload, tensor, known, reductions, schedule)
            if (got := results.get(tensor.name)) is None:
                known[tensor.name] = evaluation.whole(pool)
            else:
                tallies[tensor.name] = total(
                    evaluation.each_block(pool, partial(compare, got, widest))
                )
                known[tensor.name] = Bounds.exactly(tensor.dtype, got)
    failures = {name: _failure(name, tally, compiled) for name, tally in tallies.items()}

    def verdict(checked: Collection[str], measured: Collection[str]) -> Check:
        failure = next(filter(None, map(failures.get, checked)), None)
        error, allowed = max(tallies[name].largest for name in measured)
        return Check(failure is None, error, failure, allowed if math.isfinite(allowed) else None)

    made: dict[int, list[str]] = {}
    for result in (each for each in compiled.results if each.tensor.name in tallies):
        made.setdefault(result.stage, []).append(result.tensor.name)
    stages = {stage: verdict(names, names) for stage, names in made.items()}
    warnings = [*filter(None, (_warning(name, tally, widest) for name, tally in tallies.items()))]
    if len(warnings) > _MOST_WARNINGS:
        warnings[_MOST_WARNINGS:] = [f"so it is with {len(warnings) - _MOST_WARNINGS} more tensors"]
    return Findings(verdict(tallies, workload.outputs), stages, tuple(warnings))


def _share_of_a_tile(reduction: Reduction) -> float:
    """Tells how much of a typical sum goes with one k tile, if the terms have random signs."""
    return math.sqrt(reduction.tile_k / math.prod(count for _, count, _ in reduction.order))


def _failure(name: str, tally: Tally, compiled: Compiled) -> str | None:
    if tally.first is None:
        return None
    index, problem = tally.first
    text = (
        f"{tally.wrong:,} of the {tally.elements:,} elements of {name} are wrong. The first, "
        f"{name}{list(index)}, {problem}"
    )
    result = next((each for each in compiled.results if each.tensor.name == name), None)
    if result is None or result.part_of is None:
        tile, core = compiled.locate(name, index)
        text += f". It is in tile {tile}, from core {core}"
    if result is None or len(compiled.program.stages) == 1:
        return text
    return f"stage {compiled.program.stages[result.stage].name}: {text}"


def _warning(name: str, tally: Tally, widest: float) -> str | None:
    if tally.not_numbers > tally.elements / 2:
        return (
            f"the check of {name} says little: {tally.not_numbers:,} of its {tally.elements:,} "
            "elements are NaN, as the reference's are. Give inputs that keep its values in range"
        )
    if tally.loose.number <= _MOST_LOOSE * tally.elements:
        return None
    return (
        f"the check of {name} is weak: rounding could change {tally.loose.number:,} of its "
        f"{tally.elements:,} elements by over {widest:.1%} of a typical one. In root mean square "
        f"they are off by {tally.loose.relative_error:.2%}"
    )


def expected_outputs(
    workload: Workload, compiled: Compiled, schedule: Schedule, inputs: Mapping[str, Array]
) -> dict[str, Bounds]:
    """Bounds on each output from the inputs alone, for a check where no temporary can be seen."""
    known = {each.name: Bounds.exactly(each.dtype, inputs[each.name]) for each in workload.inputs}
    unheld = computed_where_used(workload, compiled.reductions, workload.outputs)
    with ThreadPoolExecutor(1) as pool, np.errstate(all="ignore"):
        for tensor in (tensor for tensor in workload.definitions if tensor.name not in unheld):
            evaluation = Evaluation(workload, tensor, known, compiled.reductions, schedule)
            known[tensor.name] = evaluation.whole(pool)
    return {name: known[name] for name in workload.outputs}

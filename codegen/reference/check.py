"""Compares every element of a run's outputs with the reference."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from aiesim.arrays import Array
from aiesim.program.kernels import Narrowing
from aiesim.report.model import Check
from codegen.compiled import Compiled
from codegen.reference.bounds import Bounds
from codegen.reference.evaluation import Block, Evaluation
from codegen.workload.model import Tensor, Workload


def check_outputs(
    workload: Workload,
    compiled: Compiled,
    narrowing: Narrowing,
    inputs: Mapping[str, Array],
    outputs: Mapping[str, Array],
) -> tuple[Check, tuple[str, ...]]:
    """The verdict, and a warning for each output that the reference cannot pin down.

    What follows from an output is checked against the output as it came, so bounds start afresh.
    """
    known = {
        tensor.name: Bounds.exactly(tensor.dtype, inputs[tensor.name]) for tensor in workload.inputs
    }
    tallies = []
    with np.errstate(all="ignore"):
        for tensor in workload.definitions:
            evaluation = Evaluation(workload, tensor, known, compiled.reductions, narrowing)
            if tensor.name not in workload.outputs:
                known[tensor.name] = evaluation.whole()
                continue
            tallies.append(_Tally(tensor, outputs[tensor.name]))
            for block, expected in evaluation.blocks():
                tallies[-1].add(block, expected)
            known[tensor.name] = Bounds.exactly(tensor.dtype, outputs[tensor.name])
    failure = next((tally.failure(compiled) for tally in tallies if tally.wrong), None)
    check = Check(failure is None, max(tally.max_error for tally in tallies), failure)
    return check, tuple(warning for tally in tallies if (warning := tally.warning()))


@dataclass
class _Tally:
    tensor: Tensor
    output: Array
    wrong: int = 0
    loose: int = 0  # elements whose bounds are further apart than the element is from zero
    max_error: float = 0.0  # over the elements where that is a number
    first: tuple[tuple[int, ...], str] | None = None  # a wrong element's index, and what is wrong

    def add(self, block: Block, expected: Bounds) -> None:
        got = np.atleast_1d(self.output)[block].astype(expected.value.dtype, copy=False)
        expected = expected.map(lambda array: np.broadcast_to(array, got.shape))
        error = np.abs(got - expected.value)
        largest = float(error.max())
        if not np.isfinite(largest):
            largest = float(error.max(where=np.isfinite(error), initial=0))
        self.max_error = max(self.max_error, largest)
        if not expected.is_exact:
            tight = (expected.high - expected.low <= np.abs(expected.value)) | (error != error)
            self.loose += got.size - int(np.count_nonzero(tight))
        right = (expected.low <= got) & (got <= expected.high)
        if not right.all():
            unknown = np.isnan(expected.low) | np.isnan(expected.high)
            right |= np.where(np.isnan(expected.value), np.isnan(got), unknown)
        if not right.all():
            self.wrong += got.size - int(np.count_nonzero(right))
            self.keep_first(block, np.unravel_index(right.argmin(), got.shape), got, expected)

    def keep_first(self, block: Block, at: tuple[np.intp, ...], got: Array, bounds: Bounds) -> None:
        index = tuple((span.start or 0) + int(i) for span, i in zip(block, at, strict=False))
        low, high = bounds.low[at], bounds.high[at]
        allowed = f" ({low!s} to {high!s} would do)" if low < high else ""
        found = (index, f"is {got[at]!s}, not {bounds.value[at]!s}{allowed}")
        self.first = min(self.first or found, found)

    def failure(self, compiled: Compiled) -> str:
        assert self.first is not None
        index, problem = self.first
        name = self.tensor.name
        tile, core = compiled.locate(name, index)
        return (
            f"{self.wrong:,} of the {self.output.size:,} elements of {name} are wrong. The first, "
            f"{name}{list(index)}, {problem}. It is in tile {tile}, from core {core}"
        )

    def warning(self) -> str | None:
        if 2 * self.loose <= self.output.size:
            return None
        return (
            f"the check of {self.tensor.name} is weak: rounding could change {self.loose:,} of its "
            f"{self.output.size:,} elements by as much as their size. In a long chain, return a "
            "temporary as an output to check the steps before and after it separately"
        )

"""A design from start to finish: generate its program, simulate it, and check the values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from aiesim.arrays import Array, convert_array, random_array
from aiesim.errors import RefusedError
from aiesim.program.kernels import Narrowing
from aiesim.program.model import Program
from aiesim.simulation import Result, simulate
from codegen.design.model import Design
from codegen.pipeline import compile_design
from codegen.reference.check import check_outputs
from codegen.workload.model import Workload


@dataclass(frozen=True)
class Run:
    program: Program
    inputs: dict[str, Array]  # as they were simulated; none in a timing-only run
    result: Result


def run_design(
    design: Design,
    inputs: Mapping[str, ArrayLike] | None = None,
    *,
    sizes: Mapping[str, int] | None = None,
    timing_only: bool = False,
    seed: int = 0,
    **simulate_options: Any,
) -> Run:
    """Run a design on `inputs`, with seeded random values for those that are not given.

    Wrong values raise nothing, so that the run can be looked into: see `result.report.check`.
    """
    given = dict(inputs or {})
    design = design.with_shapes({name: _shape(name, given[name]) for name in given}, sizes)
    workload = design.workload()
    compiled = compile_design(design)
    if timing_only:
        result = simulate(compiled.program, timing_only=True, **simulate_options)
        return Run(compiled.program, {}, result)
    arrays, lossy = _complete_inputs(workload, given, seed)
    result = simulate(compiled.program, arrays, **simulate_options)
    narrowing = Narrowing(design.schedule.rounding, design.schedule.saturate)
    check, weak = check_outputs(workload, compiled, narrowing, arrays, result.outputs)
    report = replace(result.report, check=check, warnings=(*lossy, *result.report.warnings, *weak))
    return Run(compiled.program, arrays, replace(result, report=report))


def _shape(name: str, array: ArrayLike) -> tuple[int, ...]:
    try:
        return np.shape(array)
    except ValueError:
        raise RefusedError(f"input {name}: its rows differ in length") from None


def _complete_inputs(
    workload: Workload, given: Mapping[str, ArrayLike], seed: int
) -> tuple[dict[str, Array], list[str]]:
    """Every input in its tensor's type, and a warning for each that lost something on the way."""
    arrays, warnings = {}, []
    for tensor in workload.inputs:
        if tensor.name in given:
            arrays[tensor.name], warning = convert_array(
                tensor.name, given[tensor.name], tensor.dtype
            )
            warnings += [warning] if warning else []
        else:
            arrays[tensor.name] = random_array(
                tensor.name, workload.shape(tensor), tensor.dtype, seed
            )
    return arrays, warnings

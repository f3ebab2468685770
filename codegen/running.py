"""A design from start to finish: generate its program, simulate it, and check the values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from aiesim.arrays import Array, convert_array, numpy_dtype, random_array
from aiesim.dtypes import DType
from aiesim.engine.limits import check_memory
from aiesim.errors import RefusedError
from aiesim.program.model import Program
from aiesim.report.model import Check
from aiesim.simulation import Result, simulate_runs
from codegen.compiled import Compiled
from codegen.design.model import Design, require_design
from codegen.mapping.plan import Plan
from codegen.pipeline import compile_design
from codegen.reference.check import Findings, check_results
from codegen.workload.model import Workload

if TYPE_CHECKING:
    from aiesim.cores.datapath import Datapath


@dataclass(frozen=True)
class Run:
    program: Program
    inputs: dict[str, Array]  # as they were simulated; none in a timing-only run
    result: Result
    design: Design  # with every size
    plans: Sequence[Plan] = field(repr=False)
    stage_checks: Mapping[int, Check] = field(default_factory=dict, repr=False)  # by index


class Temporaries:
    """What each stage left in memory for later ones, read before any of them can overwrite it."""

    def __init__(self, compiled: Compiled) -> None:
        outputs = {tensor.name for tensor in compiled.program.tensors if tensor.kind == "output"}
        self._results = [each for each in compiled.results if each.tensor.name not in outputs]
        self.arrays: dict[str, Array] = {}

    def read(self, stage: int, memory: Datapath) -> None:
        self.arrays |= {e.tensor.name: e.read(memory) for e in self._results if e.stage == stage}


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
    With `runs=N` every run is checked. The first that is wrong is returned, or else the last.
    """
    require_design(design)
    given = dict(inputs or {})
    design = design.with_shapes({name: _shape(name, given[name]) for name in given}, sizes)
    options = {"timing_only": timing_only, "seed": seed, **simulate_options}
    return run_compiled(design, compile_design(design), given, **options)


def run_compiled(
    design: Design,
    compiled: Compiled,
    given: Mapping[str, ArrayLike],
    *,
    timing_only: bool = False,
    seed: int = 0,
    **simulate_options: Any,
) -> Run:
    """Run what a design compiled to. The design has every size, and `given` fits them."""
    workload = design.workload()
    warnings = [*design.warnings]
    warnings += [f"no result depends on input {name}" for name in given if name in design.unread]
    arrays: dict[str, Array] = {}

    def inputs_of(run: int) -> dict[str, Array]:
        nonlocal arrays
        if not timing_only:
            check_memory(compiled.program)  # before random inputs take it
            arrays = complete_inputs(design, workload, given, seed + run, [] if run else warnings)
        return arrays

    check, stage_checks, weak = None, dict[int, Check](), tuple[str, ...]()
    temporaries = Temporaries(compiled)
    options = {"timing_only": timing_only, "after_stage": temporaries.read, **simulate_options}
    for result in simulate_runs(compiled.program, inputs_of, **options):
        if timing_only:
            continue
        results = temporaries.arrays | result.outputs
        check, stage_checks, weak = check_run(
            design, compiled, arrays, results, options.get("threads")
        )
        if not check.passed:
            if result.report.runs > 1:
                check = replace(check, failure=f"in run {result.report.runs}, {check.failure}")
            break
    report = replace(
        result.report, check=check, warnings=(*warnings, *result.report.warnings, *weak)
    )
    result = replace(result, report=report)
    return Run(compiled.program, arrays, result, design, compiled.plans, stage_checks)


def check_run(
    design: Design,
    compiled: Compiled,
    inputs: Mapping[str, Array],
    results: Mapping[str, Array],
    threads: int | None = None,
) -> Findings:
    """Checks the outputs and the temporaries that a run has left, stage by stage.

    A tensor that streams to the next stage lies in no memory. It is taken from a second run of the
    same stages, joined through DRAM, and what the first run made of it must be right for that.
    """
    if compiled.without_streaming:
        with suppress(RefusedError):  # bounds then span the pipeline, and say if that is weak
            apart = compiled.without_streaming()
            temporaries = Temporaries(apart)
            (_,) = simulate_runs(
                apart.program, lambda _: inputs, threads=threads, after_stage=temporaries.read
            )
            compiled = replace(compiled, results=apart.results)
            results = {**temporaries.arrays, **results}
    return check_results(design.workload(), compiled, design.schedule, inputs, results, threads)


def narrowed(name: str, array: Array, dtype: DType, warnings: list[str]) -> Array:
    """An array of a model's in the type that was chosen for it. Only an overflow is a surprise."""
    with np.errstate(over="ignore"):
        held: Array = array.astype(numpy_dtype(dtype), order="C", copy=False)
    if dtype is DType.F16 and np.isinf(held).sum() > np.isinf(array).sum():
        warnings.append(f"{name} has values beyond the range of {dtype}")
    return held


def _shape(name: str, array: ArrayLike) -> tuple[int, ...]:
    try:
        return np.shape(array)
    except ValueError:
        raise RefusedError(f"input {name}: its rows differ in length") from None


def complete_inputs(
    design: Design,
    workload: Workload,
    given: Mapping[str, ArrayLike],
    seed: int,
    warnings: list[str],
) -> dict[str, Array]:
    """Every input in its tensor's type. A conversion that loses something adds a warning."""
    sources = {name: entry.same_as or name for name, entry in design.spec.inputs.items()}
    arrays = {}
    for name in dict.fromkeys(sources.values()):
        tensor = workload.tensors[name]
        if name in given:
            arrays[name], warning = convert_array(name, given[name], tensor.dtype)
            warnings += [warning] if warning else []
        elif name in design.constants:
            arrays[name] = narrowed(name, design.constants[name], tensor.dtype, warnings)
        else:
            arrays[name] = random_array(name, workload.shape(tensor), tensor.dtype, seed)
    return {name: arrays[source] for name, source in sources.items()}

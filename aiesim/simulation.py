"""`simulate`: a Program and its inputs in; outputs and a Report out."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from aiesim.arrays import Array, convert_array, random_array
from aiesim.engine import SCHEDULERS, Engine
from aiesim.engine.limits import check_memory
from aiesim.errors import RefusedError, RunError
from aiesim.program.dram_use import read_by_shims
from aiesim.program.model import DramTensor, Program
from aiesim.report.building import build_report
from aiesim.report.model import Report, Trace
from aiesim.verifier import verify

if TYPE_CHECKING:
    from aiesim.cores.datapath import Datapath

_MOST_HOST_OPS_TO_LOCATE = 20_000  # Printing and parsing more would hold up an error for long.
_RUNS_ONCE = (
    "the program can run only once: a chip is not reset between runs, so its cores and channels "
    "must loop for ever and leave their locks as they found them. A second run ends in a"
)


@dataclass(frozen=True)
class Result:
    outputs: dict[str, Array]  # none in a timing-only run
    report: Report
    trace: Trace | None = None


def simulate(
    program: Program,
    inputs: Mapping[str, ArrayLike] | None = None,
    *,
    timing_only: bool = False,
    seed: int = 0,
    engine: Engine = "compiled",
    trace: bool = False,
    threads: int | None = None,
    progress: Callable[[float], None] | None = None,
    runs: int = 1,
) -> Result:
    """Verifies a program and runs it. Inputs that are not given are random, drawn from `seed`.

    `timing_only` touches no tensor, and predicts the same cycles. So does `engine="simpy"`, the
    slow reference. `trace` records what each core and channel did when. Kernels run on `threads`
    threads, by default one for each CPU. `progress` is called with the share done, from 0 to 1.

    `runs` dispatches the program so many times with no reset between, and draws the random inputs
    of each from the next seed. The outputs are the last run's, and the times are one run's.
    """
    results = simulate_runs(
        program,
        lambda _: inputs or {},
        timing_only=timing_only,
        seed=seed,
        engine=engine,
        trace=trace,
        threads=threads,
        progress=progress,
        runs=runs,
    )
    return deque(results, maxlen=1)[0]


def simulate_runs(
    program: Program,
    inputs_of: Callable[[int], Mapping[str, ArrayLike]],
    *,
    timing_only: bool = False,
    seed: int = 0,
    engine: Engine = "compiled",
    trace: bool = False,
    threads: int | None = None,
    progress: Callable[[float], None] | None = None,
    runs: int = 1,
    after_stage: Callable[[int, Datapath], None] | None = None,
) -> Iterator[Result]:
    """Yields what `simulate` would return after each run. `inputs_of` counts the runs from 0.

    An input that an earlier run was given, and this one is not, keeps the bytes that it has.

    In a run with values, `after_stage` is given each stage's index once that stage has ended.
    """
    _check_options(engine, threads, runs)
    verify(program)

    def results(program: Program) -> Iterator[Result]:
        arrays, warnings = _convert_inputs(program, inputs_of(0))
        from aiesim.engine.execution import Chip  # only now, as a refusal need not wait for LLVM

        given, drawn = set(arrays), [] if timing_only else _needed_inputs(program)
        datapath = None if timing_only else _datapath(program, arrays, drawn, seed, threads)
        del arrays  # DRAM has them now, and a model's weights should not be held twice.
        chip = Chip(program, datapath, engine, after_stage)
        measurements = chip.run(trace, partial(_report_progress, progress, 0, runs))
        outputs = _outputs(datapath, keep=runs > 1)
        report = build_report(program, measurements, warnings)
        if runs == 1 and program.foreign and (deadlock := chip.second_run_hangs()):
            report = replace(report, warnings=(*report.warnings, f"{_RUNS_ONCE} {deadlock}"))
        yield Result(outputs, report, measurements.trace)
        for run in range(1, runs):
            with _errors_in_run(run):
                chip.settle()
                arrays, warnings = _convert_inputs(program, inputs_of(run))
                if datapath:
                    given.update(arrays)
                    fresh = _random_inputs(drawn, given, seed + run)
                    datapath.begin_again(arrays | fresh, kept=given)
                warnings += chip.run_again(partial(_report_progress, progress, run, runs))
                outputs = _outputs(datapath, keep=True)
            warnings = list(dict.fromkeys((*report.warnings, *warnings)))
            report = replace(report, runs=run + 1, warnings=tuple(warnings))
            yield Result(outputs, report, measurements.trace)

    try:
        yield from results(program)
    except MemoryError:
        advice = "use a smaller problem" if timing_only else "use --timing-only"
        raise RefusedError(f"this machine has too little free memory; {advice}") from None
    except RunError as error:
        if all(stage.labels.schedule and stage.line is None for stage in program.stages):
            _add_lines(error, program, lambda parsed: deque(results(parsed), maxlen=0))
        raise


def _check_options(engine: str, threads: int | None, runs: int) -> None:
    if engine not in SCHEDULERS:
        raise RefusedError(f"there is no engine {engine!r}; use {' or '.join(SCHEDULERS)}")
    if threads is not None and threads < 1:
        raise RefusedError(f"a run needs at least 1 thread, and was given {threads}")
    if not isinstance(runs, Integral) or runs < 1:
        raise RefusedError(f"runs must be a whole number of at least 1, and is {runs!r}")


def _report_progress(
    progress: Callable[[float], None] | None, run: int, runs: int, of_run: float
) -> None:
    if progress:
        progress((run + of_run) / runs)


def _outputs(datapath: Datapath | None, keep: bool) -> dict[str, Array]:
    """An output shares the bytes of DRAM, so one to `keep` beyond another run is a copy."""
    outputs = datapath.outputs() if datapath else {}
    return {name: array.copy() for name, array in outputs.items()} if keep else outputs


@contextmanager
def _errors_in_run(run: int) -> Iterator[None]:
    try:
        yield
    except RunError as error:
        error.args = (f"run {run + 1}: {error}",)
        raise


def _add_lines(error: RunError, generated: Program, run: Callable[[Program], object]) -> None:
    """A generated program has no lines. Its text has, and fails in the same way."""
    if sum(len(stage.sequence) for stage in generated.stages) > _MOST_HOST_OPS_TO_LOCATE:
        return
    from aiesim.mlir.parsing import parse_program
    from aiesim.mlir.printing import print_program

    try:
        with suppress(RefusedError):  # what the text cannot say keeps its first message
            run(parse_program(print_program(generated)))
    except RunError as located:
        if "line " in str(located):
            note = "The lines are those of the text that `aiesim compile` writes."
            error.args = (f"{located}\n{note}",)


def _convert_inputs(
    program: Program, inputs: Mapping[str, ArrayLike]
) -> tuple[dict[str, Array], list[str]]:
    """Gives the arrays in their tensors' types, and a warning for each that lost something."""
    tensors = {each.name: each for each in program.tensors if each.kind in ("input", "inout")}
    arrays, warnings = {}, []
    for name, given in inputs.items():
        if name not in tensors:
            known = ", ".join(tensors) or "none"
            raise RefusedError(f"the program has no input named {name}; its inputs are {known}")
        tensor = tensors[name]
        arrays[name], warning = convert_array(name, given, tensor.view.dtype)
        if program.foreign and tensor.shape == (arrays[name].size,):
            arrays[name] = arrays[name].reshape(-1)
        if arrays[name].shape != tensor.shape:
            raise RefusedError(
                f"input {name} has the shape {list(arrays[name].shape)}, and the program needs "
                f"{list(tensor.shape)}"
            )
        warnings += [warning] if warning else []
    return arrays, warnings


def _datapath(
    program: Program,
    given: dict[str, Array],
    needed: list[DramTensor],
    seed: int,
    threads: int | None,
) -> Datapath:
    from aiesim.cores.datapath import Datapath  # a timing-only run need not import the kernels

    check_memory(program, with_reference=False)
    return Datapath(program, given | _random_inputs(needed, given, seed), threads)


def _needed_inputs(program: Program) -> list[DramTensor]:
    """An inout that nothing reads is an output, and starts as zeros."""
    read = read_by_shims(program)
    return [
        t for t in program.tensors if t.kind == "input" or (t.kind == "inout" and t.name in read)
    ]


def _random_inputs(needed: list[DramTensor], given: Container[str], seed: int) -> dict[str, Array]:
    return {
        tensor.name: random_array(tensor.name, tensor.shape, tensor.view.dtype, seed)
        for tensor in needed
        if tensor.name not in given
    }

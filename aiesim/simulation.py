"""`simulate`: a Program and its inputs in; outputs and a Report out."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from aiesim.arrays import Array, convert_array, random_array
from aiesim.engine import SCHEDULERS, Engine
from aiesim.engine.limits import check_memory
from aiesim.errors import RefusedError, RunError
from aiesim.program.model import Program
from aiesim.report.building import build_report
from aiesim.report.model import Report, Trace
from aiesim.verifier import verify

if TYPE_CHECKING:
    from aiesim.cores.datapath import Datapath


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
) -> Result:
    """Verifies a program and runs it. Inputs that are not given are random, drawn from `seed`.

    `timing_only` touches no tensor, and predicts the same cycles. So does `engine="simpy"`, the
    slow reference. `trace` records what each core and channel did when. Kernels run on `threads`
    threads, by default one for each CPU. `progress` is called with the share done, from 0 to 1.
    """
    if engine not in SCHEDULERS:
        raise RefusedError(f"there is no engine {engine!r}; use {' or '.join(SCHEDULERS)}")
    if threads is not None and threads < 1:
        raise RefusedError(f"a run needs at least 1 thread, and was given {threads}")
    verify(program)
    arrays, warnings = _convert_inputs(program, inputs or {})
    from aiesim.engine.execution import execute  # only now, as a refusal need not wait for Numba

    def run(program: Program) -> Result:
        datapath = None if timing_only else _datapath(program, arrays, seed, threads)
        measurements = execute(program, datapath, engine, trace, progress)
        outputs = datapath.outputs() if datapath else {}
        return Result(outputs, build_report(program, measurements, warnings), measurements.trace)

    try:
        return run(program)
    except MemoryError:
        advice = "use a smaller problem" if timing_only else "use --timing-only"
        raise RefusedError(f"this machine has too little free memory; {advice}") from None
    except RunError as error:
        if all(stage.labels.schedule and stage.line is None for stage in program.stages):
            _add_lines(error, program, run)
        raise


def _add_lines(error: RunError, generated: Program, run: Callable[[Program], Result]) -> None:
    """A generated program has no lines. Its text has, and fails in the same way."""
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
    """The arrays in their tensors' types, and a warning for each that lost something."""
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
    program: Program, given: dict[str, Array], seed: int, threads: int | None
) -> Datapath:
    from aiesim.cores.datapath import Datapath  # a timing-only run need not import the kernels
    from aiesim.engine.coverage import read_by_shims

    check_memory(program)
    needed = read_by_shims(program)  # an inout that nothing reads is an output, and starts as zeros
    missing = {
        tensor.name: random_array(tensor.name, tensor.shape, tensor.view.dtype, seed)
        for tensor in program.tensors
        if tensor.name not in given
        and (tensor.kind == "input" or (tensor.kind == "inout" and tensor.name in needed))
    }
    return Datapath(program, given | missing, threads)

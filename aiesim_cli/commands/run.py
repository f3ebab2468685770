"""`aiesim run`."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import asdict, replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from aiesim.errors import RefusedError, RunError
from aiesim_cli import console, kernels, models, options, sources

if TYPE_CHECKING:
    from aiesim.arrays import Array
    from aiesim.expectations import Expectation
    from aiesim.program.model import Program
    from aiesim.report.model import Check
    from aiesim.simulation import Result
    from codegen.design.model import Design

_WRITTEN = "output", "inout"


class Engine(StrEnum):
    COMPILED = "compiled"
    SIMPY = "simpy"


def run(
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE",
            help="A design, an example's name, an MLIR-AIE or linalg file, or an ONNX model.",
        ),
    ],
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input",
            metavar="NAME=FILE",
            help="Read an input from x.npy or x.safetensors:KEY. The others are random.",
        ),
    ] = None,
    kernel_files: kernels.Files = None,
    kernel_flags: kernels.Flags = None,
    kernel_cycles: kernels.Cycles = None,
    expect: options.Expected = None,
    rtol: options.Rtol = None,
    atol: options.Atol = None,
    sequence: options.SequenceName = None,
    arguments: options.Arguments = None,
    settings: options.Settings = None,
    schedule: options.ScheduleFile = None,
    shapes: options.Shapes = None,
    device: options.DeviceName = None,
    dtype: options.FloatType = None,
    timing_only: Annotated[
        bool, typer.Option("--timing-only", help="Predict the same time, and compute no values.")
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write the report, program, outputs and pictures here."),
    ] = None,
    as_json: options.AsJson = False,
    engine: Annotated[
        Engine, typer.Option(help="simpy is the slow reference, and gives the same result.")
    ] = Engine.COMPILED,
    threads: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Threads that compute values.  [default: all cores]"),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Seed of the random inputs.")] = 0,
    runs: Annotated[
        int,
        typer.Option(
            metavar="N", min=1, help="Dispatch N times with no reset, and check every run."
        ),
    ] = 1,
) -> None:
    """Simulate a design or a program, and predict its time."""
    from aiesim.documents.folders import replacing_last_run
    from aiesim.expectations import Expectation
    from codegen.design.examples import ONNX_SUFFIXES, find_file

    path = find_file(file)
    options.refuse_file_as_folder(out)
    is_model = path.suffix.lower() in ONNX_SUFFIXES
    options.refuse_dtype_unless_model(dtype, path)
    files = kernels.kernel_files(kernel_files, kernel_flags, kernel_cycles)
    text = sources.mlir_aie_text(path)
    if files and not text:
        raise RefusedError(f"--kernel is for MLIR-AIE files; aiesim writes the kernels of {path}")
    if (sequence is not None or arguments) and not text:
        raise RefusedError(f"--sequence and --arg are for MLIR-AIE files, and {path} is not one")
    if schedule is not None and text:
        raise RefusedError(f"{path} is a finished program, which --schedule cannot change")
    if expect and timing_only:
        raise RefusedError("--expect checks values, and --timing-only computes none; give one")
    arrays = options.arrays("--input", inputs)
    expected = Expectation(options.arrays("--expect", expect), rtol, atol)
    named = (*(inputs or ()), *(expect or ()), *(arguments or ()))
    read = [path, *(item.partition("=")[2].strip() for item in named)]
    saving = nullcontext() if out is None else replacing_last_run(out, read)
    how: dict[str, Any] = {
        "timing_only": timing_only,
        "engine": engine.value,
        "trace": out is not None,
        "threads": threads,
        "seed": seed,
        "runs": runs,
    }
    if is_model:
        changes, sizes = options.overrides(settings, device, schedule), options.shapes(shapes)
        how |= {"dtype": dtype, "shapes": sizes, "overrides": changes}
        with saving:
            check = _run_model(path, arrays, expected, how, as_json, out)
    else:
        from aiesim.machines import with_machines_compared
        from codegen.export.marker import design_beside

        values = {}
        if text:
            given = {
                "kernels": files,
                "sequence": sequence,
                "arguments": options.arguments(arguments),
            }
            program = sources.open_program(path, text, settings, device, shapes, **given)
            expected.require_among([t.name for t in program.tensors if t.kind in _WRITTEN])
            result = _run_program(program, design_beside(path, text), arrays, expected, how)
        else:
            design = sources.open_design(path, settings, device, shapes, schedule=schedule)
            expected.require_among(design.spec.outputs)
            program, result = _run_design(design, arrays, how)
            result = _checked(result, expected.check(result.outputs), result.report.check)
            computed = design.spec.temporaries | design.spec.outputs
            values = {name: tensor.value for name, tensor in computed.items()}
        result = with_machines_compared(program, result)
        _print(result, as_json)
        if out is not None:
            with saving:
                _save(out, path, program, result, name=path.stem, values=values)
            console.note(f"\nWrote {out}; open {out / 'report.html'} in a browser.")
        check = result.report.check
    if check is not None and not check.passed:
        raise RunError(f"the values are wrong: {check.failure}")


def _run_design(
    design: Design, arrays: dict[str, Array], how: dict[str, Any]
) -> tuple[Program, Result]:
    from codegen.running import run_design
    from codegen.tuning.advice import with_advice

    with console.progress_bar("Simulating") as progress:
        finished = run_design(design, arrays, progress=progress, **how)
    report = with_advice(finished.design, finished.plans, finished.result.report)
    return finished.program, replace(finished.result, report=report)


def _run_program(
    program: Program,
    design_file: Path | None,
    arrays: dict[str, Array],
    expected: Expectation,
    how: dict[str, Any],
) -> Result:
    from aiesim.simulation import simulate_runs

    if design_file:
        from codegen.export.checking import run_exported

        with console.progress_bar("Simulating") as progress:
            result = run_exported(design_file, program, arrays, progress=progress, **how).result
        return _checked(result, expected.check(result.outputs), result.report.check)
    checks = []
    with console.progress_bar("Simulating") as progress:
        for result in simulate_runs(program, lambda _: arrays, progress=progress, **how):
            checks.append(expected.check(result.outputs, program.foreign))
    return _checked(result, *checks)


def _checked(result: Result, *checks: Check | None) -> Result:
    from aiesim.expectations import combined

    return replace(result, report=replace(result.report, check=combined(*checks)))


def _run_model(
    path: Path,
    arrays: dict[str, Array],
    expected: Expectation,
    how: dict[str, Any],
    as_json: bool,
    out: Path | None,
) -> Check | None:
    from aiesim.expectations import combined

    model = models.run(path, arrays, **how)
    check = combined(model.report.check, expected.check(model.outputs))
    report = model.report.to_dict()
    report["check"] = check and asdict(check)
    models.print_model(report, as_json)
    if out is not None:
        folders = models.save_model(out, path.stem, report, model.outputs)
        for index, (folder, each) in enumerate(zip(folders, model.runs, strict=True)):
            layers = [layer for layer in report["layers"] if layer["design"] == index]
            _save(folder, path, each.program, each.result, name=path.stem, layers=layers)
        console.note(f"\nWrote {out}; open {out / 'report.html'} in a browser.")
    return check


def _print(result: Result, as_json: bool) -> None:
    if as_json:
        console.show_json(result.report.to_dict())
    else:
        from visualizations.summary import summary

        console.show(summary(result.report))


def _save(out: Path, source: Path, program: Program, result: Result, **heading: Any) -> None:
    from aiesim.documents.files import write_atomically
    from aiesim.mlir.printing import print_program
    from aiesim.saving import save_outputs, save_report
    from visualizations.output import write_views

    text = print_program(program)
    save_report(out, result.report.to_dict())
    save_outputs(out, result.outputs)
    if not options.is_same_file(source, out / "program.mlir"):  # keep what the user edited
        write_atomically(out / "program.mlir", text)
    for notice in write_views(out, result.report, result.trace, text, **heading):
        console.note(notice)

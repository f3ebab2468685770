"""`aiesim compile`."""

from pathlib import Path
from typing import Annotated

import typer

from aiesim_cli import options, sources


def compile_file(
    file: options.DesignFile,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write here, not to standard output."),
    ] = None,
    settings: options.Settings = None,
    schedule: options.ScheduleFile = None,
    shapes: options.Shapes = None,
    device: options.DeviceName = None,
    dtype: options.FloatType = None,
    dump_passes: Annotated[
        bool, typer.Option("--dump-passes", help="Print the result of each pass.")
    ] = False,
) -> None:
    """Generate a design's program, as MLIR-AIE text."""
    from aiesim.documents.files import write_atomically
    from aiesim.mlir.printing import print_program
    from codegen.pipeline import compile_design

    options.refuse_overwriting(file, output)
    if schedule is not None:
        options.refuse_overwriting(schedule, output)
    design = sources.open_design(file, settings, device, shapes, dtype, schedule)
    text = print_program(compile_design(design, dump=_print_pass if dump_passes else None).program)
    if output is None:
        print(text, end="", flush=True)
    else:
        write_atomically(output, text)


def _print_pass(name: str, text: str) -> None:
    print(f"// ----- after {name} -----\n{text.rstrip()}\n", flush=True)

"""`aiesim export`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from aiesim_cli import console, options, sources


def export(
    file: options.DesignFile,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="Write the project here.")
    ],
    settings: options.Settings = None,
    schedule: options.ScheduleFile = None,
    shapes: options.Shapes = None,
    device: options.DeviceName = None,
    dtype: options.FloatType = None,
    force: Annotated[
        bool, typer.Option("--force", help="Overwrite files that you have edited.")
    ] = False,
) -> None:
    """Write a project that builds and runs a design on a Ryzen AI laptop."""
    from codegen.export.project import export_design

    if force:  # without it, only a file that an export wrote is ever replaced
        for name in ("design.yaml", "design.mlir"):
            options.refuse_overwriting(file, output / name)
    design = sources.open_design(file, settings, device, shapes, dtype, schedule)
    project = export_design(design, output, force=force)
    for note in project.notes:
        console.note(note)
    console.note(
        f"Wrote {output}, which is predicted to take {project.predicted_us:,.1f} us.\n"
        f"On the laptop: cd {shlex.quote(str(output))} && make && python3 run.py\n"
        "Nothing in it has been through Peano or on a chip; see its README.md."
    )

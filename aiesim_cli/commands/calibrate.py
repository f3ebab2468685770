"""`aiesim calibrate`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aiesim_cli import console, options

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from aiesim.device.model import Device
    from codegen.calibration.measurements import Measurement


def calibrate(
    measurements: Annotated[
        list[Path],
        typer.Argument(
            metavar="CSV...",
            help="Measured matmuls, operators or kernel calls; see docs/timing-model.md.",
        ),
    ],
    device: Annotated[
        str, typer.Option("--device", metavar="DEVICE", help="Start from this device or file.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Write the device file here.")
    ],
    machine: options.Machine = None,
    cross_validate: Annotated[
        bool, typer.Option(help="Also measure the error on rows that are left out of the fit.")
    ] = True,
) -> None:
    """Fit a device's timing constants to measurements of one machine."""
    from aiesim.device.loading import load_device
    from aiesim.documents.files import write_atomically
    from codegen.calibration.measurements import of_one_machine, read_any

    for path in measurements:
        options.refuse_overwriting(path, output)
    start = load_device(device)
    rows = [row for path in measurements for row in read_any(path)]
    rows = of_one_machine(rows, machine, start.name)

    from codegen.calibration import fitting
    from codegen.calibration.machine_file import machine_text
    from codegen.calibration.validation import modelled

    note_assumed_bfp16(rows, start)
    name = next((row.machine for row in rows if row.machine), output.stem)
    left_out: dict[Measurement, str] = {}
    rows = [replace(row, machine=name) for row in modelled(rows, start, left_out)]
    note_not_modelled(left_out)
    with console.progress_bar("Calibrating") as progress:
        fitted = fitting.calibrate(rows, start, progress, cross_validated=cross_validate)
    if name != start.name:
        fitted = replace(fitted, name=name, description=f"Calibrated, starting from {start.name}")
    write_atomically(output, machine_text(fitted))
    _show_constants(fitted)
    console.note(f"Wrote {output}.")


def note_assumed_bfp16(rows: Sequence[Measurement], device: Device) -> None:
    from codegen.calibration.designs import uses_bfp16
    from codegen.calibration.measurements import Gemm

    if any(isinstance(row, Gemm) and row.bfp16 is None and uses_bfp16(row, device) for row in rows):
        console.note(f"Taking bf16 on {device.name} to run as bfp16; a bfp16 column can say false.")


def note_not_modelled(reasons: Mapping[Measurement, str]) -> None:
    places: dict[str, list[str]] = {}
    for row, reason in reasons.items():
        places.setdefault(reason, []).append(row.place)
    for reason, (first, *others) in places.items():
        more = f", and {len(others)} more" if others else ""
        console.note(f"Left out {first}{more}: {reason}")


def _show_constants(device: Device) -> None:
    from codegen.calibration.constants import value_of
    from visualizations.terminal import line

    calibration = device.calibration
    assert calibration is not None
    rows = [(c.key, f"{c.start:g}", f"{value_of(device, c.key):g}") for c in calibration.fitted]
    console.show_table(("Constant", "Start", "Fitted"), rows)
    console.show(
        line(
            f"Mean error: {calibration.mean_error_percent:.1f}% "
            f"over the {calibration.measurements} measurements that were fitted."
        )
    )
    for each in calibration.coverage:
        if (error := each.held_out_error_percent) is not None:
            console.show(line(f"Cross-validated error of {each.work}s: {error:.1f}%."))

"""`aiesim calibrate`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aiesim_cli import console, options

if TYPE_CHECKING:
    from collections.abc import Sequence

    from aiesim.device.model import Device
    from codegen.calibration.measurements import Gemm


def calibrate(
    measurements: Annotated[
        Path, typer.Argument(metavar="CSV", help="Measured matmuls; see docs/timing-model.md.")
    ],
    device: Annotated[
        str, typer.Option("--device", metavar="DEVICE", help="Start from this device or file.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Write the device file here.")
    ],
    machine: options.Machine = None,
) -> None:
    """Fit a device's timing constants to measurements of one machine."""
    from aiesim.device.loading import load_device
    from aiesim.documents.files import write_atomically
    from codegen.calibration.measurements import Gemm, of_one_machine, read_measurements

    options.refuse_overwriting(measurements, output)
    start = load_device(device)
    gemms = of_one_machine(read_measurements(measurements, Gemm), machine, start.name)

    from codegen.calibration import fitting
    from codegen.calibration.machine_file import machine_text

    note_assumed_bfp16(gemms, start)
    name = gemms[0].machine or output.stem
    with console.progress_bar("Calibrating") as progress:
        fitted = fitting.calibrate([replace(row, machine=name) for row in gemms], start, progress)
    if name != start.name:
        fitted = replace(fitted, name=name, description=f"Calibrated, starting from {start.name}")
    write_atomically(output, machine_text(fitted))
    _show_constants(fitted)
    console.note(f"Wrote {output}.")


def note_assumed_bfp16(gemms: Sequence[Gemm], device: Device) -> None:
    from codegen.calibration.designs import uses_bfp16

    if any(gemm.bfp16 is None and uses_bfp16(gemm, device) for gemm in gemms):
        console.note(f"Taking bf16 on {device.name} to run as bfp16; a bfp16 column can say false.")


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

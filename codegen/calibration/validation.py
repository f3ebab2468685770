"""Measurements beside what the ordinary generator and simulator predict for them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from aiesim.device.loading import builtin_names, chip_of, load_device
from aiesim.device.model import Device
from aiesim.documents.model import suggestion
from aiesim.errors import RefusedError
from codegen.calibration.designs import prediction, program_of
from codegen.calibration.measurements import AnyMeasurement, Gemm, Measurement
from codegen.calibration.operators import NotModelledError
from codegen.calibration.scores import Comparison


def compare(
    rows: Sequence[AnyMeasurement],
    device: Device | None = None,
    progress: Callable[[float], None] = lambda _: None,
    not_modelled: dict[Measurement, str] | None = None,
) -> list[Comparison]:
    """Predict every row on `device` or, without one, on the built-in device that the row names.

    A row that no design matches goes into `not_modelled` with the reason, or else is refused.
    """
    comparisons = []
    for done, row in enumerate(rows, 1):
        machine = device or machine_of(row)
        try:
            check_chip(row, machine)
            predicted = prediction(row, program_of(row, machine), machine)
        except NotModelledError as error:
            if not_modelled is None:
                raise RefusedError(f"{row.place}: is not modelled: {error}") from None
            not_modelled[row] = str(error)
        else:
            named = replace(row, machine=row.machine or machine.name)
            comparisons.append(Comparison(named, row.measured, predicted))
        progress(done / len(rows))
    return comparisons


def modelled(
    rows: Sequence[AnyMeasurement], device: Device, not_modelled: dict[Measurement, str]
) -> list[AnyMeasurement]:
    """Keeps the rows that can be fitted. The others go into `not_modelled`, with their reasons."""
    compare([row for row in rows if not isinstance(row, Gemm)], device, not_modelled=not_modelled)
    return [row for row in rows if row not in not_modelled]


def machine_of(row: Measurement) -> Device:
    """Gives the built-in machine that a row names or, failing that, its plain chip."""
    for name in row.machine, getattr(row, "chip", ""):
        if name in builtin_names():
            return load_device(name)
    hint = f"; {suggestion(row.machine, builtin_names())}" if row.machine else ""
    raise RefusedError(f"{row.place}: names no built-in machine, so give --device{hint}")


def check_chip(row: Measurement, device: Device) -> None:
    if (chip := getattr(row, "chip", "")) not in ("", chip_of(device.mlir_name)):
        raise NotModelledError(f"it was measured on {chip}, which {device.name} is not")

"""Measurements beside what the ordinary generator and simulator predict for them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from aiesim.device.loading import builtin_names, load_device
from aiesim.device.model import Device
from aiesim.documents.model import suggestion
from aiesim.errors import RefusedError
from codegen.calibration.designs import gemm_program, predicted_rate, predicted_us
from codegen.calibration.measurements import Gemm, KernelRate, Measurement
from codegen.calibration.scores import Comparison


def compare(
    rows: Sequence[Gemm | KernelRate],
    device: Device | None = None,
    progress: Callable[[float], None] = lambda _: None,
) -> list[Comparison]:
    """Predict every row on `device` or, without one, on the built-in machine that the row names."""
    comparisons = []
    for row in rows:
        machine = device or machine_of(row)
        named = replace(row, machine=row.machine or machine.name)
        if isinstance(row, Gemm):
            predicted = predicted_us(gemm_program(row, machine), machine)
            comparisons.append(Comparison(named, row.time_us, predicted))
        else:
            comparisons.append(Comparison(named, row.macs_per_cycle, predicted_rate(row, machine)))
        progress(len(comparisons) / len(rows))
    return comparisons


def machine_of(row: Measurement) -> Device:
    if row.machine not in builtin_names():
        hint = f"; {suggestion(row.machine, builtin_names())}" if row.machine else ""
        raise RefusedError(f"{row.place}: names no built-in machine, so give --device{hint}")
    return load_device(row.machine)

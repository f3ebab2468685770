"""`aiesim validate`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from aiesim_cli import console, options
from aiesim_cli.commands.calibrate import note_assumed_bfp16

if TYPE_CHECKING:
    from aiesim.device.model import Device
    from codegen.calibration.measurements import Gemm, KernelRate
    from codegen.calibration.scores import Comparison

_QUANTITIES = {"gemm": "time (us)", "kernels": "MACs a cycle", "held_out": "time (us), held out"}


def validate(
    measurements: Annotated[
        Path | None,
        typer.Argument(metavar="[CSV]", help="Your measurements, in place of the shipped ones."),
    ] = None,
    device: options.DeviceName = None,
    machine: options.Machine = None,
    cross_validate: Annotated[
        bool,
        typer.Option("--cross-validate", help="Also fit without each tile shape, and predict it."),
    ] = False,
    out: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="Write validation.png here.")
    ] = Path(),
    as_json: options.AsJson = False,
) -> None:
    """Compare predictions with measurements of real chips, and plot them."""
    from aiesim.device.loading import load_device

    chosen = None if device is None else load_device(device)
    gemms, kernels = _rows(measurements, chosen, machine)
    results = _results(gemms, kernels, chosen, cross_validate)
    if as_json:
        console.show_json({name: _as_data(each) for name, each in results.items()})
    else:
        for name, comparisons in results.items():
            _show_rows(_QUANTITIES[name], comparisons)
        _show_summary(results)
    _write_plot(results, out / "validation.png")


def _rows(
    path: Path | None, device: Device | None, machine: str | None
) -> tuple[list[Gemm], list[KernelRate]]:
    from codegen.calibration import measurements as data

    gemms = data.read_measurements(path or data.GEMMS, data.Gemm)
    if device or machine:
        gemms = data.of_one_machine(gemms, machine, device.name if device else "")
    kernels = [] if path else data.read_measurements(data.KERNELS, data.KernelRate)
    machines = {gemm.machine for gemm in gemms}
    return gemms, [kernel for kernel in kernels if kernel.machine in machines]


def _results(
    gemms: list[Gemm], kernels: list[KernelRate], device: Device | None, cross_validate: bool
) -> dict[str, list[Comparison]]:
    from codegen.calibration import fitting, validation

    with console.progress_bar("Simulating") as progress:
        results = {"gemm": validation.compare(gemms, device, progress)}
    results |= {"kernels": validation.compare(kernels, device), "held_out": []}
    for name in dict.fromkeys(gemm.machine for gemm in gemms):
        rows = [gemm for gemm in gemms if gemm.machine == name]
        machine = device or validation.machine_of(rows[0])
        note_assumed_bfp16(rows, machine)
        if cross_validate:
            with console.progress_bar(f"Cross-validating {name}") as progress:
                results["held_out"] += fitting.cross_validate(rows, machine, progress)
    return {name: comparisons for name, comparisons in results.items() if comparisons}


def _as_data(comparisons: list[Comparison]) -> dict[str, Any]:
    from codegen.calibration.scores import by_machine, mean_error_percent, pair_order

    machines = by_machine(comparisons).items()
    return {
        "mean_error_percent": mean_error_percent(comparisons),
        "by_machine": {name: mean_error_percent(group) for name, group in machines},
        "pair_order": pair_order(comparisons)._asdict(),
        "rows": [
            {**vars(each.row), "predicted": each.predicted, "error_percent": each.error_percent}
            for each in comparisons
        ],
    }


def _show_rows(quantity: str, comparisons: list[Comparison]) -> None:
    rows: list[tuple[str, ...]] = [
        (
            each.row.machine,
            each.row.describe(),
            f"{each.measured:,.1f}",
            f"{each.predicted:,.1f}",
            f"{each.error_percent:+.1f}%",
        )
        for each in comparisons
    ]
    _show(("Machine", f"Design (m, k, n): {quantity}", "Measured", "Predicted", "Error"), rows)


def _show_summary(results: dict[str, list[Comparison]]) -> None:
    from codegen.calibration.scores import by_machine, mean_error_percent, pair_order

    rows: list[tuple[str, ...]] = []
    for name, comparisons in results.items():
        for machine, group in [*by_machine(comparisons).items(), ("all", comparisons)]:
            worst = max(abs(each.error_percent) for each in group)
            right, pairs = pair_order(group)
            errors = f"{mean_error_percent(group):.1f}%", f"{worst:.1f}%"
            order = f"{right}/{pairs}" if pairs else ""
            rows.append((_QUANTITIES[name], machine, str(len(group)), *errors, order))
    _show(("Quantity", "Machine", "Rows", "Mean error", "Worst", "Pairs in order"), rows)


def _show(header: tuple[str, ...], rows: list[tuple[str, ...]]) -> None:
    from visualizations.terminal import tabulated
    from visualizations.views.tables import Table

    console.show(tabulated(Table(header, rows, text_columns=2)))
    console.show("")


def _write_plot(results: dict[str, list[Comparison]], path: Path) -> None:
    from aiesim.documents.files import write_atomically
    from codegen.calibration.scores import by_machine
    from visualizations.plots.accuracy import plot_accuracy
    from visualizations.plots.canvas import png

    panels = {
        _QUANTITIES[name]: {
            machine: [(each.measured, each.predicted) for each in group]
            for machine, group in by_machine(comparisons).items()
        }
        for name, comparisons in results.items()
    }
    write_atomically(path, png(plot_accuracy(panels)))
    console.note(f"Wrote {path}.")

"""`aiesim validate`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from aiesim.errors import RefusedError
from aiesim_cli import console, options
from aiesim_cli.commands.calibrate import note_assumed_bfp16, note_not_modelled

if TYPE_CHECKING:
    from aiesim.device.model import Device
    from codegen.calibration.measurements import AnyMeasurement, Measurement
    from codegen.calibration.scores import Comparison

_QUANTITIES = {
    "gemm": "time (us)",
    "kernels": "MACs a cycle",
    "operators": "operator's time (us)",
    "kernel_calls": "cycles of a call",
    "held_out": "time (us), held out",
    "operators_held_out": "operator's time (us), held out",
    "designs": "design's time (us)",
    "designs_held_out": "design's time (us), held out",
}


def validate(
    measurements: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[CSV]...", help="Your measurements, in place of the shipped ones."),
    ] = None,
    device: options.DeviceName = None,
    machine: options.Machine = None,
    cross_validate: Annotated[
        bool,
        typer.Option(
            "--cross-validate", help="Also fit without each tile shape or operator, and predict it."
        ),
    ] = False,
    out: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="Write validation.png here.")
    ] = Path(),
    as_json: options.AsJson = False,
) -> None:
    """Compare predictions with measurements of real chips, and plot them."""
    from aiesim.device.loading import load_device

    chosen = None if device is None else load_device(device)
    left_out: dict[Measurement, str] = {}
    results = _results(_rows(measurements, chosen, machine), chosen, cross_validate, left_out)
    if measurements:
        note_not_modelled(left_out)
    elif left_out:
        console.note(f"Left out {len(left_out)} rows that no design matches; --json lists them.")
    if not results:
        raise RefusedError("none of the rows is modelled")
    if as_json:
        data: dict[str, Any] = {name: _as_data(each) for name, each in results.items()}
        reasons = [{**vars(row), "reason": reason} for row, reason in left_out.items()]
        console.show_json(data | ({"not_modelled": reasons} if reasons else {}))
    else:
        for name, comparisons in results.items():
            _show_rows(_QUANTITIES[name], comparisons)
        _show_summary(results)
    _write_plot(results, out / "validation.png")


def _rows(
    paths: list[Path] | None, device: Device | None, machine: str | None
) -> list[AnyMeasurement]:
    from codegen.calibration.measurements import SHIPPED, of_one_machine, read_any

    rows = [row for path in paths or SHIPPED for row in read_any(path)]
    if not (device or machine):
        return rows
    rows = of_one_machine(rows, machine, device.name if device else "")
    return rows if paths else [row for row in rows if row.machine]


def _results(
    rows: list[AnyMeasurement],
    device: Device | None,
    cross_validate: bool,
    left_out: dict[Measurement, str],
) -> dict[str, list[Comparison]]:
    from codegen.calibration import fitting, validation
    from codegen.calibration.measurements import Gemm, KernelCall, KernelRate, Operator, TimedDesign
    from codegen.calibration.scores import by_machine

    with console.progress_bar("Simulating") as progress:
        comparisons = validation.compare(rows, device, progress, left_out)
    held_out: list[Comparison] = []
    for name, group in by_machine(comparisons).items():
        # The published rates are kept out of every fit, as a check on it.
        own = [each.row for each in group if not isinstance(each.row, KernelRate)]
        machine = device or validation.machine_of(group[0].row)
        note_assumed_bfp16(own, machine)
        if cross_validate and any(map(fitting.is_timed, own)) and (device or machine.calibration):
            with console.progress_bar(f"Cross-validating {name}") as progress:
                held_out += fitting.cross_validate(own, machine, progress)
    kinds = (Gemm, KernelRate, Operator, KernelCall, Gemm, Operator, TimedDesign, TimedDesign)
    results = {
        name: [c for c in (held_out if "held" in name else comparisons) if isinstance(c.row, kind)]
        for name, kind in zip(_QUANTITIES, kinds, strict=True)
    }
    return {name: group for name, group in results.items() if group}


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
    _show(("Machine", f"Design: {quantity}", "Measured", "Predicted", "Error"), rows)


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

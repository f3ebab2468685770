"""`aiesim run` for an ONNX model: how its report is printed and saved."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aiesim_cli import console

if TYPE_CHECKING:
    from rich.console import RenderableType

    from aiesim.arrays import Array
    from codegen.models.report import LayerReport, ModelReport
    from codegen.models.running import ModelRun

_HEADER = ("Layer", "Nodes", "Bound", "MACs", "Time", "Utilization")


def run(path: Path, inputs: dict[str, Array], **options: Any) -> ModelRun:
    from codegen.design.onnx_models import require_onnx

    require_onnx(path)
    from codegen.models.running import run_model

    return run_model(path, inputs, **options)


def print_model(report: ModelReport, as_json: bool) -> None:
    if as_json:
        console.show_json(report.to_dict())
    else:
        console.show(_summary(report))


def save_model(out: Path, finished: ModelRun) -> list[Path]:
    """Writes the model's own files, and returns a folder for those of each design."""
    import yaml

    from aiesim.documents.files import write_atomically
    from aiesim.saving import save_outputs, save_report

    save_report(out, finished.report.to_dict())
    save_outputs(out, finished.outputs)
    folders = [out / f"design{index}" for index in range(len(finished.runs))]
    for folder, design in zip(folders, finished.report.designs, strict=True):
        text = yaml.safe_dump(design.to_dict(), sort_keys=False, default_flow_style=None)
        write_atomically(folder / "design.yaml", text)
    return folders


def _summary(report: ModelReport) -> RenderableType:
    from visualizations.terminal import labelled, line, paragraphs, tabulated
    from visualizations.text import duration
    from visualizations.views.tables import Table

    device, time = report.reports[0].device, duration(report.total("time_us"))
    rows = [_row(layer) for layer in report.layers]
    rows.append(
        ("Total", "", report.bound, f"{report.total('macs'):,}", time, f"{report.utilization:.1%}")
    )
    counts = Counter(node.op for node in report.untimed).most_common()
    facts = [
        ("Check", _check(report)),
        ("Accuracy", device.accuracy),
        ("Dispatch", f"{duration(report.total('dispatch_us'))} of the time, once for each design"),
        ("Untimed", ", ".join(f"{count} {op}" for op, count in counts) or "none"),
        *(("Warning", warning) for warning in report.warnings),
    ]
    headline = f"{device.name}: {time} predicted for the nodes that run on the array"
    table = tabulated(Table(_HEADER, rows, text_columns=3))
    return paragraphs([line(headline, "bold"), table, labelled(facts)])


def _row(layer: LayerReport) -> tuple[str, ...]:
    from visualizations.text import duration

    stage = layer.figures
    figures = (f"{stage.macs:,}", duration(layer.time_us), f"{stage.utilization or 0:.1%}")
    return layer.name, " ".join(layer.ops), str(stage.bound), *figures


def _check(report: ModelReport) -> str:
    if report.check is None:
        return "none: this run computed no values"
    if report.check.failure:
        return f"FAILED: {report.check.failure}"
    if not report.outputs:
        return "every layer matches NumPy"
    worst = max(report.outputs, key=lambda output: output.error or 0)
    return (
        f"every layer matches NumPy, and the outputs are within {worst.error or 0:.3%} of "
        f"onnxruntime's, where {worst.allowed:.3%} is allowed"
    )

"""`aiesim run` for an ONNX model, which is many designs: how its report is printed and saved."""

from __future__ import annotations

from collections import Counter
from importlib.util import find_spec
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aiesim.errors import RefusedError
from aiesim_cli import console

if TYPE_CHECKING:
    from rich.console import RenderableType

    from aiesim.arrays import Array
    from codegen.frontends.onnx.report import LayerReport, ModelReport
    from codegen.frontends.onnx.running import ModelRun

_HEADER = ("Layer", "Nodes", "Bound", "Design", "BxMxNxK", "Time", "Utilization")


def run(path: Path, inputs: dict[str, Array], **options: Any) -> ModelRun:
    if find_spec("onnx") is None:
        raise RefusedError(f"{path}: running ONNX needs an extra: pip install 'aiesim[onnx]'")
    from codegen.frontends.onnx.running import run_model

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

    device, time = report.layers[0].report.device, duration(report.total("time_us"))
    rows = [_row(report, layer) for layer in report.layers]
    rows.append(("Total", "", report.bound, "", "", time, f"{report.utilization:.1%}"))
    counts = Counter(node.op for node in report.untimed).most_common()
    facts = [
        ("Check", _check(report)),
        ("Accuracy", device.accuracy),
        ("Dispatch", f"{duration(report.total('dispatch_us'))} of the time, once for each layer"),
        ("Untimed", ", ".join(f"{count} {op}" for op, count in counts) or "none"),
        *(("Warning", warning) for warning in report.warnings),
    ]
    headline = f"{device.name}: {time} predicted for the layers that run on the array"
    table = tabulated(Table(_HEADER, rows, text_columns=3))
    return paragraphs([line(headline, "bold"), table, labelled(facts)])


def _row(model: ModelReport, layer: LayerReport) -> tuple[str, ...]:
    from visualizations.text import duration

    sizes, report = model.designs[layer.design].workload().sizes, layer.report
    batch = prod(size for dim, size in sizes.items() if dim not in ("m", "n", "k"))
    shape = "x".join(map(str, (batch, *(sizes.get(dim, 1) for dim in "mnk"))))
    figures = (duration(report.time_us), f"{report.utilization:.1%}")
    return layer.name, " ".join(layer.ops), report.bound, str(layer.design), shape, *figures


def _check(report: ModelReport) -> str:
    if report.check is None:
        return "none: this run computed no values"
    if report.check.failure:
        return f"FAILED: {report.check.failure}"
    return f"every layer matches NumPy; the largest error is {report.check.max_abs_error:.3g}"

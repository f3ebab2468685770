"""`aiesim run` for an ONNX model: how its report is printed and saved."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from aiesim_cli import console

if TYPE_CHECKING:
    from aiesim.arrays import Array
    from codegen.models.running import ModelRun


def run(path: Path, inputs: dict[str, Array], **options: Any) -> ModelRun:
    from codegen.models.optional import run_onnx

    with console.progress_by_phase() as progress:
        return run_onnx(path, inputs, progress=progress, **options)


def print_model(report: dict[str, Any], as_json: bool) -> None:
    if as_json:
        console.show_json(report)
    else:
        from visualizations.model import model_summary

        console.show(model_summary(report))


def save_model(
    out: Path, name: str, report: dict[str, Any], outputs: dict[str, Array]
) -> list[Path]:
    """Writes the model's own files, and returns a folder for those of each design."""
    import yaml

    from aiesim.documents.files import write_atomically
    from aiesim.saving import save_outputs, save_report
    from visualizations.page.model import model_html

    save_report(out, report)
    save_outputs(out, outputs)
    write_atomically(out / "report.html", model_html(report, name))
    folders = [out / f"design{index}" for index in range(len(report["designs"]))]
    for folder, design in zip(folders, report["designs"], strict=True):
        text = yaml.safe_dump(design, sort_keys=False, default_flow_style=None)
        write_atomically(folder / "design.yaml", text)
    return folders

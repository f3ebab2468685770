"""`aiesim compare`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from aiesim.errors import RefusedError
from aiesim_cli import console

if TYPE_CHECKING:
    from aiesim.report.model import Report

MAX_REPORT_BYTES = 1 << 28


def compare(
    a: Annotated[Path, typer.Argument(metavar="A", help="A report.json, or a run's --out folder.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="Another.")],
) -> None:
    """Set two runs side by side."""
    from visualizations.comparison import comparison
    from visualizations.model import model_comparison

    (first, second), names = map(_stored, (a, b)), (str(a), str(b))
    if _is_model(first) and _is_model(second):
        try:
            console.show(model_comparison(first, second, names))
        except (LookupError, TypeError, ValueError, ZeroDivisionError, AttributeError) as error:
            raise RefusedError(
                f"{a} or {b}: is not the whole report of a model: {error!r}"
            ) from None
    else:
        console.show(comparison(_report(first, a), _report(second, b), names))


def _file(path: Path) -> Path:
    return path / "report.json" if path.is_dir() else path


def _stored(path: Path) -> Any:
    from aiesim.documents.files import read_text

    try:
        return json.loads(read_text(_file(path), MAX_REPORT_BYTES))
    except (ValueError, RecursionError) as error:
        raise RefusedError(
            f"{_file(path)}: is not JSON ({error}); "
            "give the report.json that `aiesim run --out` writes"
        ) from None


def _is_model(stored: Any) -> bool:
    return isinstance(stored, dict) and stored.get("kind") == "model"


def _report(stored: Any, path: Path) -> Report:
    """Beside a design, a model stands as its own design, if that one's time is the whole time."""
    from aiesim.report.model import Report

    file = _file(path)
    if isinstance(stored, dict) and stored.get("kind") == "llm":
        raise RefusedError(
            f"{file}: is of a language model, which is two programs; give the folder of one, "
            f"{file.parent / 'prefill'} or {file.parent / 'decode'}"
        )
    if _is_model(stored):
        folder = file.parent / "design0"
        report = _report(_stored(folder), folder) if folder.is_dir() else None
        if report is None or report.time_us != stored.get("time_us"):
            raise RefusedError(
                f"{file}: is of a model that has several designs, or has lost their folders; "
                "compare it with another model, or give the folder of one, such as design0"
            )
        return report
    try:
        return Report.from_dict(stored)
    except RefusedError as error:
        raise RefusedError(f"{file}: {error}") from None

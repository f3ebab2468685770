"""`aiesim compare`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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

    console.show(comparison(_load(a), _load(b), (str(a), str(b))))


def _load(path: Path) -> Report:
    from aiesim.documents.files import read_text
    from aiesim.report.model import Report

    file = path / "report.json" if path.is_dir() else path
    text = read_text(file, MAX_REPORT_BYTES)
    try:
        stored = json.loads(text)
        if isinstance(stored, dict) and stored.get("kind") == "model":
            raise RefusedError("is of a whole ONNX model; give a layer's folder, such as design0")
        return Report.from_dict(stored)
    except (ValueError, RecursionError) as error:
        raise RefusedError(
            f"{file}: is not JSON ({error}); give the report.json that `aiesim run --out` writes"
        ) from None
    except RefusedError as error:
        raise RefusedError(f"{file}: {error}") from None

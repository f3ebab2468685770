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
            return _of_model(stored, file.parent)
        return Report.from_dict(stored)
    except (ValueError, RecursionError) as error:
        raise RefusedError(
            f"{file}: is not JSON ({error}); give the report.json that `aiesim run --out` writes"
        ) from None
    except RefusedError as error:
        raise RefusedError(f"{file}: {error}") from None


def _of_model(stored: dict[str, object], folder: Path) -> Report:
    """A model's layers are the stages of its design, whose report lies in a folder beside it."""
    designs = stored.get("designs")
    if not (isinstance(designs, list) and len(designs) == 1 and (folder / "design0").is_dir()):
        raise RefusedError(
            "is of a model that has several designs, or has lost their folders; "
            "give the folder of one, such as design0"
        )
    return _load(folder / "design0")

"""From a file, an example's name or plain data to a Design."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from aiesim.documents.model import Document
from aiesim.documents.reading import read_document
from aiesim.errors import RefusedError
from codegen.design.examples import find_file
from codegen.design.model import Design, build_design


def load_design(
    source: str | os.PathLike[str] | Mapping[str, Any],
    overrides: Mapping[str, object] | None = None,
) -> Design:
    """Load a design file, a shipped example by its name, or a dict with a design's keys.

    `overrides` replace values by dotted key, as in `{"schedule.tile.m": 32}`.
    """
    if isinstance(source, Mapping):
        return build_design(Document(source, ""), Path(), overrides or {})
    if not isinstance(source, str | os.PathLike):
        kind = type(source).__name__
        raise RefusedError(f"a design is a file, an example's name or a dict, not a {kind}")
    path = find_file(source)
    return build_design(read_document(path), path.parent, overrides or {})

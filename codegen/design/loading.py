"""From a file, an example's name or plain data to a Design."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from aiesim.documents.files import read_text
from aiesim.documents.model import Document
from aiesim.documents.reading import MAX_BYTES, parse_document
from aiesim.errors import RefusedError
from aiesim.mlir.text import MAX_CHARACTERS, is_mlir_aie
from codegen.design.examples import ONNX_SUFFIXES, find_file
from codegen.design.model import Design, build_design, chosen_device, translated_design
from codegen.design.onnx_models import load_onnx

_MLIR_LINE = re.compile(
    r'^[ \t]*(module\b[^:\n]*\{|"?(builtin\.module|func\.func|aie\.device)\b)', re.MULTILINE
)


def load_design(
    source: str | os.PathLike[str] | Mapping[str, Any],
    overrides: Mapping[str, object] | None = None,
) -> Design:
    """Load a design file, a linalg file, an ONNX model, an example by name, or a dict.

    `overrides` replace values by dotted key, as in `{"schedule.tile.m": 32}`. For a linalg file
    with several functions, the key `function` chooses one. A model takes the keys `dtype` and
    `shapes`, such as `{"dtype": "bf16", "shapes": {"x": (1, 128)}}`.
    """
    if isinstance(source, Mapping):
        return build_design(Document(source, ""), Path(), overrides or {})
    if not isinstance(source, str | os.PathLike):
        kind = type(source).__name__
        raise RefusedError(f"a design is a file, an example's name or a dict, not a {kind}")
    path = find_file(source)
    if path.suffix.lower() == ".mlir":
        return _load_linalg(path, dict(overrides or {}))
    if path.suffix.lower() in ONNX_SUFFIXES:
        return load_onnx(path, dict(overrides or {}))
    return _load_yaml(path, overrides or {})


def _load_yaml(path: Path, overrides: Mapping[str, object]) -> Design:
    text = read_text(path, MAX_BYTES)
    try:
        return build_design(parse_document(text, str(path)), path.parent, overrides)
    except RefusedError:
        if _MLIR_LINE.search(text):
            raise RefusedError(
                f"{path}: looks like MLIR, but was read as a YAML design; "
                "give it a name that ends in .mlir"
            ) from None
        raise


def _load_linalg(path: Path, overrides: dict[str, object]) -> Design:
    text = read_text(path, MAX_CHARACTERS)
    if is_mlir_aie(text):
        raise RefusedError(f"{path}: is a finished MLIR-AIE program; only `aiesim run` takes it")
    from codegen.frontends.linalg.translation import translate  # xDSL is slow to import

    translation = translate(
        text, str(path), chosen_device(overrides), overrides.pop("function", None)
    )
    return translated_design(translation, str(path), overrides)

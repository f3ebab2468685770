"""Opens a command's FILE with the loader for its kind."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aiesim.errors import RefusedError
from aiesim_cli import options

if TYPE_CHECKING:
    from aiesim.program.model import Program
    from codegen.design.model import Design


def open_design(
    file: str | Path,
    settings: Iterable[str] | None = None,
    device: str | None = None,
    shapes: Iterable[str] | None = None,
    dtype: str | None = None,
    schedule: Path | None = None,
) -> Design:
    """Loads a design or an example, changed as the options of the same names say."""
    from codegen.design.examples import ONNX_SUFFIXES, find_file
    from codegen.design.loading import load_design
    from codegen.design.onnx_models import check_overrides

    changes, path = options.overrides(settings, device, schedule), find_file(file)
    options.refuse_dtype_unless_model(dtype, path)
    if path.suffix.lower() in ONNX_SUFFIXES:  # its sizes decide how it is translated
        check_overrides(changes)
        return load_design(file, {"shapes": options.shapes(shapes), "dtype": dtype, **changes})
    return load_design(file, changes).with_shapes(options.shapes(shapes))


def mlir_aie_text(path: Path) -> str | None:
    """Gives the file's text, if it is a finished program and not something to generate one from."""
    from aiesim.documents.files import read_text
    from aiesim.mlir.text import MAX_CHARACTERS, is_mlir_aie

    if path.suffix.lower() != ".mlir":
        return None
    text = read_text(path, MAX_CHARACTERS)
    return text if is_mlir_aie(text) else None


def open_program(
    path: Path,
    text: str,
    settings: Iterable[str] | None,
    device: str | None,
    shapes: Iterable[str] | None,
    **parse_options: Any,
) -> Program:
    from aiesim.mlir.parsing import parse_program
    from aiesim.mlir.stock_options import StockOptions

    if shapes:
        raise RefusedError(f"{path} is a finished program, whose shapes --shape cannot change")
    stock = StockOptions.from_settings(options.overrides(settings))
    return parse_program(text, source=str(path), device=device, stock=stock, **parse_options)

"""The shipped examples: `configs/` in a checkout, which a wheel carries as `codegen/examples/`."""

from __future__ import annotations

import os
from pathlib import Path

from aiesim.documents.model import suggestion
from aiesim.errors import RefusedError

ONNX_SUFFIXES = (".onnx", ".onnxtxt")

_PACKAGE = Path(__file__).parent.parent
_SUFFIXES = (".yaml", ".mlir", *ONNX_SUFFIXES)
_IRON = (
    "is Python, which aiesim does not run. If it is an IRON design, save the MLIR that it makes, "
    "and run that with its C++ kernels: `aiesim run design.mlir --kernel kernel.cc`. The text is "
    "`design.as_mlir(...)` for an @iron.jit design and `str(program.resolve_program())` for a "
    "Program, and mlir-aie's examples print it with `--dev npu2 --emit-mlir`"
)
_KERNEL = "is a C++ kernel; run the design that calls it: `aiesim run design.mlir --kernel FILE`"
_CHECKPOINT = (
    "holds a model's weights, and not its graph; export the model to ONNX, or give a language "
    "model's folder to `aiesim llm`"
)
_OTHER_FILES = {
    ".py": _IRON,
    **dict.fromkeys((".cc", ".cpp"), _KERNEL),
    **dict.fromkeys((".pt", ".pth", ".safetensors", ".gguf"), _CHECKPOINT),
}


def examples() -> dict[str, Path]:
    """Gives each example's file, by its name."""
    in_wheel = _PACKAGE / "examples"
    folder = in_wheel if in_wheel.is_dir() else _PACKAGE.parent / "configs"
    return {path.stem: path for path in sorted(folder.iterdir()) if path.suffix in _SUFFIXES}


def find_file(reference: str | os.PathLike[str]) -> Path:
    """Gives the file at this path, or else the example of this name."""
    path = Path(os.path.expanduser(reference))  # noqa: PTH111 - Path's raises on an unknown user
    if os.path.exists(path) and not path.is_dir():  # noqa: PTH110 - Path's raises on a long name
        if advice := _OTHER_FILES.get(path.suffix.lower()):
            raise RefusedError(f"{path}: {advice}")
        return path
    shipped = examples()
    if len(path.parts) == 1 and path.name.lower() in shipped:
        return shipped[path.name.lower()]
    if os.path.isfile(path / "config.json"):  # noqa: PTH113
        raise RefusedError(f"{path}: is a folder; if it is a language model's, use `aiesim llm`")
    if os.path.isdir(path):  # noqa: PTH112
        raise RefusedError(f"{path}: is a folder; give a file or the name of an example")
    if len(path.parts) > 1 or (path.suffix and path.stem not in shipped):
        raise RefusedError(f"{path}: no such file")
    raise RefusedError(f"{path}: no such file or example; {suggestion(path.stem, shipped)}")

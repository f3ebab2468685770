"""Arguments and options that several commands take, and how their text is read."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aiesim.errors import RefusedError

if TYPE_CHECKING:
    from aiesim.arrays import Array

DesignFile = Annotated[
    str,
    typer.Argument(
        metavar="FILE", help="A design, an example's name, a linalg file or an ONNX model."
    ),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key, as in schedule.tile.m=32."),
]
ScheduleFile = Annotated[
    Path | None,
    typer.Option(
        "--schedule", metavar="FILE", help="Use the schedule of this design, as `tune -o` wrote it."
    ),
]
Shapes = Annotated[
    list[str] | None,
    typer.Option("--shape", metavar="NAME=2x3", help="Give the shape of an input with open sizes."),
]
DeviceName = Annotated[
    str | None,
    typer.Option("--device", metavar="DEVICE", help="Use this built-in device or device file."),
]
FloatType = Annotated[
    str | None,
    typer.Option("--dtype", metavar="TYPE", help="Run an ONNX model's floats in bf16, f16 or f32."),
]
Machine = Annotated[
    str | None,
    typer.Option("--machine", metavar="NAME", help="Use only the rows of this machine."),
]
Expected = Annotated[
    list[str] | None,
    typer.Option("--expect", metavar="NAME=FILE", help="Check an output against this array."),
]
Rtol = Annotated[
    float | None,
    typer.Option("--rtol", metavar="X", help="Relative tolerance of --expect for floats."),
]
Atol = Annotated[
    float | None,
    typer.Option("--atol", metavar="X", help="Absolute tolerance of --expect for floats."),
]
SequenceName = Annotated[
    str | None,
    typer.Option("--sequence", metavar="NAME", help="Start this sequence of an MLIR-AIE file."),
]
Arguments = Annotated[
    list[str] | None,
    typer.Option("--arg", metavar="NAME=VALUE", help="Give a scalar argument of that sequence."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]


def pairs(option: str, example: str, items: Iterable[str] | None) -> dict[str, str]:
    """Gives the values of a repeated `NAME=text` option, by name."""
    texts: dict[str, str] = {}
    for item in items or ():
        name, equals, text = (part.strip() for part in item.partition("="))
        if not (name and equals and text):
            raise RefusedError(f"{option} {item}: write a name and a value, as in {example}")
        if texts.setdefault(name, text) != text:
            raise RefusedError(f"{option} {name} is given twice, as {texts[name]} and as {text}")
    return texts


def overrides(
    settings: Iterable[str] | None, device: str | None = None, schedule: Path | None = None
) -> dict[str, object]:
    """Gives what --device, --schedule and --set change. Values are read as in a design."""
    from aiesim.documents.reading import parse_document

    changes: dict[str, object] = {} if device is None else {"device": device}
    if schedule is not None:
        from codegen.design.loading import load_design

        changes["schedule"] = load_design(schedule).to_dict()["schedule"]
    for key, text in pairs("--set", "schedule.tile.m=32", settings).items():
        if key in changes:
            raise RefusedError(f"--{key} and --set {key}= both name the {key}; give one of them")
        changes[key] = parse_document(text, f"--set {key}").data
    return changes


def shapes(items: Iterable[str] | None) -> dict[str, tuple[int, ...]]:
    texts = pairs("--shape", "A=64x32", items)
    for name, text in texts.items():
        if not re.fullmatch(r"\d{1,18}(\s*[xX,]\s*\d{1,18})*", text):
            raise RefusedError(f"--shape {name}={text}: write sizes with x between, as in A=64x32")
    return {name: tuple(map(int, re.findall(r"\d+", text))) for name, text in texts.items()}


def arrays(option: str, items: Iterable[str] | None) -> dict[str, Array]:
    """Gives the arrays in the files of a repeated `NAME=FILE` option."""
    from aiesim.arrays import load_array

    return {name: load_array(file) for name, file in pairs(option, "A=a.npy", items).items()}


def arguments(items: Iterable[str] | None) -> dict[str, float | Array]:
    """Gives the values of --arg: numbers, written as in a design, and arrays in files."""
    from aiesim.arrays import load_array
    from aiesim.documents.reading import parse_document

    def value(name: str, text: str) -> float | Array:
        if ".npy" in text or ".safetensors" in text:
            return load_array(text)
        number = parse_document(text, f"--arg {name}").data
        if not isinstance(number, int | float):
            raise RefusedError(f"--arg {name}={text}: give a number, true, false or a .npy file")
        return number

    return {name: value(name, text) for name, text in pairs("--arg", "n=8", items).items()}


def is_same_file(first: str | Path, second: str | Path) -> bool:
    try:
        return Path(first).samefile(second)
    except OSError:
        return False


def refuse_dtype_unless_model(dtype: str | None, path: Path) -> None:
    from codegen.design.examples import ONNX_SUFFIXES

    if dtype is not None and path.suffix.lower() not in ONNX_SUFFIXES:
        raise RefusedError(f"--dtype is for ONNX models; {path} states its own types")


def refuse_file_as_folder(out: Path | None) -> None:
    if out is not None and out.exists() and not out.is_dir():
        raise RefusedError(f"--out {out}: is a file; give a folder")


def refuse_overwriting(source: str | Path, output: Path | None) -> None:
    if output is not None and is_same_file(source, output):
        raise RefusedError(f"{output} is the input, and would be lost; write to another file")

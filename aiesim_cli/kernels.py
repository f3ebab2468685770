"""The options that name a user's C++ kernels, and how their text is read."""

from __future__ import annotations

import os
import shlex
from typing import Annotated

import typer

from aiesim.cpp.source import KernelFile
from aiesim.errors import RefusedError
from aiesim_cli import options

Files = Annotated[
    list[str] | None,
    typer.Option(
        "--kernel",
        metavar="FILE",
        help="Compile this C++ for an MLIR-AIE file's kernels. 'k.cc -DN=8' gives it own flags.",
    ),
]
Flags = Annotated[
    list[str] | None,
    typer.Option("--kernel-flag", metavar="FLAG", help="Pass this to the compiler for every file."),
]
Cycles = Annotated[
    list[str] | None,
    typer.Option(
        "--kernel-cycles", metavar="NAME=N", help="Use a C++ function's measured cycles per call."
    ),
]


def kernel_files(
    files: list[str] | None, flags: list[str] | None, cycles: list[str] | None
) -> list[KernelFile]:
    if not files and (flags or cycles):
        option = "--kernel-flag" if flags else "--kernel-cycles"
        raise RefusedError(f"{option} needs a C++ file; name one with --kernel")
    measured = {}
    for name, text in options.pairs("--kernel-cycles", "matmul=1881", cycles).items():
        if not (text.isascii() and text.isdigit() and len(text) < 19):
            raise RefusedError(f"--kernel-cycles {name}={text}: give a whole number of cycles")
        measured[name] = int(text)
    named = map(_path_and_flags, dict.fromkeys(files or ()))
    return [KernelFile(path, (*(flags or ()), *own), measured) for path, own in named]


def _path_and_flags(text: str) -> tuple[str, list[str]]:
    """A path may hold " -" too, so the longest beginning that names a file is the path."""
    ends = [at for at in range(len(text)) if text.startswith(" -", at)] + [len(text)]
    end = next((at for at in reversed(ends) if os.path.isfile(text[:at].rstrip())), ends[0])  # noqa: PTH113
    try:
        return text[:end].rstrip(), shlex.split(text[end:])
    except ValueError as error:
        raise RefusedError(f"--kernel {text}: {str(error).lower()} in its flags") from None

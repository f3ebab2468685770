"""Gives a program the names that C++, the linker and Make can take."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

from aiesim.mlir.printing import print_program
from aiesim.mlir.spelling import Names, attributes
from aiesim.program.code import BufferRef, Call
from aiesim.program.fabric import Buffer
from aiesim.program.kernels import External, Kernel
from aiesim.program.labels import StageLabels
from aiesim.program.model import Program, Stage

_SYMBOL = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_MOST_CHARACTERS = 60  # a stage's name becomes part of several file names


def identifier(name: str) -> str:
    """ASCII letters, digits and single underscores, beginning with a letter."""
    plain = "_".join(re.findall(r"[A-Za-z0-9]+", name))[:_MOST_CHARACTERS].rstrip("_")
    return plain if plain[:1].isalpha() else f"x{plain}"


def with_symbols(program: Program) -> tuple[Program, dict[str, Kernel]]:
    """The program, with a C symbol for each distinct kernel of all its stages, and those kernels.

    A symbol ends in `_kernel`, so that it is no keyword and no name of AMD's headers. A buffer is
    a symbol too, in each core's linker script.
    """
    names = dict.fromkeys(buffer.name for stage in program.stages for buffer in stage.buffers)
    symbol_names, stage_names = Names({*names, *(t.name for t in program.tensors)}), Names()
    buffers = {n: symbol_names.fresh(identifier(n)) for n in names if not _SYMBOL.fullmatch(n)}
    symbols: dict[Kernel, str] = {}

    def renamed(stage: Stage) -> Stage:
        own = {}
        for kernel in stage.kernels:
            assert isinstance(kernel, Kernel)
            if kernel not in symbols:
                symbols[kernel] = symbol_names.fresh(f"{identifier(kernel.name)}_kernel")
            own[kernel.name] = symbols[kernel]
        # File names that differ only in case are one on some file systems.
        name = stage_names.fresh(identifier(stage.name).lower())
        linkable: Stage = _renamed(stage, own, buffers)
        return replace(linkable, name=name)

    program = with_stages(program, renamed)
    return program, {name: replace(k, name=name) for k, name in symbols.items()}


def text_with_declarations(program: Program, link_with: str) -> str:
    """The program's MLIR, in which each kernel is a declaration of a function in an object file."""

    def declared(stage: Stage) -> Stage:
        return replace(stage, kernels=tuple(External(k.name, print, 0) for k in stage.kernels))

    text = print_program(with_stages(program, declared))
    attribute = attributes({"link_with": link_with})
    return re.sub(r"(?m)^ *func\.func private @\w+\(.*\)$", rf"\g<0> attributes{attribute}", text)


def with_stages(program: Program, change: Callable[[Stage], Stage]) -> Program:
    steps = (change(step) if isinstance(step, Stage) else step for step in program.steps)
    return replace(program, steps=tuple(steps))


def _renamed(part: Any, kernels: Mapping[str, str], buffers: Mapping[str, str]) -> Any:
    """Any part of a stage, with new names for the kernels and buffers that it refers to."""
    if type(part) is tuple:
        return tuple(_renamed(each, kernels, buffers) for each in part)
    if not is_dataclass(part) or isinstance(part, type | StageLabels):
        return part
    if isinstance(part, Kernel):
        return replace(part, name=kernels[part.name])
    values = {
        each.name: _renamed(getattr(part, each.name), kernels, buffers) for each in fields(part)
    }
    if isinstance(part, Call):
        values["kernel"] = kernels[part.kernel]
    if isinstance(part, Buffer) and part.name in buffers:
        values["allocation"] = part.allocation or part.name  # which is what the report shows
    key = "name" if isinstance(part, Buffer | BufferRef) else "buffer"
    if values.get(key) in buffers:
        values[key] = buffers[values[key]]
    return replace(part, **values)

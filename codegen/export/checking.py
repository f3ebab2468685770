"""Runs an exported program, which its owner may have edited, under its design's own check."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from aiesim.arrays import Array
from aiesim.errors import RefusedError
from aiesim.program.model import Program
from codegen.design.loading import load_design
from codegen.export.linkage import buffer_symbols, with_buffers_renamed
from codegen.pipeline import compile_design
from codegen.running import Run, run_compiled


def run_exported(
    design_file: Path, program: Program, inputs: Mapping[str, Array], **options: Any
) -> Run:
    advice = f"or delete the first line of {program.source} to run it unchecked"
    if not design_file.is_file():
        raise RefusedError(f"there is no {design_file} to check against; put it back, {advice}")
    design = load_design(design_file)
    compiled = compile_design(design)
    if program.tensors != compiled.program.tensors:
        raise RefusedError(
            f"{design_file} has other tensors than {program.source}; export it again, {advice}"
        )
    program = with_buffers_renamed(
        program, {symbol: name for name, symbol in buffer_symbols(compiled.program).items()}
    )
    if _buffers(program) != _buffers(compiled.program):  # a temporary may lie elsewhere now
        outputs = (each for each in compiled.results if each.tensor.name in design.spec.outputs)
        compiled = replace(compiled, results=tuple(outputs))
    design = design.with_shapes({name: array.shape for name, array in inputs.items()})
    # Edited kernels may round otherwise, so the generator's own cannot stand in for them.
    compiled = replace(compiled, program=program, without_streaming=None)
    return run_compiled(design, compiled, inputs, **options)


def _buffers(program: Program) -> list[set[tuple[str, tuple[int, ...]]]]:
    """Lists the mem tiles' buffers, which hold the temporaries that stay on the chip."""
    return [
        {
            (each.name, each.shape)
            for each in stage.buffers
            if program.device.kind(each.tile) == "mem"
        }
        for stage in program.stages
    ]

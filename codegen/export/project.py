"""`export_design`: a design in, and the files of a project out."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import jinja2
import yaml

from aiesim.cpp.printing import print_kernels
from aiesim.device.loading import load_device
from aiesim.device.model import Device
from aiesim.errors import RefusedError
from aiesim.mlir.spelling import RELEASE
from aiesim.program.model import Program
from aiesim.simulation import simulate
from codegen.compiled import Compiled
from codegen.design.model import Design, require_design
from codegen.export import margins
from codegen.export.dispatch import Dispatch, host_steps, obstacle_to_fusing
from codegen.export.folder import write_project
from codegen.export.host_files import host_check, host_file
from codegen.export.linkage import pointer_names, text_with_declarations, with_symbols
from codegen.export.marker import CHECK_COMMENT, DESIGN_FILE
from codegen.pipeline import compile_design

_TEMPLATES = Path(__file__).with_name("templates")
_PEANO_TARGETS = {"npu1": "aie2", "npu2": "aie2p"}

_Notes = tuple[str, ...]


@dataclass(frozen=True)
class Project:
    files: dict[str, bytes] = field(repr=False)
    predicted_us: float
    notes: tuple[str, ...]  # where the export departs from the design that was given


def export_design(
    design: Design, folder: str | os.PathLike[str], *, force: bool = False
) -> Project:
    """Writes a project that builds and runs the design on a Ryzen AI laptop.

    A file that is not as an export left it is overwritten only with `force`.
    """
    require_design(design)
    project = make_project(design)
    write_project(Path(folder), project.files, force)
    return project


def make_project(design: Design) -> Project:
    _require_real_chip(design.device)
    design, compiled, program, notes = _fitted(design, design.warnings)
    program, kernels = with_symbols(program)
    steps = host_steps(program, fused=design.schedule.switch == "fused")
    report = simulate(program, timing_only=True).report
    if report.toolchain:
        raise RefusedError(f"AMD's compiler would refuse this program: {report.toolchain[0]}")
    stack, code = margins.stack_usage(program), margins.program_memory_usage(program)
    if code.room < margins.MARGIN * code.need:
        notes += (
            f"A core's code is estimated at {code.need:,} B of its {code.room:,} B, which is over "
            "half, so it may fail to link.",
        )

    check, pointers = host_check(design, compiled), pointer_names(program)
    if check.weak:
        names = ", ".join(check.weak)
        notes += (f"run.py's check of {names} is weak: rounding alone could change most of it.",)
    dispatches = [step for step in steps if isinstance(step, Dispatch)]
    facts = {
        "device": program.device,
        "release": RELEASE,
        "target": _PEANO_TARGETS[program.device.mlir_name],
        "binaries": {each.binary: each for each in dispatches}.values(),
        "sequences": {each.instructions: each for each in dispatches if not each.fused}.values(),
        "dispatches": len(dispatches),
        "tensors": [t for t in program.tensors if t.kind != "scratch"],
        "constants": design.constants,
        "notes": notes,
        "predicted_us": report.time_us,
        "margin": margins.MARGIN,
        "stack": stack,
        "code": code,
    }
    texts = {
        "README.md": _render("README.md.jinja", facts),
        "Makefile": _render("Makefile.jinja", facts),
        "design.mlir": f"{CHECK_COMMENT}\n{text_with_declarations(program, pointers, 'kernels.o')}",
        "kernels.cc": print_kernels(program.device, kernels, pointers),
        "run.py": (_TEMPLATES / "run.py").read_text(),
        "host.json": host_file(design, program, steps, report.time_us, check.weak),
        DESIGN_FILE: yaml.safe_dump(design.to_dict(), sort_keys=False, default_flow_style=None),
    }
    files = {name: text.encode() for name, text in texts.items()}
    return Project(files | {"check.npz": check.content}, report.time_us, notes)


def _fitted(design: Design, notes: _Notes) -> tuple[Design, Compiled, Program, _Notes]:
    """Changes a design until it can be dispatched and linked, with room for its kernels."""
    compiled = compile_design(design)
    if changes := _changes_for_dispatch(design, compiled.program):
        reason = obstacle_to_fusing(compiled.program) or f"the switch is {design.schedule.switch}"
        note = f"Each stage is a dispatch of its own, and leaves its result in DRAM: {reason}."
        return _fitted(design.with_overrides(changes), (*notes, note))
    try:
        return design, compiled, margins.with_room_for_kernels(compiled.program), notes
    except margins.NoRoomError as error:  # the generator may find smaller tiles if it knows
        roomier = design.with_overrides({"device.core.stack_bytes": error.room})
        if error.room <= design.device.core.stack_bytes or not _compiles(roomier):
            raise
        note = f"The design was generated with {error.room:,} B of each core kept for its kernels."
        return _fitted(roomier, (*notes, note))


def _changes_for_dispatch(design: Design, program: Program) -> dict[str, object]:
    """Nothing says that a mem tile keeps its bytes from one xclbin's dispatch to another's."""
    schedule = design.schedule
    is_fused = schedule.switch == "fused"
    if len(program.stages) < 2 or (is_fused and not obstacle_to_fusing(program)):
        return {}
    changes: dict[str, object] = {"schedule.switch": "xclbin"} if is_fused else {}
    if schedule.on_chip is not False:
        changes["schedule.on_chip"] = False
    wishes = (name for name, own in schedule.stages.items() if own.on_chip)
    return changes | {f"schedule.stages.{name}.on_chip": False for name in wishes}


def _compiles(design: Design) -> bool:
    try:
        compile_design(design)
    except RefusedError:
        return False
    return True


def _require_real_chip(device: Device) -> None:
    """A device may have a machine's own clock and timing, and may use fewer columns."""
    if device.mlir_name not in _PEANO_TARGETS:
        raise RefusedError(
            f"{device.name} is not a Ryzen AI device, and an export builds only for npu1 and npu2; "
            "choose one with --device"
        )
    chip = load_device(device.mlir_name)
    core = replace(device.core, stack_bytes=chip.core.stack_bytes)
    differs = {
        "columns": device.columns > chip.columns,
        "core": core != chip.core,
        **{
            part: getattr(device, part) != getattr(chip, part)
            for part in ("core_rows", "mem_rows", "core_tile", "mem_tile", "shim_tile")
        },
    }
    if invented := [part for part, differ in differs.items() if differ]:
        raise RefusedError(
            f"{device.name} differs from the real {chip.name} in {', '.join(invented)}, so no chip "
            f"could run its export; use --device {chip.name}"
        )


def _render(template: str, facts: Mapping[str, object]) -> str:
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters["sentence"] = _markdown_sentence
    return environment.from_string((_TEMPLATES / template).read_text()).render(facts)


def _markdown_sentence(note: str) -> str:
    """A note may quote the names in a model, which must not become links or markup."""
    line = " ".join(note.split()).removesuffix(".")
    return re.sub(r"[\\`*<\[&]", r"\\\g<0>", line) + "."

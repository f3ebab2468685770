"""`export_design`: a design in, and the files of a project out."""

from __future__ import annotations

import io
import json
import os
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import jinja2
import numpy as np
import yaml

from aiesim.arrays import Array, numpy_dtype
from aiesim.cpp.printing import print_kernels
from aiesim.device.loading import chip_of, load_device
from aiesim.device.model import Device
from aiesim.errors import RefusedError
from aiesim.mlir.spelling import RELEASE
from aiesim.program.model import DramTensor, HostCopy, Program
from aiesim.simulation import simulate
from codegen.compiled import Compiled
from codegen.design.model import Design
from codegen.export import margins
from codegen.export.dispatch import Dispatch, host_steps, obstacle_to_fusing
from codegen.export.folder import write_project
from codegen.export.linkage import text_with_declarations, with_symbols
from codegen.export.marker import CHECK_COMMENT, DESIGN_FILE
from codegen.pipeline import compile_design
from codegen.reference.check import expected_outputs
from codegen.running import _complete_inputs as complete_inputs

_TEMPLATES = Path(__file__).with_name("templates")
_PEANO_TARGETS = {"npu1": "aie2", "npu2": "aie2p"}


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
    project = make_project(design)
    write_project(Path(folder), project.files, force)
    return project


def make_project(design: Design, notes: tuple[str, ...] = ()) -> Project:
    _require_real_chip(design.device)
    compiled = compile_design(design)
    if changes := _changes_for_dispatch(design, compiled.program):
        reason = obstacle_to_fusing(compiled.program) or f"the switch is {design.schedule.switch}"
        note = f"Each stage is a dispatch of its own, and leaves its result in DRAM: {reason}."
        return make_project(design.with_overrides(changes), (*notes, note))
    try:
        program = margins.with_room_for_kernels(compiled.program)
    except margins.NoRoomError as error:  # the generator may find smaller tiles if it knows
        roomier = design.with_overrides({"device.core.stack_bytes": error.room})
        if error.room <= design.device.core.stack_bytes or not _compiles(roomier):
            raise
        note = f"The design was generated with {error.room:,} B of each core kept for its kernels."
        return make_project(roomier, (*notes, note))
    program, kernels = with_symbols(program)
    steps = host_steps(program, fused=design.schedule.switch == "fused")
    report = simulate(program, timing_only=True).report
    if report.toolchain:
        raise RefusedError(f"AMD's compiler would refuse this program: {report.toolchain[0]}")

    dispatches = [step for step in steps if isinstance(step, Dispatch)]
    facts = {
        "device": program.device,
        "release": RELEASE,
        "target": _PEANO_TARGETS[program.device.mlir_name],
        "binaries": {each.binary: each for each in dispatches}.values(),
        "sequences": {each.instructions: each for each in dispatches if not each.fused}.values(),
        "dispatches": len(dispatches),
        "notes": notes,
        "predicted_us": report.time_us,
        "margin": margins.MARGIN,
        "stack": margins.stack_usage(program),
        "code": margins.program_memory_usage(program),
    }
    texts = {
        "README.md": _render("README.md.jinja", facts),
        "Makefile": _render("Makefile.jinja", facts),
        "design.mlir": f"{CHECK_COMMENT}\n{text_with_declarations(program, 'kernels.o')}",
        "kernels.cc": print_kernels(program.device, kernels),
        "run.py": (_TEMPLATES / "run.py").read_text(),
        "host.json": _host_file(program, steps, report.time_us),
        DESIGN_FILE: yaml.safe_dump(design.to_dict(), sort_keys=False, default_flow_style=None),
    }
    files = {name: text.encode() for name, text in texts.items()}
    return Project(files | {"check.npz": _check_file(design, compiled)}, report.time_us, notes)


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
    chip = load_device(chip_of(device.mlir_name))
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
    return environment.from_string((_TEMPLATES / template).read_text()).render(facts)


def _host_file(program: Program, steps: list[Dispatch | HostCopy], predicted_us: float) -> str:
    """All that run.py knows of the design. Names are data here, so they need no quoting there."""

    def tensor(each: DramTensor) -> dict[str, object]:
        return {
            "name": each.name,
            "kind": each.kind,
            "dtype": np.dtype(numpy_dtype(each.view.dtype)).name,
            "shape": each.shape,
            "extents": each.extents,
            "axes": each.view.axes,
            "offset": each.offset,
            "bytes": each.nbytes,
        }

    def step(each: Dispatch | HostCopy) -> dict[str, object]:
        if isinstance(each, HostCopy):
            return {"copy": each.source, "to": each.target}
        kernel = f"{each.device}:{each.sequence}" if each.fused else "MLIR_AIE"
        files = {"binary": each.binary, "instructions": each.instructions}
        return {**files, "kernel": kernel, "arguments": each.tensors}

    def rows(records: list[dict[str, object]]) -> str:
        return "[\n" + ",\n".join(f"    {json.dumps(each)}" for each in records) + "\n  ]"

    entries = {
        "chip": json.dumps(program.device.mlir_name),
        "predicted_us": f"{predicted_us:.1f}",
        "tensors": rows(list(map(tensor, program.tensors))),
        "steps": rows(list(map(step, steps))),
    }
    return "{\n" + ",\n".join(f'  "{key}": {text}' for key, text in entries.items()) + "\n}\n"


def _check_file(design: Design, compiled: Compiled) -> bytes:
    """Random inputs, and the reference's bounds on each output, by the tensor's number."""
    workload = design.workload()
    inputs = complete_inputs(design, workload, {}, seed=0, warnings=[])
    expected = expected_outputs(workload, compiled, design.schedule, inputs)
    arrays: dict[str, Array] = {}
    for number, tensor in enumerate(compiled.program.tensors):
        if tensor.kind == "input":
            arrays[f"input{number}"] = inputs[tensor.name]
        elif bounds := expected.get(tensor.name):
            arrays[f"low{number}"] = np.broadcast_to(bounds.low, tensor.shape)
            arrays[f"high{number}"] = np.broadcast_to(bounds.high, tensor.shape)
    # NumPy's own writer would put the time in the file, and cannot name the types of ml_dtypes.
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as file:
                np.save(file, np.array(array, order="C").view(f"u{array.itemsize}"))
    return content.getvalue()

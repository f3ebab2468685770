"""The module, with one `aie.device` for each stage."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields

from aiesim.device.loading import chip_of, device_to_dict, load_device
from aiesim.device.model import Device
from aiesim.mlir.printing.cores import core_lines
from aiesim.mlir.printing.dma import flow_lines, sequence_lines, static_task_lines
from aiesim.mlir.printing.inference import variables
from aiesim.mlir.printing.kernels import kernel_lines, parameter_types
from aiesim.mlir.printing.scope import Scope, braced
from aiesim.mlir.spelling import (
    FORMAT_VERSION,
    RELEASE,
    Names,
    Type,
    attribute,
    attributes,
    i32,
    symbol,
)
from aiesim.program.fabric import Buffer
from aiesim.program.labels import StageLabels
from aiesim.program.model import HostCopy, Program, Stage


def print_program(program: Program) -> str:
    """MLIR-AIE text that `parse_program` turns into an equal Program."""
    symbols = Names()
    stages = [
        line
        for stage in program.stages
        for line in _stage_lines(program, stage, symbols.fresh(stage.name or "main"))
    ]
    *head, last = _dictionary(_module_attributes(program))
    lines = [
        f"// Written by aiesim, in the syntax of mlir-aie {RELEASE}.",
        f"module attributes {head[0]}",
        *head[1:],
        *braced(last, stages),
    ]
    return "\n".join(lines) + "\n"


def _module_attributes(program: Program) -> dict[str, object]:
    entries: dict[str, object] = {"aiesim.version": FORMAT_VERSION}
    if not _is_plain_chip(program.device) or not program.stages:
        entries["aiesim.device"] = device_to_dict(program.device)
    entries["aiesim.tensors"] = program.tensors
    if program.foreign:
        entries["aiesim.foreign"] = True
    copies, stages = [], 0
    for step in program.steps:
        if isinstance(step, HostCopy):
            copy = {"what": step.what, "source": step.source, "target": step.target}
            copies.append({"after_stages": stages, **copy})
        else:
            stages += 1
    return entries | ({"aiesim.host_steps": copies} if copies else {})


def _is_plain_chip(device: Device) -> bool:
    """Whether `aie.device` alone says which device this is."""
    return device.name == chip_of(device.mlir_name) and device == load_device(device.name)


def _dictionary(entries: dict[str, object]) -> list[str]:
    """A dictionary attribute with a line for each entry, and for each record in a list."""
    lines = []
    for key, value in entries.items():
        text = attribute({key: value})[1:-1]
        if isinstance(value, list | tuple) and "[{" in text:
            *others, last = (f"    {attribute(item)}" for item in value)
            lines += [f"  {key} = [", *(f"{line}," for line in others), f"{last}],"]
        else:
            lines.append(f"  {text},")
    return ["{", *lines[:-1], lines[-1].removesuffix(","), "}"]


def _stage_lines(program: Program, stage: Stage, name: str) -> list[str]:
    taken = {variable.name for core in stage.cores for variable in variables(core.body)}
    scope = Scope(stage, program.tensors, taken)
    kernels = {kernel.name: kernel for kernel in stage.kernels}
    signatures: dict[str, list[Type]] = {}
    helpers: dict[str, tuple[str, ...]] = {}

    sections = [
        [_buffer_line(scope, buffer) for buffer in stage.buffers],
        list(_lock_lines(scope, stage)),
        [line for flow in stage.flows for line in flow_lines(scope, flow)],
        list(static_task_lines(scope, program.device, stage.tasks)),
        *(core_lines(scope, core, kernels, signatures) for core in stage.cores),
        sequence_lines(scope, stage.sequence),
    ]
    functions = [
        kernel_lines(k, signatures.get(k.name) or parameter_types(k, None), helpers)
        for k in stage.kernels
    ]
    tiles = [f"{scope.tiles[t]} = aie.tile({t.col}, {t.row})" for t in sorted(scope.tiles)]
    sections = [*map(list, helpers.values()), *functions, tiles, *sections]
    body = [line for section in sections if section for line in ("", *section)][1:]
    lines = braced(f"aie.device({program.device.mlir_name}) {symbol(name)}", body)

    entries = _labels(stage.labels) | ({"aiesim.name": stage.name} if name != stage.name else {})
    return [*lines[:-1], "} {", *_dictionary(entries)[1:]] if entries else lines


def _labels(labels: StageLabels) -> dict[str, object]:
    values = {field.name: getattr(labels, field.name) for field in fields(labels)}
    empty = StageLabels()
    return {f"aiesim.{key}": value for key, value in values.items() if value != getattr(empty, key)}


def _buffer_line(scope: Scope, buffer: Buffer) -> str:
    value, type = scope.buffer(buffer.name)
    entries: dict[str, object] = {
        "sym_name": buffer.name,
        "address": None if buffer.address is None else i32(buffer.address),
        "aiesim.allocation": buffer.allocation,
    }
    initial = ""
    if buffer.initial is not None:
        digits = buffer.initial.hex().upper()
        if len(buffer.initial) == buffer.nbytes and buffer.dtype.bits > 4:
            initial = f' = dense<"0x{digits}">'
        else:
            entries["aiesim.initial_bytes"] = digits
    return f"{value} = aie.buffer({scope.tile(buffer.tile)}){attributes(entries)} : {type}{initial}"


def _lock_lines(scope: Scope, stage: Stage) -> Iterator[str]:
    for lock in stage.locks:
        entries = attributes({"sym_name": lock.name, "init": i32(lock.initial)})
        yield f"{scope.lock(lock.name)} = aie.lock({scope.tile(lock.tile)}, {lock.id}){entries}"

"""The module, with one `aie.device` for each configuration."""

from __future__ import annotations

from collections.abc import Container, Iterator

from aiesim.device.loading import chip_of, device_to_dict, load_device
from aiesim.device.model import Device
from aiesim.mlir.printing.cores import core_lines
from aiesim.mlir.printing.dma import (
    flow_lines,
    sequence_lines,
    static_task_lines,
    token_route_lines,
)
from aiesim.mlir.printing.driver import Driver, PrintedDevice, label_attributes
from aiesim.mlir.printing.inference import variables
from aiesim.mlir.printing.kernels import kernel_lines, parameter_types
from aiesim.mlir.printing.scope import SymbolTable, braced, tile_line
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
from aiesim.program.model import HostCopy, Program, SetLock, Stage


def print_program(program: Program) -> str:
    """MLIR-AIE text that `parse_program` turns into an equal Program."""
    if len(program.stages) == 1 and not program.reloads:
        stages = _lone_stage_lines(program, program.stages[0])
    elif program.stages:
        driver = Driver(program)
        stages = [line for each in driver.devices for line in _driven_lines(program, each)]
        stages += driver.lines()
    else:
        stages = []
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
    if program.switch != "fused":
        entries["aiesim.switch"] = program.switch
    copies, stages = [], 0
    for step in program.steps:
        if isinstance(step, HostCopy):
            copy = {"what": step.what, "source": step.source, "target": step.target}
            copies.append({"after_stages": stages, **copy})
        else:
            stages += 1
    return entries | ({"aiesim.host_steps": copies} if copies else {})


def _is_plain_chip(device: Device) -> bool:
    """Tells whether `aie.device` alone says which device this is."""
    return device.name == chip_of(device.mlir_name) and device == load_device(device.name)


def _dictionary(entries: dict[str, object]) -> list[str]:
    """Writes a dictionary attribute with a line for each entry, and for each record in a list."""
    lines = []
    for key, value in entries.items():
        text = attribute({key: value})[1:-1]
        if isinstance(value, list | tuple) and "[{" in text:
            *others, last = (f"    {attribute(item)}" for item in value)
            lines += [f"  {key} = [", *(f"{line}," for line in others), f"{last}],"]
        else:
            lines.append(f"  {text},")
    return ["{", *lines[:-1], lines[-1].removesuffix(","), "}"]


def _lone_stage_lines(program: Program, stage: Stage) -> list[str]:
    scope, name = _scope(program, stage), Names().fresh(stage.name or "main")
    sequence = sequence_lines(scope, program.device, stage, list(scope.tensors))
    entries = label_attributes(stage.labels, StageLabels())
    entries |= {"aiesim.name": stage.name} if name != stage.name else {}
    lines = _device_lines(program, stage, name, scope, [sequence])
    return [*lines[:-1], "} {", *_dictionary(entries)[1:]] if entries else lines


def _driven_lines(program: Program, device: PrintedDevice) -> list[str]:
    scope, sequences = _scope(program, device.stage), []
    for each in device.sequences:
        lines = sequence_lines(scope, program.device, each.stage, each.parameters, each.name)
        entries = label_attributes(each.stage.labels, StageLabels())
        if entries:
            lines[:1] = [
                f"{lines[0].removesuffix('{')}attributes {{",
                *_dictionary(entries)[1:-1],
                "} {",
            ]
        sequences.append(lines)
    # The compiler copies a lock into the driver for each run that sets it, name and all.
    ops = (op for each in device.sequences for op in each.stage.sequence)
    copied = {op.lock for op in ops if isinstance(op, SetLock)}
    return _device_lines(program, device.stage, device.name, scope, sequences, copied)


def _scope(program: Program, stage: Stage) -> SymbolTable:
    taken = {variable.name for core in stage.cores for variable in variables(core.body)}
    return SymbolTable(stage, program.tensors, taken)


def _device_lines(
    program: Program,
    stage: Stage,
    name: str,
    scope: SymbolTable,
    sequences: list[list[str]],
    copied: Container[str] = (),
) -> list[str]:
    kernels = {kernel.name: kernel for kernel in stage.kernels}
    signatures: dict[str, list[Type]] = {}
    helpers: dict[str, tuple[str, ...]] = {}

    sections = [
        [_buffer_line(scope, buffer) for buffer in stage.buffers],
        list(_lock_lines(scope, stage, copied)),
        [line for flow in stage.flows for line in flow_lines(scope, flow)],
        list(token_route_lines(scope, stage.token_routes)),
        [
            f"aie.cascade_flow({scope.tile(c.source)}, {scope.tile(c.target)})"
            for c in stage.cascades
        ],
        list(static_task_lines(scope, program.device, stage.tasks)),
        *(core_lines(scope, core, kernels, signatures) for core in stage.cores),
        *sequences,
    ]
    functions = [
        kernel_lines(k, signatures.get(k.name) or parameter_types(k, None), helpers)
        for k in stage.kernels
    ]
    tiles = [tile_line(stage.token_routes, *each) for each in sorted(scope.tiles.items())]
    sections = [*map(list, helpers.values()), *functions, tiles, *sections]
    body = [line for section in sections if section for line in ("", *section)][1:]
    return braced(f"aie.device({program.device.mlir_name}) {symbol(name)}", body)


def _buffer_line(scope: SymbolTable, buffer: Buffer) -> str:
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


def _lock_lines(scope: SymbolTable, stage: Stage, copied: Container[str]) -> Iterator[str]:
    """Writes the locks. Those that the compiler will have `copied` cannot be symbols."""
    for lock in stage.locks:
        key = "aiesim.name" if lock.name in copied else "sym_name"
        entries = attributes({key: lock.name, "init": i32(lock.initial)})
        yield f"{scope.lock(lock.name)} = aie.lock({scope.tile(lock.tile)}, {lock.id}){entries}"

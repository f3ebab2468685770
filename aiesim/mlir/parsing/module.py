"""A whole file: its device, its tensors, and its stages and host steps in order."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from aiesim.device.loading import builtin_names, chip_of, load_device
from aiesim.device.model import Device
from aiesim.documents.model import Document
from aiesim.mlir.parsing.device import Setting, named, only_sequence, read_stage
from aiesim.mlir.parsing.nodes import Node, refuse_unread
from aiesim.mlir.parsing.records import check_record
from aiesim.mlir.parsing.syntax import parse_text
from aiesim.mlir.spelling import FORMAT_VERSION, MemRef, row_major
from aiesim.mlir.stock_options import StockOptions
from aiesim.mlir.text import TextError
from aiesim.program.fabric import Stride, Task
from aiesim.program.kernels import External, View
from aiesim.program.model import DramTensor, HostCopy, Program, Stage
from aiesim.program.source import refusals_in

_PARTITION = re.compile(r"(.+)_(\d)col")


@dataclass(frozen=True)
class _HostStep:
    after_stages: int
    what: str
    source: str
    target: str


def parse_program(
    text: str,
    *,
    source: str = "<text>",
    device: Device | None = None,
    kernels: Iterable[External] = (),
    stock: StockOptions | None = None,
) -> Program:
    """The Program that MLIR-AIE text describes, whether aiesim wrote it or not.

    `source` names the text in errors, and `device` replaces the one that it names. A function
    that the text only declares is taken from `kernels`, or else must be a stock kernel.
    """
    externals = {kernel.name: kernel for kernel in kernels}
    _refuse_outlined_cores(text, source)
    module = parse_text(text, source)
    with refusals_in(source):
        program = _read_module(module, device, externals, stock or StockOptions())
        refuse_unread(module)
    return replace(program, source=source)


def _refuse_outlined_cores(text: str, source: str) -> None:
    if match := re.search(r"^\s*llvm\.func @core_\d", text, re.MULTILINE):
        raise TextError(
            "`llvm.func` is a core's code on its way to LLVM, which has lost the DMAs and the "
            "host's sequence; run an earlier form, such as input_with_addresses.mlir",
            1 + text.count("\n", 0, match.end()),
            source,
        )


def _read_module(
    module: Node, override: Device | None, externals: dict[str, External], stock: StockOptions
) -> Program:
    version = module.get("aiesim.version", int, 1)
    if not 1 <= version <= FORMAT_VERSION:
        raise module.error(
            f"is in version {version} of aiesim's format, and this release reads up to version "
            f"{FORMAT_VERSION}; upgrade aiesim"
        )
    module.ignore("sym_name", "dlti.dl_spec", "llvm.target_triple")
    ops = module.body().ops
    for op in ops:
        if op.name not in ("aie.device", "func.func"):
            raise op.unsupported("outside `aie.device`")
    devices, foreign = named(ops, "aie.device"), "aiesim.tensors" not in module.fields
    if foreign and len(devices) != 1:
        raise (*devices[1:], module)[0].error(
            f"is one of {len(devices)} `aie.device` ops; one is needed"
        )

    device, columns = _read_device(module, devices, override)
    tensors = _arguments(only_sequence(devices[0])) if foreign else _declared_tensors(module)
    setting = Setting(device, columns, tensors, foreign, named(ops, "func.func"), externals, stock)
    stages = [read_stage(op, setting) for op in devices]
    if foreign:
        tensors = _by_direction(tensors, stages[0])
    foreign = module.get("aiesim.foreign", bool, foreign)
    return Program(device, tuple(tensors), _steps(module, stages), foreign)


def _read_device(module: Node, ops: list[Node], override: Device | None) -> tuple[Device, int]:
    """The device, and how many of its columns the file may use."""
    names = [op.get("device", str) for op in ops]
    described = module.get("aiesim.device", dict, None)
    if override is not None:
        return override, override.columns
    if described is not None:
        if "base" in described:  # which could name a file
            raise module.error("needs a whole device in `aiesim.device`, with no `base`")
        devices = [
            load_device(Document(described, f"line {module.line}", prefix=("aiesim.device",)))
        ]
    elif ops:
        builtins = map(load_device, builtin_names())
        devices = [each for each in builtins if each.name == chip_of(each.mlir_name)]
    else:
        raise module.error("has no `aie.device`")
    for op, name in zip(ops, names, strict=True):
        whole = partition[1] if (partition := _PARTITION.fullmatch(name)) else name
        known = ", ".join(dict.fromkeys(device.mlir_name for device in devices))
        devices = [device for device in devices if device.mlir_name in (name, whole)]
        if not devices:
            raise op.error(f"names {name}; use {known}, or give a device with --device")
    partition = _PARTITION.fullmatch(names[0] if names else "")
    columns = devices[0].columns
    return devices[0], min(columns, int(partition[2])) if partition else columns


def _declared_tensors(module: Node) -> list[DramTensor]:
    records = module.items("aiesim.tensors", dict)
    tensors = [check_record(module, "aiesim.tensors", record, DramTensor) for record in records]
    return [replace(tensor, line=module.line) for tensor in tensors]


def _arguments(sequence: Node) -> list[DramTensor]:
    tensors = []
    for index, argument in enumerate(sequence.body().args):
        if not isinstance(argument.type, MemRef):
            raise sequence.error(
                f"takes %{argument.name} of type {argument.type}; only memrefs with a static "
                "shape are supported, so make it a constant"
            )
        type, dtype = sequence.memref(argument.type)
        view = View(
            dtype, tuple((digit,) for digit in map(Stride, type.shape, row_major(type.shape)))
        )
        name, shape = f"arg{index}", type.shape
        tensors.append(
            DramTensor(name, "input", shape, shape, view, type.elements, line=sequence.line)
        )
    return tensors


def _by_direction(tensors: list[DramTensor], stage: Stage) -> list[DramTensor]:
    """An output is written in full and never read. What is written in part keeps its input."""
    moved: Counter[tuple[str, str]] = Counter()
    for task in (op for op in stage.sequence if isinstance(op, Task) and op.channel.tile.row == 0):
        for descriptor in task.chain:
            runs = min(task.repeat, descriptor.iteration.size) if descriptor.iteration else 1
            moved[descriptor.buffer, task.channel.direction] += descriptor.length * runs

    def classified(tensor: DramTensor) -> DramTensor:
        read, written = moved[tensor.name, "MM2S"], moved[tensor.name, "S2MM"]
        if not written:
            return tensor
        return replace(tensor, kind="inout" if read or written < tensor.elements else "output")

    return [classified(tensor) for tensor in tensors]


def _steps(module: Node, stages: list[Stage]) -> tuple[Stage | HostCopy, ...]:
    steps: list[tuple[float, Stage | HostCopy]] = list(enumerate(stages))
    for record in module.items("aiesim.host_steps", dict):
        step = check_record(module, "aiesim.host_steps", record, _HostStep)
        if not 0 <= step.after_stages <= len(stages):
            raise module.error(f"has a host step after {step.after_stages} of {len(stages)} stages")
        copy = HostCopy(step.what, step.source, step.target, line=module.line)
        steps.append((step.after_stages - 0.5, copy))
    return tuple(step for _, step in sorted(steps, key=lambda entry: entry[0]))

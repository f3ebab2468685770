"""A whole file: its device, its tensors, and its stages and host steps in order."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import get_args

from numpy.typing import ArrayLike

from aiesim.cpp.linking import UserKernel, UserKernels
from aiesim.device.loading import DeviceSource, builtin_names, chip_of, load_device
from aiesim.device.model import Device
from aiesim.documents.model import Document
from aiesim.mlir.parsing.arguments import (
    Numbers,
    argument_tensors,
    argument_values,
    by_direction,
    declared_values,
)
from aiesim.mlir.parsing.device import Setting, device_name, named
from aiesim.mlir.parsing.entry import choose_sequence, configures
from aiesim.mlir.parsing.host_steps import with_host_steps
from aiesim.mlir.parsing.nodes import OpNode, refuse_unread
from aiesim.mlir.parsing.records import check_record
from aiesim.mlir.parsing.scratchpad import PARAMETER, substitute_parameters
from aiesim.mlir.parsing.sequence import SequenceReader
from aiesim.mlir.parsing.syntax import parse_text
from aiesim.mlir.spelling import FORMAT_VERSION
from aiesim.mlir.stock_options import StockOptions
from aiesim.mlir.text import TextError
from aiesim.program.model import DramTensor, Program, Switching
from aiesim.program.source import refusals_in

_PARTITION = re.compile(r"(.+)_(\d)col")
_OLD_NAMES = {"npu": "npu1", "ipu": "npu1"}


def parse_program(
    text: str,
    *,
    source: str = "<text>",
    device: DeviceSource | None = None,
    kernels: Iterable[UserKernel] = (),
    stock: StockOptions | None = None,
    sequence: str | None = None,
    arguments: Mapping[str, ArrayLike] | None = None,
) -> Program:
    """Reads the Program that MLIR-AIE text describes, whether aiesim wrote it or not.

    `source` names the text in errors, and `device` replaces the one that it names. A function
    that the text only declares is taken from `kernels`, which are Python functions and C++ files,
    or else must be a stock kernel.
    `sequence` says which of several runtime sequences the host starts, as `device:sequence`, and
    `arguments` has the values of its scalar arguments, of scratchpad parameters, and of any
    tensor that holds control packets.
    """
    externals = UserKernels(kernels)
    numbers = Numbers(arguments or {})
    chip = None if device is None else load_device(device)
    _refuse_outlined_cores(text, source)
    module = parse_text(text, source)
    with refusals_in(source):
        program = _read_module(module, chip, externals, stock or StockOptions(), sequence, numbers)
        numbers.refuse_unused()
        refuse_unread(module)
        externals.refuse_unused(program.device)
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
    module: OpNode,
    override: Device | None,
    externals: UserKernels,
    stock: StockOptions,
    wanted: str | None,
    numbers: Numbers,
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
        if op.name not in ("aie.device", "func.func", PARAMETER):
            raise op.unsupported("outside `aie.device`")
    foreign = "aiesim.tensors" not in module.fields
    devices = _devices_by_name(named(ops, "aie.device"))
    if foreign and not devices:
        raise module.error("has no `aie.device`")
    device, columns = _read_device(module, list(devices.values()), override)

    is_lowered = not configures(devices) and bool(named([*module.walk()], "aiex.npu.load_pdi"))
    if foreign or wanted is not None or configures(devices) or is_lowered:
        entries = [choose_sequence(devices, wanted)]
    else:  # with no driver, aiesim's stages run in the file's order
        entries = [choose_sequence({name: op}, None) for name, op in devices.items()]
    tensors = argument_tensors(entries[0][1]) if foreign else _declared_tensors(module)
    substitute_parameters(module, numbers)
    functions = named(ops, "func.func")
    setting = Setting(device, columns, tensors, foreign, functions, externals, stock, numbers)
    reader = SequenceReader(devices, setting)
    for op, sequence in entries:
        if foreign:
            reader.start(op, sequence, argument_values(sequence, tensors, numbers))
        else:
            reader.start(op, sequence, declared_values(sequence, tensors))
    reader.discard_unused()
    if foreign:
        tensors = by_direction(tensors, reader.stages)
    foreign = module.get("aiesim.foreign", bool, foreign)
    steps = with_host_steps(module, reader.stages, is_lowered)
    # Stages that were stored without a driver each need a context of their own.
    switch: Switching = "context" if len(entries) > 1 else "fused"
    if "aiesim.switch" in module.fields:
        switch = module.choice("aiesim.switch", get_args(Switching))
    return Program(device, tuple(tensors), steps, foreign, reloads=reader.reloads, switch=switch)


def _devices_by_name(ops: list[OpNode]) -> dict[str, OpNode]:
    devices: dict[str, OpNode] = {}
    for op in ops:
        if devices.setdefault(device_name(op), op) is not op:
            raise op.error(f"is the second to be called @{device_name(op)}; give each its own name")
    return devices


def _read_device(module: OpNode, ops: list[OpNode], override: Device | None) -> tuple[Device, int]:
    """Gives the device, and how many of its columns the file may use."""
    names = [_OLD_NAMES.get(name := op.get("device", str), name) for op in ops]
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


def _declared_tensors(module: OpNode) -> list[DramTensor]:
    records = module.items("aiesim.tensors", dict)
    tensors = [check_record(module, "aiesim.tensors", record, DramTensor) for record in records]
    return [replace(tensor, line=module.line) for tensor in tensors]

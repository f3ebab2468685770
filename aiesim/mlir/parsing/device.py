"""One `aie.device`, as the configuration of the array that it describes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace

from aiesim.cpp.linking import UserKernels
from aiesim.device.model import Device, Tile
from aiesim.mlir.parsing.addresses import SEQUENTIAL, assign_addresses
from aiesim.mlir.parsing.arguments import Numbers, declared_memory
from aiesim.mlir.parsing.calls import Linker
from aiesim.mlir.parsing.control_flow import structured, with_loops
from aiesim.mlir.parsing.cores import read_core
from aiesim.mlir.parsing.descriptors import read_packet, read_static_tasks
from aiesim.mlir.parsing.fifo_model import FIFO_OPS
from aiesim.mlir.parsing.flows import (
    FLOW_OPS,
    TRACE_NOTE,
    connect_answers,
    read_cascades,
    read_flows,
)
from aiesim.mlir.parsing.kernels import is_kernel, read_kernel
from aiesim.mlir.parsing.nodes import OpNode
from aiesim.mlir.parsing.objectfifos import lower_objectfifos
from aiesim.mlir.parsing.placement import place_tiles
from aiesim.mlir.parsing.records import check_record
from aiesim.mlir.parsing.stage import ShimPort, StageBuilder, declare, read_channel
from aiesim.mlir.parsing.switches import Switches
from aiesim.mlir.scalars import HELPER_PREFIX
from aiesim.mlir.spelling import DMA_OPS, Names
from aiesim.mlir.stock_options import StockOptions
from aiesim.program.fabric import Channel, Flow, Task
from aiesim.program.labels import StageLabels
from aiesim.program.model import Await, DramTensor, HostOp, Stage
from aiesim.program.routing import route_stage

SEQUENCE_OPS = ("aie.runtime_sequence", "aiex.runtime_sequence")
_TRACES = ("aie.trace", "aie.trace.config")
_SWITCHES = ("aie.switchbox", "aie.shim_mux")
_KNOWN = {
    *("aie.tile", "aie.logical_tile", "aie.buffer", "aie.external_buffer", "aie.lock", "aie.core"),
    *("aie.shim_dma_allocation", "aie.wire", "aie.bd_chain", "aie.end"),
    *("func.func", "memref.global", "arith.constant"),
    *(*FLOW_OPS, *_SWITCHES, *DMA_OPS.values(), *FIFO_OPS, *_TRACES, *SEQUENCE_OPS),
}


@dataclass(frozen=True)
class Setting:
    """What all the stages of a file share."""

    device: Device
    columns: int  # that the file may use: `npu1_1col` has one
    tensors: list[DramTensor]
    foreign: bool
    functions: list[OpNode]  # outside any `aie.device`
    externals: UserKernels
    stock: StockOptions
    numbers: Numbers


def named(ops: list[OpNode], *names: str) -> list[OpNode]:
    return [op for op in ops if op.name in names]


@dataclass(frozen=True)
class Configuration:
    """A device is read once, however often the host loads it, and its stages share `stage`."""

    op: OpNode
    setting: Setting
    builder: StageBuilder
    switches: Switches
    stage: Stage  # with no sequence and no labels

    def stage_with(self, sequence: Sequence[HostOp], labelled: Sequence[OpNode]) -> Stage:
        """Each label comes from the first of the `labelled` ops that has it, or from the device."""
        owners, stage = [*labelled, self.op], self.stage
        if self.switches.rules:
            flows = tuple(_routed_flows(self.switches, self.builder, sequence))
            stage = route_stage(self.builder.device, replace(stage, flows=flows))
        if self.setting.foreign:
            sequence = list(_without_idle_receivers(self.builder, stage.flows, sequence))
        names = [op.get("aiesim.name", str) for op in owners if "aiesim.name" in op.fields]
        return replace(
            stage,
            name=(*names, stage.name)[0],
            buffers=tuple(self.builder.buffers),  # with any that the host uses undeclared
            locks=tuple(self.builder.locks),
            sequence=tuple(sequence),
            labels=_labels(owners, self.builder),
        )


def device_name(op: OpNode) -> str:
    return op.get("sym_name", str, "main")


def read_configuration(op: OpNode, setting: Setting) -> Configuration:
    ops = op.body().ops
    for each in ops:
        if each.name not in _KNOWN:
            raise each.unsupported("directly in `aie.device`")
    everything = list(op.walk())
    stage = StageBuilder(
        setting.device,
        setting.columns,
        setting.foreign,
        buffer_names=_names(named(everything, "aie.buffer"), {t.name for t in setting.tensors}),
        lock_names=_names(named(everything, "aie.lock"), set()),
    )
    place_tiles(ops, stage)
    _read_memories(everything, stage, setting.tensors)
    _read_symbols(setting.functions + ops, stage)
    read_flows(stage, ops)
    switches = Switches(named(ops, *_SWITCHES))
    switches.read_control_routes(stage)
    read_static_tasks(stage, named(ops, *DMA_OPS.values()))

    code = [(core, structured(core, stage.functions)) for core in named(ops, "aie.core")]
    by_tile = {core.get("tile", Tile): body for core, body in code}
    ends = lower_objectfifos(stage, named(ops, *FIFO_OPS), by_tile)
    connect_answers(stage)
    stage.trace_channels -= {end for flow in stage.flows for end in flow.destinations}
    linker = Linker(stage, setting.externals, setting.stock)
    cores = tuple(read_core(core, body, stage, ends, linker) for core, body in code)
    stage.stacks = {core.tile: core.stack_bytes for core in cores}
    assign_addresses(stage, _packed_in_sequence(ops, setting.stock))
    stage.number_descriptors()
    stage.number_locks()
    for trace in named(ops, *_TRACES):
        trace.discard()
        stage.note(TRACE_NOTE)
    for wire in named(ops, "aie.wire"):
        wire.discard()  # they only spell out the grid
    called = {call.get("callee", str) for call in named(everything, "func.call")}
    for name, function in stage.functions.items():
        if name.startswith(HELPER_PREFIX) or not (name in called or name in stage.kernels):
            function.discard()  # compared whole where it is called, or never run

    op.ignore("dlti.dl_spec")
    declared = {name: index for index, name in enumerate(stage.functions)}
    kernels = sorted(stage.kernels.values(), key=lambda k: declared.get(k.name, len(declared)))
    loaded = Stage(
        device_name(op),
        tuple(stage.buffers),
        tuple(stage.locks),
        tuple(stage.flows),
        tuple(stage.tasks),
        tuple(kernels),
        cores,
        token_routes=tuple(stage.token_routes),
        cascades=read_cascades(ops),
        line=op.line,
    )
    if not switches.rules:  # their flows depend on the packets that each sequence sends
        loaded = route_stage(stage.device, loaded)
    return Configuration(op, setting, stage, switches, loaded)


def _packed_in_sequence(ops: list[OpNode], stock: StockOptions) -> set[Tile]:
    return {
        op.check(op.results[0], Tile, "its result")
        for op in named(ops, "aie.tile", "aie.logical_tile")
        if op.get("allocation_scheme", str, stock.alloc_scheme) == SEQUENTIAL
    }


def _names(ops: list[OpNode], others: set[str]) -> Names:
    return Names(others | {op.get("sym_name", str, "") for op in ops})


def _read_memories(ops: list[OpNode], stage: StageBuilder, tensors: list[DramTensor]) -> None:
    for op in named(ops, "aie.buffer"):
        stage.add_buffer(op, op.get("tile", Tile))
    for op in named(ops, "aie.lock"):
        stage.read_lock(op)
    for op in named(ops, "aie.external_buffer"):
        tensor = next((t for t in tensors if t.name == op.get("sym_name", str, None)), None)
        if stage.foreign or tensor is None:
            raise op.error("is not supported; pass data as arguments of `aie.runtime_sequence`")
        op.results[0].meaning = declared_memory(op, op.results[0].type, tensor)


def _read_symbols(ops: list[OpNode], stage: StageBuilder) -> None:
    for op in named(ops, "func.func"):
        declare(op, stage.functions, op)
        op.ignore("function_type", "sym_visibility", "arg_attrs", "llvm.emit_c_interface")
        op.ignore("link_with", "link_with_mode")
    for name, function in stage.functions.items():
        if is_kernel(function):
            stage.kernels[name] = read_kernel(with_loops(function), stage.functions)
    for op in named(ops, "aie.bd_chain"):
        declare(op, stage.chains, op)
        op.discard()  # it is read where a task starts it
    for op in named(ops, "memref.global"):
        declare(op, stage.globals, op)
        op.discard()  # only a blockwrite can use one
    for op in named(ops, "aie.shim_dma_allocation"):
        op.require("plio", False, "the programmable logic is not modelled")
        tile = op.get("tile", Tile, None) or Tile(op.get("col", int), 0)
        declare(op, stage.shim_ports, ShimPort(read_channel(op, tile), read_packet(op)))


def _routed_flows(
    switches: Switches, stage: StageBuilder, sequence: Sequence[HostOp]
) -> list[Flow]:
    """A routed file may have its flows both declared and set in its switches, which then win."""
    tasks = [*stage.tasks, *(step for step in sequence if isinstance(step, Task))]
    sent = {(task.channel, descriptor.packet) for task in tasks for descriptor in task.chain}
    traced = switches.flows(sent)
    routed = {(flow.source, flow.packet) for flow in traced}
    return [*traced, *(flow for flow in stage.flows if (flow.source, flow.packet) not in routed)]


def _without_idle_receivers(
    stage: StageBuilder, flows: Sequence[Flow], sequence: Sequence[HostOp]
) -> Iterator[HostOp]:
    """A chip lets the host start a shim's receiver that has no flow, if it never waits for it."""
    live = {end for flow in flows for end in flow.destinations}
    live |= {op.channel for op in sequence if isinstance(op, Await)}
    for op in sequence:
        match op:
            case Task(channel=Channel(Tile(row=0), "S2MM") as channel) if channel not in live:
                stage.note(f"{channel} has a task and no flow, so it receives nothing")
            case _:
                yield op


def _labels(owners: list[OpNode], stage: StageBuilder) -> StageLabels:
    keys = {field.name: f"aiesim.{field.name}" for field in fields(StageLabels)}
    given: dict[str, object] = {}
    op = owners[-1]
    for owner in reversed(owners):
        if own := {
            name: owner.get(key, object) for name, key in keys.items() if key in owner.fields
        }:
            op, given = owner, given | own
    labels = check_record(op, "aiesim", given, StageLabels) if given else StageLabels()
    allocations = (*labels.allocations, *stage.allocations.values())
    return replace(labels, allocations=allocations, notes=(*labels.notes, *stage.notes))

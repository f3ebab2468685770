"""The host's DMA tasks: the ops that configure, start, await and free them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import ClassVar

from aiesim.device.model import Tile
from aiesim.mlir.parsing.descriptor_table import DescriptorTable
from aiesim.mlir.parsing.descriptors import (
    read_host_chain,
    read_packet,
    read_sizes_and_strides,
    refuse_shim_padding,
)
from aiesim.mlir.parsing.nodes import OpNode
from aiesim.mlir.parsing.stage import (
    Memory,
    ShimPort,
    StageBuilder,
    look_up,
    numbered,
    read_channel,
)
from aiesim.mlir.patterns import HOST_DIMENSIONS, simplified, unfold_iteration
from aiesim.program.fabric import Descriptor, Task
from aiesim.program.model import Await, HostOp


@dataclass
class _Handle:
    KIND: ClassVar[str] = "a configured task"
    task: Task
    holds_descriptors: bool = True


class HostTasks:
    """`scope` is the device whose sequence is being read, which need not be the loaded one."""

    def __init__(self, stage: StageBuilder, descriptors: DescriptorTable) -> None:
        self.stage = self.scope = stage
        self.descriptors = descriptors
        self.taken: dict[Tile, set[int]] = defaultdict(set)  # descriptor ids
        for task in stage.tasks:
            self.taken[task.channel.tile].update(descriptor.id for descriptor in task.chain)
        self.writers: dict[tuple[Tile, int], _Handle] = {}  # the last to write each descriptor
        self.readers: dict[str, Callable[[OpNode], HostOp | None]] = {
            "aiex.npu.dma_memcpy_nd": self._memcpy,
            "aiex.npu.dma_wait": lambda op: Await(self._port(op, "symbol").channel, line=op.line),
            "aiex.dma_configure_task": lambda op: self._configure(op, op),
            "aiex.dma_configure_task_for": lambda op: self._configure(op, op),
            "aiex.dma_start_task": lambda op: self._start(op, op.get("task", _Handle)),
            "aiex.dma_start_bd_chain": self._start_chain,
            "aiex.dma_start_bd_chain_for": self._start_chain,
            "aiex.dma_await_task": self._await,
            "aiex.dma_free_task": self._free,
        }

    def _port(self, op: OpNode, key: str) -> ShimPort:
        kind = "object FIFO with an end on a shim, or `aie.shim_dma_allocation`"
        name = op.get(key, str)
        owner = self.scope if name in self.scope.shim_ports else self.stage
        return look_up(op, name, owner.shim_ports, kind)

    def _memcpy(self, op: OpNode) -> Task:
        """The outermost size repeats the transfer, each time one outermost stride further on."""
        port, offsets = self._port(op, "metadata"), op.items("offsets", int)
        pattern = read_sizes_and_strides(op)
        if not len(offsets) == len(pattern) == HOST_DIMENSIONS:
            raise op.error(f"needs {HOST_DIMENSIONS} offsets, sizes and strides")
        op.ignore("x", "y", "burst_length")  # the metadata names the tile
        refuse_shim_padding(op)
        outer, *dims = pattern
        packet, memory = read_packet(op), op.get("memref", Memory)
        start = sum(offset * dim.stride for offset, dim in zip(offsets, pattern, strict=True))
        descriptor = Descriptor(
            op.get("id", int),
            memory.name,
            offset=memory.offset + start + op.get("offset_parameter", int, 0),
            length=prod(dim.size for dim in dims),
            dims=tuple(dims),
            iteration=outer if outer.size > 1 and outer.stride else None,
            packet=port.packet if packet is None else packet,
            line=op.line,
        )
        token = op.get("issue_token", bool, False) or port.channel.direction == "S2MM"
        task = Task(port.channel, (simplified(descriptor),), outer.size, None, token, line=op.line)
        self.descriptors.add(task)
        return task

    def _configure(self, op: OpNode, descriptors: OpNode) -> None:
        if "tile" in op.fields:
            port = ShimPort(read_channel(op, op.get("tile", Tile)), read_packet(op))
        else:
            port = self._port(op, "alloc")
        tile = port.channel.tile
        written, loop_to = read_host_chain(descriptors)
        sent = (d if d.packet is not None else replace(d, packet=port.packet) for d in written)
        chain = tuple(
            simplified(d) if self.stage.foreign else d for d in map(unfold_iteration, sent)
        )
        repeat, token = op.get("repeat_count", int, 0) + 1, op.get("issue_token", bool, False)
        task = Task(port.channel, chain, repeat, loop_to, token, line=op.line)
        op.results[0].meaning = handle = _Handle(
            numbered(self.stage.device, task, self.taken[tile])
        )
        self.writers.update(((tile, descriptor.id), handle) for descriptor in handle.task.chain)
        self.descriptors.add(handle.task)

    def _start_chain(self, op: OpNode) -> Task:
        chain = look_up(op, op.get("chain", str), self.scope.chains, "`aie.bd_chain`")
        arguments = [each.meaning for each in op.operands if each is not op.fields.get("tile")]
        op.bind(chain.regions[0][0].args if chain.regions[0] else [], arguments)
        self._configure(op, chain)
        return self._start(op, op.check(op.results[0], _Handle, "its result"))

    def _start(self, op: OpNode, handle: _Handle) -> Task:
        for descriptor in handle.task.chain:
            writer = self.writers[handle.task.channel.tile, descriptor.id]
            if writer is not handle:
                raise op.error(
                    f"starts a task whose descriptor {descriptor.id} has been written again, "
                    f"on line {writer.task.line}; give the two tasks different ids"
                )
        return handle.task

    def _await(self, op: OpNode) -> Await:
        task = op.get("task", _Handle).task
        if not task.issue_token:
            raise op.error(
                f"waits for the task of line {task.line}, which needs `issue_token = true`"
            )
        self._free(op)
        return Await(task.channel, line=op.line)

    def _free(self, op: OpNode) -> None:
        handle = op.get("task", _Handle)
        if handle.holds_descriptors:
            self.taken[handle.task.channel.tile] -= {d.id for d in handle.task.chain}
            handle.holds_descriptors = False

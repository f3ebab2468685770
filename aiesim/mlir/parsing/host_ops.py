"""What the host does to one loaded configuration: its tasks, waits, parameters and locks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import ClassVar

from aiesim.device.model import Tile
from aiesim.mlir.parsing.descriptors import (
    read_host_chain,
    read_packet,
    read_sizes_and_strides,
    refuse_shim_padding,
)
from aiesim.mlir.parsing.device import Configuration
from aiesim.mlir.parsing.nodes import Node
from aiesim.mlir.parsing.registers import REGISTER_OPS, Registers
from aiesim.mlir.parsing.stage import LockName, Memory, ShimPort, look_up, numbered, read_channel
from aiesim.mlir.patterns import HOST_DIMENSIONS, simplified, unfold_iteration
from aiesim.program.fabric import Channel, Descriptor, Task
from aiesim.program.model import Await, HostOp, SetLock, WriteWord


@dataclass
class _Handle:
    KIND: ClassVar[str] = "a configured task"
    task: Task
    holds_descriptors: bool = True


class LoadedDevice:
    """A configuration from the moment that it is loaded, with the descriptors that are in use."""

    def __init__(self, configuration: Configuration, arguments: list[object]) -> None:
        self.configuration = configuration
        self.stage = configuration.builder
        self.ports = self.stage.shim_ports  # those that the sequence being read can name
        self.taken: dict[Tile, set[int]] = defaultdict(set)  # descriptor ids
        for task in self.stage.tasks:
            self.taken[task.channel.tile].update(descriptor.id for descriptor in task.chain)
        self.registers = Registers(configuration, arguments)
        self.writers: dict[tuple[Tile, int], _Handle] = {}  # the last to write each descriptor
        self.readers: dict[str, Callable[[Node], HostOp | None]] = {
            "aiex.npu.dma_memcpy_nd": self._memcpy,
            "aiex.npu.dma_wait": lambda op: Await(self._port(op, "symbol").channel, line=op.line),
            "aiex.npu.sync": _sync,
            "aiex.npu.rtp_write": _write_parameter,
            "aiex.set_lock": _set_lock,
            "aiex.dma_configure_task": self._configure,
            "aiex.dma_configure_task_for": self._configure,
            "aiex.dma_start_task": self._start,
            "aiex.dma_await_task": self._await,
            "aiex.dma_free_task": self._free,
        }

    def read(self, op: Node) -> list[HostOp]:
        if op.name in REGISTER_OPS:
            return list(self.registers.write(op))
        if op.name not in self.readers:
            raise op.unsupported("in the host's sequence")
        step = self.readers[op.name](op)
        return [step] if step else []

    def _port(self, op: Node, key: str) -> ShimPort:
        kind = "object FIFO with an end on a shim, or `aie.shim_dma_allocation`"
        return look_up(op, op.get(key, str), self.ports, kind)

    def _memcpy(self, op: Node) -> Task:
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
            offset=memory.offset + start,
            length=prod(dim.size for dim in dims),
            dims=tuple(dims),
            iteration=outer if outer.size > 1 and outer.stride else None,
            packet=port.packet if packet is None else packet,
            line=op.line,
        )
        token = op.get("issue_token", bool, False) or port.channel.direction == "S2MM"
        return Task(port.channel, (simplified(descriptor),), outer.size, None, token, line=op.line)

    def _configure(self, op: Node) -> None:
        if op.name == "aiex.dma_configure_task":
            port = ShimPort(read_channel(op, op.get("tile", Tile)), read_packet(op))
        else:
            port = self._port(op, "alloc")
        tile = port.channel.tile
        written, loop_to = read_host_chain(op)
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

    def _start(self, op: Node) -> Task:
        handle = op.get("task", _Handle)
        for descriptor in handle.task.chain:
            writer = self.writers[handle.task.channel.tile, descriptor.id]
            if writer is not handle:
                raise op.error(
                    f"starts a task whose descriptor {descriptor.id} has been written again, "
                    f"on line {writer.task.line}; give the two tasks different ids"
                )
        return handle.task

    def _await(self, op: Node) -> Await:
        task = op.get("task", _Handle).task
        if not task.issue_token:
            raise op.error(
                f"waits for the task of line {task.line}, which needs `issue_token = true`"
            )
        self._free(op)
        return Await(task.channel, line=op.line)

    def _free(self, op: Node) -> None:
        handle = op.get("task", _Handle)
        if handle.holds_descriptors:
            self.taken[handle.task.channel.tile] -= {d.id for d in handle.task.chain}
            handle.holds_descriptors = False


def _sync(op: Node) -> Await:
    for key in ("column_num", "row_num"):
        if op.get(key, int) != 1:
            raise op.error("waits for several tiles; write one for each")
    tile = Tile(op.get("column", int), op.get("row", int))
    if op.get("direction", int) not in (0, 1):
        raise op.error("needs the direction 0 (S2MM) or 1 (MM2S)")
    channel = Channel(tile, "MM2S" if op.get("direction", int) else "S2MM", op.get("channel", int))
    return Await(channel, line=op.line)


def _write_parameter(op: Node) -> WriteWord:
    return WriteWord(
        op.get("buffer", str), op.get("index", int), op.get("value", int), line=op.line
    )


def _set_lock(op: Node) -> SetLock:
    return SetLock(op.get("lock", LockName).name, op.get("value", int), line=op.line)

"""The host's sequence. Its loops and arithmetic are worked out here, as AMD's compiler does."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import ClassVar

from aiesim.device.model import Tile
from aiesim.mlir.parsing.cores import PREDICATES
from aiesim.mlir.parsing.descriptors import (
    read_host_chain,
    read_packet,
    read_sizes_and_strides,
    refuse_shim_padding,
)
from aiesim.mlir.parsing.nodes import Block, Node
from aiesim.mlir.parsing.registers import REGISTER_OPS, Registers
from aiesim.mlir.parsing.stage import (
    LockName,
    Memory,
    ShimPort,
    StageBuilder,
    look_up,
    numbered,
    read_channel,
)
from aiesim.mlir.patterns import HOST_DIMENSIONS, simplified, unfold_iteration
from aiesim.program.fabric import Channel, Descriptor, Task
from aiesim.program.model import Await, DramTensor, HostOp, SetLock, WriteWord

SEQUENCE_OPS = ("aie.runtime_sequence", "aiex.runtime_sequence")
MAX_STEPS = 200_000  # in loops: what is written out is limited by the size of the text

_SAME_VALUE = ("index_cast", "index_castui", "extsi", "extui", "trunci")
_ARITHMETIC: dict[str, Callable[..., int]] = {
    **{"addi": operator.add, "subi": operator.sub, "muli": operator.mul},
    **dict.fromkeys(("divsi", "divui", "floordivsi"), operator.floordiv),
    **dict.fromkeys(("remsi", "remui"), operator.mod),
    **{"minsi": min, "minui": min, "maxsi": max, "maxui": max},
    **{"andi": operator.and_, "ori": operator.or_, "xori": operator.xor},
    **dict.fromkeys(_SAME_VALUE, int),
    "select": lambda condition, a, b: a if condition else b,
}


@dataclass
class _Handle:
    KIND: ClassVar[str] = "a configured task"
    task: Task
    holds_descriptors: bool = True


def read_sequence(
    op: Node, stage: StageBuilder, tensors: list[DramTensor], static_ids: dict[Tile, set[int]]
) -> tuple[HostOp, ...]:
    op.ignore("sym_name")
    op.bind(op.body().args, [Memory(tensor.name, tensor.elements) for tensor in tensors])
    reader = _SequenceReader(stage, static_ids, Registers(stage, tensors))
    reader.block(op.body())
    return tuple(reader.sequence)


class _SequenceReader:
    def __init__(
        self, stage: StageBuilder, taken: dict[Tile, set[int]], registers: Registers
    ) -> None:
        self.stage = stage
        self.taken = taken  # descriptor ids
        self.registers = registers
        self.sequence: list[HostOp] = []
        self.writers: dict[tuple[Tile, int], _Handle] = {}  # the last to write each descriptor
        self.steps = 0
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
            "scf.for": self._for,
            "scf.if": self._if,
            "arith.constant": lambda op: None,
            "aie.end": lambda op: None,
        }

    def block(self, block: Block) -> list[object]:
        """Reads the ops, and returns what they yield."""
        for op in block.ops:
            if op.name == "scf.yield" and op is block.ops[-1]:
                return [operand.meaning for operand in op.operands]
            if op.name in REGISTER_OPS:
                self.sequence += self.registers.write(op)
            elif step := self.readers.get(op.name, _calculate)(op):
                self.sequence.append(step)
        return []

    def _for(self, op: Node) -> None:
        start, stop, step = (op.check(bound, int, "each bound") for bound in op.operands[:3])
        if step < 1:
            raise op.error(f"has the step {step}; steps start at 1")
        carried = [operand.meaning for operand in op.operands[3:]]
        size = sum(1 for _ in op.walk())
        for index in range(start, stop, step):
            self.steps += size
            if self.steps > MAX_STEPS:
                raise op.error(f"takes the host's loops beyond {MAX_STEPS:,} steps")
            op.bind(op.body().args, [index, *carried])
            carried = self.block(op.body())
        op.bind(op.results, carried)
        if start >= stop:
            op.discard()

    def _if(self, op: Node) -> None:
        taken = 0 if op.check(op.operands[0], int, "its condition") else 1
        op.bind(op.results, self.block(op.body(taken)))
        for skipped in op.body(1 - taken).ops:
            skipped.discard()

    def _port(self, op: Node, key: str) -> ShimPort:
        kind = "object FIFO with an end on a shim, or `aie.shim_dma_allocation`"
        return look_up(op, op.get(key, str), self.stage.shim_ports, kind)

    def _memcpy(self, op: Node) -> Task:
        """The outermost size repeats the transfer, each time one outermost stride further on."""
        port, offsets = self._port(op, "metadata"), op.items("offsets", int)
        pattern = read_sizes_and_strides(op)
        if not len(offsets) == len(pattern) == HOST_DIMENSIONS:
            raise op.error(f"needs {HOST_DIMENSIONS} offsets, sizes and strides")
        op.ignore("x", "y", "burst_length")  # the metadata names the tile
        refuse_shim_padding(op)
        outer, *dims = pattern
        packet = read_packet(op)
        descriptor = Descriptor(
            op.get("id", int),
            op.get("memref", Memory).name,
            offset=sum(offset * dim.stride for offset, dim in zip(offsets, pattern, strict=True)),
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


def _calculate(op: Node) -> None:
    """Arithmetic on whole numbers from 0 up, for which signs and widths make no difference."""
    name = op.name.removeprefix("arith.")
    function = _ARITHMETIC.get(name)
    if name == "cmpi":
        function = getattr(operator, op.choice("predicate", PREDICATES[name])[-2:])
    if function is None or not op.operands:
        raise op.unsupported("in the host's sequence")
    args = [op.check(operand, int, "each operand") for operand in op.operands]
    if function in (operator.floordiv, operator.mod) and args[-1] == 0:
        raise op.error("divides by zero")
    result, bits = int(function(*args)), str(op.results[0].type)[1:]
    limit = 2 ** max(1, int(bits) - 1) if bits.isdigit() else 2**63
    if min(args) < 0 or not 0 <= result < limit:
        raise op.error("overflows or is negative, which is not supported in the host's sequence")
    op.results[0].meaning = result

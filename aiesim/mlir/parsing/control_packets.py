"""Control packets: reads and writes of a tile's registers, which a shim sends from a tensor.

They are instructions, so the tensor's values are given as the file is read. A write becomes the
host's own write. The answer to a read is sent by a DMA channel that the tile does not use.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count

import numpy as np

from aiesim.device.model import Tile
from aiesim.mlir.parsing.addresses import buffer_at
from aiesim.mlir.parsing.device import Configuration
from aiesim.mlir.parsing.nodes import OpNode
from aiesim.mlir.parsing.registers import RegisterWrites
from aiesim.mlir.register_map import WORD
from aiesim.program.fabric import Descriptor, Task
from aiesim.program.model import HostOp
from aiesim.program.toolchain import token_route

_WRITE, _READ = 0, 1
_NOTE = "control packets are timed as the host's own writes, and their answers as DMA transfers"


class ControlPackets:
    def __init__(
        self, configuration: Configuration, registers: RegisterWrites, taken: dict[Tile, set[int]]
    ) -> None:
        self.stage = configuration.builder
        self.setting = configuration.setting
        self.registers = registers
        self.taken = taken  # descriptor ids
        self.answers = count()

    def target(self, task: Task) -> Tile | None:
        """Gives the tile whose control port the task sends to, if it sends to one."""
        targets = {self._target(task, descriptor) for descriptor in task.chain}
        return next(iter(targets - {None}), None)

    def _target(self, task: Task, descriptor: Descriptor) -> Tile | None:
        channel, packet = task.channel, descriptor.packet
        if packet is None or channel.direction != "MM2S":
            return None
        if self.setting.stock.ctrl_pkt_overlay and channel.tile.row == 0:
            column = (Tile(channel.tile.col, row) for row in range(self.stage.device.rows))
            # A tile's control packets have the same id as its tokens.
            if tile := next((each for each in column if token_route(each).packet == packet), None):
                return tile
        return self.stage.control_ports.get((channel, packet))

    def send(self, op: OpNode, task: Task) -> Iterator[HostOp]:
        """Yields the host operations that do what the task's packets do."""
        self.stage.note(_NOTE)
        if task.loop_to is not None or any(f.source == task.channel for f in self.stage.flows):
            raise op.error("sends control packets for ever, or among data, which is not modelled")
        for descriptor in task.chain * task.repeat:
            tile = self._target(task, descriptor)
            if tile is None or task.channel.tile.row or descriptor.dims or descriptor.iteration:
                raise op.error("can send control packets only from a shim, in plain runs of words")
            yield from self._decode(op, tile, self._words(op, descriptor))

    def _words(self, op: OpNode, descriptor: Descriptor) -> list[int]:
        tensor = self.registers.tensors[descriptor.buffer]
        values = self.setting.numbers.array(op, tensor, "the control packets that it sends")
        sent = values[descriptor.offset : descriptor.offset + descriptor.length]
        if len(sent) != descriptor.length or sent.nbytes % 4:
            raise op.error(f"needs whole words of control packets, inside {tensor.name}")
        return list(map(int, sent.view(np.uint32)))

    def _decode(self, op: OpNode, tile: Tile, words: list[int]) -> Iterator[HostOp]:
        """A header has the id of the answer, the operation, the words less one, and an address."""
        while words:
            header = words.pop(0)
            answer, operation = header >> 24 & 0x1F, header >> 22 & 3
            length, address = (header >> 20 & 3) + 1, header & 0xFFFFF
            if header.bit_count() % 2 == 0:
                raise op.error(f"sends the control header {header:#010x}, whose parity must be odd")
            if operation == _READ:
                yield self._answer(op, tile, answer, address, length)
            elif operation == _WRITE and len(words) >= length:
                for at in range(address, address + 4 * length, 4):
                    yield from self.registers.store(op, tile, at, words.pop(0), WORD)
            else:
                raise op.error(
                    f"sends {header:#010x}, which is no read, nor a write with its words"
                )

    def _answer(self, op: OpNode, tile: Tile, packet: int, address: int, words: int) -> Task:
        channel = self.stage.control_answers.get((tile, packet))
        if channel is None:
            raise op.error(f"reads tile {tile}, whose `TileControl` port has no flow {packet}")
        buffer, byte = buffer_at(self.stage, op, tile, address)
        ids = self.stage.device.descriptor_ids(tile, channel.number)
        free = [id for id in ids if id not in self.taken[tile]]
        if not free or buffer.dtype.bits > 32:
            raise op.error(f"needs a free descriptor on tile {tile}, and narrow elements to read")
        id, scale = free[-1 - next(self.answers) % len(free)], buffer.dtype.per_word
        descriptor = Descriptor(
            id, buffer.name, byte // 4 * scale, words * scale, packet=packet, line=op.line
        )
        return Task(channel, (descriptor,), line=op.line)

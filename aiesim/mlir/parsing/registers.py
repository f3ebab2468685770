"""The host's writes to registers and memory, read back as what they do."""

from __future__ import annotations

from collections.abc import Iterator

from aiesim.device.model import Tile
from aiesim.mlir import register_map as bits
from aiesim.mlir.parsing.addresses import buffer_at, lock_at
from aiesim.mlir.parsing.descriptor_table import ADDRESS_WORD, DescriptorTable
from aiesim.mlir.parsing.device import Configuration
from aiesim.mlir.parsing.flows import TRACE_NOTE
from aiesim.mlir.parsing.nodes import Dense, OpNode
from aiesim.mlir.parsing.stage import Memory, look_up, read_channel
from aiesim.mlir.register_map import REGISTER_MAPS, WORD
from aiesim.program.fabric import Channel
from aiesim.program.model import HostOp, ResetChannel, RestartCore, SetLock, WriteWord

REGISTER_OPS = (
    *("aiex.npu.write32", "aiex.npu.maskwrite32", "aiex.npu.blockwrite", "memref.get_global"),
    *("aiex.npu.address_patch", "aiex.npu.writebd", "aiex.npu.push_queue"),
)


class RegisterWrites:
    """`arguments` has the meanings of the arguments of the sequence that the host started."""

    def __init__(self, configuration: Configuration, arguments: list[object]) -> None:
        self.stage = configuration.builder
        self.tensors = {tensor.name: tensor for tensor in configuration.setting.tensors}
        self.arguments = arguments
        self.descriptors = DescriptorTable(self.stage)
        for task in self.stage.tasks:
            self.descriptors.add(task)
            self.descriptors.started(task)
        self._held: set[Tile] = set()  # cores in reset

    def write(self, op: OpNode, globals: dict[str, OpNode]) -> Iterator[HostOp]:
        if self.stage.device.binary_locks:
            raise op.unsupported(f"on {self.stage.device.name}")
        match op.name.rpartition(".")[2]:
            case "get_global":
                constant = look_up(op, op.get("name", str), globals, "`memref.global`")
                op.results[0].meaning = constant.get("initial_value", Dense)
            case "write32":
                yield from self._store(op, 0, op.get("value", int))
            case "maskwrite32":
                yield from self._store(op, 0, op.get("value", int), op.get("mask", int))
            case "blockwrite":
                data = op.get("data", Dense).data
                for word in range(len(data) // 4):
                    yield from self._store(op, word, int.from_bytes(data[4 * word :][:4], "little"))
            case "address_patch":
                self._patch(op)
            case "writebd":
                self.descriptors.write_fields(op)
            case "push_queue":
                channel = read_channel(op, Tile(op.get("column", int), op.get("row", int)))
                repeats, token = op.get("repeat_count", int), op.get("issue_token", bool)
                yield from self._push(op, channel, op.get("bd_id", int), repeats, token)

    def _store(self, op: OpNode, word: int, value: int, mask: int = WORD) -> Iterator[HostOp]:
        address, buffer = op.get("address", int), op.get("buffer", str, None)
        if buffer is not None:
            yield WriteWord(buffer, address + word, value & WORD, mask & WORD, line=op.line)
        else:
            yield from self.store(op, *place_of(op, address + 4 * word), value & WORD, mask & WORD)

    def store(
        self, op: OpNode, tile: Tile, address: int, value: int, mask: int
    ) -> Iterator[HostOp]:
        """Yields the host operations for a write of one word to an address of a tile."""
        kind = self.stage.kind(op, tile)
        layout = REGISTER_MAPS[kind]
        lock, past_lock = divmod(address - layout.locks, bits.LOCK_BYTES)
        is_lock = not past_lock and lock in range(self.stage.device.spec(tile).locks)
        queue = layout.channel_at(tile, address - 4)
        if address % 4 or ((is_lock or queue) and mask != WORD):
            raise op.error(f"writes part of the word at {address:#x}, which must be written whole")
        if where := self.descriptor_at(tile, address):
            self.descriptors.write(op, tile, *where, value, mask)
        elif queue:
            id = value % 2 ** layout.fields["next_bd"].bits
            yield from self._push(op, queue, id, value >> 16 & 0xFF, bool(value >> 31))
        elif channel := layout.channel_at(tile, address):
            if value & mask & ~(bits.TOKEN_ROUTE | (bits.RESET if tile.row else 0)):
                raise op.error(f"sets a mode of {channel}; only its reset and tokens are modelled")
            if value & mask & bits.RESET:
                yield self.reset(op, channel)
        elif is_lock:
            yield SetLock(lock_at(self.stage, op, tile, lock), value, line=op.line)
        elif kind == "core" and address == bits.CORE_CONTROL:
            yield from self._control_core(op, tile, value, mask)
        elif any(address in registers for registers in layout.observers):
            self.stage.note(TRACE_NOTE)
        else:
            buffer, byte = buffer_at(self.stage, op, tile, address)
            yield WriteWord(buffer.name, byte // 4, value, mask, line=op.line)

    def descriptor_at(self, tile: Tile, address: int) -> tuple[int, int] | None:
        """Gives the id of the descriptor at this address, and the number of the word in it."""
        layout = REGISTER_MAPS[self.stage.device.kind(tile)]
        id, byte = divmod(address - layout.descriptors, bits.DESCRIPTOR_BYTES)
        exists = id in range(self.stage.device.spec(tile).dma.descriptors)
        return (id, byte // 4) if exists and byte // 4 < layout.descriptor_words else None

    def shim_descriptor(self, op: OpNode, address: int) -> tuple[Tile, int]:
        """Gives the shim and the descriptor whose address register is at `address`."""
        tile, address = place_of(op, address)
        where = self.descriptor_at(tile, address) if self.stage.kind(op, tile) == "shim" else None
        if where is None or where[1] != ADDRESS_WORD:
            raise op.error("is supported only on the address of a shim's descriptor")
        return tile, where[0]

    def reset(self, op: OpNode, channel: Channel) -> ResetChannel:
        self.descriptors.stopped(channel)
        return ResetChannel(channel, line=op.line)

    def _control_core(self, op: OpNode, tile: Tile, value: int, mask: int) -> Iterator[HostOp]:
        """A core starts again as its reset is lifted, so a later enable changes nothing."""
        if value & mask & bits.RESET:
            self._held.add(tile)
        elif tile in self._held and mask & bits.RESET:
            self._held.remove(tile)
            yield RestartCore(tile, line=op.line)
        elif tile not in self._held and mask & ~value & bits.CORE_ENABLE:
            raise op.error(f"halts core {tile}, and only a reset of a core is modelled")

    def _push(
        self, op: OpNode, channel: Channel, id: int, repeats: int, token: bool
    ) -> list[HostOp]:
        if channel in self.stage.trace_channels:
            return []
        return [self.descriptors.task(op, channel, id, repeats, token)]

    def _patch(self, op: OpNode) -> None:
        tile, id = self.shim_descriptor(op, op.get("addr", int))
        index, byte = op.get("arg_idx", int), op.get("arg_plus", int)
        if index in range(len(self.arguments)):
            memory = op.check(self.arguments[index], Memory, f"argument {index}")
            self.descriptors.patch(op, tile, id, self.tensors[memory.name], byte)
        elif not self.stage.trace_channels:  # whose buffer the host program adds to the arguments
            raise op.error(f"uses argument {index}, and the sequence has {len(self.arguments)}")


def place_of(op: OpNode, address: int) -> tuple[Tile, int]:
    """The tile is in the address's high bits, unless the op names it."""
    tile, within = bits.place(address)
    return Tile(op.get("column", int, tile.col), op.get("row", int, tile.row)), within

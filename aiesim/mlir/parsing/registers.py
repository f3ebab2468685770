"""A host sequence that has been lowered to register writes, read back as tasks.

The layout is that of an AIE2 shim, as mlir-aie's AIEDmaToNpu.cpp writes it. Lengths and strides
count 32-bit words, and strides and iteration sizes are stored less one.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from aiesim.device.model import Tile
from aiesim.mlir.parsing.descriptors import refuse_shim_padding
from aiesim.mlir.parsing.device import Configuration
from aiesim.mlir.parsing.nodes import Dense, Node
from aiesim.mlir.parsing.stage import Memory, look_up, read_channel
from aiesim.mlir.patterns import simplified
from aiesim.program.fabric import Channel, Descriptor, Direction, Stride, Task, UseLock
from aiesim.program.model import DramTensor, HostOp, SetLock, WriteWord

REGISTER_OPS = (
    *("aiex.npu.write32", "aiex.npu.maskwrite32", "aiex.npu.blockwrite", "memref.get_global"),
    *("aiex.npu.address_patch", "aiex.npu.writebd", "aiex.npu.push_queue"),
)

_WORD = 0xFFFFFFFF
_COLUMN_SHIFT, _ROW_SHIFT = 25, 20
_DESCRIPTORS, _DESCRIPTOR_BYTES = range(0x1D000, 0x1D200), 0x20
_CONTROLS: dict[int, tuple[Direction, int]] = {
    0x1D200: ("S2MM", 0), 0x1D208: ("S2MM", 1), 0x1D210: ("MM2S", 0), 0x1D218: ("MM2S", 1),
}  # fmt: skip
_TOKEN_ROUTE = 0xFF00  # the bits of a channel's control register that address its tokens
_LOCKS, _LOCK_BYTES = {"shim": 0x14000, "mem": 0xC0000, "core": 0x1F000}, 0x10
_FIELDS = {  # word, lowest bit, bits
    "buffer_length": (0, 0, 32), "buffer_offset": (1, 0, 32),
    "enable_packet": (2, 30, 1), "packet_id": (2, 19, 5),
    "d0_size": (3, 20, 10), "d0_stride": (3, 0, 20),
    "d1_size": (4, 20, 10), "d1_stride": (4, 0, 20), "d2_stride": (5, 0, 20),
    "iteration_current": (6, 26, 6), "iteration_size": (6, 20, 6), "iteration_stride": (6, 0, 20),
    "next_bd": (7, 27, 4), "use_next_bd": (7, 26, 1), "valid_bd": (7, 25, 1),
    "lock_rel_val": (7, 18, 7), "lock_rel_id": (7, 13, 4),
    "lock_acq_enable": (7, 12, 1), "lock_acq_val": (7, 5, 7), "lock_acq_id": (7, 0, 4),
}  # fmt: skip


class Registers:
    def __init__(self, configuration: Configuration, arguments: list[object]) -> None:
        self.stage = configuration.builder
        self.tensors = {tensor.name: tensor for tensor in configuration.setting.tensors}
        self.arguments = arguments  # of the sequence that the host started
        self.locks = {(lock.tile, lock.id): lock.name for lock in configuration.stage.locks}
        self.words: dict[tuple[Tile, int], int] = {}  # by address
        self.patches: dict[tuple[Tile, int], tuple[DramTensor, int]] = {}  # and a byte offset

    def write(self, op: Node) -> Iterator[HostOp]:
        if self.stage.device.binary_locks:
            raise op.unsupported(f"on {self.stage.device.name}")
        match op.name.rpartition(".")[2]:
            case "get_global":
                constant = look_up(op, op.get("name", str), self.stage.globals, "`memref.global`")
                op.results[0].meaning = constant.get("initial_value", Dense)
            case "write32":
                yield from self._store(op, 0, op.get("value", int) & _WORD)
            case "blockwrite":
                data = op.get("data", Dense).data
                for at in range(0, len(data), 4):
                    yield from self._store(op, at, int.from_bytes(data[at : at + 4], "little"))
            case "maskwrite32":
                tile, address = _place(op, op.get("address", int))
                op.ignore("value")
                if tile.row or address not in _CONTROLS or op.get("mask", int) & ~_TOKEN_ROUTE:
                    raise op.error("is supported only to route a shim's completion tokens")
            case "address_patch":
                self._patch(op)
            case "writebd":
                self._write_descriptor(op)
            case "push_queue":
                channel = read_channel(op, Tile(op.get("column", int), op.get("row", int)))
                repeats, token = op.get("repeat_count", int), op.get("issue_token", bool)
                yield self._task(op, channel, op.get("bd_id", int), repeats, token)

    def _store(self, op: Node, offset: int, value: int) -> Iterator[HostOp]:
        if (buffer := op.get("buffer", str, None)) is not None:
            yield WriteWord(buffer, op.get("address", int) + offset // 4, value, line=op.line)
            return
        tile, address = _place(op, op.get("address", int) + offset)
        lock, between = divmod(address - _LOCKS[self.stage.device.kind(tile)], _LOCK_BYTES)
        if tile.row == 0 and address in _DESCRIPTORS and address % 4 == 0:
            self.words[tile, address] = value
            self.patches.pop((tile, address), None)
        elif tile.row == 0 and address - 4 in _CONTROLS:
            channel = Channel(tile, *_CONTROLS[address - 4])
            yield self._task(op, channel, value & 0xF, value >> 16 & 0xFF, bool(value >> 31))
        elif not between and (tile, lock) in self.locks:
            yield SetLock(self.locks[tile, lock], value, line=op.line)
        else:
            yield self._write_memory(op, tile, address, value)

    def _write_memory(self, op: Node, tile: Tile, address: int, value: int) -> WriteWord:
        for buffer in self.stage.buffers:
            if buffer.tile == tile and buffer.address is not None:
                word, between = divmod(address - buffer.address, 4)
                if not between and 0 <= 4 * word < buffer.nbytes:
                    return WriteWord(buffer.name, word, value, line=op.line)
        raise op.error(
            f"writes address {address:#x} of tile {tile}, which is not modelled: only a shim's "
            "descriptors and queues, locks, and buffers with an address are"
        )

    def _patch(self, op: Node) -> None:
        place, index = _place(op, op.get("addr", int)), op.get("arg_idx", int)
        if place[0].row or place[1] not in _DESCRIPTORS[4::_DESCRIPTOR_BYTES]:
            raise op.error("is supported only on the address of a shim's descriptor")
        if index not in range(len(self.arguments)):
            raise op.error(f"uses argument {index}, and the sequence has {len(self.arguments)}")
        memory = op.check(self.arguments[index], Memory, f"argument {index}")
        self.patches[place] = self.tensors[memory.name], op.get("arg_plus", int)

    def _write_descriptor(self, op: Node) -> None:
        tile = Tile(op.get("column", int), op.get("row", int))
        if tile.row:
            raise op.error("is supported only on a shim; use `aiex.dma_configure_task`")
        op.ignore("out_of_order_id", "packet_type", "d2_size", "burst_length", "ddr_id")
        refuse_shim_padding(op)
        words = [0] * (_DESCRIPTOR_BYTES // 4)
        for name, (word, lowest, bits) in _FIELDS.items():
            words[word] |= op.get(name, int) % 2**bits << lowest
        start = _DESCRIPTORS.start + op.get("bd_id", int) * _DESCRIPTOR_BYTES
        self.words.update(((tile, start + 4 * index), word) for index, word in enumerate(words))
        self.patches.pop((tile, start + 4), None)

    def _task(self, op: Node, channel: Channel, id: int, repeats: int, token: bool) -> Task:
        chain: dict[int, Descriptor] = {}
        following: int | None = id
        while following is not None and following not in chain:
            id = following
            chain[id], following = self._descriptor(op, channel.tile, id)
        loop_to = None if following is None else list(chain).index(following)
        return Task(channel, tuple(chain.values()), repeats + 1, loop_to, token, line=op.line)

    def _descriptor(self, op: Node, tile: Tile, id: int) -> tuple[Descriptor, int | None]:
        """The descriptor, and the id of the next."""
        start = _DESCRIPTORS.start + id * _DESCRIPTOR_BYTES
        field = {
            name: (self.words.get((tile, start + 4 * word), 0) >> lowest) % 2**bits
            for name, (word, lowest, bits) in _FIELDS.items()
        }
        if (
            not field["valid_bd"]
            or field["iteration_current"]
            or (tile, start + 4) not in self.patches
        ):
            raise op.error(
                f"starts descriptor {id} of tile {tile}, which must first be written on a shim, "
                "at iteration 0, and given an argument by `aiex.npu.address_patch`"
            )
        tensor, offset = self.patches[tile, start + 4]
        scale = tensor.view.dtype.per_word
        if offset % 4 or tensor.view.dtype.bits > 32:
            raise op.error(
                f"starts descriptor {id}, which must move whole words of narrow elements"
            )
        dims = (*(Stride(size, step * scale) for size, step in _word_dims(field)), Stride(scale, 1))
        if dims[-2].stride == scale:
            dims = (*dims[:-2], Stride(dims[-2].size * scale, 1))
        iteration = Stride(field["iteration_size"] + 1, (field["iteration_stride"] + 1) * scale)
        descriptor = Descriptor(
            id,
            tensor.name,
            offset // 4 * scale,
            field["buffer_length"] * scale,
            dims,
            iteration if iteration.size > 1 else None,
            packet=field["packet_id"] if field["enable_packet"] else None,
            line=op.line,
        )
        descriptor = self._with_locks(op, tile, simplified(descriptor), field)
        return descriptor, field["next_bd"] if field["use_next_bd"] else None

    def _with_locks(
        self, op: Node, tile: Tile, plain: Descriptor, field: dict[str, int]
    ) -> Descriptor:
        def use(side: str) -> UseLock:
            id, value = field[f"lock_{side}_id"], (field[f"lock_{side}_val"] ^ 64) - 64
            if (tile, id) not in self.locks:
                raise op.error(f"uses lock {id} of tile {tile}, which needs an `aie.lock`")
            if side == "rel":
                return UseLock(self.locks[tile, id], "release", value)
            return UseLock(
                self.locks[tile, id], "acquire_ge" if value < 0 else "acquire", abs(value)
            )

        acquire = use("acq") if field["lock_acq_enable"] else None
        return replace(
            plain, acquire=acquire, release=use("rel") if field["lock_rel_val"] else None
        )


def _word_dims(field: dict[str, int]) -> list[tuple[int, int]]:
    """Outermost first. A size of 0 never wraps, so the length ends that dimension."""
    dims, rest = [], field["buffer_length"]
    for dim in range(3):
        size = min(field.get(f"d{dim}_size") or rest, rest)
        dims.append((size, field[f"d{dim}_stride"] + 1))
        rest //= max(1, size)
    return dims[::-1]


def _place(op: Node, address: int) -> tuple[Tile, int]:
    """The tile is in the address's high bits, unless the op names it."""
    address &= _WORD
    row = (address % 2**_COLUMN_SHIFT) >> _ROW_SHIFT
    tile = Tile(op.get("column", int, address >> _COLUMN_SHIFT), op.get("row", int, row))
    return tile, address % 2**_ROW_SHIFT

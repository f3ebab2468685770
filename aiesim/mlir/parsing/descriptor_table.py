"""The descriptors of all tiles, as the configuration and the host have written them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from aiesim.device.model import Tile
from aiesim.dtypes import WORD_BITS, DType
from aiesim.mlir.parsing.addresses import buffer_at, lock_at
from aiesim.mlir.parsing.nodes import OpNode
from aiesim.mlir.parsing.stage import StageBuilder
from aiesim.mlir.patterns import simplified
from aiesim.mlir.register_map import REGISTER_MAPS, WORD
from aiesim.program.fabric import Channel, Descriptor, Stride, Task, UseLock
from aiesim.program.model import DramTensor

ADDRESS_WORD = 1  # of a shim's descriptor
_PADS = [f"d{dim}_zero_{side}" for dim in range(3) for side in ("before", "after")]


@dataclass
class _Words:
    """A descriptor that the host writes register by register."""

    values: list[int | None]  # None is what an `aie.dma_bd` left there, which is not worked out
    argument: tuple[DramTensor, int] | None = None  # on a shim: a tensor, and a byte in it


@dataclass
class DescriptorTable:
    stage: StageBuilder
    _entries: dict[tuple[Tile, int], _Words | tuple[Task, int]] = field(default_factory=dict)
    _running: set[Channel] = field(default_factory=set)  # a chain that never ends

    def add(self, task: Task) -> None:
        """Enters the descriptors of a task that the text spells out."""
        for index, descriptor in enumerate(task.chain):
            self._entries[task.channel.tile, descriptor.id] = task, index

    def started(self, task: Task) -> None:
        if task.loop_to is not None:
            self._running.add(task.channel)

    def stopped(self, channel: Channel) -> None:
        self._running.discard(channel)

    def write(self, op: OpNode, tile: Tile, id: int, word: int, value: int, mask: int) -> None:
        words = self._words(op, tile, id)
        old = 0 if mask == WORD else words.values[word]
        words.values[word] = None if old is None else old & ~mask | value & mask
        if word == ADDRESS_WORD:
            words.argument = None

    def write_fields(self, op: OpNode) -> None:
        """Carries out an `aiex.npu.writebd`."""
        tile, id = Tile(op.get("column", int), op.get("row", int)), op.get("bd_id", int)
        kind = self.stage.kind(op, tile)
        layout, count = REGISTER_MAPS[kind], self.stage.device.spec(tile).dma.descriptors
        if id not in range(count):
            raise op.error(f"writes descriptor {id}, and tile {tile} has {count}")
        op.ignore("out_of_order_id", "packet_type", "d2_size", "burst_length", "ddr_id")
        for pad in set(_PADS) - layout.fields.keys():
            op.require(pad, 0, "only a mem tile can pad")
        given = {name: op.get(name, int, 0) for name in layout.fields.keys() - {"d2_size"}}
        given["buffer_offset"] //= 4 if kind == "core" else 1
        words = [0] * layout.descriptor_words
        for name, value in given.items():
            word, lowest, bits = layout.fields[name]
            words[word] |= value % 2**bits << lowest
        for word, value in enumerate(words):
            self.write(op, tile, id, word, value, WORD)

    def patch(self, op: OpNode, tile: Tile, id: int, tensor: DramTensor, byte: int) -> None:
        words = self._words(op, tile, id)
        words.values[ADDRESS_WORD], words.argument = 0, (tensor, byte)

    def advance(self, op: OpNode, tile: Tile, id: int, bytes: int) -> None:
        """Adds to the address of a shim's descriptor."""
        argument = self._words(op, tile, id).argument
        if argument is None:
            raise op.error(f"needs descriptor {id} to have an `aiex.npu.address_patch` first")
        self.patch(op, tile, id, argument[0], argument[1] + bytes)

    def task(self, op: OpNode, channel: Channel, id: int, repeats: int, token: bool) -> Task:
        """Gives the task that pushing a descriptor's id on a channel's queue starts."""
        chain: dict[int, Descriptor] = {}
        following: int | None = id
        while following is not None and following not in chain:
            id = following
            chain[id], following = self._descriptor(op, channel.tile, id)
        loop_to = None if following is None else list(chain).index(following)
        return Task(channel, tuple(chain.values()), repeats + 1, loop_to, token, line=op.line)

    def _words(self, op: OpNode, tile: Tile, id: int) -> _Words:
        entry = self._entries.get((tile, id))
        if isinstance(entry, tuple) and entry[0].channel in self._running:
            raise op.error(
                f"changes descriptor {id} while {entry[0].channel} runs it for ever, which is "
                "not modelled; reset the channel first"
            )
        if not isinstance(entry, _Words):
            count = REGISTER_MAPS[self.stage.device.kind(tile)].descriptor_words
            entry = self._entries[tile, id] = _Words([None if entry else 0] * count)
        return entry

    def _descriptor(self, op: OpNode, tile: Tile, id: int) -> tuple[Descriptor, int | None]:
        """Gives the descriptor, and the id of the next."""
        entry = self._entries.get((tile, id))
        if isinstance(entry, tuple):
            task, index = entry
            after = index + 1 if index + 1 < len(task.chain) else task.loop_to
            return task.chain[index], None if after is None else task.chain[after].id
        who = f"starts descriptor {id} of tile {tile}"
        if entry is not None and None in entry.values:
            raise op.error(f"{who}, an `aie.dma_bd` that the host changed in part; write all of it")
        layout = REGISTER_MAPS[self.stage.kind(op, tile)]
        fields = {
            name: ((entry and entry.values[word]) or 0) >> lowest & 2**bits - 1
            for name, (word, lowest, bits) in layout.fields.items()
        }
        if entry is None or not fields["valid_bd"]:
            raise op.error(f"{who}, which must first be written, and marked as valid")
        if fields["iteration_current"] or fields.get("enable_compression"):
            raise op.error(
                f"{who}, which compresses or starts past iteration 0; neither is modelled"
            )
        if tile.row:
            column, word = self._neighbour(tile, fields["buffer_offset"], self._memory_words(tile))
            buffer, byte = buffer_at(self.stage, op, column, 4 * word)
            name, dtype = buffer.name, buffer.dtype
        elif entry.argument is not None:
            tensor, byte = entry.argument
            name, dtype = tensor.name, tensor.view.dtype
        else:
            raise op.error(f"{who}, which must first get an argument by `aiex.npu.address_patch`")
        if byte % 4 or (dtype.bits > WORD_BITS and _splits_elements(byte, fields)):
            raise op.error(f"{who}, which must move whole words and whole elements")
        in_words = Descriptor(id, name, byte // 4, 0, is_lowered=True, line=op.line)
        # A release of 0 does nothing, and is kept only as the second half of a pair.
        is_paired = fields["lock_acq_enable"] and fields["lock_rel_id"] == fields["lock_acq_id"]
        releases = fields["lock_rel_val"] or is_paired
        descriptor = replace(
            _pattern(in_words, fields, dtype),
            acquire=self._lock(op, tile, fields, "acq") if fields["lock_acq_enable"] else None,
            release=self._lock(op, tile, fields, "rel") if releases else None,
            packet=fields["packet_id"] if fields["enable_packet"] else None,
        )
        return descriptor, fields["next_bd"] if fields["use_next_bd"] else None

    def _memory_words(self, tile: Tile) -> int:
        memory = self.stage.device.spec(tile).memory
        return memory.bytes // 4 if memory else 0

    def _neighbour(self, tile: Tile, number: int, each: int) -> tuple[Tile, int]:
        """A mem tile's DMA numbers the words and locks in the west, its own, and those in the east.

        mlir-aie's tests use the western numbers in column 0, and get their data back.
        """
        if self.stage.device.kind(tile) != "mem":
            return tile, number
        neighbour = Tile(tile.col - 1 + number // each, tile.row)
        return tile if neighbour.col < 0 else neighbour, number % each

    def _lock(self, op: OpNode, tile: Tile, fields: dict[str, int], side: str) -> UseLock:
        tile, id = self._neighbour(
            tile, fields[f"lock_{side}_id"], self.stage.device.spec(tile).locks
        )
        name, value = lock_at(self.stage, op, tile, id), (fields[f"lock_{side}_val"] ^ 64) - 64
        if side == "rel":
            return UseLock(name, "release", value)
        return UseLock(name, "acquire_ge" if value < 0 else "acquire", abs(value))


def _splits_elements(byte: int, fields: dict[str, int]) -> bool:
    """Tells whether a descriptor's fields could cut an element of two words in half."""
    steps = [fields["iteration_stride"] + 1] if fields["iteration_size"] else []
    if 0 < fields["d0_size"] < fields["buffer_length"]:
        steps += [fields["d0_size"], fields["d1_stride"] + 1 if fields["d1_size"] != 1 else 0]
    if 0 < fields["d0_size"] * fields["d1_size"] < fields["buffer_length"]:
        steps.append(fields["d2_stride"] + 1)
    counts = byte // 4, fields["buffer_length"], *steps
    return fields["d0_stride"] > 0 or any(count % 2 for count in counts)


def _pattern(in_words: Descriptor, fields: dict[str, int], dtype: DType) -> Descriptor:
    """Gives a descriptor the pattern of its fields, and counts in elements instead of words."""

    def elements(words: int) -> int:
        return words * WORD_BITS // dtype.bits

    dims, pads = [], []
    rest = fields["buffer_length"]
    for dim in (dim for dim in range(4) if f"d{dim}_stride" in fields):
        pad = fields.get(f"d{dim}_zero_before", 0), fields.get(f"d{dim}_zero_after", 0)
        size = min(fields.get(f"d{dim}_size") or rest - sum(pad), rest)  # a size of 0 never wraps
        dims.append(Stride(size, elements(fields[f"d{dim}_stride"] + 1)))
        pads.append(pad)
        rest //= max(1, size + sum(pad))
    if fields["d0_stride"] == 0:
        dims[0] = Stride(elements(dims[0].size), 1)
        pads[0] = elements(pads[0][0]), elements(pads[0][1])
    elif dtype.per_word > 1:
        dims, pads = [Stride(dtype.per_word, 1), *dims], [(0, 0), *pads]
    iteration = Stride(fields["iteration_size"] + 1, elements(fields["iteration_stride"] + 1))
    return simplified(
        replace(
            in_words,
            offset=elements(in_words.offset),
            length=elements(fields["buffer_length"]),
            dims=tuple(dims[::-1]),
            iteration=iteration if iteration.size > 1 else None,
            padding=tuple(pads[::-1]) if any(map(any, pads)) else (),
        )
    )

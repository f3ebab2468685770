"""Where an AIE2 or AIE2P tile has its registers, and what the bits of a descriptor mean.

The addresses are those of mlir-aie's register database, and the fields those that its
AIEDmaToNpu.cpp writes. Lengths and strides count 32-bit words, and strides and iteration sizes
are stored less one.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from aiesim.device.model import Tile
from aiesim.program.fabric import Channel, Direction

WORD = 0xFFFFFFFF
DESCRIPTOR_BYTES, LOCK_BYTES, CHANNEL_BYTES = 0x20, 0x10, 8
CORE_CONTROL, CORE_ENABLE, RESET = 0x32000, 1, 2  # a channel's control has the same reset bit
TOKEN_ROUTE = 0xFF00  # the bits of a channel's control register that address its tokens
_COLUMN_SHIFT, _ROW_SHIFT = 25, 20


class Field(NamedTuple):
    word: int
    lowest: int
    bits: int


@dataclass(frozen=True)
class RegisterMap:
    descriptors: int
    descriptor_words: int
    channels: int  # a control register and a queue for each S2MM channel, then for each MM2S
    channels_each_way: int
    locks: int
    observers: tuple[range, ...]  # of the counters, timers, events and trace units
    fields: dict[str, Field]

    def channel_at(self, tile: Tile, address: int) -> Channel | None:
        """Gives the channel that has its control register at this address."""
        index, between = divmod(address - self.channels, CHANNEL_BYTES)
        sends, number = divmod(index, self.channels_each_way)
        direction: Direction = "MM2S" if sends else "S2MM"
        return None if between or sends not in (0, 1) else Channel(tile, direction, number)


def place(address: int) -> tuple[Tile, int]:
    """Gives the tile that an address's high bits name, and the address within it."""
    address &= WORD
    row = address % 2**_COLUMN_SHIFT >> _ROW_SHIFT
    return Tile(address >> _COLUMN_SHIFT, row), address % 2**_ROW_SHIFT


def _fields(**places: tuple[int, int, int]) -> dict[str, Field]:
    return {name: Field(*where) for name, where in places.items()}


def _links_and_locks(word: int) -> dict[str, Field]:
    return _fields(
        next_bd=(word, 27, 4), use_next_bd=(word, 26, 1), valid_bd=(word, 25, 1),
        lock_rel_val=(word, 18, 7), lock_rel_id=(word, 13, 4),
        lock_acq_enable=(word, 12, 1), lock_acq_val=(word, 5, 7), lock_acq_id=(word, 0, 4),
    )  # fmt: skip


def _observers(counters: int, events: int, *selectors: int) -> tuple[range, ...]:
    others = (range(start, start + 8) for start in selectors)
    return range(counters, counters + 0x600), range(events, events + 0x600), *others


_SHIM_FIELDS = _links_and_locks(7) | _fields(
    buffer_length=(0, 0, 32), buffer_offset=(1, 0, 32),
    enable_packet=(2, 30, 1), packet_id=(2, 19, 5),
    d0_size=(3, 20, 10), d0_stride=(3, 0, 20), d1_size=(4, 20, 10), d1_stride=(4, 0, 20),
    d2_stride=(5, 0, 20),
    iteration_current=(6, 26, 6), iteration_size=(6, 20, 6), iteration_stride=(6, 0, 20),
)  # fmt: skip
_MEM_FIELDS = _fields(
    enable_packet=(0, 31, 1), packet_id=(0, 23, 5), buffer_length=(0, 0, 17),
    d0_zero_before=(1, 26, 6), next_bd=(1, 20, 6), use_next_bd=(1, 19, 1), buffer_offset=(1, 0, 19),
    d0_size=(2, 17, 10), d0_stride=(2, 0, 17),
    d1_zero_before=(3, 27, 5), d1_size=(3, 17, 10), d1_stride=(3, 0, 17),
    d2_zero_before=(4, 27, 4), d2_size=(4, 17, 10), d2_stride=(4, 0, 17),
    d2_zero_after=(5, 28, 4), d1_zero_after=(5, 23, 5), d0_zero_after=(5, 17, 6),
    d3_stride=(5, 0, 17),
    iteration_current=(6, 23, 6), iteration_size=(6, 17, 6), iteration_stride=(6, 0, 17),
    valid_bd=(7, 31, 1), lock_rel_val=(7, 24, 7), lock_rel_id=(7, 16, 8),
    lock_acq_enable=(7, 15, 1), lock_acq_val=(7, 8, 7), lock_acq_id=(7, 0, 8),
)  # fmt: skip
_CORE_FIELDS = _links_and_locks(5) | _fields(
    buffer_offset=(0, 14, 14), buffer_length=(0, 0, 14),
    enable_compression=(1, 31, 1), enable_packet=(1, 30, 1), packet_id=(1, 19, 5),
    d1_stride=(2, 13, 13), d0_stride=(2, 0, 13),
    d1_size=(3, 21, 8), d0_size=(3, 13, 8), d2_stride=(3, 0, 13),
    iteration_current=(4, 19, 6), iteration_size=(4, 13, 6), iteration_stride=(4, 0, 13),
)  # fmt: skip

_CORE_OBSERVERS = (*_observers(0x31000, 0x34000, 0x3FF00), *_observers(0x11000, 0x14000))
REGISTER_MAPS = {
    "shim": RegisterMap(
        0x1D000, 8, 0x1D200, 2, 0x14000, _observers(0x31000, 0x34000, 0x3FF00), _SHIM_FIELDS
    ),
    "mem": RegisterMap(
        0xA0000, 8, 0xA0600, 6, 0xC0000, _observers(0x91000, 0x94000, 0xB0F00, 0xA06A0), _MEM_FIELDS
    ),
    "core": RegisterMap(0x1D000, 6, 0x1DE00, 2, 0x1F000, _CORE_OBSERVERS, _CORE_FIELDS),
}

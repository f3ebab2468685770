"""Buffers, locks, DMA descriptors and flows: how data sits in the array and moves through it."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import prod
from typing import Literal, NamedTuple

from aiesim.device.model import Tile
from aiesim.dtypes import DType
from aiesim.program.source import Located

Direction = Literal["MM2S", "S2MM"]


class Stride(NamedTuple):
    """One dimension of an access pattern, in elements."""

    size: int
    stride: int


@dataclass(frozen=True, slots=True)
class Buffer(Located):
    """A range of one tile's memory. Its name is unique in its stage.

    Memory outlives a stage, so a later stage's buffer at the same address holds the same bytes.
    """

    name: str
    tile: Tile
    shape: tuple[int, ...]
    dtype: DType
    address: int | None = None  # None until allocated
    allocation: str | None = None  # the logical buffer that this is a copy or a part of
    initial: bytes | None = None

    @property
    def nbytes(self) -> int:
        return self.dtype.bytes_of(prod(self.shape))


@dataclass(frozen=True, slots=True)
class Lock(Located):
    name: str
    tile: Tile
    id: int
    initial: int = 0
    is_symbol: bool = field(default=False, compare=False)  # in the text that it was read from


@dataclass(frozen=True, slots=True)
class UseLock(Located):
    """A lock operation, by a core or a descriptor.

    On counting locks, `acquire_ge` waits for at least `value` and subtracts it, `acquire` waits
    for exactly `value`, and `release` adds `value`. On binary locks, `acquire` waits until the
    lock is free and equals `value`, then holds it; `release` sets it to `value` and frees it.
    """

    lock: str
    action: Literal["acquire_ge", "acquire", "release"]
    value: int = 1


class Channel(NamedTuple):
    """A DMA channel: MM2S reads memory into a stream, S2MM writes a stream into memory."""

    tile: Tile
    direction: Direction
    number: int

    def __str__(self) -> str:
        return f"{self.direction} {self.number} of tile {self.tile}"


@dataclass(frozen=True, slots=True)
class Descriptor(Located):
    """One transfer between a buffer and a stream, in elements of the buffer's type.

    `buffer` names a Buffer or, on a shim, a DramTensor. `dims` is outermost first, and empty for
    a linear run. `length` counts what crosses the stream, padding included. The i-th run of the
    descriptor since it was written starts `i % iteration.size * iteration.stride` further on.
    """

    id: int
    buffer: str
    offset: int
    length: int
    dims: tuple[Stride, ...] = ()
    iteration: Stride | None = None
    acquire: UseLock | None = None
    release: UseLock | None = None
    packet: int | None = None  # MM2S: sends one header word, which the receiver drops
    padding: tuple[tuple[int, int], ...] = ()  # elements before and after, for each of `dims`
    pad_value: int = 0  # the 32-bit word that padding sends
    # The text gives its registers, and so AMD's compiler applies none of its own rules.
    is_lowered: bool = field(default=False, compare=False)


@dataclass(frozen=True, slots=True)
class Task(Located):
    """An entry of a channel's queue: a chain of descriptors, run `repeat` times."""

    channel: Channel
    chain: tuple[Descriptor, ...]
    repeat: int = 1
    loop_to: int | None = None  # the last descriptor links to this one, so the task never ends
    issue_token: bool = False  # on completion, for the host to await


@dataclass(frozen=True, slots=True)
class Flow(Located):
    """A stream from an MM2S channel to S2MM channels, which all advance together.

    A circuit flow owns its ports. Packet flows carry the descriptors that have their id, and may
    share a source, a destination and links.
    """

    source: Channel
    destinations: tuple[Channel, ...]
    packet: int | None = None
    links: tuple[tuple[Tile, Tile], ...] = ()  # the routed tree, each link after its parent


@dataclass(frozen=True, slots=True)
class TokenRoute(Located):
    """The packet flow from a tile's `TileControl` port that takes its tokens to the host.

    It ends at the south port of `shim`. A shim's own tokens need none.
    """

    tile: Tile
    shim: Tile
    packet: int
    links: tuple[tuple[Tile, Tile], ...] = ()  # the routed path, if it is known
    # Whether the text that it was read from leaves the shim's own route to the compiler.
    is_alone: bool = field(default=False, compare=False)


@dataclass(frozen=True, slots=True)
class Cascade(Located):
    """The accumulator stream from one core to its neighbour in the south or the east."""

    source: Tile
    target: Tile

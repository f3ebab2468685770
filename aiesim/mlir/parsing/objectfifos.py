"""Object FIFOs as buffers, locks, descriptors and flows, by the rules of mlir-aie's lowering.

Each end that has memory gets a ring of buffers, with a lock that counts its free objects and one
that counts its full ones. Neighbouring cores share one ring, and so do the two sides of a link.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal

from aiesim.device.model import Tile
from aiesim.mlir.parsing.addresses import spill
from aiesim.mlir.parsing.cursors import ACQUIRE, End, Ends, Port
from aiesim.mlir.parsing.descriptors import as_compiled, padded_with
from aiesim.mlir.parsing.fifo_model import FifoLink, ObjectFifo, read_fifos
from aiesim.mlir.parsing.nodes import OpNode
from aiesim.mlir.parsing.stage import (
    UNASSIGNED,
    ShimPort,
    StageBuilder,
    initial_bytes,
    take_channel,
)
from aiesim.program.fabric import (
    Buffer,
    Channel,
    Descriptor,
    Direction,
    Flow,
    Lock,
    Stride,
    Task,
    UseLock,
)
from aiesim.program.labels import Allocation


@dataclass(frozen=True, slots=True)
class _Part:
    """A range of every object of a ring, with its own locks: a join or a split has several."""

    offset: int
    length: int
    free: str | None
    full: str | None


@dataclass(frozen=True, slots=True)
class _Ring:
    buffers: tuple[str, ...]
    parts: tuple[_Part, ...]
    repeat: int = 1  # how often each object is read before it is free


def lower_objectfifos(
    stage: StageBuilder, ops: list[OpNode], cores: dict[Tile, list[OpNode]]
) -> Ends:
    """Adds the FIFOs among `ops` to the stage. `cores` has the code of each core."""
    fifos, links = read_fifos(ops)
    if fifos and stage.device.binary_locks:
        raise fifos[0].op.error(
            f"needs counting locks, and those of {stage.device.name} are binary"
        )
    lowering = _Lowering(stage, cores)
    for link in links:
        lowering.link(link)
    streamed = [fifo for fifo in fifos if not lowering.share(fifo)]
    lowering.connect(streamed)
    return lowering.ends


@dataclass
class _Lowering:
    stage: StageBuilder
    cores: dict[Tile, list[OpNode]]
    ends: Ends = field(default_factory=dict)
    linked: dict[Port, _Ring] = field(default_factory=dict)

    def link(self, link: FifoLink) -> None:
        """The buffers belong to the FIFO with the larger objects."""
        first_in, first_out = link.ins[0], link.outs[0]
        if self.stage.device.kind(link.tile) == "shim":
            raise link.op.error("needs a tile with memory, and its FIFOs meet on a shim")
        grows = first_out.type.elements > first_in.type.elements and not first_out.padding
        at_output = len(link.ins) > 1 or (len(link.outs) == 1 and bool(grows or first_out.initial))
        owner, side = (first_out, "Produce") if at_output else (first_in, "Consume")
        ring = self._ring(owner, side, link.tile, link.offsets, first_out.repeat)
        for side, fifos in (("Consume", link.ins), ("Produce", link.outs)):
            for index, fifo in enumerate(fifos):
                port = Port(fifo.name, side, link.tile)
                if port in self.linked:
                    raise link.op.error(f"links an end of @{fifo.name} that is already linked")
                parts = ring.parts[index : index + 1] if len(fifos) > 1 else ring.parts
                self.linked[port] = replace(ring, parts=parts)

    def share(self, fifo: ObjectFifo) -> bool:
        """Gives neighbouring cores one ring, if the FIFO needs nothing that only a DMA does."""
        device, producer, consumer = self.stage.device, fifo.producer, fifo.consumers[0]
        on_cores = device.kind(producer) == device.kind(consumer) == "core"
        homes = [
            tile
            for tile in ([fifo.home] if fifo.home else [producer, consumer])
            if on_cores and tile in device.reach(producer) and tile in device.reach(consumer)
        ]
        if fifo.needs_dma or fifo.is_linked or not homes:
            if fifo.home is not None and device.kind(fifo.home) != "mem":
                raise fifo.op.error(f"cannot be shared memory on tile {fifo.home}")
            return False
        ring = self._new_ring(fifo, fifo.name, homes[0], fifo.depths[0], [0], 1, initial=True)
        self._give_to_core(fifo, "Produce", producer, ring)
        self._give_to_core(fifo, "Consume", consumer, ring)
        return True

    def connect(self, fifos: list[ObjectFifo]) -> None:
        """Channels go to those that ask for one by number, then to the others in order.

        Only a mem tile's first channels reach its neighbours, so rings that spill come early.
        """
        stage = self.stage
        rings = {
            (fifo.name, end): self._ring_of(fifo, end) for fifo in fifos for end in fifo.channels
        }
        homes = spill(stage, [ring.buffers for ring in rings.values() if ring])

        def is_local(key: tuple[str, Channel]) -> bool:
            ring = rings[key]
            return not ring or all(homes[name] == key[1].tile for name in ring.buffers)

        taken = stage.used_channels() | {end for _, end in rings if end.number >= 0}
        channels = {
            (name, end): end if end.number >= 0 else take_channel(end.tile, end.direction, taken)
            for name, end in sorted(rings, key=is_local)
        }
        for fifo in fifos:
            source, *others = ends = [channels[fifo.name, end] for end in fifo.channels]
            stage.flows.append(Flow(source, tuple(others), line=fifo.op.line))
            stage.fifo_channels[fifo.name] = ends
            patterns = fifo.to_stream, *fifo.from_stream
            for end, channel, dims in zip(fifo.channels, ends, patterns, strict=True):
                self._serve(fifo, channel, rings[fifo.name, end], dims)

    def _ring_of(self, fifo: ObjectFifo, end: Channel) -> _Ring | None:
        """Gives the ring of one end of a streamed FIFO. A shim has none."""
        tile, sends = end.tile, end.direction == "MM2S"
        if self.stage.device.kind(tile) == "shim":
            return None
        side = "Produce" if sends else "Consume"
        ring = self.linked.get(Port(fifo.name, side, tile))
        if ring is None:
            ring = self._ring(fifo, side, tile, [0], fifo.repeat if sends else 1)
            self._give_to_core(fifo, side, tile, ring)
        return ring

    def _serve(
        self, fifo: ObjectFifo, channel: Channel, ring: _Ring | None, dims: tuple[Stride, ...]
    ) -> None:
        tile, sends = channel.tile, channel.direction == "MM2S"
        kind = self.stage.device.kind(tile)
        if ring is None:
            if dims or fifo.name in self.stage.shim_ports:
                raise fifo.op.error("can have one end on a shim, whose pattern the host gives")
            self.stage.shim_ports[fifo.name] = ShimPort(channel)
            return
        rounds = fifo.rounds if kind == "mem" else None
        lone = len(ring.buffers) * len(ring.parts) == 1 and rounds is None  # and so repeats anyway
        chain = [
            as_compiled(
                self.stage, tile, _descriptor(fifo, ring, buffer, part, channel.direction, dims)
            )
            for buffer in ring.buffers
            for _ in range(ring.repeat if sends and not lone else 1)
            for part in ring.parts
        ]
        loop_to = 0 if rounds is None else None
        self.stage.tasks.append(
            Task(channel, tuple(chain), rounds or 1, loop_to, line=fifo.op.line)
        )

    def _give_to_core(self, fifo: ObjectFifo, side: str, tile: Tile, ring: _Ring) -> None:
        (part,) = ring.parts
        locks = (part.free, part.full) if side == "Produce" else (part.full, part.free)
        self.ends[Port(fifo.name, side, tile)] = End(ring.buffers, fifo.type, *locks, ring.repeat)

    def _ring(
        self, fifo: ObjectFifo, side: str, tile: Tile, offsets: list[int], repeat: int
    ) -> _Ring:
        produces = side == "Produce"
        name = fifo.name if produces else f"{fifo.name}_cons"
        depth = self._depth(fifo, produces, tile)
        if fifo.home and self.stage.device.kind(fifo.home) == self.stage.device.kind(tile) == "mem":
            tile = fifo.home
        return self._new_ring(fifo, name, tile, depth, offsets, repeat, initial=produces)

    def _depth(self, fifo: ObjectFifo, produces: bool, tile: Tile) -> int:
        """Sizes a ring. With one depth for all ends, a core gets one object more than it holds."""
        if len(fifo.depths) > 1:
            return fifo.depths[0 if produces else 1 + fifo.consumers.index(tile)]
        sizes = [
            op.get("size", int)
            for outer in self.cores.get(tile, ())
            for op in outer.walk()
            if op.name == ACQUIRE and op.get("fifo", str) == fifo.name
        ]
        if not sizes or (produces and fifo.initial) or max(sizes) == fifo.depths[0] == 1:
            return fifo.depths[0]
        return min(max(sizes), self.stage.device.max_lock_value) + 1

    def _new_ring(
        self,
        fifo: ObjectFifo,
        name: str,
        tile: Tile,
        depth: int,
        offsets: list[int],
        repeat: int,
        initial: bool,
    ) -> _Ring:
        stage, line = self.stage, fifo.op.line
        values = fifo.initial if initial else []
        if not max(1, len(values)) <= depth:
            raise fifo.op.error(f"has room for {depth} objects on tile {tile}, which is too few")
        buffers = []
        for index in range(depth):
            buffers.append(stage.buffer_names.fresh(f"{name}_buff_{index}"))
            buffer = Buffer(buffers[-1], tile, fifo.type.shape, fifo.dtype, None, name, line=line)
            data = initial_bytes(fifo.op, values[index], buffer) if index < len(values) else None
            stage.buffers.append(replace(buffer, initial=data))
        level: Literal["L1", "L2"] = "L1" if stage.device.kind(tile) == "core" else "L2"
        label = Allocation(name, level, fifo.type.shape, fifo.dtype, buffer.nbytes, depth)
        stage.allocations.setdefault(name, label)

        # Constants that are sent round after round are never written, so they need no locks.
        replayed = bool(values) and (fifo.rounds or 1) > 1 and not fifo.is_linked

        def lock(role: str, objects: int) -> str | None:
            if replayed or not fifo.synchronized:
                return None
            fresh = stage.lock_names.fresh(f"{name}_{role}_lock")
            stage.locks.append(Lock(fresh, tile, UNASSIGNED, objects * repeat, line=line))
            return fresh

        parts = tuple(
            _Part(start, end - start, lock("prod", depth - len(values)), lock("cons", len(values)))
            for start, end in pairwise([*offsets, fifo.type.elements])
        )
        return _Ring(tuple(buffers), parts, repeat)


def _descriptor(
    fifo: ObjectFifo,
    ring: _Ring,
    buffer: str,
    part: _Part,
    direction: Direction,
    dims: tuple[Stride, ...],
) -> Descriptor:
    sends, line = direction == "MM2S", fifo.op.line
    padding = fifo.padding if sends else ()
    length = fifo.type.elements if padding else part.length
    descriptor = Descriptor(
        UNASSIGNED, buffer, part.offset, length, dims, padding=padding, line=line
    )
    descriptor = padded_with(descriptor, fifo.pad_value)
    if part.free is None or part.full is None:
        return descriptor
    waits, signals, credits = (
        (part.full, part.free, 1) if sends else (part.free, part.full, ring.repeat)
    )
    acquire = UseLock(waits, "acquire_ge", credits, line=line)
    return replace(
        descriptor, acquire=acquire, release=UseLock(signals, "release", credits, line=line)
    )

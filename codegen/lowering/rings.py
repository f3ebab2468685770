"""Rings: the copies of a FIFO's buffers in one tile, and the locks that guard them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from aiesim.device.model import Device, Tile
from aiesim.program.fabric import Buffer, Channel, Lock, Task, UseLock
from aiesim.program.toolchain import is_ryzen
from codegen.mapping.indexing import only
from codegen.mapping.plan import FILLER, OUTPUT_PORT, OUTPUTS, Fifo, Local, Plan, Stream

Side = Literal["fill", "drain"]


@dataclass(frozen=True)
class Ring:
    """Turn t uses copy t mod depth of each buffer. One side fills it and the other drains it.

    With counting locks, one counts the free copies and one the full. With binary locks, each copy
    has a lock that is 0 when free and 1 when full.
    """

    locks: tuple[str, ...]
    binary: bool
    copies: dict[str, tuple[str, ...]]  # by local

    def buffer(self, local: Local, turn: int) -> str:
        copies = self.copies[local.name]
        return copies[turn % len(copies)]

    def acquire(self, side: Side, turn: int = 0) -> UseLock:
        draining = int(side == "drain")
        if self.binary:
            return UseLock(self.locks[turn % len(self.locks)], "acquire", draining)
        return UseLock(self.locks[draining], "acquire_ge")

    def release(self, side: Side, turn: int = 0) -> UseLock:
        filling = int(side == "fill")
        if self.binary:
            return UseLock(self.locks[turn % len(self.locks)], "release", filling)
        return UseLock(self.locks[filling], "release")


@dataclass(frozen=True)
class Handover:
    """The locks by which a core tells the next on its stream to send, and hears that it has."""

    go: str
    done: str


@dataclass
class Storage:
    """Every buffer and lock of a stage."""

    device: Device
    buffers: list[Buffer] = field(default_factory=list)
    locks: dict[Tile, list[Lock]] = field(default_factory=dict)
    l1: dict[tuple[Tile, Fifo], Ring] = field(default_factory=dict)
    l2: dict[tuple[Channel, Fifo], Ring] = field(default_factory=dict)
    handovers: dict[tuple[Tile, Tile], Handover] = field(default_factory=dict)

    def add_lock(self, stem: str, tile: Tile, initial: int = 0) -> str:
        own = self.locks.setdefault(tile, [])
        own.append(Lock(placed(stem, tile), tile, len(own), initial))
        return own[-1].name

    def add_idle_locks(self, tasks: Iterable[Task]) -> None:
        """Adds its idle lock to each tile whose descriptors use that."""
        acquired = {(t.channel.tile, d.acquire.lock) for t in tasks for d in t.chain if d.acquire}
        for tile, lock in sorted(acquired):
            if lock == idle_lock(self.device, tile):
                self.add_lock("idle", tile)

    def add_ring(self, stem: str, tile: Tile, copies: dict[str, list[Buffer]]) -> Ring:
        depth = min(map(len, copies.values()))
        if self.device.binary_locks:
            locks = tuple(self.add_lock(f"{stem}_lock{copy}", tile) for copy in range(depth))
        else:
            locks = self.add_lock(f"{stem}_free", tile, depth), self.add_lock(f"{stem}_full", tile)
        self.buffers += [buffer for buffers in copies.values() for buffer in buffers]
        names = {local: tuple(buffer.name for buffer in each) for local, each in copies.items()}
        return Ring(locks, self.device.binary_locks, names)


def placed(stem: str, tile: Tile) -> str:
    return f"{stem}_{tile.col}_{tile.row}"


def idle_lock(device: Device, tile: Tile) -> str | None:
    """Names the lock that stays 0, for descriptors that must acquire one and need not wait."""
    return placed("idle", tile) if is_ryzen(device) and not device.binary_locks else None


def local_buffer(local: Local, core: Tile, copy: int = 0) -> str:
    return placed(f"{local.name}_local{copy}", core)


def resident_buffer(local: Local, link_tile: Tile) -> str:
    return placed(f"{local.name}_resident", link_tile)


def lay_out_storage(plan: Plan, cores: Iterable[Tile] | None = None) -> Storage:
    """Names every copy of every buffer, and gives each FIFO its locks, in all cores or in some."""
    storage = Storage(plan.device)
    for core in cores or plan.tiling.cores:
        for fifo, locals_ in plan.fifos.items():
            if fifo == OUTPUTS and core in plan.tiling.cascades:
                continue
            copies = {local.name: _l1_copies(local, core) for local in locals_}
            storage.l1[core, fifo] = storage.add_ring(f"{locals_[0].name}_local", core, copies)
        storage.buffers += [_l1_copies(e, core)[0] for e in plan.locals if e.fifo is None]
    for stream in plan.streams:
        if plan.is_staged(stream.port):
            _add_l2_rings(storage, plan, stream)
        if stream.port == OUTPUT_PORT and not cores:
            _add_handovers(storage, stream)
    storage.buffers += dict.fromkeys(_resident_buffers(plan))
    return storage


def _l1_copies(local: Local, core: Tile) -> list[Buffer]:
    # No kernel writes an output's filler, and the DMA still sends it.
    has_filler = local.fifo == OUTPUTS and only(local.layout.digits, [FILLER])
    initial = bytes(local.nbytes) if has_filler else None
    names = (local_buffer(local, core, copy) for copy in range(local.depth))
    allocation = f"{local.name}_local"
    return [Buffer(n, core, local.shape, local.dtype, None, allocation, initial) for n in names]


def _add_l2_rings(storage: Storage, plan: Plan, stream: Stream) -> None:
    link_tile = stream.channel.tile
    for fifo, parts in stream.parts.items():
        copies = {}
        for local in plan.fifos[fifo]:
            shape = (len(parts), *(digit.size for digit in plan.l2_layout(local).digits))
            allocation = f"{local.name}_shared"
            stems = (
                f"{allocation}{c}_ch{stream.channel.number}" for c in range(plan.l2_depth(fifo))
            )
            copies[local.name] = [
                Buffer(placed(stem, link_tile), link_tile, shape, local.dtype, None, allocation)
                for stem in stems
            ]
        stem = f"{plan.fifos[fifo][0].name}_shared_ch{stream.channel.number}"
        storage.l2[stream.channel, fifo] = storage.add_ring(stem, link_tile, copies)


def _add_handovers(storage: Storage, stream: Stream) -> None:
    for core, successor in pairwise(stream.cores):
        both = (e for e in storage.device.reach(core) if e in storage.device.reach(successor))
        tile = next(each for each in both if each in (core, successor))
        stem = placed("turn", successor)
        go, done = (storage.add_lock(f"{stem}_{name}", tile) for name in ("go", "done"))
        storage.handovers[core, successor] = Handover(go, done)


def _resident_buffers(plan: Plan) -> Iterator[Buffer]:
    for stream in plan.streams:
        for local in (local for fifo in stream.parts for local in plan.fifos[fifo]):
            backing, link_tile = local.backing, stream.channel.tile
            if backing and local.is_on_chip:
                name, allocation = resident_buffer(local, link_tile), f"{local.name}_shared"
                shape = (backing.layout.span,)
                yield Buffer(name, link_tile, shape, local.dtype, backing.l2_address, allocation)

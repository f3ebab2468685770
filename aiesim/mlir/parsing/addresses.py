"""Addresses: those that a file asks for, and the buffer or lock that the host means by one."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import replace

from aiesim.device.model import Tile
from aiesim.dtypes import DType
from aiesim.mlir.parsing.nodes import OpNode
from aiesim.mlir.parsing.stage import StageBuilder
from aiesim.program.allocation import allocate
from aiesim.program.fabric import Buffer, Lock

SEQUENTIAL = "basic-sequential"
_BUS_BYTES = {"core": 32, "mem": 4}  # to which mlir-aie aligns the buffers that it packs


def assign_addresses(stage: StageBuilder, sequential: set[Tile]) -> None:
    """Honours the banks that buffers ask for, and the tiles that are to be packed in sequence."""
    stage.unaddressed = {
        buffer.name
        for buffer in stage.buffers
        if buffer.address is None and buffer.tile not in sequential
    }
    used: dict[Tile, list[tuple[int, int]]] = defaultdict(list)
    for tile, size in stage.stacks.items():
        used[tile].append((0, size))
    for buffer in stage.buffers:
        if buffer.address is not None:
            used[buffer.tile].append((buffer.address, buffer.address + buffer.nbytes))

    def first_room(buffer: Buffer, address: int, alignment: int) -> int:
        for start, end in sorted(used[buffer.tile]):
            if start < address + buffer.nbytes and address < end:
                address = end + -end % alignment
        used[buffer.tile].append((address, address + buffer.nbytes))
        return address

    chosen = {}
    for buffer in sorted(stage.buffers, key=lambda b: -b.nbytes * (b.tile in sequential)):
        memory = stage.device.spec(buffer.tile).memory
        if memory is None or buffer.address is not None:
            continue
        if buffer.tile in sequential:
            chosen[buffer.name] = first_room(buffer, 0, _BUS_BYTES[stage.device.kind(buffer.tile)])
        elif buffer.name in stage.banks:
            start = stage.banks[buffer.name] * (memory.bytes // memory.banks)
            chosen[buffer.name] = first_room(buffer, start, memory.alignment_bytes)
    placed = [replace(b, address=chosen.get(b.name, b.address)) for b in stage.buffers]
    stage.buffers = list(allocate(stage.device, placed, stage.stacks))


def spill(stage: StageBuilder, rings: list[tuple[str, ...]]) -> dict[str, Tile]:
    """Moves the objects that a mem tile has no room for to its emptier neighbour, as mlir-aie does.

    The largest objects are placed first. The result has the tile of every buffer.
    """
    device, movable = stage.device, {name for ring in rings for name in ring}
    homes = {buffer.name: buffer.tile for buffer in stage.buffers}
    used: Counter[Tile] = Counter()
    for buffer in sorted(stage.buffers, key=lambda b: (b.name in movable, -b.nbytes)):
        tile, memory = buffer.tile, device.spec(buffer.tile).memory
        if memory and buffer.name in movable and device.kind(tile) == "mem":
            around = Tile(tile.col - 1, tile.row), Tile(tile.col + 1, tile.row)
            neighbours = (t for t in around if device.contains(t) and t.col < stage.columns)
            choices = tile, *sorted(neighbours, key=used.__getitem__)
            tile = next((t for t in choices if used[t] + buffer.nbytes <= memory.bytes), tile)
        homes[buffer.name] = tile
        used[tile] += buffer.nbytes
    stage.buffers = [replace(buffer, tile=homes[buffer.name]) for buffer in stage.buffers]
    return homes


def buffer_at(stage: StageBuilder, op: OpNode, tile: Tile, address: int) -> tuple[Buffer, int]:
    """Finds the buffer at an address, and the byte in it. Undeclared memory becomes a buffer."""
    memory = stage.device.spec(tile).memory
    start, end = stage.stacks.get(tile, 0), memory.bytes if memory else 0
    if not start <= address < end:
        where = "in the core's stack" if address < start else "not modelled"
        raise op.error(f"uses address {address:#x} of tile {tile}, which is {where}")
    residents = [buffer for buffer in stage.buffers if buffer.tile == tile]
    if any(buffer.name in stage.unaddressed for buffer in residents):
        stage.note(
            f"the host uses addresses of tile {tile}, where aiesim placed the buffers; if AMD's "
            f"compiler ran with --alloc-scheme={SEQUENTIAL}, set stock.alloc_scheme to that"
        )
    for buffer in residents:
        first = buffer.address or 0
        if first <= address < first + buffer.nbytes:
            return buffer, address - first
        if first > address:
            end = min(end, first)
        else:
            start = max(start, first + buffer.nbytes + -buffer.nbytes % 4)
    name = stage.buffer_names.fresh(f"undeclared_{tile.col}_{tile.row}")
    stage.buffers.append(Buffer(name, tile, ((end - start) // 4,), DType.I32, start, line=op.line))
    stage.note(
        f"the host uses memory of tile {tile} that no buffer declares; it is shown as {name}"
    )
    return stage.buffers[-1], address - start


def lock_at(stage: StageBuilder, op: OpNode, tile: Tile, id: int) -> str:
    """Names a lock. One that the file does not declare starts at 0, as a reset leaves it."""
    for lock in stage.locks:
        if (lock.tile, lock.id) == (tile, id):
            return lock.name
    name = stage.lock_names.fresh(f"lock_{tile.col}_{tile.row}_{id}")
    stage.locks.append(Lock(name, tile, id, line=op.line))
    return name

"""Buffers and locks: each fits its tile, and no two take the same place."""

from __future__ import annotations

from itertools import pairwise

from aiesim.device.model import Tile
from aiesim.program.allocation import memory_of, memory_resource
from aiesim.program.fabric import Buffer, Lock
from aiesim.verifier.scope import Scope, also_at, refusal


def check_buffers(scope: Scope) -> None:
    stacks = {core.tile: core.stack_bytes for core in scope.stage.cores}
    extents = [_extent(scope, buffer, stacks.get(buffer.tile, 0)) for buffer in scope.stage.buffers]
    for (tile, start, end, name), (next_tile, next_start, _, next_name) in pairwise(
        sorted(extents)
    ):
        if tile == next_tile and next_start < end:
            raise refusal(
                scope.buffers[next_name],
                f"buffer {next_name} starts at address {next_start:,} of tile {tile}, inside "
                f"buffer {name}{also_at(scope.buffers[name])}, which takes {start:,} to "
                f"{end - 1:,}; move one of them",
            )


def _extent(scope: Scope, buffer: Buffer, stack: int) -> tuple[Tile, int, int, str]:
    """Checks a buffer by itself, and gives the addresses that it takes."""
    who, tile, start, size = f"buffer {buffer.name}", buffer.tile, buffer.address, buffer.nbytes
    scope.check_tile(buffer, who, tile)
    if buffer.name in scope.tensors:
        raise refusal(buffer, f"{buffer.name} names both a tensor and a buffer; rename one")
    memory = memory_of(scope.device, buffer)
    if min(buffer.shape, default=1) < 1:
        raise refusal(buffer, f"{who} has the shape {list(buffer.shape)}; sizes start at 1")
    if start is None or start < 0:
        raise refusal(buffer, f"{who} needs an address from 0 to {memory.bytes - 1:,}")
    if start + size > memory.bytes:
        raise refusal(
            buffer,
            f"{who} takes {size:,} B from address {start:,}, and tile {tile} has "
            f"{memory.bytes:,} B: {start + size - memory.bytes:,} B short; move or shrink it",
            memory_resource(scope.device, tile),
        )
    if start < stack:
        raise refusal(
            buffer,
            f"{who} starts at address {start:,}, inside the stack of tile {tile}; "
            f"move it to {stack:,} or beyond",
        )
    alignment = scope.device.spec(tile).dma.address_alignment_bytes
    if start % alignment:
        raise refusal(
            buffer, f"{who} starts at address {start:,}, which must be a multiple of {alignment}"
        )
    if buffer.initial is not None and len(buffer.initial) != size:
        raise refusal(
            buffer, f"{who} has {size:,} B, and its initial value has {len(buffer.initial):,} B"
        )
    return tile, start, start + size, buffer.name


def check_locks(scope: Scope) -> None:
    owners: dict[tuple[Tile, int], Lock] = {}
    for lock in scope.stage.locks:
        who = f"lock {lock.name}"
        scope.check_tile(lock, who, lock.tile)
        count = scope.device.spec(lock.tile).locks
        if not 0 <= lock.id < count:
            raise refusal(
                lock,
                f"{who} has the id {lock.id}, and tile {lock.tile} has {count} locks, numbered "
                "from 0; use fewer buffers there",
                "locks",
            )
        scope.check_lock_value(lock, f"{who} starts with", lock.initial)
        owner = owners.setdefault((lock.tile, lock.id), lock)
        if owner is not lock:
            raise refusal(
                lock,
                f"{who} and lock {owner.name}{also_at(owner)} both have the id {lock.id} on tile "
                f"{lock.tile}; give one another id",
            )

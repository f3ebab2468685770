"""Addresses for buffers: spread over a core's banks where there is room, and dense otherwise."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from aiesim.device.model import Device, MemorySpec, Tile
from aiesim.errors import CapacityError, RefusedError
from aiesim.program.fabric import Buffer

# A tile's logical buffers are numbered in order of appearance, and a kernel's operands come first.
_OPERANDS = (0, 1)
_STACK = -1
_MOST_BUFFERS_LISTED = 12


class _Request(NamedTuple):
    bytes: int
    address: int | None
    group: int


class _AddressRange(NamedTuple):
    start: int
    end: int
    group: int


def allocate(
    device: Device, buffers: Sequence[Buffer], stacks: Mapping[Tile, int]
) -> tuple[Buffer, ...]:
    """Gives the buffers in the same order, each with an address. Those that have one keep it.

    In a core's tile, different logical buffers get different banks where possible, above all the
    first two, because a kernel loads from both of its operands in the same cycle.
    """
    by_tile: dict[Tile, list[int]] = defaultdict(list)
    for index, buffer in enumerate(buffers):
        by_tile[buffer.tile].append(index)

    placed = list(buffers)
    for tile, indices in by_tile.items():
        residents = [buffers[index] for index in indices]
        addresses = _tile_addresses(device, tile, residents, stacks.get(tile, 0))
        for index, address in zip(indices, addresses, strict=True):
            if buffers[index].address is None:
                placed[index] = replace(buffers[index], address=address)
    return tuple(placed)


def memory_of(device: Device, buffer: Buffer) -> MemorySpec:
    """Gives the memory that holds a buffer."""
    memory = device.spec(buffer.tile).memory
    if memory is None:
        raise RefusedError(
            f"buffer {buffer.name} is on tile {buffer.tile}, a shim, which has no memory; "
            "put it on a mem tile or a core tile"
        )
    return memory


def memory_resource(device: Device, tile: Tile) -> str:
    """Gives the name by which a CapacityError knows a tile's memory."""
    return "L1 memory" if device.kind(tile) == "core" else "L2 memory"


def _tile_addresses(
    device: Device, tile: Tile, buffers: Sequence[Buffer], stack: int
) -> tuple[int, ...]:
    groups: dict[str, int] = {}
    requests = tuple(
        _Request(b.nbytes, b.address, groups.setdefault(b.allocation or b.name, len(groups)))
        for b in buffers
    )
    addresses = _layout(memory_of(device, buffers[0]), stack, requests, device.kind(tile) == "core")
    if addresses is None:
        raise _no_room(device, tile, buffers, stack)
    return addresses


@lru_cache(maxsize=1024)
def _layout(
    memory: MemorySpec, stack: int, requests: tuple[_Request, ...], spread: bool
) -> tuple[int, ...] | None:
    """Addresses for one tile. An array's tiles are mostly alike, so this is rarely run twice."""
    fixed = [_AddressRange(0, stack, _STACK)]
    fixed += [
        _AddressRange(r.address, r.address + r.bytes, r.group)
        for r in requests
        if r.address is not None
    ]
    loose = {index: request for index, request in enumerate(requests) if request.address is None}
    largest_first = dict(sorted(loose.items(), key=lambda item: -item[1].bytes))

    attempts = [_pack(memory, fixed, loose), _pack(memory, fixed, largest_first)]
    if spread:
        apart = _pack(memory, fixed, loose, from_top=_OPERANDS[1])
        attempts = [_spread(memory, fixed, loose), apart, *attempts]
    layouts = [layout for layout in attempts if layout is not None]
    if not layouts:
        return None
    best = layouts[0]
    if spread:
        best = min(layouts, key=lambda layout: _sharing(memory, [*fixed, *layout.values()]))
    return tuple(best[i].start if r.address is None else r.address for i, r in enumerate(requests))


def _pack(
    memory: MemorySpec,
    fixed: list[_AddressRange],
    loose: dict[int, _Request],
    from_top: int | None = None,
) -> dict[int, _AddressRange] | None:
    """First fit from address 0, but for one group that may be packed down from the top."""
    layout: dict[int, _AddressRange] = {}
    for index, request in loose.items():
        size = _aligned(memory, request.bytes)
        gaps = [gap for gap in _gaps(memory, [*fixed, *layout.values()]) if len(gap) >= size]
        if not gaps:
            return None
        start = gaps[-1].stop - size if request.group == from_top else gaps[0].start
        layout[index] = _AddressRange(start, start + size, request.group)
    return layout


def _spread(
    memory: MemorySpec, fixed: list[_AddressRange], loose: dict[int, _Request]
) -> dict[int, _AddressRange] | None:
    """Places each logical buffer in one piece, where it shares and touches the fewest banks."""
    layout: dict[int, _AddressRange] = {}
    for group in dict.fromkeys(request.group for request in loose.values()):
        sizes = {i: _aligned(memory, r.bytes) for i, r in loose.items() if r.group == group}
        start = _best_start(memory, [*fixed, *layout.values()], group, sum(sizes.values()))
        if start is None:
            return None
        for index, size in sizes.items():
            layout[index] = _AddressRange(start, start + size, group)
            start += size
    return layout


def _best_start(
    memory: MemorySpec, taken: list[_AddressRange], group: int, size: int
) -> int | None:
    bank_starts = [_aligned(memory, b * memory.bytes // memory.banks) for b in range(memory.banks)]
    starts = [
        start
        for gap in _gaps(memory, taken)
        for start in (gap.start, *bank_starts)
        if gap.start <= start <= gap.stop - size
    ]

    def cost(start: int) -> tuple[tuple[int, int], int, int]:
        block = _AddressRange(start, start + size, group)
        return _sharing(memory, [*taken, block]), len(_banks(memory, block)), start

    return min(starts, key=cost, default=None)


def _sharing(memory: MemorySpec, blocks: Iterable[_AddressRange]) -> tuple[int, int]:
    """Gives the banks that the two operands share, and those that any two logical buffers share."""
    tenants: dict[int, set[int]] = defaultdict(set)
    for block in blocks:
        if block.group != _STACK:
            for bank in _banks(memory, block):
                tenants[bank].add(block.group)
    pairs = [pair for groups in tenants.values() for pair in combinations(sorted(groups), 2)]
    return pairs.count(_OPERANDS), len(pairs)


def _banks(memory: MemorySpec, block: _AddressRange) -> range:
    first, last = (at * memory.banks // memory.bytes for at in (block.start, block.end - 1))
    return range(first, min(last + 1, memory.banks))


def _gaps(memory: MemorySpec, taken: Iterable[_AddressRange]) -> list[range]:
    """Gives the free ranges, trimmed to the alignment."""
    gaps, cursor = [], 0
    for start, end, _ in sorted([*taken, _AddressRange(memory.bytes, memory.bytes, _STACK)]):
        stop = min(start, memory.bytes) // memory.alignment_bytes * memory.alignment_bytes
        if stop > cursor:
            gaps.append(range(cursor, stop))
        cursor = max(cursor, _aligned(memory, end))
    return gaps


def _aligned(memory: MemorySpec, size: int) -> int:
    return size + -size % memory.alignment_bytes


def _no_room(device: Device, tile: Tile, buffers: Sequence[Buffer], stack: int) -> CapacityError:
    memory = memory_of(device, buffers[0])
    need = _aligned(memory, stack) + sum(_aligned(memory, buffer.nbytes) for buffer in buffers)
    parts = [f"{buffer.name} {buffer.nbytes:,} B" for buffer in buffers]
    if len(parts) > _MOST_BUFFERS_LISTED:
        parts[_MOST_BUFFERS_LISTED:] = [f"{len(parts) - _MOST_BUFFERS_LISTED} more buffers"]
    if stack:
        parts.append(f"the stack {stack:,} B")
    if need > memory.bytes:
        verdict = f": {need - memory.bytes:,} B short; use smaller buffers or fewer copies"
    else:
        verdict = ", but the buffers with fixed addresses leave no gap large enough; move them"
    return CapacityError(
        f"tile {tile} needs {need:,} B ({', '.join(parts)}) and has {memory.bytes:,} B{verdict}",
        memory_resource(device, tile),
    )

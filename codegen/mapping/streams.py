"""The pass that connects the cores to hubs: the columns through which data enters and leaves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle
from typing import TypeVar

from aiesim.device.model import Device, Tile
from aiesim.errors import CapacityError
from aiesim.program.fabric import Channel
from codegen.mapping.indexing import volume
from codegen.mapping.plan import OUTPUT_LANE, Bundle, Part, Plan, Stream
from codegen.mapping.tile import first_column

INPUT_LANES = (0, 1)

_Cores = tuple[Tile, ...]
_Item = TypeVar("_Item")


def connect(plan: Plan) -> Plan:
    """Broadcast A along each row and B along each column, and join C in each column's hub.

    Each set of cores that needs the same tiles gets a channel of its own while the hub has one.
    Beyond that, sets share a channel, and their tiles go as packets.
    """
    device = plan.device
    territories = {lane: _territories(plan, lane) for lane in {b.lane for b in plan.bundles}}
    packet_ids = cycle(range(device.packet_ids))
    streams: list[Stream] = []
    for hub in sorted({hub for each in territories.values() for hub in each}):
        served = {lane: each[hub] for lane, each in sorted(territories.items()) if hub in each}
        sets = {lane: _same_tiles(plan, lane, cores) for lane, cores in served.items()}
        for lane, channels in _channels(device, hub, sets).items():
            for channel, shared in zip(channels, _chunks(sets[lane], len(channels)), strict=False):
                streams.append(_stream(plan, lane, channel, shared, packet_ids))
    return _fit_l2(replace(plan, streams=tuple(streams)))


def _territories(plan: Plan, lane: int) -> dict[Tile, _Cores]:
    """The cores that each hub serves on a lane."""
    device, tiling = plan.device, plan.tiling
    columns = range(tiling.origin.col, tiling.origin.col + volume(tiling.columns))
    rows = range(tiling.origin.row, tiling.origin.row + volume(tiling.rows))
    hubs = _hubs(device, columns)
    if lane != int(plan.choice.transposed) or not plan.group.products:
        if plan.choice.on_chip and len(hubs) < len(columns):
            raise CapacityError("a tensor stays on the chip only with a hub a column", "hubs")
        shares = zip(hubs, _chunks(columns, len(hubs)), strict=False)
        return {hub: tuple(_snake(own, rows)) for hub, own in shares}
    if len(hubs) < len(rows):  # columns without work still have channels to lend
        first = first_column(device, plan.choice.cols)
        offered = _hubs(device, range(first, first + plan.choice.cols))
        hubs = sorted(sorted(offered, key=lambda hub: abs(hub.col - columns[0]))[: len(rows)])
    hubs = hubs[:: max(1, len(hubs) // len(rows))]
    shares = zip(hubs, _chunks(rows, len(hubs)), strict=False)
    return {hub: tuple(Tile(col, row) for row in own for col in columns) for hub, own in shares}


def _hubs(device: Device, columns: range) -> list[Tile]:
    inside = [col for col in device.shim_dma_columns if col in columns]
    nearest = min(device.shim_dma_columns, key=lambda col: abs(col - columns[0]))
    return [Tile(col, min(1, device.mem_rows)) for col in inside or [nearest]]


def _snake(columns: Sequence[int], rows: range) -> Iterator[Tile]:
    """Each core is next to the one before, so cores that share a stream can take turns."""
    for at, col in enumerate(columns):
        yield from (Tile(col, row) for row in (rows[::-1] if at % 2 else rows))


def _chunks(items: Sequence[_Item], count: int) -> list[Sequence[_Item]]:
    """At most `count` runs of nearly equal length."""
    count = min(count, len(items))
    ends = [len(items) * at // count for at in range(count + 1)]
    return [items[ends[at] : ends[at + 1]] for at in range(count)]


def _same_tiles(plan: Plan, lane: int, cores: _Cores) -> list[_Cores]:
    """The sets of cores that share a lane's operand."""
    if lane == OUTPUT_LANE or not plan.group.products:
        return [(core,) for core in cores]
    dims = plan.group.roles["N" if lane else "M"]
    sets: dict[tuple[int, ...], list[Tile]] = {}
    for core in cores:
        sets.setdefault(tuple(plan.tiling.cores[core].get(d, 0) for d in dims), []).append(core)
    return [tuple(each) for each in sets.values()]


def _channels(device: Device, hub: Tile, sets: dict[int, list[_Cores]]) -> dict[int, list[Channel]]:
    """Share a hub's channels out. A mem tile keeps one for each lane's traffic with the shim."""
    spec, is_mem_tile = device.spec(hub), hub.row > 0
    first_receiver = len(INPUT_LANES) * is_mem_tile
    receivers = min(spec.dma.s2mm_channels - first_receiver, device.core_tile.ports.south)
    senders = min(spec.dma.mm2s_channels - is_mem_tile, spec.ports.north)
    lanes = sorted((lane for lane in sets if lane != OUTPUT_LANE), key=lambda e: len(sets[e]))
    if senders < len(lanes) or receivers < 1:
        raise CapacityError(f"tile {hub} has too few DMA channels to serve cores", "DMA channels")
    counts: dict[int, int] = {}
    for at, lane in enumerate(lanes):
        share = (senders - sum(counts.values())) // (len(lanes) - at)
        # If packets are needed at all, one channel is as fast as the shim that feeds it.
        counts[lane] = len(sets[lane]) if len(sets[lane]) <= share else 1
    numbers = iter(range(senders))
    channels = {
        lane: [Channel(hub, "MM2S", next(numbers)) for _ in range(counts[lane])]
        for lane in sorted(lanes)
    }
    if OUTPUT_LANE in sets:
        channels[OUTPUT_LANE] = [Channel(hub, "S2MM", first_receiver + n) for n in range(receivers)]
    return channels


def _stream(
    plan: Plan, lane: int, channel: Channel, sets: Sequence[_Cores], packet_ids: Iterator[int]
) -> Stream:
    def receivers(bundle: Bundle) -> Sequence[_Cores]:
        return (
            [(core,) for cores in sets for core in cores] if bundle.cadence == "private" else sets
        )

    by_bundle = {bundle: receivers(bundle) for bundle in plan.bundles if bundle.lane == lane}
    distinct = dict.fromkeys(cores for each in by_bundle.values() for cores in each)
    if len(distinct) > plan.device.packet_ids:
        raise CapacityError(
            f"{channel} would need {len(distinct)} packet ids, and {plan.device.name} has "
            f"{plan.device.packet_ids}; use fewer cores",
            "packet ids",
        )
    ids = {cores: next(packet_ids) if len(distinct) > 1 else None for cores in distinct}
    parts = {b: tuple(Part(cores, ids[cores]) for cores in each) for b, each in by_bundle.items()}
    return Stream(lane, channel, parts)


def _fit_l2(plan: Plan) -> Plan:
    """Check the mem tiles' capacity. A resident panel is doubled if there is room."""
    memory = plan.device.mem_tile and plan.device.mem_tile.memory
    if not memory:
        return plan
    is_resident = any(plan.reuse(lane) for lane in INPUT_LANES)
    for panel_depth in (2, 1) if is_resident else (1,):
        plan = replace(plan, panel_depth=panel_depth)
        hub, need = max(_l2_bytes(plan, memory.alignment_bytes).items(), key=lambda pair: pair[1])
        if need <= memory.bytes:
            break
    else:
        raise CapacityError(
            f"the buffers of {plan.group.name} need {need:,} B in mem tile {hub}, which has "
            f"{memory.bytes:,} B: {need - memory.bytes:,} B short",
            "L2 memory",
        )
    deepest = max(map(plan.l2_depth, plan.bundles))
    if deepest > max(plan.device.max_lock_value, 2):
        raise CapacityError(
            f"{deepest} buffers in a mem tile would share a lock, which counts to "
            f"{plan.device.max_lock_value}",
            "locks",
        )
    return plan


def _l2_bytes(plan: Plan, unit: int) -> dict[Tile, int]:
    def aligned(nbytes: int) -> int:
        return -(-nbytes // unit) * unit

    resident = sum(
        aligned(local.dtype.bytes_of(local.home.layout.span))
        for local in plan.locals
        if local.home and local.home.l2_address is not None
    )
    staged = {b: locals_ for b, locals_ in plan.bundles.items() if plan.is_staged(b.lane)}
    sizes = {b: [plan.l2_part_bytes(local) for local in locals_] for b, locals_ in staged.items()}
    depths = {bundle: plan.l2_depth(bundle) for bundle in staged}
    need = dict.fromkeys((stream.channel.tile for stream in plan.streams), resident)
    for stream in plan.streams:
        for bundle, parts in stream.parts.items():
            copy = sum(aligned(len(parts) * size) for size in sizes.get(bundle, ()))
            need[stream.channel.tile] += copy * depths.get(bundle, 0)
    return need

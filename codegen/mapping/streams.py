"""The pass that connects the cores to hubs: the columns through which data enters and leaves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import cycle
from typing import TypeVar

from aiesim.device.model import Device, Tile
from aiesim.errors import CapacityError
from aiesim.program.fabric import Channel
from codegen.mapping.indexing import Digit, Digits, only, volume
from codegen.mapping.mem_tiles import fit_mem_tiles
from codegen.mapping.plan import INPUT_LANES, OUTPUT_LANE, Bundle, Part, Plan, Stream
from codegen.mapping.tile import first_column
from codegen.mapping.tiling import core_indices

_Cores = tuple[Tile, ...]
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class _Wiring:
    """All that the streams depend on. Many of the plans that a search makes have the same."""

    device: Device
    origin: Tile
    rows: Digits  # counted in cores, whatever the size of a tile
    columns: Digits
    offered_columns: int  # with those that get no work
    on_chip: bool
    passing: frozenset[Tile]  # the cores that pass their sums on
    bundles: tuple[tuple[Bundle, frozenset[str]], ...]  # with the dims along which they differ
    spare_port: bool

    @cached_property
    def places(self) -> dict[Tile, dict[str, int]]:
        """Which tile along each dim every core has."""
        return core_indices(self.origin, self.rows, self.columns)

    def first_on(self, lane: int) -> tuple[Bundle, frozenset[str]]:
        return next(pair for pair in self.bundles if pair[0].lane == lane)


def connect(plan: Plan, spare_port: bool = False) -> Plan:
    """Broadcast A along each row and B along each column, and join C in each column's hub.

    Each set of cores that needs the same tiles gets a channel of its own while the hub has one.
    Beyond that, sets share a channel, and their tiles go as packets. With `spare_port`, the
    outputs leave one port to the south free.
    """
    tiling = plan.tiling
    wiring = _Wiring(
        plan.device,
        tiling.origin,
        tuple(Digit(e.dim, e.size, volume(only(tiling.columns, [e.dim]))) for e in tiling.rows),
        tuple(Digit(e.dim, e.size) for e in tiling.columns),
        plan.choice.cols.cores,
        bool(plan.choice.on_chip),
        frozenset(tiling.cascades if tiling.k_cores else ()),
        tuple((bundle, frozenset(plan.dims_of(bundle))) for bundle in plan.bundles),
        spare_port,
    )
    return fit_mem_tiles(replace(plan, streams=_streams(wiring)))


@lru_cache(maxsize=256)
def _streams(wiring: _Wiring) -> tuple[Stream, ...]:
    device, lanes = wiring.device, {bundle.lane for bundle, _ in wiring.bundles}
    territories = {lane: _territories(wiring, lane) for lane in lanes}
    _check_channels(device, sum(lane in territories for lane in INPUT_LANES))
    packet_ids = cycle(range(device.packet_ids))
    streams: list[Stream] = []
    for hub in sorted({hub for each in territories.values() for hub in each}):
        served = {lane: each[hub] for lane, each in sorted(territories.items()) if hub in each}
        sets = {lane: _same_tiles(wiring, lane, cores) for lane, cores in served.items()}
        for lane, channels in _channels(wiring, hub, sets).items():
            for channel, shared in zip(channels, _chunks(sets[lane], len(channels)), strict=False):
                streams.append(_stream(wiring, lane, channel, shared, packet_ids))
    return tuple(streams)


def _check_channels(device: Device, inputs: int) -> None:
    """Each input lane needs a channel in every tile that it passes, and so do the outputs."""
    needs = [("core tile", device.core_tile, inputs, 1), ("shim tile", device.shim_tile, 1, inputs)]
    if device.mem_tile:
        needs.append(("mem tile", device.mem_tile, len(INPUT_LANES) + 1, inputs + 1))
    for kind, spec, receivers, senders in needs:
        if spec.dma.s2mm_channels < receivers or spec.dma.mm2s_channels < senders:
            raise CapacityError(
                f"a {kind} needs {receivers} S2MM and {senders} MM2S channels for this workload, "
                f"and one of {device.name} has {spec.dma.s2mm_channels} and "
                f"{spec.dma.mm2s_channels}",
                "DMA channels",
            )


def _territories(wiring: _Wiring, lane: int) -> dict[Tile, _Cores]:
    """The cores that each hub serves on a lane.

    Columns that take the same tiles are served together, so that DRAM is read once for them.
    """
    device = wiring.device
    columns = range(wiring.origin.col, wiring.origin.col + volume(wiring.columns))
    rows = range(wiring.origin.row, wiring.origin.row + volume(wiring.rows))
    hubs = _hubs(device, columns)
    if wiring.on_chip and len(hubs) < len(columns):
        raise CapacityError("a tensor stays on the chip only with a hub a column", "hubs")
    bottom = _same_tiles(wiring, lane, tuple(Tile(col, rows[0]) for col in columns))
    teams = [[core.col for core in team] for team in bottom]
    left = _same_tiles(wiring, lane, tuple(Tile(columns[0], row) for row in rows))
    if len(teams) == 1 and len(hubs) < len(left) and _is_shared(wiring, lane):
        # Columns without work still have channels to lend.
        first = first_column(device, wiring.offered_columns)
        offered = _hubs(device, range(first, first + wiring.offered_columns))
        hubs = sorted(sorted(offered, key=lambda hub: abs(hub.col - columns[0]))[: len(left)])
    if len(teams) >= len(hubs) > 1 or not _is_shared(wiring, lane):
        shares = zip(hubs, _chunks(teams, len(hubs)), strict=False)
        found = {hub: _snake([col for team in own for col in team], rows) for hub, own in shares}
        passing = wiring.passing if lane == OUTPUT_LANE else frozenset()
        kept = {hub: tuple(e for e in cores if e not in passing) for hub, cores in found.items()}
        return {hub: cores for hub, cores in kept.items() if cores}
    territories = {}
    has_own_hubs = len(teams) > 1 and len(hubs) == len(columns)
    for team, near in zip(teams, _chunks(hubs, len(teams)), strict=True):
        near = [hub for hub in hubs if hub.col in team] if has_own_hubs else near
        near = near[:: max(1, len(near) // len(left))]
        for hub, own in zip(near, _chunks(left, len(near)), strict=False):
            own_rows = (core.row for same in own for core in same)
            territories[hub] = tuple(Tile(col, row) for row in own_rows for col in team)
    return territories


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


def _is_shared(wiring: _Wiring, lane: int) -> bool:
    """Whether the first bundle of a lane can be the same for several cores."""
    return wiring.first_on(lane)[0].cadence != "private"


def _same_tiles(wiring: _Wiring, lane: int, cores: _Cores) -> list[_Cores]:
    """The sets of cores that share the tiles of a lane's first bundle."""
    if not _is_shared(wiring, lane):
        return [(core,) for core in cores]
    dims = sorted(wiring.first_on(lane)[1])
    sets: dict[tuple[int, ...], list[Tile]] = {}
    for core in cores:
        sets.setdefault(tuple(wiring.places[core].get(d, 0) for d in dims), []).append(core)
    return [tuple(each) for each in sets.values()]


def _channels(
    wiring: _Wiring, hub: Tile, sets: dict[int, list[_Cores]]
) -> dict[int, list[Channel]]:
    """Share a hub's channels out. A mem tile keeps one for each lane's traffic with the shim."""
    device = wiring.device
    spec, is_mem_tile = device.spec(hub), hub.row > 0
    first_receiver = len(INPUT_LANES) * is_mem_tile
    ports = device.core_tile.ports.south - wiring.spare_port
    receivers = min(spec.dma.s2mm_channels - first_receiver, ports)
    senders = min(spec.dma.mm2s_channels - is_mem_tile, spec.ports.north)
    lanes = sorted((lane for lane in sets if lane != OUTPUT_LANE), key=lambda e: len(sets[e]))
    if senders < len(lanes) or receivers < 1:
        raise CapacityError(f"tile {hub} has too few stream ports to serve cores", "DMA channels")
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
    wiring: _Wiring, lane: int, channel: Channel, sets: Sequence[_Cores], packet_ids: Iterator[int]
) -> Stream:
    def receivers(bundle: Bundle) -> Sequence[_Cores]:
        return (
            [(core,) for cores in sets for core in cores] if bundle.cadence == "private" else sets
        )

    by_bundle = {bundle: receivers(bundle) for bundle, _ in wiring.bundles if bundle.lane == lane}
    distinct = dict.fromkeys(cores for each in by_bundle.values() for cores in each)
    if len(distinct) > wiring.device.packet_ids:
        raise CapacityError(
            f"{channel} would need {len(distinct)} packet ids, and {wiring.device.name} has "
            f"{wiring.device.packet_ids}; use fewer cores",
            "packet ids",
        )
    if lane == OUTPUT_LANE and len(distinct) > 1 and wiring.passing:
        problem = f"the ends of several cascades would share {channel}; spread no summed dim"
        raise CapacityError(problem, "DMA channels")
    ids = {cores: next(packet_ids) if len(distinct) > 1 else None for cores in distinct}
    parts = {b: tuple(Part(cores, ids[cores]) for cores in each) for b, each in by_bundle.items()}
    return Stream(lane, channel, parts)

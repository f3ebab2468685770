"""The pass that connects the cores to link tiles, through which data enters and leaves."""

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
from codegen.mapping.plan import INPUT_PORTS, OUTPUT_PORT, Fifo, Part, Plan, Stream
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
    fifos: tuple[tuple[Fifo, frozenset[str]], ...]  # with the dims along which they differ
    spare_port: bool

    @cached_property
    def places(self) -> dict[Tile, dict[str, int]]:
        """Tells which tile along each dim every core has."""
        return core_indices(self.origin, self.rows, self.columns)

    def first_on(self, port: int) -> tuple[Fifo, frozenset[str]]:
        return next(pair for pair in self.fifos if pair[0].port == port)


def connect(plan: Plan, spare_port: bool = False) -> Plan:
    """Broadcast A along each row and B along each column, and join C in each column's link tile.

    Each set of cores that needs the same tiles gets a channel of its own while there is one.
    Beyond that, sets share a channel, and their tiles go as packets. With `spare_port`, the
    outputs leave half of the ports to the south free: the cores' tokens need only one, but AMD's
    router may not find it if it is the last.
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
        tuple((fifo, frozenset(plan.dims_of(fifo))) for fifo in plan.fifos),
        spare_port,
    )
    return fit_mem_tiles(replace(plan, streams=_streams(wiring)))


@lru_cache(maxsize=256)
def _streams(wiring: _Wiring) -> tuple[Stream, ...]:
    device, ports = wiring.device, {fifo.port for fifo, _ in wiring.fifos}
    territories = {port: _territories(wiring, port) for port in ports}
    _check_channels(device, sum(port in territories for port in INPUT_PORTS))
    packet_ids = cycle(range(device.packet_ids))
    streams: list[Stream] = []
    for link_tile in sorted({link_tile for each in territories.values() for link_tile in each}):
        served = {
            port: each[link_tile] for port, each in sorted(territories.items()) if link_tile in each
        }
        sets = {port: _same_tiles(wiring, port, cores) for port, cores in served.items()}
        for port, channels in _channels(wiring, link_tile, sets).items():
            for channel, shared in zip(channels, _chunks(sets[port], len(channels)), strict=False):
                streams.append(_stream(wiring, port, channel, shared, packet_ids))
    return tuple(streams)


def _check_channels(device: Device, inputs: int) -> None:
    """Refuses a stage if some tile has no channel for each port that passes through it."""
    needs = [("core tile", device.core_tile, inputs, 1), ("shim tile", device.shim_tile, 1, inputs)]
    if device.mem_tile:
        needs.append(("mem tile", device.mem_tile, len(INPUT_PORTS) + 1, inputs + 1))
    for kind, spec, receivers, senders in needs:
        if spec.dma.s2mm_channels < receivers or spec.dma.mm2s_channels < senders:
            raise CapacityError(
                f"a {kind} needs {receivers} S2MM and {senders} MM2S channels for this workload, "
                f"and one of {device.name} has {spec.dma.s2mm_channels} and "
                f"{spec.dma.mm2s_channels}",
                "DMA channels",
            )


def _territories(wiring: _Wiring, port: int) -> dict[Tile, _Cores]:
    """Gives the cores that each link tile serves on a port.

    Columns that take the same tiles are served together, so that DRAM is read once for them.
    """
    device = wiring.device
    columns = range(wiring.origin.col, wiring.origin.col + volume(wiring.columns))
    rows = range(wiring.origin.row, wiring.origin.row + volume(wiring.rows))
    link_tiles = _link_tiles(device, columns)
    if wiring.on_chip and len(link_tiles) < len(columns):
        raise CapacityError(
            "a tensor stays on the chip only with a link tile in each column", "link tiles"
        )
    bottom = _same_tiles(wiring, port, tuple(Tile(col, rows[0]) for col in columns))
    teams = [[core.col for core in team] for team in bottom]
    left = _same_tiles(wiring, port, tuple(Tile(columns[0], row) for row in rows))
    if len(teams) == 1 and len(link_tiles) < len(left) and _is_shared(wiring, port):
        # Columns without work still have channels to lend.
        first = first_column(device, wiring.offered_columns)
        offered = _link_tiles(device, range(first, first + wiring.offered_columns))
        link_tiles = sorted(
            sorted(offered, key=lambda link_tile: abs(link_tile.col - columns[0]))[: len(left)]
        )
    if len(teams) >= len(link_tiles) > 1 or not _is_shared(wiring, port):
        shares = zip(link_tiles, _chunks(teams, len(link_tiles)), strict=False)
        found = {
            link_tile: _snake([col for team in own for col in team], rows)
            for link_tile, own in shares
        }
        passing = wiring.passing if port == OUTPUT_PORT else frozenset()
        kept = {
            link_tile: tuple(e for e in cores if e not in passing)
            for link_tile, cores in found.items()
        }
        return {link_tile: cores for link_tile, cores in kept.items() if cores}
    territories = {}
    has_own_link_tiles = len(teams) > 1 and len(link_tiles) == len(columns)
    for team, near in zip(teams, _chunks(link_tiles, len(teams)), strict=True):
        near = (
            [link_tile for link_tile in link_tiles if link_tile.col in team]
            if has_own_link_tiles
            else near
        )
        near = near[:: max(1, len(near) // len(left))]
        for link_tile, own in zip(near, _chunks(left, len(near)), strict=False):
            own_rows = (core.row for same in own for core in same)
            territories[link_tile] = tuple(Tile(col, row) for row in own_rows for col in team)
    return territories


def _link_tiles(device: Device, columns: range) -> list[Tile]:
    inside = [col for col in device.shim_dma_columns if col in columns]
    nearest = min(device.shim_dma_columns, key=lambda col: abs(col - columns[0]))
    return [Tile(col, min(1, device.mem_rows)) for col in inside or [nearest]]


def _snake(columns: Sequence[int], rows: range) -> Iterator[Tile]:
    """Orders cores so that each is next to the last, and those of one stream can take turns."""
    for at, col in enumerate(columns):
        yield from (Tile(col, row) for row in (rows[::-1] if at % 2 else rows))


def _chunks(items: Sequence[_Item], count: int) -> list[Sequence[_Item]]:
    """Cuts a sequence into at most `count` runs of nearly equal length."""
    count = min(count, len(items))
    ends = [len(items) * at // count for at in range(count + 1)]
    return [items[ends[at] : ends[at + 1]] for at in range(count)]


def _is_shared(wiring: _Wiring, port: int) -> bool:
    """Tells whether the first FIFO of a port can be the same for several cores."""
    return wiring.first_on(port)[0].arrival != "private"


def _same_tiles(wiring: _Wiring, port: int, cores: _Cores) -> list[_Cores]:
    """Gives the sets of cores that share the tiles of a port's first FIFO."""
    if not _is_shared(wiring, port):
        return [(core,) for core in cores]
    dims = sorted(wiring.first_on(port)[1])
    sets: dict[tuple[int, ...], list[Tile]] = {}
    for core in cores:
        sets.setdefault(tuple(wiring.places[core].get(d, 0) for d in dims), []).append(core)
    return [tuple(each) for each in sets.values()]


def _channels(
    wiring: _Wiring, link_tile: Tile, sets: dict[int, list[_Cores]]
) -> dict[int, list[Channel]]:
    """Shares out a link tile's channels. A mem tile keeps one a port for traffic with the shim."""
    device = wiring.device
    spec, is_mem_tile = device.spec(link_tile), link_tile.row > 0
    first_receiver = len(INPUT_PORTS) * is_mem_tile
    to_the_south = device.core_tile.ports.south // (1 + wiring.spare_port)
    receivers = min(spec.dma.s2mm_channels - first_receiver, to_the_south)
    senders = min(spec.dma.mm2s_channels - is_mem_tile, spec.ports.north)
    ports = sorted((port for port in sets if port != OUTPUT_PORT), key=lambda e: len(sets[e]))
    if senders < len(ports) or receivers < 1:
        raise CapacityError(
            f"tile {link_tile} has too few stream ports to serve cores", "DMA channels"
        )
    counts: dict[int, int] = {}
    for at, port in enumerate(ports):
        share = (senders - sum(counts.values())) // (len(ports) - at)
        # If packets are needed at all, one channel is as fast as the shim that feeds it.
        counts[port] = len(sets[port]) if len(sets[port]) <= share else 1
    numbers = iter(range(senders))
    channels = {
        port: [Channel(link_tile, "MM2S", next(numbers)) for _ in range(counts[port])]
        for port in sorted(ports)
    }
    if OUTPUT_PORT in sets:
        channels[OUTPUT_PORT] = [
            Channel(link_tile, "S2MM", first_receiver + n) for n in range(receivers)
        ]
    return channels


def _stream(
    wiring: _Wiring, port: int, channel: Channel, sets: Sequence[_Cores], packet_ids: Iterator[int]
) -> Stream:
    def receivers(fifo: Fifo) -> Sequence[_Cores]:
        return [(core,) for cores in sets for core in cores] if fifo.arrival == "private" else sets

    by_fifo = {fifo: receivers(fifo) for fifo, _ in wiring.fifos if fifo.port == port}
    distinct = dict.fromkeys(cores for each in by_fifo.values() for cores in each)
    if len(distinct) > wiring.device.packet_ids:
        raise CapacityError(
            f"{channel} would need {len(distinct)} packet ids, and {wiring.device.name} has "
            f"{wiring.device.packet_ids}; use fewer cores",
            "packet ids",
        )
    if port == OUTPUT_PORT and len(distinct) > 1 and wiring.passing:
        problem = f"the ends of several cascades would share {channel}; spread no summed dim"
        raise CapacityError(problem, "DMA channels")
    ids = {cores: next(packet_ids) if len(distinct) > 1 else None for cores in distinct}
    parts = {b: tuple(Part(cores, ids[cores]) for cores in each) for b, each in by_fifo.items()}
    return Stream(port, channel, parts)

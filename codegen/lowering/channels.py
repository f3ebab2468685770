"""Sharing each tile's descriptors among its channels: looping chains, or tasks from the host."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import islice, repeat

from aiesim.device.model import Tile
from aiesim.errors import CapacityError
from aiesim.program.fabric import Channel, Task
from aiesim.program.toolchain import pattern_limits
from codegen.lowering.descriptors import Piece, descriptor, legalise
from codegen.lowering.folding import shortest_cycle
from codegen.lowering.host import descriptors_per_block
from codegen.lowering.moves import Script
from codegen.lowering.rings import Storage, idle_lock
from codegen.lowering.scripts import scripts
from codegen.mapping.indexing import innermost_counts
from codegen.mapping.plan import INPUT_PORTS, Plan

# With fewer, a channel idles while the host rewrites its descriptor.
_LEAST_FOR_THE_HOST = 2
# Descriptors that the host writes for a block.
_LITTLE_FOR_A_CHANNEL = 4
# Sending the epilogue's inputs again may add this share to the operands' traffic.
_MOST_RESENT = 1 / 8

_Cycles = dict[Channel, list[Piece]]


@dataclass(frozen=True)
class Channels:
    period: int  # k steps between two deliveries of the epilogue's inputs
    unfinished: set[Hashable]  # the rings that a run leaves in mid-cycle
    looping: list[Task]
    hosted: list[tuple[Script, range]]  # with the descriptors that each may use

    def leads_cores(self, plan: Plan) -> bool:
        """Tells whether the host queues tasks on the channels of cores."""
        return any(script.channel.tile in plan.tiling.cores for script, _ in self.hosted)

    def resumes(self, core: Tile) -> bool:
        """Tells whether a core's next run starts at other copies than the first."""
        return core in self.unfinished and not self.restarts(core)

    def restarts(self, core: Tile) -> bool:
        """Tells whether the host takes a core's rings back to their first copies for each run."""
        return any(script.unfinished == core for script, _ in self.hosted)


def assign_descriptors(plan: Plan, storage: Storage) -> Channels:
    """Take the longest period that leaves the host little to do, or else the least."""
    tried: list[Channels] = []
    for period in periods(plan):
        channels = _assign(plan, scripts(plan, storage, period), period)
        tried.append(channels)
        little = _LITTLE_FOR_A_CHANNEL * len(channels.hosted)
        all_rings_loop = not any(script.cycle for script, _ in channels.hosted)
        if all_rings_loop and descriptors_per_block(plan, channels.hosted) <= little:
            return channels

    def burden(channels: Channels) -> tuple[bool, int]:
        # A core's tokens need a stream port to the south, and the outputs may have taken them all.
        return channels.leads_cores(plan), descriptors_per_block(plan, channels.hosted)

    return min(tried, key=burden)


def periods(plan: Plan) -> list[int]:
    steps = plan.tiling.steps
    operand_bytes = other_bytes = 0
    for stream in plan.streams:
        for fifo, parts in stream.parts.items():
            nbytes = len(parts) * sum(local.tile_bytes for local in plan.fifos[fifo])
            operand_bytes += nbytes * (fifo.arrival == "step")
            other_bytes += nbytes * plan.follows_operands(fifo)
    fetches = [plan.fetch_steps(port) for port in INPUT_PORTS]
    dma = plan.device.core_tile.dma

    def is_worthwhile(period: int) -> bool:
        nests = all(max(period, fetch) % min(period, fetch) == 0 for fetch in fetches)
        is_cheap = other_bytes <= _MOST_RESENT * period * operand_bytes
        return (
            nests and period < min(steps, dma.descriptors) and (is_cheap or dma.task_repeats == 1)
        )

    shorter = filter(is_worthwhile, innermost_counts(plan.tiling.k_steps)) if other_bytes else ()
    return sorted([steps, *shorter], key=lambda period: (period >= dma.descriptors, -period))


def _assign(plan: Plan, all_scripts: Iterable[Script], period: int) -> Channels:
    pools: dict[tuple[Tile, range], list[Script]] = {}
    for script in all_scripts:
        tile = script.channel.tile
        pool = plan.device.descriptor_ids(tile, script.channel.number)
        pools.setdefault((tile, pool), []).append(script)
    for (tile, pool), sharing in pools.items():
        if len(sharing) > len(pool):
            raise CapacityError(
                f"{len(sharing)} channels of tile {tile} share {len(pool)} descriptors",
                "descriptors",
            )
    cycles = {
        script.channel: cycle
        for (_, pool), sharing in pools.items()
        for script in sharing
        if (cycle := _cycle(plan, script, len(pool)))
    }
    everyone = [script for sharing in pools.values() for script in sharing]
    looping = None
    while looping != len(cycles):
        looping = len(cycles)
        for (_, pool), sharing in pools.items():
            _give_up_longest(sharing, pool, cycles)
        restarted = {s.unfinished for s in everyone if s.unfinished and s.channel not in cycles}
        for script in everyone:
            if script.unfinished in restarted:
                cycles.pop(script.channel, None)
    channels = Channels(period, {s.unfinished for s in everyone if s.unfinished}, [], [])
    for (_, pool), sharing in pools.items():
        _share(plan, sharing, pool, cycles, channels)
    return channels


def _least_share(sharing: list[Script], pool: range) -> int:
    return min(_LEAST_FOR_THE_HOST, len(pool) // len(sharing))


def _give_up_longest(sharing: list[Script], pool: range, cycles: _Cycles) -> None:
    """Gives the longest chains up to the host until the rest fit in their pool."""
    least = _least_share(sharing, pool)
    links = {s.channel: len(cycles[s.channel]) for s in sharing if s.channel in cycles}
    while sum(links.values()) + least * (len(sharing) - len(links)) > len(pool):
        longest = max(links, key=links.__getitem__)
        del links[longest], cycles[longest]


def _share(
    plan: Plan, sharing: list[Script], pool: range, cycles: _Cycles, channels: Channels
) -> None:
    """Numbers the looping chains, and deals the rest of a pool out to the host's channels."""
    least, free = _least_share(sharing, pool), pool
    for channel in (script.channel for script in sharing if script.channel in cycles):
        idle = repeat(idle_lock(plan.device, channel.tile))
        chain = tuple(map(descriptor, cycles[channel], free, idle))
        channels.looping.append(Task(channel, chain, loop_to=0))
        free = free[len(chain) :]
    hosted = [script for script in sharing if script.channel not in cycles]
    variety = [_variety(script, len(pool)) for script in hosted] if len(hosted) > 1 else [1]
    spare = len(free) - least * len(hosted)
    for script, kinds in zip(hosted, variety, strict=False):
        share = least + spare * kinds // sum(variety)
        channels.hosted.append((script, free[:share]))
        free = free[share:]


def _variety(script: Script, most: int) -> int:
    """Tells how many different descriptors a channel's first moves take."""
    return len({move.access for move in islice(script.moves(0), most)})


def _cycle(plan: Plan, script: Script, longest: int) -> list[Piece] | None:
    """Gives the chain that a channel can loop on, if one has at most `longest` links."""
    if script.cycle is None:
        return None
    dma = plan.device.spec(script.channel.tile).dma
    limits = pattern_limits(plan.device, dma, from_host=False)
    pieces: list[Piece] = []
    kinds: set[Hashable] = set()
    for piece in legalise(script.cycle(), dma, limits):
        pieces.append(piece)
        kinds.add(piece[:2])
        # A cycle that is far too long is not worth searching for a shorter one.
        if len(kinds) > longest or len(pieces) > longest**2:
            return None
    cycle = shortest_cycle(pieces, longest)
    return list(cycle) if cycle else None

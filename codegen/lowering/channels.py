"""Sharing each tile's descriptors among its channels: looping chains, or tasks from the host."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from aiesim.device.model import Tile
from aiesim.errors import CapacityError
from aiesim.program.fabric import Task
from codegen.lowering.descriptors import Piece, descriptor, legalise
from codegen.lowering.folding import shortest_cycle
from codegen.lowering.host import descriptors_per_block
from codegen.lowering.moves import Script
from codegen.lowering.rings import Storage
from codegen.lowering.scripts import scripts
from codegen.mapping.indexing import innermost_counts
from codegen.mapping.plan import INPUT_LANES, Plan

# With fewer, a channel idles while the host rewrites its descriptor.
_LEAST_FOR_THE_HOST = 2
# Descriptors that the host writes for a block.
_LITTLE_FOR_A_CHANNEL = 4
# Sending the epilogue's inputs again may add this share to the operands' traffic.
_MOST_RESENT = 1 / 8


@dataclass(frozen=True)
class Channels:
    period: int  # k steps between two deliveries of the epilogue's inputs
    looping: list[Task]
    hosted: list[tuple[Script, range]]  # with the descriptors that each may use


def assign_descriptors(plan: Plan, storage: Storage) -> Channels:
    """Take the longest period that leaves the host little to do, or else the least."""
    tried: list[Channels] = []
    for period in _periods(plan):
        channels = _assign(plan, scripts(plan, storage, period), period)
        tried.append(channels)
        little = _LITTLE_FOR_A_CHANNEL * len(channels.hosted)
        all_rings_loop = not any(script.cycle for script, _ in channels.hosted)
        if all_rings_loop and descriptors_per_block(plan, channels.hosted) <= little:
            return channels
    return min(tried, key=lambda channels: descriptors_per_block(plan, channels.hosted))


def _periods(plan: Plan) -> list[int]:
    steps = plan.tiling.steps
    operand_bytes = other_bytes = 0
    for stream in plan.streams:
        for bundle, parts in stream.parts.items():
            nbytes = len(parts) * sum(local.tile_bytes for local in plan.bundles[bundle])
            operand_bytes += nbytes * (bundle.cadence == "step")
            other_bytes += nbytes * plan.follows_operands(bundle)
    fetches = [plan.fetch_steps(lane) for lane in INPUT_LANES]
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
    channels = Channels(period, [], [])
    for (tile, pool), sharing in pools.items():
        if len(sharing) > len(pool):
            raise CapacityError(
                f"{len(sharing)} channels of tile {tile} share {len(pool)} descriptors",
                "descriptors",
            )
        _share(plan, sharing, pool, channels)
    return channels


def _share(plan: Plan, sharing: list[Script], pool: range, channels: Channels) -> None:
    """Give the longest chains up to the host until the rest fit."""
    cycles = {s.channel: cycle for s in sharing if (cycle := _cycle(plan, s, len(pool)))}
    least = min(_LEAST_FOR_THE_HOST, len(pool) // len(sharing))
    while sum(map(len, cycles.values())) + least * (len(sharing) - len(cycles)) > len(pool):
        del cycles[max(cycles, key=lambda channel: len(cycles[channel]))]
    free = pool
    for channel, cycle in cycles.items():
        chain = tuple(map(descriptor, cycle, free))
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
    """How many different descriptors a channel's first moves take."""
    return len({move.access for move in islice(script.moves(0), most)})


def _cycle(plan: Plan, script: Script, longest: int) -> list[Piece] | None:
    """The chain that a channel can loop on, if one has at most `longest` links."""
    if script.cycle is None:
        return None
    dma = plan.device.spec(script.channel.tile).dma
    # A cycle that is far too long is not worth searching for a shorter one.
    pieces = list(islice(legalise(script.cycle(), dma), longest**2 + 1))
    cycle = shortest_cycle(pieces, longest) if len(pieces) <= longest**2 else None
    return list(cycle) if cycle else None

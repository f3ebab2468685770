"""Whether AMD's router can give packet flows the arbiters that they need.

A switch sends a packet to the exits of one select of one arbiter, and an exit belongs to one
arbiter. AMD's router deals selects out greedily, by packet id. It compares a flow only with the
first select that shares an exit with it, and takes a new select unless the two are equal. So the
order of the ids decides whether a multicast can share a source with flows to single tiles.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from aiesim.device.model import Tile
from aiesim.program.fabric import Channel, Flow
from aiesim.program.ports import Exits, exits_by_tile
from aiesim.program.toolchain import SELECTS_PER_ARBITER


def arbiter_faults(flows: Sequence[Flow]) -> Iterator[tuple[Flow, str]]:
    """Finds the first flow of each source that gets no fitting select, if routed as it is here."""
    by_source: dict[Channel, list[Flow]] = defaultdict(list)
    for flow in sorted((f for f in flows if f.packet is not None), key=lambda f: f.packet or 0):
        by_source[flow.source].append(flow)
    for shared in by_source.values():
        if fault := _first_fault(shared):
            yield fault


def _first_fault(flows: Sequence[Flow]) -> tuple[Flow, str] | None:
    switches: dict[Tile, list[list[Exits]]] = defaultdict(list)  # the selects of each arbiter
    for flow in flows:
        for tile, exits in exits_by_tile(flow).items():
            owners = [selects for selects in switches[tile] if any(map(exits.__and__, selects))]
            if not owners:
                switches[tile].append([exits])
            elif len(owners) > 1:
                return flow, f"leaves the switch of tile {tile} by ports of different arbiters"
            elif next(select for select in owners[0] if select & exits) != exits:
                owners[0].append(exits)
                if len(owners[0]) > SELECTS_PER_ARBITER:
                    return flow, (
                        f"needs a fifth select of an arbiter in tile {tile}, which has "
                        f"{SELECTS_PER_ARBITER}"
                    )
    return None

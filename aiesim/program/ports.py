"""How many stream ports a set of routed flows takes. The router and the verifier both ask here.

A route names links, and no port numbers. North-south traffic keeps its number through a mem tile,
but that never costs a port: a column's flows are intervals on a line, and intervals can always
be numbered with as many numbers as overlap at the busiest point.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from aiesim.device.model import Device, Ports, Tile
from aiesim.errors import CapacityError
from aiesim.program.fabric import Channel, Flow

Link = tuple[Tile, Tile]

# Where a switch sends a flow: on to other tiles, and into its own DMA's channels.
_Exits = frozenset[Tile | Channel]

_SIDES = {(0, 1): "north", (0, -1): "south", (1, 0): "east", (-1, 0): "west"}
_MOST_FLOWS_LISTED = 6


class Network(NamedTuple):
    """The part of a device that routes depend on."""

    columns: int
    ports_by_row: tuple[Ports, ...]
    rules_per_port: int

    @classmethod
    def of(cls, device: Device) -> Network:
        ports = tuple(device.spec(Tile(0, row)).ports for row in range(device.rows))
        return cls(device.columns, ports, device.packet_rules_per_port)

    def capacity(self, link: Link) -> int:
        """The ports that lead from one tile to another: none unless they are neighbours."""
        (col, row), (to_col, to_row) = link
        side = _SIDES.get((to_col - col, to_row - row))
        if side is None or not (
            0 <= to_col < self.columns and 0 <= to_row < len(self.ports_by_row)
        ):
            return 0
        count: int = getattr(self.ports_by_row[row], side)
        return count

    def exits(self, tile: Tile) -> dict[Tile, int]:
        """The neighbours that a switch can send to, with the number of ports to each."""
        around = (Tile(tile.col + east, tile.row + north) for east, north in _SIDES)
        return {to: count for to in around if (count := self.capacity((tile, to)))}


def describe(flow: Flow) -> str:
    kind = "flow" if flow.packet is None else f"packet flow {flow.packet}"
    return f"the {kind} from {flow.source}"


def ports_needed(network: Network, flows: Iterable[Flow]) -> Counter[Link]:
    """The fewest ports of each link that carry these flows.

    A circuit flow owns a port. Packet flows share one, unless they have the same id and go
    different ways, or the next switch would need more rules than a port has: one for each set of
    exits.
    """
    needed: Counter[Link] = Counter()
    packets: dict[Link, set[tuple[int, frozenset[Channel], _Exits]]] = defaultdict(set)
    for flow in flows:
        if flow.packet is None:
            needed.update(flow.links)
            continue
        exits = _exits(flow)
        for link in flow.links:
            packets[link].add((flow.packet, frozenset(flow.destinations), exits[link[1]]))
    for link, streams in packets.items():
        clashing = max(Counter(packet for packet, _, _ in streams).values())
        rules = len({way for _, _, way in streams})
        needed[link] += max(clashing, -(-rules // network.rules_per_port))
    return needed


def overfull_links(network: Network, flows: Iterable[Flow]) -> dict[Link, int]:
    """The links that have too few ports, with the number that each needs."""
    needed = ports_needed(network, flows)
    return {link: need for link, need in needed.items() if need > network.capacity(link)}


def check_ports(network: Network, flows: tuple[Flow, ...]) -> None:
    """Refuses routed flows that need more ports or packet rules than the switches have."""
    for link, need in overfull_links(network, flows).items():
        users = [describe(flow) for flow in flows if link in flow.links]
        if len(users) > _MOST_FLOWS_LISTED:
            users[_MOST_FLOWS_LISTED:] = [f"{len(users) - _MOST_FLOWS_LISTED} more"]
        raise CapacityError(
            f"the link from tile {link[0]} to tile {link[1]} needs {need} stream ports and has "
            f"{network.capacity(link)}, for {', '.join(users)}; use fewer flows there, or packet "
            "flows with different ids, which share a port",
            "stream ports",
        )

    rules: dict[Channel, set[_Exits]] = defaultdict(set)
    for flow in flows:
        if flow.packet is not None:
            rules[flow.source].add(_exits(flow)[flow.source.tile])
    for source, ways in rules.items():
        if len(ways) > network.rules_per_port:
            raise CapacityError(
                f"the packet flows from {source} leave its switch in {len(ways)} different ways, "
                f"and a port has {network.rules_per_port} packet rules; send some from another "
                "channel",
                "packet rules",
            )


def _exits(flow: Flow) -> dict[Tile, _Exits]:
    exits: dict[Tile, set[Tile | Channel]] = defaultdict(set)
    for here, there in flow.links:
        exits[here].add(there)
    for destination in flow.destinations:
        exits[destination.tile].add(destination)
    return {tile: frozenset(ways) for tile, ways in exits.items()}

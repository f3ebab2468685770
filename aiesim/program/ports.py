"""Which stream ports routed flows take. The router, the verifier and the engine all ask here.

A route names links, and no port numbers. North-south traffic keeps its number through a mem tile,
but that never costs a port: a column's flows are intervals on a line, and intervals can always
be numbered with as many numbers as overlap at the busiest point. Packet flows that share a port
on one side of a mem tile and not on the other are held only to the count of ports.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from aiesim.device.model import Device, Ports, Tile
from aiesim.errors import CapacityError
from aiesim.program.fabric import Channel, Flow, TokenRoute

Link = tuple[Tile, Tile]

# Where a switch sends a flow: on to other tiles, and into its own DMA's channels.
Exits = frozenset[Tile | Channel]

_SIDES = {(0, 1): "north", (0, -1): "south", (1, 0): "east", (-1, 0): "west"}
_MOST_FLOWS_LISTED = 6
# Stands for a tile's control port where a channel's number is expected.
_CONTROL_PORT = -1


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
        """Gives the ports that lead from one tile to another: none unless they are neighbours."""
        (col, row), (to_col, to_row) = link
        side = _SIDES.get((to_col - col, to_row - row))
        if side is None or not (
            0 <= to_col < self.columns and 0 <= to_row < len(self.ports_by_row)
        ):
            return 0
        count: int = getattr(self.ports_by_row[row], side)
        return count

    def exits(self, tile: Tile) -> dict[Tile, int]:
        """Gives the neighbours that a switch can send to, with the number of ports to each."""
        around = (Tile(tile.col + east, tile.row + north) for east, north in _SIDES)
        return {to: count for to in around if (count := self.capacity((tile, to)))}


class _Packets(NamedTuple):
    """A packet flow on one link."""

    flow: int
    id: int
    destinations: frozenset[Channel]
    exits: Exits  # at the switch that the link leads to


def token_flow(route: TokenRoute) -> Flow:
    """Gives the packet flow that takes the same ports as a route for tokens."""
    source = Channel(route.tile, "MM2S", _CONTROL_PORT)
    return Flow(source, (Channel(route.shim, "S2MM", _CONTROL_PORT),), route.packet, route.links)


def describe(flow: Flow) -> str:
    if flow.source.number == _CONTROL_PORT:
        return f"the route for the tokens of tile {flow.source.tile}"
    kind = "flow" if flow.packet is None else f"packet flow {flow.packet}"
    return f"the {kind} from {flow.source}"


def families(flows: Sequence[Flow]) -> list[Channel]:
    """Gives, for each flow, the one of its ends that most flows have.

    Packet flows of one family take turns at that end anyway, so they lose nothing by sharing a
    port. Strangers on a port share its bandwidth, and one that is blocked can deadlock the others.
    """
    uses = Counter(end for flow in flows for end in (flow.source, *flow.destinations))
    return [max((flow.source, *flow.destinations), key=uses.__getitem__) for flow in flows]


def assign_ports(
    network: Network, flows: Sequence[Flow], *, exclusive: bool = False
) -> dict[Link, list[list[int]]]:
    """Gives, for each link, the ports in use, and for each of those the indices of its flows.

    A circuit flow owns a port, and so does a family of packet flows. Where a link has too few
    ports for that, families share them, unless `exclusive`.
    """
    ports: dict[Link, list[list[int]]] = defaultdict(list)
    packets: dict[Link, dict[Channel, list[_Packets]]] = defaultdict(lambda: defaultdict(list))
    for index, (flow, family) in enumerate(zip(flows, families(flows), strict=True)):
        if flow.packet is None:
            for link in flow.links:
                ports[link].append([index])
            continue
        exits, destinations = exits_by_tile(flow), frozenset(flow.destinations)
        for link in flow.links:
            packets[link][family].append(_Packets(index, flow.packet, destinations, exits[link[1]]))

    for link, by_family in packets.items():
        taken = [
            port
            for family in by_family.values()
            for port in _fill(network, ([each] for each in family), spare=1)
        ]
        spare = network.capacity(link) - len(ports[link])
        if len(taken) > spare and not exclusive:
            taken = _fill(network, taken, spare)
        ports[link] += [[each.flow for each in port] for port in taken]
    return dict(ports)


def port_numbers(device: Device, flows: Sequence[Flow]) -> list[dict[Link, int]]:
    """Numbers the port that each flow takes on each link. Flows with equal numbers share it."""
    numbers: list[dict[Link, int]] = [{} for _ in flows]
    for link, ports in assign_ports(Network.of(device), flows).items():
        for number, users in enumerate(ports):
            for index in users:
                numbers[index][link] = number
    return numbers


def _fill(network: Network, groups: Iterable[list[_Packets]], spare: int) -> list[list[_Packets]]:
    """Deals groups of flows out evenly over `spare` ports, and over more only where it must."""
    ports: list[list[_Packets]] = [[] for _ in range(spare)]
    for group in groups:
        fitting = [port for port in ports if not port or _can_share(network, [*port, *group])]
        if fitting:
            min(fitting, key=len).extend(group)
        else:
            ports.append(list(group))
    return [port for port in ports if port]


def _can_share(network: Network, flows: list[_Packets]) -> bool:
    """A switch tells packets apart by id alone, and needs a rule for each set of exits."""
    ways = {(each.id, each.destinations, each.exits) for each in flows}
    unambiguous = len(ways) == len({each.id for each in flows})
    return unambiguous and len({each.exits for each in flows}) <= network.rules_per_port


def overfull_links(
    network: Network, flows: Sequence[Flow], *, exclusive: bool = False
) -> dict[Link, int]:
    """Gives the links that have too few ports, with the number that each needs."""
    assigned = assign_ports(network, flows, exclusive=exclusive)
    return {
        link: len(used) for link, used in assigned.items() if len(used) > network.capacity(link)
    }


def check_ports(network: Network, flows: Sequence[Flow], *, exclusive: bool = False) -> None:
    """Refuses routed flows that need more ports or packet rules than the switches have."""
    for link, need in overfull_links(network, flows, exclusive=exclusive).items():
        users = [describe(flow) for flow in flows if link in flow.links]
        if len(users) > _MOST_FLOWS_LISTED:
            users[_MOST_FLOWS_LISTED:] = [f"{len(users) - _MOST_FLOWS_LISTED} more"]
        raise CapacityError(
            f"the link from tile {link[0]} to tile {link[1]} needs {need} stream ports and has "
            f"{network.capacity(link)}, for {', '.join(users)}; use fewer flows there, or packet "
            "flows with one source or one destination, which share a port",
            "stream ports",
        )

    rules: dict[Channel, set[Exits]] = defaultdict(set)
    for flow in flows:
        if flow.packet is not None:
            rules[flow.source].add(exits_by_tile(flow)[flow.source.tile])
    for source, ways in rules.items():
        if len(ways) > network.rules_per_port:
            raise CapacityError(
                f"the packet flows from {source} leave its switch in {len(ways)} different ways, "
                f"and a port has {network.rules_per_port} packet rules; send some from another "
                "channel",
                "packet rules",
            )


def exits_by_tile(flow: Flow) -> dict[Tile, Exits]:
    """Tells where each switch on a flow's route sends it."""
    exits: dict[Tile, set[Tile | Channel]] = defaultdict(set)
    for here, there in flow.links:
        exits[here].add(there)
    for destination in flow.destinations:
        exits[destination.tile].add(destination)
    return {tile: frozenset(ways) for tile, ways in exits.items()}

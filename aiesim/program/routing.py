"""Routes for flows: shortest multicast trees, with congestion settled by negotiation.

Every flow first takes its cheapest tree. While a link is overfull it grows dearer, and its flows
are routed again (McMurchie and Ebeling's PathFinder).
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from heapq import heapify, heappop, heappush
from typing import TypeVar

from aiesim.device.model import Device, Tile
from aiesim.errors import CapacityError, RefusedError
from aiesim.program.fabric import Channel, Flow
from aiesim.program.model import Stage
from aiesim.program.ports import (
    Link,
    Network,
    check_ports,
    describe,
    families,
    overfull_links,
    token_flow,
)

_Key = TypeVar("_Key")

_HOP_COST = 4
_NEW_PORT_COST = 1  # draws a packet flow to the links of its family
_STRANGERS_COST = 4  # for sharing a port, and so its bandwidth, with unrelated packet flows
_OVERFULL_COST = 32  # in the first round; it grows by as much in each further one
_HISTORY_COST = 8  # for each round in which a link was overfull
_PATIENCE = 12  # rounds without progress before giving up


def route(device: Device, flows: Sequence[Flow], *, exclusive: bool = False) -> tuple[Flow, ...]:
    """Gives the flows in the same order, each with its links. Those that have links keep them.

    Packet flows share a port only if they share a source or a destination. If the ports do not
    suffice for that, `exclusive` refuses; otherwise strangers share too, and can block each other.
    """
    for flow in flows:
        for channel in (flow.source, *flow.destinations):
            if not device.contains(channel.tile):
                raise RefusedError(
                    f"{describe(flow)} uses tile {channel.tile}, and {device.name} has columns "
                    f"0 to {device.columns - 1} and rows 0 to {device.rows - 1}"
                )
    trees = _trees(Network.of(device), tuple(flows), exclusive)
    return tuple(replace(flow, links=links) for flow, links in zip(flows, trees, strict=True))


def route_stage(device: Device, stage: Stage, *, exclusive: bool = False) -> Stage:
    """Routes a stage's flows together with its tokens, which need ports too."""
    flows = [*stage.flows, *map(token_flow, stage.token_routes)]
    routed, count = route(device, flows, exclusive=exclusive), len(stage.flows)
    paths = zip(stage.token_routes, routed[count:], strict=True)
    tokens = tuple(replace(token, links=flow.links) for token, flow in paths)
    return replace(stage, flows=routed[:count], token_routes=tokens)


@lru_cache(maxsize=64)
def _trees(
    network: Network, flows: tuple[Flow, ...], exclusive: bool
) -> tuple[tuple[Link, ...], ...]:
    """Designs that differ only in their tile sizes have the same flows, and are routed once."""
    routed = _Router(network, flows, exclusive=True).negotiate()
    if not exclusive and overfull_links(network, routed):
        routed = _Router(network, flows, exclusive=False).negotiate()
    check_ports(network, routed, exclusive=exclusive)
    return tuple(flow.links for flow in routed)


class _LinkLoad:
    """What crosses one link."""

    __slots__ = ("circuits", "families", "history", "streams")

    def __init__(self) -> None:
        self.circuits = 0
        self.history = 0
        self.families: dict[Channel, int] = {}
        self.streams: dict[int, dict[tuple[Channel, ...], int]] = {}  # by id, then destinations

    def ports_apart(self, family: Channel) -> int:
        """Counts the ports in use once a flow is added, if each family has its own."""
        return self.circuits + len(self.families) + (family not in self.families)

    def ports_shared(self, flow: Flow) -> int:
        """Counts the ports in use once a flow is added, if all share but those whose ids clash."""
        shared = max(map(len, self.streams.values())) if self.streams else 0
        if flow.packet is None:
            return self.circuits + 1 + shared
        rivals = self.streams.get(flow.packet, {})
        return self.circuits + max(shared, len(rivals) + (flow.destinations not in rivals))


class _Router:
    def __init__(self, network: Network, flows: tuple[Flow, ...], *, exclusive: bool) -> None:
        self.network = network
        self.exclusive = exclusive
        self.flows = list(flows)
        self.movable = [index for index, flow in enumerate(flows) if not flow.links]
        self.families = families(flows)
        self.loads: dict[Link, _LinkLoad] = defaultdict(_LinkLoad)
        self.ways: dict[Tile, list[tuple[Tile, int, _LinkLoad]]] = {}
        self.overfull_cost = _OVERFULL_COST
        for index in range(len(flows)):
            self._count(index, +1)

    def negotiate(self) -> tuple[Flow, ...]:
        """Routes that fit, or else the nearest to fitting that were found."""
        pending, best, least_excess, stalled = self.movable, tuple(self.flows), None, 0
        while pending and stalled < _PATIENCE:
            for index in pending:
                self._reroute(index)
            overfull = overfull_links(self.network, self.flows, exclusive=self.exclusive)
            excess = sum(need - self.network.capacity(link) for link, need in overfull.items())
            stalled += 1
            if least_excess is None or excess < least_excess:
                best, least_excess, stalled = tuple(self.flows), excess, 0
            for link in overfull:
                self.loads[link].history += _HISTORY_COST
            self.overfull_cost += _OVERFULL_COST
            pending = [i for i in self.movable if overfull.keys() & self.flows[i].links]
        return best

    def _reroute(self, index: int) -> None:
        flow = self.flows[index]
        self._count(index, -1)
        tree = [flow.source.tile]
        links: list[Link] = []
        targets = {destination.tile for destination in flow.destinations}
        for target in sorted(targets, key=lambda tile: (_distance(flow.source.tile, tile), tile)):
            branch = self._branch(flow, self.families[index], tree, target)
            links += branch
            tree += [tile for _, tile in branch]
        self.flows[index] = replace(flow, links=tuple(links))
        self._count(index, +1)

    def _branch(self, flow: Flow, family: Channel, tree: list[Tile], target: Tile) -> list[Link]:
        """Gives the cheapest links from anywhere in the tree to the target, by A* search."""
        costs = dict.fromkeys(tree, 0)
        parents: dict[Tile, Tile] = {}
        frontier = [(_distance(tile, target) * _HOP_COST, 0, tile) for tile in tree]
        heapify(frontier)
        while frontier:
            _, _, here = heappop(frontier)
            if here == target:
                return _path(parents, target)
            for there, ports, load in self._ways_from(here):
                cost = costs[here] + self._cost(flow, family, ports, load)
                if cost < costs.get(there, cost + 1):
                    costs[there], parents[there] = cost, here
                    # Among equally good tiles, the furthest along goes first.
                    heappush(frontier, (cost + _distance(there, target) * _HOP_COST, -cost, there))
        raise CapacityError(
            f"{describe(flow)} cannot reach tile {target}: no chain of stream ports leads there",
            "stream ports",
        )

    def _cost(self, flow: Flow, family: Channel, ports: int, load: _LinkLoad) -> int:
        cost = _HOP_COST + load.history
        if flow.packet is not None and family not in load.families:
            cost += _NEW_PORT_COST
        excess = load.ports_apart(family) - ports
        if excess > 0 and not self.exclusive:
            cost += _STRANGERS_COST
            excess = load.ports_shared(flow) - ports
        return cost + max(0, excess) * self.overfull_cost

    def _ways_from(self, tile: Tile) -> list[tuple[Tile, int, _LinkLoad]]:
        if tile not in self.ways:
            exits = self.network.exits(tile)
            self.ways[tile] = [(to, ports, self.loads[tile, to]) for to, ports in exits.items()]
        return self.ways[tile]

    def _count(self, index: int, change: int) -> None:
        flow = self.flows[index]
        for link in flow.links:
            load = self.loads[link]
            if flow.packet is None:
                load.circuits += change
            else:
                _tally(load.families, self.families[index], change)
                _tally(load.streams.setdefault(flow.packet, {}), flow.destinations, change)


def _tally(counts: dict[_Key, int], key: _Key, change: int) -> None:
    counts[key] = counts.get(key, 0) + change
    if not counts[key]:
        del counts[key]


def _path(parents: dict[Tile, Tile], end: Tile) -> list[Link]:
    links = []
    while end in parents:
        links.append((parents[end], end))
        end = parents[end]
    return links[::-1]


def _distance(a: Tile, b: Tile) -> int:
    return abs(a.col - b.col) + abs(a.row - b.row)

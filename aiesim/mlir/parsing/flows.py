"""Flows, as the text declares them."""

from __future__ import annotations

import re
from collections.abc import Container
from dataclasses import replace
from itertools import pairwise

from aiesim.device.model import Tile
from aiesim.mlir.parsing.nodes import Node
from aiesim.program.fabric import Channel, Direction, Flow

_ROUTE = re.compile(r"\s*(\d{1,4})\s*,\s*(\d{1,4})\s*")
# These carry completion tokens, which the host model has without them.
CONTROL_BUNDLES = ("TileControl", "Ctrl")


def read_flows(ops: list[Node]) -> list[Flow]:
    """Circuit flows from one source are one flow, and a packet flow is one for each source."""
    flows: list[Flow] = []
    circuits: dict[Channel, int] = {}
    for op in ops:
        if op.name == "aie.packet_flow":
            flows += _packet_flows(op)
            continue
        source, destination = _channel(op, "source", "MM2S"), _channel(op, "dest", "S2MM")
        if circuits.setdefault(source, len(flows)) == len(flows):
            flows.append(Flow(source, (), line=op.line))
        flow = flows[circuits[source]]
        flows[circuits[source]] = replace(
            flow, destinations=(*flow.destinations, destination), links=flow.links + _links(op)
        )
    return flows


def read_bundle(op: Node, end: str, modelled: Container[str]) -> str:
    if (bundle := op.get(f"{end}_bundle", str)) not in modelled:
        raise op.error(f"connects a `{bundle}` port; only streams between DMAs are modelled")
    return bundle


def _channel(op: Node, end: str, direction: Direction) -> Channel:
    read_bundle(op, end, ["DMA"])
    return Channel(op.get(end, Tile), direction, op.get(f"{end}_channel", int))


def _packet_flows(op: Node) -> list[Flow]:
    ports = [port for port in op.body().ops if port.name != "aie.end"]
    for port in ports:
        if port.name not in ("aie.packet_source", "aie.packet_dest"):
            raise port.unsupported("in `aie.packet_flow`")
    sources = [port for port in ports if port.name == "aie.packet_source"]
    if sources and all(port.get("source_bundle", str) in CONTROL_BUNDLES for port in sources):
        op.discard()
        return []
    origins = [_channel(port, "source", "MM2S") for port in sources]
    op.require("keep_pkt_header", False, "a header that is written to memory is not modelled")
    destinations = tuple(_channel(port, "dest", "S2MM") for port in ports if port not in sources)
    if not sources or not destinations:
        raise op.error("needs a source and a destination")
    packet, links = op.get("ID", int), _links(op)
    return [Flow(origin, destinations, packet, links, line=op.line) for origin in origins]


def _links(op: Node) -> tuple[tuple[Tile, Tile], ...]:
    links: list[tuple[Tile, Tile]] = []
    for path in filter(str.strip, op.get("aiesim.route", str, "").split(";")):
        places = [_ROUTE.fullmatch(place) for place in path.split(">")]
        if len(places) < 2 or not all(places):
            raise op.error('needs a route such as "0,0 > 0,1 > 0,2; 0,1 > 1,1"')
        links += pairwise(Tile(int(place[1]), int(place[2])) for place in places if place)
    return tuple(links)

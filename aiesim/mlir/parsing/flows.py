"""Flows, as the text declares them or as its switches are set."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from aiesim.device.model import Tile
from aiesim.mlir.parsing.nodes import Node, Value
from aiesim.program.fabric import Channel, Direction, Flow

_ROUTE = re.compile(r"\s*(\d{1,4})\s*,\s*(\d{1,4})\s*")
# These carry completion tokens, which the host model has without them.
_CONTROL = ("TileControl", "Ctrl")
_NEIGHBOURS = {
    "North": (0, 1, "South"),
    "South": (0, -1, "North"),
    "East": (1, 0, "West"),
    "West": (-1, 0, "East"),
}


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


def _channel(op: Node, end: str, direction: Direction) -> Channel:
    if (bundle := op.get(f"{end}_bundle", str)) != "DMA":
        raise op.error(f"connects a `{bundle}` port; only streams between DMAs are modelled")
    return Channel(op.get(end, Tile), direction, op.get(f"{end}_channel", int))


def _packet_flows(op: Node) -> list[Flow]:
    ports = [port for port in op.body().ops if port.name != "aie.end"]
    for port in ports:
        if port.name not in ("aie.packet_source", "aie.packet_dest"):
            raise port.unsupported("in `aie.packet_flow`")
    sources = [port for port in ports if port.name == "aie.packet_source"]
    if sources and all(port.get("source_bundle", str) in _CONTROL for port in sources):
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


class _Port(NamedTuple):
    tile: Tile
    in_mux: bool  # a shim's multiplexer sits between its DMA and its switch
    bundle: str
    number: int


@dataclass
class _Rule:
    """A way through a switch, for a circuit or for the packets whose id matches under a mask."""

    op: Node
    outputs: list[_Port]
    match: tuple[int, int] | None = None  # mask, value


@dataclass
class _Trace:
    destinations: list[Channel] = field(default_factory=list)
    links: list[tuple[Tile, Tile]] = field(default_factory=list)
    switched: bool = False  # by packet id


def trace_flows(switches: list[Node], sent: set[tuple[Channel, int | None]]) -> list[Flow]:
    """The flows of a routed design. `sent` has the packet ids that each channel sends."""
    rules: dict[_Port, list[_Rule]] = {}
    for switch in switches:
        _read_switch(switch, rules)
    flows = []
    for port in [port for port in rules if port.bundle == "DMA"]:
        source = Channel(port.tile, "MM2S", port.number)
        packets: list[int | None] = [id for each, id in sent if each == source and id is not None]
        for packet in sorted(packets, key=lambda id: id or 0) or [None]:
            trace = _trace(rules, port, packet)
            if trace.destinations:
                ends, links = tuple(trace.destinations), tuple(dict.fromkeys(trace.links))
                line = rules[port][0].op.line
                flows.append(
                    Flow(source, ends, packet if trace.switched else None, links, line=line)
                )
            if not trace.switched:
                break
    return flows


def _read_switch(switch: Node, rules: dict[_Port, list[_Rule]]) -> None:
    tile, ops = switch.get("tile", Tile), switch.body().ops

    def port(op: Node, end: str) -> _Port:
        bundle, number = op.get(f"{end}_bundle", str), op.get(f"{end}_channel", int)
        if bundle not in (*_NEIGHBOURS, *_CONTROL, "DMA"):
            raise op.error(f"connects a `{bundle}` port; only streams between DMAs are modelled")
        return _Port(tile, switch.name == "aie.shim_mux", bundle, number)

    masters: dict[Value, list[_Port]] = {}
    for op in ops:
        if op.name == "aie.masterset":
            output = port(op, "dest")
            if op.get("keep_pkt_header", bool, False) and output.bundle == "DMA":
                raise op.error("has `keep_pkt_header`: a header in memory is not modelled")
            for amsel in op.items("amsels", Value):
                masters.setdefault(amsel, []).append(output)
    for op in ops:
        op.ignore("arbiter", "msel", "is_ctrl_pkt_overlay")
        if op.name == "aie.connect":
            rules.setdefault(port(op, "source"), []).append(_Rule(op, [port(op, "dest")]))
        elif op.name == "aie.packet_rules":
            for rule in (each for each in op.body().ops if each.name != "aie.end"):
                match = rule.get("mask", int), rule.get("value", int)
                outputs = masters.get(rule.get("amsel", Value), [])
                rules.setdefault(port(op, "source"), []).append(_Rule(rule, outputs, match))
        elif op.name not in ("aie.amsel", "aie.masterset", "aie.end"):
            raise op.unsupported("in a switch")


def _trace(rules: dict[_Port, list[_Rule]], source: _Port, packet: int | None) -> _Trace:
    trace, inputs = _Trace(), [source]
    for port in inputs:  # which grows
        for rule in rules.get(port, ()):
            if rule.match is not None:
                trace.switched = True
                if packet is None or (packet ^ rule.match[1]) & rule.match[0]:
                    continue
            for output in rule.outputs:
                if output.bundle == "DMA":
                    trace.destinations.append(Channel(output.tile, "S2MM", output.number))
                    continue
                after = _across(rule.op, output)
                if after in inputs or after not in rules:
                    raise rule.op.error("sends a stream in a circle, or to no switch that takes it")
                inputs.append(after)
                if after.tile != port.tile:
                    trace.links.append((port.tile, after.tile))
            if rule.match is not None:
                break  # the first rule that matches wins
    return trace


def _across(op: Node, output: _Port) -> _Port:
    """The input at the other end of an output's wire."""
    tile = output.tile
    if output.bundle not in _NEIGHBOURS:
        raise op.error(f"sends data to a `{output.bundle}` port, which is not modelled")
    east, north, facing = _NEIGHBOURS[output.bundle]
    if output.in_mux or (tile.row == 0 and output.bundle == "South"):
        return _Port(tile, not output.in_mux, facing, output.number)
    return _Port(Tile(tile.col + east, tile.row + north), False, facing, output.number)

"""Flows, as the text declares them."""

from __future__ import annotations

import re
from collections.abc import Container
from dataclasses import replace
from functools import cache
from itertools import pairwise

from aiesim.device.model import Tile
from aiesim.mlir.parsing.nodes import OpNode
from aiesim.mlir.parsing.stage import UNASSIGNED, StageBuilder, take_channel
from aiesim.program.fabric import Cascade, Channel, Direction, Flow, TokenRoute

_ROUTE = re.compile(r"\s*(\d{1,4})\s*,\s*(\d{1,4})\s*")
CONTROL_BUNDLES = ("TileControl", "Ctrl")
FLOW_OPS = ("aie.flow", "aie.packet_flow", "aie.cascade_flow", "aie.configure_cascade")
TRACE_NOTE = (
    "the file's trace units are not run, and their buffer is left as it was; aiesim's own trace "
    "of the run is trace.json, which --out writes"
)


def read_flows(stage: StageBuilder, ops: list[OpNode]) -> None:
    """Circuit flows from one source are one flow, and a packet flow is one for each source."""
    circuits: dict[Channel, int] = {}
    flows = stage.flows
    for op in ops:
        if op.name == "aie.packet_flow":
            _read_packet_flow(stage, op)
        elif op.name == "aie.flow" and op.get("source_bundle", str) == "Trace":
            _read_trace_flow(stage, op, [op])
        elif op.name == "aie.flow":
            source, destination = _channel(op, "source", "MM2S"), _channel(op, "dest", "S2MM")
            if circuits.setdefault(source, len(flows)) == len(flows):
                flows.append(Flow(source, (), line=op.line))
            flow = flows[circuits[source]]
            flows[circuits[source]] = replace(
                flow, destinations=(*flow.destinations, destination), links=flow.links + _links(op)
            )
    stage.token_routes = [
        replace(route, is_alone=route.shim not in stage.routed_shims)
        for route in stage.token_routes
    ]


def read_cascades(ops: list[OpNode]) -> tuple[Cascade, ...]:
    """Once lowered, a cascade is two neighbours whose directions face each other."""
    cascades = [
        Cascade(op.get("source", Tile), op.get("dest", Tile), line=op.line)
        for op in ops
        if op.name == "aie.cascade_flow"
    ]
    lowered = {op.get("tile", Tile): op for op in ops if op.name == "aie.configure_cascade"}
    inputs = {tile: op.choice("input", ("North", "West")) for tile, op in lowered.items()}
    for tile, op in lowered.items():
        if op.choice("output", ("South", "East")) == "South":
            target, facing = Tile(tile.col, tile.row - 1), "North"
        else:
            target, facing = Tile(tile.col + 1, tile.row), "West"
        if inputs.get(target) == facing:
            cascades.append(Cascade(tile, target, line=op.line))
    return tuple(cascades)


def read_bundle(op: OpNode, end: str, modelled: Container[str]) -> str:
    if (bundle := op.get(f"{end}_bundle", str)) not in modelled:
        raise op.error(f"connects a `{bundle}` port; only streams between DMAs are modelled")
    return bundle


def _channel(op: OpNode, end: str, direction: Direction) -> Channel:
    read_bundle(op, end, ["DMA"])
    return Channel(op.get(end, Tile), direction, op.get(f"{end}_channel", int))


def _read_packet_flow(stage: StageBuilder, op: OpNode) -> None:
    ports = [port for port in op.body().ops if port.name != "aie.end"]
    for port in ports:
        if port.name not in ("aie.packet_source", "aie.packet_dest"):
            raise port.unsupported("in `aie.packet_flow`")
    sources = [port for port in ports if port.name == "aie.packet_source"]
    targets = [port for port in ports if port not in sources]
    if not sources or not targets:
        raise op.error("needs a source and a destination")
    bundles = {port.get("source_bundle", str) for port in sources}
    packet, links = op.get("ID", int), _links(op)
    op.ignore("priority_route")
    if bundles == {"Trace"}:
        _read_trace_flow(stage, op, targets)
    elif bundles <= set(CONTROL_BUNDLES) and targets[0].get("dest_bundle", str) == "South":
        op.discard()
        shim = targets[0].get("dest", Tile)
        tiles = [port.get("source", Tile) for port in sources]
        stage.routed_shims |= {shim} & {*tiles}
        stage.token_routes += [
            TokenRoute(tile, shim, packet, links, line=op.line) for tile in tiles if tile != shim
        ]
    elif len(ports) == 2 and targets[0].get("dest_bundle", str) in CONTROL_BUNDLES:
        op.discard()
        sender = _channel(sources[0], "source", "MM2S")
        stage.control_ports[sender, packet] = targets[0].get("dest", Tile)
    else:
        origins = [_sender(port) for port in sources]
        op.require("keep_pkt_header", False, "a header that is written to memory is not modelled")
        ends = tuple(_channel(port, "dest", "S2MM") for port in targets)
        stage.flows += [Flow(origin, ends, packet, links, line=op.line) for origin in origins]


def _sender(port: OpNode) -> Channel:
    """A control port that answers reads has no channel until `connect_answers` lends it one."""
    if port.get("source_bundle", str) not in CONTROL_BUNDLES:
        return _channel(port, "source", "MM2S")
    port.ignore("source_channel")
    return Channel(port.get("source", Tile), "MM2S", UNASSIGNED)


def connect_answers(stage: StageBuilder) -> None:
    """Lends each control port that answers reads a DMA channel that its tile does not use."""
    taken = stage.used_channels()
    lend = cache(lambda tile: take_channel(tile, "MM2S", taken))
    for index, flow in enumerate(stage.flows):
        if flow.source.number == UNASSIGNED and flow.packet is not None:
            channel = stage.control_answers[flow.source.tile, flow.packet] = lend(flow.source.tile)
            stage.flows[index] = replace(flow, source=channel)


def _read_trace_flow(stage: StageBuilder, op: OpNode, targets: list[OpNode]) -> None:
    op.discard()
    stage.trace_channels.update(_channel(port, "dest", "S2MM") for port in targets)
    stage.note(TRACE_NOTE)


def _links(op: OpNode) -> tuple[tuple[Tile, Tile], ...]:
    links: list[tuple[Tile, Tile]] = []
    for path in filter(str.strip, op.get("aiesim.route", str, "").split(";")):
        places = [_ROUTE.fullmatch(place) for place in path.split(">")]
        if len(places) < 2 or not all(places):
            raise op.error('needs a route such as "0,0 > 0,1 > 0,2; 0,1 > 1,1"')
        links += pairwise(Tile(int(place[1]), int(place[2])) for place in places if place)
    return tuple(links)

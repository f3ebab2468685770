"""The flows of a routed design, traced through the settings of its switches."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from aiesim.device.model import Tile
from aiesim.mlir.parsing.flows import CONTROL_BUNDLES, TRACE_NOTE, read_bundle
from aiesim.mlir.parsing.nodes import OpNode, SsaValue
from aiesim.mlir.parsing.stage import StageBuilder
from aiesim.program.fabric import Channel, Flow, TokenRoute

_NEIGHBOURS = {
    "North": (0, 1, "South"),
    "South": (0, -1, "North"),
    "East": (1, 0, "West"),
    "West": (-1, 0, "East"),
}
_TO_FIRMWARE = (False, "South", 0)  # a shim's port, past its multiplexer


class _Port(NamedTuple):
    tile: Tile
    in_mux: bool  # a shim's multiplexer sits between its DMA and its switch
    bundle: str
    number: int


@dataclass
class _Rule:
    """A way through a switch, for a circuit or for the packets whose id matches under a mask."""

    op: OpNode
    outputs: list[_Port]
    match: tuple[int, int] | None = None  # mask, value


@dataclass
class _Trace:
    destinations: list[Channel] = field(default_factory=list)
    links: list[tuple[Tile, Tile]] = field(default_factory=list)
    switched: bool = False  # by packet id
    exit: Tile | None = None  # the shim whose south port hands it to the firmware


class Switches:
    """The ways through all of a device's switches, by the port at which they start."""

    def __init__(self, ops: list[OpNode]) -> None:
        self.rules: dict[_Port, list[_Rule]] = {}
        for switch in ops:
            _read_switch(switch, self.rules)

    def flows(self, sent: set[tuple[Channel, int | None]]) -> list[Flow]:
        """Gives the flows between DMAs. `sent` has the packet ids that each channel sends."""
        flows = []
        for port in [port for port in self.rules if port.bundle == "DMA"]:
            source = Channel(port.tile, "MM2S", port.number)
            packets = sorted(id for each, id in sent if each == source and id is not None)
            for packet in packets or (None,):
                trace = _trace(self.rules, port, packet)
                if trace.destinations:
                    ends, links = tuple(trace.destinations), tuple(dict.fromkeys(trace.links))
                    line = self.rules[port][0].op.line
                    id = packet if trace.switched else None
                    flows.append(Flow(source, ends, id, links, line=line))
                if not trace.switched:
                    break
        return flows

    def read_control_routes(self, stage: StageBuilder) -> None:
        """Follows the streams that no DMA sends: completion tokens and trace packets."""
        declared = {route.tile for route in stage.token_routes}
        for port, rules in self.rules.items():
            for rule in rules if port.bundle in (*CONTROL_BUNDLES, "Trace") else ():
                packet = rule.match[1] if rule.match else 0
                trace = _trace(self.rules, port, packet)
                if port.bundle == "Trace":
                    stage.trace_channels.update(trace.destinations)
                    stage.note(TRACE_NOTE)
                elif trace.exit and trace.exit != port.tile and port.tile not in declared:
                    declared.add(port.tile)
                    route = port.tile, trace.exit, packet, tuple(trace.links)
                    stage.token_routes.append(TokenRoute(*route, line=rule.op.line))


def _read_switch(switch: OpNode, rules: dict[_Port, list[_Rule]]) -> None:
    tile, ops = switch.get("tile", Tile), switch.body().ops

    def port(op: OpNode, end: str) -> _Port:
        bundle = read_bundle(op, end, (*_NEIGHBOURS, *CONTROL_BUNDLES, "Trace", "DMA"))
        return _Port(tile, switch.name == "aie.shim_mux", bundle, op.get(f"{end}_channel", int))

    masters: dict[SsaValue, list[_Port]] = {}
    for op in ops:
        if op.name == "aie.masterset":
            output = port(op, "dest")
            if op.get("keep_pkt_header", bool, False) and output.bundle == "DMA":
                raise op.error("has `keep_pkt_header`: a header in memory is not modelled")
            for amsel in op.items("amsels", SsaValue):
                masters.setdefault(amsel, []).append(output)
    for op in ops:
        op.ignore("arbiter", "msel", "is_ctrl_pkt_overlay")
        if op.name == "aie.connect":
            rules.setdefault(port(op, "source"), []).append(_Rule(op, [port(op, "dest")]))
        elif op.name == "aie.packet_rules":
            for rule in (each for each in op.body().ops if each.name != "aie.end"):
                match = rule.get("mask", int), rule.get("value", int)
                outputs = masters.get(rule.get("amsel", SsaValue), [])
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
                if source.bundle != "DMA" and output[1:] == _TO_FIRMWARE and not output.tile.row:
                    trace.exit = output.tile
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


def _across(op: OpNode, output: _Port) -> _Port:
    """Gives the input at the other end of an output's wire."""
    tile = output.tile
    if output.bundle not in _NEIGHBOURS:
        raise op.error(f"sends data to a `{output.bundle}` port, which is not modelled")
    east, north, facing = _NEIGHBOURS[output.bundle]
    if output.in_mux or (tile.row == 0 and output.bundle == "South"):
        return _Port(tile, not output.in_mux, facing, output.number)
    return _Port(Tile(tile.col + east, tile.row + north), False, facing, output.number)

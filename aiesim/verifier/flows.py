"""Flows: their ends exist, their routes are trees, and the switches have the ports for them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from aiesim.program.fabric import Channel, Flow
from aiesim.program.ports import Network, check_ports, describe, token_flow
from aiesim.verifier.scope import Scope, also_at, refusal


def check_flows(scope: Scope) -> None:
    network = Network.of(scope.device)
    users: dict[Channel, list[Flow]] = defaultdict(list)
    for flow in scope.stage.flows:
        _check_ends(scope, flow)
        _check_route(network, flow)
        for channel in (flow.source, *flow.destinations):
            _check_sharing(channel, flow, users[channel])
            users[channel].append(flow)
    tokens = [token_flow(route) for route in scope.stage.token_routes]
    for route, flow in zip(scope.stage.token_routes, tokens, strict=True):
        for tile in (route.tile, route.shim):
            scope.check_tile(route, describe(flow), tile)
        if route.links:
            _check_route(network, replace(flow, line=route.line))
    check_ports(network, [*scope.stage.flows, *(flow for flow in tokens if flow.links)])
    _check_cascades(scope)


def _check_cascades(scope: Scope) -> None:
    sources, targets = set(), set()
    for cascade in scope.stage.cascades:
        source, target = cascade.source, cascade.target
        name = f"the cascade from tile {source} to tile {target}"
        for tile in (source, target):
            scope.check_tile(cascade, name, tile)
        if target not in scope.device.cascade_targets(source):
            allowed = " or ".join(map(str, scope.device.cascade_targets(source))) or "no tile"
            raise refusal(cascade, f"{name} does not exist; that of {source} leads to {allowed}")
        if source in sources or target in targets:
            raise refusal(cascade, f"{name} shares an end with another; a core has one each way")
        sources.add(source)
        targets.add(target)


def _check_ends(scope: Scope, flow: Flow) -> None:
    for channel in (flow.source, *flow.destinations):
        scope.check_channel(flow, channel)
    if flow.source.direction != "MM2S" or {d.direction for d in flow.destinations} != {"S2MM"}:
        raise refusal(flow, f"{describe(flow)} must lead from an MM2S channel to S2MM channels")
    if len(set(flow.destinations)) < len(flow.destinations):
        raise refusal(flow, f"{describe(flow)} lists a destination twice")
    if flow.packet is not None and not 0 <= flow.packet < scope.device.packet_ids:
        raise refusal(
            flow,
            f"{describe(flow)} needs an id from 0 to {scope.device.packet_ids - 1}; flows that "
            "share no source may have the same id",
            "packet ids",
        )


def _check_route(network: Network, flow: Flow) -> None:
    reached = {flow.source.tile}
    for here, there in flow.links:
        if here not in reached or there in reached:
            raise refusal(
                flow,
                f"the route of {describe(flow)} is not a tree at the link from {here} to {there}; "
                "list each link after its parent, and enter each tile once",
            )
        if not network.capacity((here, there)):
            raise refusal(
                flow,
                f"{describe(flow)} goes from tile {here} to tile {there}, and no stream port "
                "does; route it another way",
            )
        reached.add(there)
    targets = {destination.tile for destination in flow.destinations}
    for tile in sorted(targets - reached):
        raise refusal(flow, f"the route of {describe(flow)} does not reach tile {tile}")
    for tile in sorted(reached - targets - {here for here, _ in flow.links}):
        raise refusal(
            flow, f"the route of {describe(flow)} ends at tile {tile}, which is not a destination"
        )


def _check_sharing(channel: Channel, flow: Flow, others: list[Flow]) -> None:
    for other in others:
        if flow.packet is None or other.packet is None:
            raise refusal(
                flow,
                f"{describe(flow)} and {describe(other)}{also_at(other)} both use {channel}, and "
                "a circuit flow owns its channels; use another channel, or packet flows",
            )
        if channel == flow.source and flow.packet == other.packet:
            raise refusal(
                flow,
                f"two packet flows from {channel} have the id {flow.packet}{also_at(other)}; "
                "give one another id, or make them one flow with both destinations",
            )

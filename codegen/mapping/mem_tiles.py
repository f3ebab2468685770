"""What the buffers of a stage take of each mem tile."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from aiesim.device.model import Tile
from aiesim.errors import CapacityError
from codegen.mapping.depths import check_lock_value
from codegen.mapping.indexing import round_up
from codegen.mapping.plan import INPUT_LANES, Plan


def fit_mem_tiles(plan: Plan) -> Plan:
    """Check the mem tiles' capacity. A resident panel is doubled if there is room."""
    memory = plan.device.mem_tile and plan.device.mem_tile.memory
    if not memory:
        return plan
    if any(map(plan.reuse, INPUT_LANES)):
        doubled = replace(plan, panel_depth=2)
        if _fullest(doubled, memory.alignment_bytes)[1] <= memory.bytes:
            plan = doubled
    hub, need = _fullest(plan, memory.alignment_bytes)
    if need > memory.bytes:
        raise CapacityError(
            f"the buffers of {plan.group.name} need {need:,} B in mem tile {hub}, which has "
            f"{memory.bytes:,} B: {need - memory.bytes:,} B short",
            "L2 memory",
        )
    for bundle, locals_ in plan.bundles.items():
        key = "dataflow" if bundle.cadence == "step" and plan.reuse(bundle.lane) else "l2_depth"
        check_lock_value(plan.device, locals_[0], plan.l2_depth(bundle), "a mem tile", key)
    _check_locks(plan)
    return plan


def _check_locks(plan: Plan) -> None:
    """A ring takes two counting locks, or a binary one for each copy."""
    device, need = plan.device, Counter[Tile]()
    for stream in plan.streams:
        if plan.is_staged(stream.lane):
            rings = (plan.l2_depth(e) if device.binary_locks else 2 for e in stream.parts)
            need[stream.channel.tile] += sum(rings)
    for hub, locks in need.items():
        if locks > device.spec(hub).locks:
            raise CapacityError(
                f"the buffers of {plan.group.name} need {locks} locks in mem tile {hub}, which has "
                f"{device.spec(hub).locks}; use fewer cores or a lower `schedule.l2_depth`",
                "locks",
            )


def _fullest(plan: Plan, unit: int) -> tuple[Tile, int]:
    """The hub that needs the most bytes, and how many."""
    resident = sum(
        round_up(local.dtype.bytes_of(local.home.layout.span), unit)
        for local in plan.locals
        if local.home and local.is_on_chip
    )
    need = dict.fromkeys((stream.channel.tile for stream in plan.streams), resident)
    for bundle, locals_ in plan.bundles.items():
        if not plan.is_staged(bundle.lane):
            continue
        sizes, depth = [plan.l2_part_bytes(local) for local in locals_], plan.l2_depth(bundle)
        for stream in plan.streams:
            if parts := len(stream.parts.get(bundle, ())):
                need[stream.channel.tile] += depth * sum(round_up(parts * e, unit) for e in sizes)
    return max(need.items(), key=lambda pair: pair[1])

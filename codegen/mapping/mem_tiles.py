"""What the buffers of a stage take of each mem tile."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from aiesim.device.model import Tile
from aiesim.errors import CapacityError
from codegen.mapping.depths import check_lock_value
from codegen.mapping.indexing import round_up
from codegen.mapping.plan import INPUT_PORTS, Plan


def fit_mem_tiles(plan: Plan) -> Plan:
    """Check the mem tiles' capacity. A resident panel is doubled if there is room."""
    memory = plan.device.mem_tile and plan.device.mem_tile.memory
    if not memory:
        return plan
    if any(map(plan.reuse, INPUT_PORTS)):
        doubled = replace(plan, panel_depth=2)
        if _fullest(doubled, memory.alignment_bytes)[1] <= memory.bytes:
            plan = doubled
    link_tile, need = _fullest(plan, memory.alignment_bytes)
    if need > memory.bytes:
        raise CapacityError(
            f"the buffers of {plan.group.name} need {need:,} B in mem tile {link_tile}, which has "
            f"{memory.bytes:,} B: {need - memory.bytes:,} B short",
            "L2 memory",
        )
    for fifo, locals_ in plan.fifos.items():
        key = "dataflow" if fifo.arrival == "step" and plan.reuse(fifo.port) else "l2_depth"
        check_lock_value(plan.device, locals_[0], plan.l2_depth(fifo), "a mem tile", key)
    _check_locks(plan)
    return plan


def _check_locks(plan: Plan) -> None:
    """Refuses rings that need more locks than a mem tile has."""
    device, need = plan.device, Counter[Tile]()
    for stream in plan.streams:
        if plan.is_staged(stream.port):
            rings = (plan.l2_depth(e) if device.binary_locks else 2 for e in stream.parts)
            need[stream.channel.tile] += sum(rings)
    for link_tile, locks in need.items():
        if locks > device.spec(link_tile).locks:
            raise CapacityError(
                f"the buffers of {plan.group.name} need {locks} locks in mem tile {link_tile}, "
                f"which has {device.spec(link_tile).locks}; use fewer cores or a lower "
                "`schedule.l2_depth`",
                "locks",
            )


def _fullest(plan: Plan, unit: int) -> tuple[Tile, int]:
    """Gives the link tile that needs the most bytes, and how many."""
    resident = sum(
        round_up(local.dtype.bytes_of(local.backing.layout.span), unit)
        for local in plan.locals
        if local.backing and local.is_on_chip
    )
    need = dict.fromkeys((stream.channel.tile for stream in plan.streams), resident)
    for fifo, locals_ in plan.fifos.items():
        if not plan.is_staged(fifo.port):
            continue
        sizes, depth = [plan.l2_part_bytes(local) for local in locals_], plan.l2_depth(fifo)
        for stream in plan.streams:
            if parts := len(stream.parts.get(fifo, ())):
                need[stream.channel.tile] += depth * sum(round_up(parts * e, unit) for e in sizes)
    return max(need.items(), key=lambda pair: pair[1])

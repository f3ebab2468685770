"""Numbering packet flows in an order that AMD's router can serve."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from aiesim.errors import CapacityError
from aiesim.program.arbiters import arbiter_faults
from aiesim.program.fabric import Channel, Flow, Task
from aiesim.program.model import Stage
from aiesim.program.ports import describe

_NewIds = dict[tuple[Channel, int | None], int | None]


def order_packet_ids(stage: Stage) -> Stage:
    """Permutes the ids of each source whose routed flows would run out of arbiter selects."""
    new_ids: _NewIds = {}
    by_source: dict[Channel, list[Flow]] = defaultdict(list)
    for flow in stage.flows:
        by_source[flow.source].append(flow)
    for flow, fault in arbiter_faults(stage.flows):
        found = next(_workable_ids(by_source[flow.source]), None)
        if found is None:
            raise CapacityError(
                f"{describe(flow)} {fault} in AMD's router; use fewer columns, or let the "
                "stage's inputs come from DRAM",
                "arbiter selects",
            )
        new_ids |= found
    if not new_ids:
        return stage
    sources = {source for source, _ in new_ids}

    def renumbered(task: Task) -> Task:
        if task.channel not in sources:
            return task
        chain = (replace(d, packet=new_ids[task.channel, d.packet]) for d in task.chain)
        return replace(task, chain=tuple(chain))

    flows = (replace(f, packet=new_ids.get((f.source, f.packet), f.packet)) for f in stage.flows)
    return replace(
        stage,
        flows=tuple(flows),
        tasks=tuple(map(renumbered, stage.tasks)),
        sequence=tuple(renumbered(op) if isinstance(op, Task) else op for op in stage.sequence),
    )


def _workable_ids(flows: Sequence[Flow]) -> Iterator[_NewIds]:
    """Tries one far flow first, then the multicasts, and then the rest.

    Flows that pass through a switch then all reuse the first one's select.
    """
    ids = sorted(flow.packet or 0 for flow in flows)
    for first in sorted(flows, key=lambda flow: (len(flow.destinations), -len(flow.links))):
        order = sorted(flows, key=lambda flow: (flow is not first, -len(flow.destinations)))
        numbered = [replace(flow, packet=id) for flow, id in zip(order, ids, strict=True)]
        if not any(arbiter_faults(numbered)):
            yield {(flow.source, flow.packet): id for flow, id in zip(order, ids, strict=True)}

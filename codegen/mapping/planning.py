"""The mapping passes, in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from codegen.graph.model import Graph, Group
from codegen.mapping.backings import pack_all
from codegen.mapping.choice import Choice
from codegen.mapping.depths import choose_depths, privatize
from codegen.mapping.plan import Plan
from codegen.mapping.skipping import skip_masked_steps
from codegen.mapping.streams import connect
from codegen.mapping.tile import tile

STAGE_PASSES: tuple[Callable[[Plan], Plan], ...] = (
    privatize,
    choose_depths,
    connect,
    skip_masked_steps,
)


def mapping_passes(
    graph: Graph, choices: Sequence[tuple[Group, Choice]]
) -> Iterator[tuple[str, list[Plan]]]:
    """Yields the plans after each pass, with its name."""
    plans = [tile(graph, group, choice) for group, choice in choices]
    yield "tile", plans
    plans = pack_all(plans)
    yield "pack", plans
    for stage_pass in STAGE_PASSES:
        plans = [stage_pass(plan) for plan in plans]
        yield stage_pass.__name__, plans


def plan_stages(graph: Graph, choices: Sequence[tuple[Group, Choice]]) -> list[Plan]:
    *_, (_, plans) = mapping_passes(graph, choices)
    return plans


def plan_stage(graph: Graph, group: Group, choice: Choice) -> Plan:
    return plan_stages(graph, [(group, choice)])[0]

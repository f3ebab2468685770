"""Choosing for all the stages, and which intermediates stay on the chip between them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

from aiesim.errors import CapacityError, RefusedError
from codegen.graph.model import Graph, Group
from codegen.mapping.plan import Choice, Plan
from codegen.mapping.planning import plan_stages
from codegen.search.defaults import choose_stage, space_of
from codegen.search.space import Space

_Chosen = list[tuple[Choice, float]]


def choose(graph: Graph) -> list[Choice]:
    """Keep the longest run of stages on the chip that fits and is faster so, then go on from it."""
    groups, wish = graph.groups, graph.schedule.on_chip
    chosen: _Chosen = []
    while len(chosen) < len(groups):
        rest = groups[len(chosen) :]
        links = [can_stay(graph, *pair) for pair in pairwise(rest)] if wish is not False else []
        longest = 1 + [*links, False].index(False)
        options = (_on_chip_if_better(graph, rest[:length]) for length in range(longest, 1, -1))
        chosen += next(filter(None, options), None) or _through_dram(graph, rest[:1])
    if wish and not any(choice.on_chip for choice, _ in chosen):
        raise RefusedError(
            "schedule.on_chip is true, and no intermediate can stay on the chip: it must fit in "
            "the mem tiles, need no padding along K, and be used only as the next stage's left "
            "operand"
        )
    return [choice for choice, _ in chosen]


def can_stay(graph: Graph, producer: Group, consumer: Group) -> bool:
    """Whether each column of cores can consume just the rows that it produced."""
    name = producer.name
    if not (graph.device.mem_rows and producer.products and graph.is_temporary(name)):
        return False
    uses = [
        (group.name, operand)
        for group in graph.groups
        for operand in (None, *group.operands)
        if name in group.reads(operand and operand[1])
    ]
    left = [operand for operand in consumer.operands if operand[0] == 0]
    made, taken = producer.roles, consumer.roles
    return (
        len(producer.outputs) == 1
        and uses == [(consumer.name, (0, name))]
        and len(left) == 1
        and (made["M"], made["Batch"], {*made["N"]}) == (taken["M"], taken["Batch"], {*taken["K"]})
    )


def chain_spaces(graph: Graph, chain: Sequence[Group]) -> list[Space]:
    """The stages' spaces, with every intermediate between them on the chip."""
    kept = [group.name for group in chain[:-1]]
    return [space_of(graph, g, kept[max(0, at - 1) : at + 1]) for at, g in enumerate(chain)]


def plan_chain(graph: Graph, chain: Sequence[Group], choices: Sequence[Choice]) -> list[Plan]:
    """Plan stages that hand their results over in the mem tiles, if they deal out rows alike."""
    plans = plan_stages(graph, list(zip(chain, choices, strict=True)))
    rows = {
        (plan.tiling.columns, plan.choice.cols, *map(plan.tiling.tile_extents.get, dims))
        for plan in plans
        for dims in [plan.group.roles["M"]]
    }
    if len(rows) > 1:
        raise CapacityError("the stages deal out their rows differently", "on-chip layout")
    return plans


def _through_dram(graph: Graph, groups: Sequence[Group]) -> _Chosen:
    return [choose_stage(space_of(graph, group)) for group in groups]


def _on_chip_if_better(graph: Graph, chain: Sequence[Group]) -> _Chosen | None:
    spaces = chain_spaces(graph, chain)
    options: list[_Chosen] = []
    with suppress(CapacityError):
        # The stages must agree on m, so each one's favourite is tried for all.
        for m in dict.fromkeys(choose_stage(space)[0].m for space in spaces):
            with suppress(RefusedError):
                chosen = [choose_stage(_with_m(space, m)) for space in spaces]
                plan_chain(graph, chain, [choice for choice, _ in chosen])
                options.append(chosen)
    best = min(options, key=_cycles, default=None)
    if best is None or graph.schedule.on_chip:
        return best
    return best if _cycles(best) <= _cycles(_through_dram(graph, chain)) else None


def _with_m(space: Space, m: int) -> Space:
    return space if space.given.tile.m else replace(space, m=m)


def _cycles(chosen: _Chosen) -> float:
    return sum(cycles for _, cycles in chosen)

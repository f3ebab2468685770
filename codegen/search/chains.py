"""Choosing for all the stages, and which intermediates stay on the chip between them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from math import prod

from aiesim.device.model import Tile
from aiesim.errors import CapacityError, RefusedError
from codegen.graph.model import Graph, Group
from codegen.mapping.choice import Choice
from codegen.mapping.plan import Plan
from codegen.mapping.planning import plan_stages
from codegen.mapping.settings import settings_of
from codegen.search.defaults import Estimated, choose_stage, space_of
from codegen.search.draft import Draft, spelled_out
from codegen.search.sketch import cycles_by_rows
from codegen.search.space import Space

Spaces = Callable[[Group, Iterable[str]], Space]  # of a stage, given what stays on the chip

_MOST_ROW_DEALS = 6
_ROW_DEALS_COMPARED = 2
_PLANS_IN_A_CHAIN = 8


def choose(graph: Graph) -> list[Choice]:
    for group in graph.groups:
        settings_of(graph, group, graph.schedule.of_stage(group.name))
    return [spelled_out(graph, *each) for each in zip(graph.groups, drafts(graph), strict=True)]


def drafts(graph: Graph) -> list[Draft]:
    return choose_within(graph, partial(space_of, graph))


def choose_within(graph: Graph, spaces: Spaces) -> list[Draft]:
    """Keep the longest run of stages on the chip that fits and is faster so, then go on from it."""
    chosen: list[Estimated] = []
    while rest := graph.groups[len(chosen) :]:
        links = [
            spaces(producer, ()).given.on_chip is not False and can_stay(graph, producer, consumer)
            for producer, consumer in pairwise(rest)
        ]
        longest = 1 + [*links, False].index(False)
        options = (_on_chip_if_better(spaces, rest[:length]) for length in range(longest, 1, -1))
        kept = next((option for option in options if option), None)
        chosen += kept or _through_dram(spaces, rest[:1])
    choices = [choice for choice, _ in chosen]
    _check_wishes(graph, {name for choice in choices for name in choice.on_chip})
    return choices


def can_stay(graph: Graph, producer: Group, consumer: Group) -> bool:
    """Whether it may fit, and each column of cores can consume just the rows that it produced."""
    name = producer.name
    if not (graph.device.mem_rows and producer.products and graph.is_temporary(name)):
        return False
    result, memory = producer.outputs[0], graph.device.spec(Tile(0, 1)).memory
    nbytes = result.dtype.bytes_of(prod(graph.workload.shape(result)))
    if memory is None or nbytes > graph.device.columns * memory.bytes:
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


def plan_together(graph: Graph, groups: Sequence[Group], choices: Sequence[Draft]) -> list[Plan]:
    """Plan stages, of which those that hand over in the mem tiles must deal out rows alike."""
    plans = plan_stages(
        graph, [(g, spelled_out(graph, g, c)) for g, c in zip(groups, choices, strict=True)]
    )
    for producer, consumer in pairwise(plans):
        if producer.group.name in producer.choice.on_chip and _rows(producer) != _rows(consumer):
            raise CapacityError("the stages deal out their rows differently", "on-chip layout")
    return plans


def on_chip_options(
    spaces: Spaces, chain: Sequence[Group], count: int
) -> Iterator[list[Estimated]]:
    """Ways to keep every intermediate of a chain on the chip, each with another deal of rows."""
    kept = [group.name for group in chain[:-1]]
    own = [spaces(group, kept[max(0, at - 1) : at + 1]) for at, group in enumerate(chain)]
    for m, cols in _row_deals(own)[:count]:
        with suppress(RefusedError):
            chosen = [choose_stage(with_rows(space, m, cols), _PLANS_IN_A_CHAIN) for space in own]
            plan_together(own[0].graph, chain, [choice for choice, _ in chosen])
            yield chosen


def with_rows(space: Space, m: int | None = None, cols: int | None = None) -> Space:
    """The space of a stage whose neighbours have settled how rows are dealt to the columns."""
    given = space.given
    cores = replace(given.cores, cols=cols or given.cores.cols)
    tile = replace(given.tile, m=m or given.tile.m)
    return replace(space, given=replace(given, cores=cores, tile=tile))


def _row_deals(spaces: Sequence[Space]) -> list[tuple[int, int]]:
    """The pairs of tile.m and columns that suit all the stages, the most promising first."""
    if m := next(filter(None, (space.given.tile.m for space in spaces)), None):
        spaces = [each if each.given.tile.m else with_rows(each, m) for each in spaces]
    if cols := next(filter(None, (space.given.cores.cols for space in spaces)), None):
        spaces = [each if each.given.cores.cols else with_rows(each, cols=cols) for each in spaces]
    sketches = [cycles_by_rows(space) for space in spaces]
    common = [deal for deal in sketches[0] if all(deal in each for each in sketches)]
    return sorted(common, key=lambda deal: sum(each[deal] for each in sketches))


def _rows(plan: Plan) -> object:
    extents = map(plan.tiling.tile_extents.get, plan.group.roles["M"])
    return plan.tiling.columns, plan.choice.cols.cores, *extents


def _through_dram(spaces: Spaces, groups: Sequence[Group]) -> list[Estimated]:
    return [choose_stage(spaces(group, ())) for group in groups]


def _on_chip_if_better(spaces: Spaces, chain: Sequence[Group]) -> list[Estimated] | None:
    options = islice(on_chip_options(spaces, chain, _MOST_ROW_DEALS), _ROW_DEALS_COMPARED)
    best = min(options, key=_cycles, default=None)
    if best is None or any(spaces(group, ()).given.on_chip for group in chain[:-1]):
        return best
    try:
        return best if _cycles(best) <= _cycles(_through_dram(spaces, chain)) else None
    except CapacityError:
        return best


def _cycles(chosen: Sequence[Estimated]) -> float:
    return sum(cycles for _, cycles in chosen)


def _check_wishes(graph: Graph, kept: set[str]) -> None:
    schedule = graph.schedule
    unmet = [name for name, own in schedule.stages.items() if own.on_chip and name not in kept]
    if unmet:
        wish = f"schedule.stages.{unmet[0]}.on_chip is true, and {unmet[0]} cannot"
    elif schedule.on_chip and not kept:
        wish = "schedule.on_chip is true, and no intermediate can"
    else:
        return
    raise RefusedError(
        f"{wish} stay on the chip: it must fit in the mem tiles, need no padding along K, and be "
        "used only as the next stage's left operand, with the same tile.m and cores.cols"
    )

"""Choosing for stages that run at once on equal shares of the columns, and stream to each other."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from math import lcm, prod

from aiesim.cost.dram import peak_bytes_per_cycle
from aiesim.errors import RefusedError
from codegen.graph.model import LEFT
from codegen.lowering.assembly import lower_plan, routed
from codegen.mapping.choice import Choice
from codegen.mapping.indexing import divisors, round_up
from codegen.mapping.plan import Plan
from codegen.mapping.planning import plan_stages
from codegen.mapping.tile import instruction_sizes
from codegen.schedule import Cores, Spread
from codegen.search.defaults import PLANS, choose_stage
from codegen.search.estimate import estimate
from codegen.search.space import Space
from codegen.search.work import work_of
from codegen.sharing.streaming import pipelined
from codegen.switches.paths import Option

_PLANS = PLANS // 2
_MOST_HALVINGS = 2


def pipeline(spaces: Sequence[Space]) -> Option:
    """Gives the fastest way found, or raises why the last that was tried cannot stream.

    Each column makes whole rows of a result, strip by strip, and one column of the next stage
    takes them in that order. So all the stages deal out their rows alike.
    """
    columns = spaces[0].graph.device.columns // len(spaces) or 1
    first = choose_stage(_in_order(spaces[0], columns), _PLANS).choice
    rows = {dim: first.extents[dim] for dim in spaces[0].group.roles["M"]}
    others = (_in_order(space, first.cols.cores, rows) for space in spaces[1:])
    chosen = [first, *(choose_stage(space, _PLANS).choice for space in others)]
    producers = map(_in_whole_strips, spaces, chosen, spaces[1:])
    best = _planned(spaces, [*producers, chosen[-1]])
    found = [best]
    # Each change below makes a stage no faster, but lets the next one start sooner.
    for change in (_with_whole_rows, *[_with_fewer_rows] * _MOST_HALVINGS):
        with suppress(RefusedError):
            choices = [change(space, plan.choice) for space, plan in zip(spaces, best, strict=True)]
            if _cycles(plans := _planned(spaces, choices)) < _cycles(best):
                found.append(best := plans)
    for plans in found[:0:-1]:
        with suppress(RefusedError):
            return _streaming(plans)
    return _streaming(found[0])


def _in_whole_strips(space: Space, choice: Choice, consumer: Space) -> Choice:
    """Makes a producer's tiles along N whole strips of its consumer, with none made twice."""
    dims, strip = space.group.roles["N"], instruction_sizes(consumer.group)["K"]
    if len(dims) != 1 or choice.rows.dims != dims:
        return choice
    (dim,), size = dims, space.sizes[dims[0]]
    unit = lcm(space.units[dim], strip)
    if dim in space.open_dims and size % unit == 0:
        fitting = (e for e in divisors(size // unit) if e * unit <= choice.extents[dim])
        choice = space.resized(choice, {dim: unit * max(fitting, default=1)})
    tiles = -(-size // choice.extents[dim])
    rows = max(count for count in divisors(tiles) if count <= choice.rows.cores)
    return replace(choice, rows=choice.rows._replace(cores=rows))


def _with_whole_rows(space: Space, choice: Choice) -> Choice:
    """A consumer with one block along N can start on the first strip that it gets."""
    dims = space.group.roles["N"]
    if choice.streams or len(dims) != 1 or dims[0] not in space.open_dims or space.given.dataflow:
        return choice
    extent = round_up(-(-space.sizes[dims[0]] // choice.rows.cores), space.units[dims[0]])
    return replace(space.resized(choice, {dims[0]: extent}), resident=choice.resident - {LEFT})


def _with_fewer_rows(space: Space, choice: Choice) -> Choice:
    for dim in (dim for dim in space.group.roles["M"] if dim in space.open_dims):
        if choice.extents[dim] % (2 * space.units[dim]) == 0:
            return space.resized(choice, {dim: choice.extents[dim] // 2})
    return choice


def _planned(spaces: Sequence[Space], choices: Sequence[Choice]) -> list[Plan]:
    """A stage with several blocks along N has to keep what streams in."""
    stages = []
    for space, choice in zip(spaces, choices, strict=True):
        along_n = space.group.roles["N"]
        tiles = prod(-(-space.sizes[dim] // choice.extents[dim]) for dim in along_n)
        is_kept = space is not spaces[0] and tiles > choice.rows.cores
        resident = choice.resident | {LEFT} if is_kept else choice.resident
        streams = space is not spaces[-1]
        stages.append((space.group, replace(choice, resident=resident, streams=streams)))
    return plan_stages(spaces[0].graph, stages)


def _in_order(space: Space, columns: int, rows: dict[str, int] | None = None) -> Space:
    """Lays M along the columns, with the outermost loop, wherever the design leaves that open."""
    given, roles = space.given, space.group.roles
    stock = Spread(roles["N"], roles["M"])
    given = replace(
        given,
        cores=replace(given.cores, cols=given.cores.cols or (columns if rows else None)),
        spread=given.spread if given.spread != Spread() else stock,
        loop_order=given.loop_order or "mn",
        block=(rows or {}) | given.block,
    )
    return replace(space, given=given, most=Cores(space.most.rows, columns), is_loaded=False)


def _streaming(plans: Sequence[Plan]) -> Option:
    """Lowers the stages, as only their descriptors tell whether the orders agree."""
    device, choices = plans[0].device, tuple(plan.choice for plan in plans)
    stages = [routed(device, lower_plan(plan)[0]) for plan in plans]
    cores = len(pipelined(device, stages, plans)[0][0].cores)
    return Option(choices, _cycles(plans), plans[0].group.name, device.columns, cores)


def _cycles(plans: Sequence[Plan]) -> float:
    """The slowest stage or DRAM sets the pace, and each other stage adds one round of its own.

    A round is a block of the first stage, or all its blocks along N if a later one keeps them.
    """
    works, first = [work_of(plan) for plan in plans], plans[0]
    *others, slowest = sorted(map(estimate, works))
    traffic = sum(work.blocks * each.dram_bytes for work in works for each in work.transfers)
    waits = len(plans) > 2 or plans[1].reuse(LEFT)
    inside = first.group.roles["N"] if waits else ()
    rounds = prod(len(e.starts) for e in first.tiling.block_loops if e.dim not in inside)
    return max(slowest, traffic / peak_bytes_per_cycle(first.device)) + sum(others) / rounds

"""A way out for a schedule that does not fit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from aiesim.errors import CapacityError
from codegen.mapping.choice import Choice
from codegen.mapping.plan import Plan
from codegen.mapping.planning import plan_stage
from codegen.mapping.settings import mapping_of
from codegen.schedule import TileSizes
from codegen.search.space import Space


def way_out(space: Space, choice: Choice, error: CapacityError) -> CapacityError:
    """Gives the same refusal, with changes that were tried and fit."""
    if error.resource not in ("L1 memory", "L2 memory"):
        return error
    fitting = [f"`{change}`" for change in _changes(space, choice)]
    advice = f"\nThis would fit: {', or '.join(fitting)}" if fitting else ""
    return CapacityError(f"{error}{advice}", error.resource)


def _changes(space: Space, choice: Choice) -> Iterator[str]:
    graph, schedule = space.graph, space.graph.schedule
    if not schedule.passes.privatize:
        private = replace(schedule, passes=replace(schedule.passes, privatize=True))
        if _fits(replace(space, graph=replace(graph, schedule=private)), choice):
            yield "passes: {privatize: true}"
    if choice.buffers and (plan := _fits(space, replace(choice, buffers=()))):
        yield _entry("buffers", {e.backing.tensor: e.depth for e in plan.locals if e.backing})
    for key, plainer in (
        (f"l2_k: {choice.elements(space.group.roles['K'])}", replace(choice, l2_steps=1)),
        ("l2_depth: 1", replace(choice, l2_depth=1)),
        ("dataflow: output_stationary", replace(choice, resident=frozenset())),
    ):
        if plainer != choice and _fits(space, plainer):
            yield key
    if smaller := next((each for each in _halved(space, choice) if _fits(space, each)), None):
        if space.given.block:
            yield _entry("block", {dim: e for dim, e in smaller.block if dim in graph.merged})
        else:
            yield _entry("tile", vars(mapping_of(graph, space.group, smaller).tile))


def _halved(space: Space, choice: Choice) -> Iterator[Choice]:
    """Ever smaller blocks, each with the longest side of the one before halved."""
    space = replace(space, given=replace(space.given, tile=TileSizes(), block={}))
    while longer := [dim for dim, extent in choice.block if extent > space.units[dim]]:
        dim = max(longer, key=choice.extents.__getitem__)
        unit = space.units[dim]
        choice = space.resized(choice, {dim: max(1, choice.extents[dim] // unit // 2) * unit})
        yield choice


def _entry(key: str, values: Mapping[str, int | None]) -> str:
    return f"{key}: {{{', '.join(f'{name}: {value}' for name, value in values.items() if value)}}}"


def _fits(space: Space, choice: Choice) -> Plan | None:
    try:
        return plan_stage(space.graph, space.group, choice)
    except CapacityError:
        return None

"""A way out for a schedule that does not fit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from aiesim.errors import CapacityError
from codegen.mapping.plan import Plan
from codegen.mapping.tile import instruction_sizes
from codegen.search.draft import Draft, plan_stage
from codegen.search.space import Space


def way_out(space: Space, choice: Draft, error: CapacityError) -> CapacityError:
    """The same refusal, with changes that were tried and fit."""
    if error.resource not in ("L1 memory", "L2 memory"):
        return error
    fitting = [f"`{change}`" for change in _changes(space, choice)]
    advice = f"\nThis would fit: {', or '.join(fitting)}" if fitting else ""
    return CapacityError(f"{error}{advice}", error.resource)


def _changes(space: Space, choice: Draft) -> Iterator[str]:
    schedule = space.graph.schedule
    if not schedule.passes.privatize:
        private = replace(schedule, passes=replace(schedule.passes, privatize=True))
        if _fits(replace(space, graph=replace(space.graph, schedule=private)), choice):
            yield "passes: {privatize: true}"
    if choice.buffers and (plan := _fits(space, replace(choice, buffers=()))):
        depths = (f"{local.home.tensor}: {local.depth}" for local in plan.locals if local.home)
        yield f"buffers: {{{', '.join(dict.fromkeys(depths))}}}"
    for key, plainer in (
        (f"l2_k: {choice.k}", replace(choice, l2_k=choice.k)),
        ("l2_depth: 1", replace(choice, l2_depth=1)),
        ("dataflow: output_stationary", replace(choice, dataflow="output_stationary")),
    ):
        if plainer != choice and _fits(space, plainer):
            yield key
    if smaller := next((each for each in _halved(space, choice) if _fits(space, each)), None):
        yield f"tile: {{m: {smaller.m}, n: {smaller.n}, k: {smaller.k}}}"


def _halved(space: Space, choice: Draft) -> Iterator[Draft]:
    """Ever smaller tiles, each with the longest side of the one before halved."""
    units = instruction_sizes(space.group)
    while longer := [role for role, side in choice.tile.items() if side > units[role]]:
        role = max(longer, key=choice.tile.__getitem__)
        half = max(1, choice.tile[role] // units[role] // 2) * units[role]
        m, n, k = {**choice.tile, role: half}.values()
        choice = replace(choice, m=m, n=n, k=k, l2_k=space.choice(m, n, k).l2_k // k * k)
        yield choice


def _fits(space: Space, choice: Draft) -> Plan | None:
    try:
        return plan_stage(space.graph, space.group, choice)
    except CapacityError:
        return None

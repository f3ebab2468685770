"""Filling in what a design leaves open, by estimate."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from math import inf, prod
from typing import NamedTuple

from aiesim.errors import CapacityError
from aiesim.program.routing import route
from codegen.graph.model import ROLES, Graph, Group
from codegen.lowering.scripts import flows
from codegen.mapping.plan import Plan
from codegen.mapping.settings import settings_of
from codegen.schedule import Cores, TileSizes
from codegen.search.cuts import Cuts
from codegen.search.draft import Draft, plan_stage
from codegen.search.estimate import estimate
from codegen.search.sketch import promising
from codegen.search.space import Space
from codegen.search.suggestions import way_out
from codegen.search.work import Work

_MOST_PLANS = 24
_MOST_REFUSALS = 24
_MOST_ROUTINGS = 3
# A host step costs memory and a busy CPU as well, so it has to save this share of the time.
_HOST_STEP_PENALTY = 0.1


class Estimated(NamedTuple):
    choice: Draft
    cycles: float


def space_of(graph: Graph, group: Group, on_chip: Iterable[str] = ()) -> Space:
    """What a design leaves open. One that gives a tile gets the stock dataflow for the rest."""
    given = graph.schedule.of_stage(group.name)
    has_tile = any((given.tile.m, given.tile.n, given.tile.k))
    if given.block:
        block = settings_of(graph, group, given).block
        roles = [group.roles[role] for role in ROLES[1:]]
        sides = (prod(map(block.__getitem__, e)) if {*e} <= {*block} and e else None for e in roles)
        given = replace(given, tile=TileSizes(*sides))
    return Space(graph, group, given, Cores(), frozenset(on_chip), is_stock=has_tile)


def choose_stage(space: Space, most_plans: int = _MOST_PLANS) -> Estimated:
    """The choice with the best estimate, on fewer cores if wires or channels run out."""
    try:
        return _best(space, most_plans)
    except CapacityError as error:
        needs_other_tile = space.is_stock and error.resource == "L2 memory"
        is_hopeless = error.resource == "L1 memory" or needs_other_tile or space.on_chip
        if not is_hopeless and (smaller := _with_fewer_cores(space)):
            with suppress(CapacityError):
                return choose_stage(smaller, most_plans)
        raise


def _with_fewer_cores(space: Space) -> Space | None:
    """Shorten the longer side. Without a tile, `cores` is only the most that a design gets."""
    rows, cols = space.rows[-1], space.cols[-1]
    fixed = space.given.cores if space.is_stock else Cores()
    open_rows, open_cols = 1 if fixed.rows else rows, 1 if fixed.cols else cols
    if open_rows == open_cols == 1:
        return None
    most = Cores(rows, cols * 3 // 4) if open_cols >= open_rows else Cores(rows * 3 // 4, cols)
    return replace(space, most=most, given=replace(space.given, cores=fixed))


def _best(space: Space, most_plans: int) -> Estimated:
    search = Estimates(space)
    cuts = Cuts.of_tiles(space)
    fitting = cuts.fitting_l1()
    if len(fitting) and len(cuts) * len(space.rows) * len(space.cols) > 1:
        arrays = fitting.on_arrays(_halvings(space.rows), _halvings(space.cols))
        search.add_fitting(promising(arrays), most_plans // 2)
    if not search.plans:
        search.of(space.choice(*(sides[0] for sides in space.sides.values())))
    if search.plans:
        search.improve_feed(min(search.plans, key=search.score), most_plans // 2)
    if best := search.best_that_routes():
        return best
    choice, error = [*search.refused.items()][-1]
    raise way_out(space, choice, error)


def _halvings(line: list[int]) -> list[int]:
    return [length for length in line if length.bit_count() == 1 or length == line[-1]]


class Estimates:
    """The choices of a space that were planned: their estimates, or why they were refused."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.plans: dict[Draft, Plan] = {}
        self.cycles: dict[Draft, float] = {}
        self.refused: dict[Draft, CapacityError] = {}

    def of(self, choice: Draft) -> float:
        if choice not in self.cycles:
            try:
                self.plans[choice] = plan_stage(self.space.graph, self.space.group, choice)
                self.cycles[choice] = estimate(Work(self.plans[choice]))
            except CapacityError as error:
                self.cycles[choice], self.refused[choice] = inf, error
        return self.cycles[choice]

    def add_fitting(self, choices: Iterator[Draft], count: int) -> None:
        """The first that fit, each with the plainest feed if its own does not."""
        for choice in islice(choices, count + _MOST_REFUSALS):
            if self.of(choice) == inf and self.refused[choice].resource == "L2 memory":
                self.of(self._plainly_fed(choice))
            if len(self.plans) >= count:
                break

    def improve_feed(self, choice: Draft, most_plans: int) -> Draft:
        """Climb through the ways to feed a cut, one change at a time."""
        limit, best = len(self.cycles) + most_plans, None
        while choice != best:
            best = choice
            for other in self.space.other_feeds(best):
                is_affordable = other in self.cycles or len(self.cycles) < limit
                if is_affordable and self.of(other) < self.of(choice):
                    choice = other
        return choice

    def best_that_routes(self) -> Estimated | None:
        cores = self.space.given.cores
        # With the tile and the cores given, there is no other way, and the router will say so.
        has_other_ways = not (self.space.is_stock and cores.rows and cores.cols)
        for choice in sorted(self.plans, key=self.score)[:_MOST_ROUTINGS]:
            try:
                if has_other_ways:
                    route(self.space.graph.device, flows(self.plans[choice]), exclusive=True)
                return Estimated(choice, self.cycles[choice])
            except CapacityError as error:
                self.refused[choice] = error
        return None

    def _plainly_fed(self, choice: Draft) -> Draft:
        plain = self.space.choice(choice.m, choice.n, choice.k)
        dataflow = "split_n" if choice.dataflow == "split_n" else plain.dataflow
        return replace(plain, rows=choice.rows, cols=choice.cols, dataflow=dataflow)

    def score(self, choice: Draft) -> float:
        device, locals_ = self.space.graph.device, self.plans[choice].locals
        cycles = self.cycles[choice] + device.timing.host.dispatch_us * device.clock_mhz
        return cycles * (1 + _HOST_STEP_PENALTY * sum(bool(local.origin) for local in locals_))

"""Filling in what a design leaves open, by estimate."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import inf

from aiesim.errors import CapacityError
from aiesim.program.routing import route
from codegen.graph.model import Graph, Group
from codegen.lowering.scripts import flows
from codegen.mapping.plan import Choice
from codegen.mapping.planning import plan_stage
from codegen.schedule import Cores
from codegen.search.estimate import estimate
from codegen.search.space import Space
from codegen.search.suggestions import way_out

_STARTING_TILES = 10
_MOST_ESTIMATES = 120
_ROW_BYTES = 512  # DRAM rows longer than this gain little


def choose_stage(space: Space) -> tuple[Choice, float]:
    """The choice with the best estimate, and that estimate. Fewer cores, if wires run out."""
    try:
        return _Search(space).best()
    except CapacityError as error:
        choice = space.choice(1, 1, 1)
        is_wiring = error.resource not in ("L1 memory", "on-chip layout", "hubs")
        if space.has_tile or not is_wiring or choice.rows * choice.cols == 1:
            raise
        rows, cols = choice.rows, choice.cols
        fewer = Cores(rows, cols * 3 // 4) if cols >= rows else Cores(rows * 3 // 4, cols)
        return choose_stage(replace(space, given=replace(space.given, cores=fewer)))


def space_of(graph: Graph, group: Group, on_chip: Iterable[str] = ()) -> Space:
    return Space(graph, group, graph.schedule.of_stage(group.name), frozenset(on_chip))


class _Search:
    """Estimates some promising tiles, then climbs from the best, one change at a time."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.estimates: dict[Choice, float] = {}
        self.errors: list[tuple[Choice, CapacityError]] = []

    def best(self) -> tuple[Choice, float]:
        tiles = self.space.ranked_tiles()
        for count, tile in enumerate(tiles, 1):
            self._try(self._starts(*tile))
            if count >= _STARTING_TILES and min(self.estimates.values()) < inf:
                break
        best = None
        while len(self.estimates) < _MOST_ESTIMATES and best != (best := self._ranking()[0]):
            self._try(self._neighbours(best))
        for choice in self._ranking()[:_STARTING_TILES]:
            if self.estimates[choice] < inf and self._routes(choice):
                return choice, self.estimates[choice]
        choice, error = self.errors[-1]
        raise way_out(self.space, choice, error)

    def _ranking(self) -> Sequence[Choice]:
        return sorted(self.estimates, key=self.estimates.__getitem__)

    def _try(self, choices: Iterable[Choice]) -> None:
        for choice in (choice for choice in choices if choice not in self.estimates):
            try:
                self.estimates[choice] = estimate(
                    plan_stage(self.space.graph, self.space.group, choice)
                )
            except CapacityError as error:
                self.estimates[choice] = inf
                self.errors.append((choice, error))

    def _routes(self, choice: Choice) -> bool:
        try:
            plan = plan_stage(self.space.graph, self.space.group, choice)
            route(plan.device, flows(plan), exclusive=True)
        except CapacityError as error:
            self.errors.append((choice, error))
            return False
        return True

    def _starts(self, m: int, n: int, k: int) -> Iterator[Choice]:
        choice = self.space.choice(m, n, k)
        yield choice
        if not self.space.has_tile:
            yield replace(choice, l2_k=self._long_fetch(k))

    def _long_fetch(self, k: int) -> int:
        lengths = self.space.fetch_lengths(k)
        return max((each for each in lengths if each <= _ROW_BYTES // 2), default=lengths[0])

    def _neighbours(self, choice: Choice) -> Iterator[Choice]:
        if not self.space.has_tile:
            yield from self.space.dataflows(choice)
            yield from (replace(choice, l2_k=each) for each in self.space.fetch_lengths(choice.k))
        for role, sides in self.space.sides.items():
            at = sides.index(choice.tile[role])
            for side in sides[max(0, at - 2) : at + 3]:
                m, n, k = {**choice.tile, role: side}.values()
                lengths = [self.space.choice(m, n, k).l2_k]
                if not self.space.has_tile:
                    lengths = self.space.fetch_lengths(k)
                l2_k = min(lengths, key=lambda each: abs(each - choice.l2_k))
                yield replace(choice, m=m, n=n, k=k, l2_k=l2_k)

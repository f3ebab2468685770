"""The search through one stage's choices, while the other stages keep theirs."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import numpy as np

from codegen.search.bounds import cut_bounds
from codegen.search.cuts import Cuts
from codegen.search.defaults import Estimates
from codegen.search.draft import Draft
from codegen.search.sketch import promising
from codegen.search.space import Space
from codegen.search.tuning.trials import TOO_SLOW, Choices, Trials

_CUTS_ESTIMATED = 8  # for each one that is simulated
_MOST_EXPLORED = 128
_PLANS_FOR_A_FEED = 12
_SIMULATIONS_FOR_A_LEADER = 12
_LEAST_LEADERS = 3
# How much worse than a leader's an estimate may be, for its choice to be simulated.
_TOLERATED_SHARE = 0.05
_TOLERATED_CYCLES = 2000
_CANDIDATES_FOR_A_SIMULATION = 16  # most are rejected without one


class StageSearch:
    """Explores cuts that look good, refines the fastest, and tries all the rest if they are few."""

    def __init__(self, trials: Trials, space: Space, start: Choices, budget: int) -> None:
        self.trials, self.space, self.start, self.budget = trials, space, start, budget
        self.at = space.graph.groups.index(space.group)
        self.limit = len(trials.simulated) + budget
        self.estimates = Estimates(space)
        self.cycles: dict[Draft, float] = {}
        tiles = Cuts.of_tiles(space)
        self.cuts = tiles.fitting_l1().on_arrays(space.rows, space.cols)
        trials.rejected["L1 memory"] += int((tiles.l1_room < 0).sum())

    def run(self, affordable: int) -> bool:
        """Whether no choice is left that could be faster.

        The search goes beyond its budget if no more than `affordable` choices remain.
        """
        self._judge(self.start[self.at])
        self._explore()
        self._refine()
        bounds = cut_bounds(self.cuts)
        rest = self.cuts.where(np.argsort(bounds, kind="stable"))
        left = self.limit - len(self.trials.simulated)
        most = max(affordable, left * _CANDIDATES_FOR_A_SIMULATION)
        hopeful = self.cuts.where(bounds < self.trials.best_cycles)
        count = sum(1 for _ in islice(self._variants(hopeful), most + 1))
        if count <= affordable:
            self.limit += count
        is_finished = count <= most and self._enumerate(rest)
        self.trials.rejected[TOO_SLOW] += int((bounds >= self.trials.best_cycles).sum())
        return is_finished

    @property
    def _is_spent(self) -> bool:
        return len(self.trials.simulated) >= self.limit

    def _judge(self, choice: Draft) -> None:
        if trial := self.trials.judge((*self.start[: self.at], choice, *self.start[self.at + 1 :])):
            self.cycles[trial.choices[self.at]] = trial.cycles

    def _explore(self) -> None:
        count, estimates = min(_MOST_EXPLORED, -(-self.budget // 2)), self.estimates
        if not count:
            return
        estimates.add_fitting(promising(self.cuts), count * _CUTS_ESTIMATED)
        best = sorted(estimates.plans, key=estimates.of)[:count]
        fed = [estimates.improve_feed(choice, _PLANS_FOR_A_FEED) for choice in best]
        for choice in sorted(fed, key=estimates.of):
            self._judge(choice)

    def _refine(self) -> None:
        """Try what is one change away from each of the leaders, until none of them changes."""
        leaders = max(_LEAST_LEADERS, self.budget // _SIMULATIONS_FOR_A_LEADER)
        settled: set[Draft] = set()
        while not self._is_spent:
            # Equal times mostly mean a difference that does not matter, so one stands for all.
            first = {cycles: choice for choice, cycles in reversed(self.cycles.items())}
            fastest = [first[cycles] for cycles in sorted(first)[:leaders]]
            leader = next((choice for choice in fastest if choice not in settled), None)
            if leader is None:
                return
            best = self.trials.best_cycles
            for choice in self._neighbours(leader):
                if self._is_spent or self.trials.best_cycles < best:
                    break
                self._judge(choice)
            else:
                settled.add(leader)

    def _neighbours(self, leader: Draft) -> list[Draft]:
        space, estimate = self.space, self.estimates.of
        others = (
            *space.other_feeds(leader),
            *space.other_depths(leader),
            *space.other_cuts(leader),
        )
        limit = (1 + _TOLERATED_SHARE) * estimate(leader) + _TOLERATED_CYCLES
        near = (e for e in others if estimate(e) <= limit or e in self.estimates.refused)
        return sorted(near, key=estimate)

    def _enumerate(self, rising: Cuts) -> bool:
        for index, bound in enumerate(cut_bounds(rising)):
            if bound >= self.trials.best_cycles:
                break
            for choice in self.space.variants(rising.choice(index)):
                if self._is_spent:
                    return False
                self._judge(choice)
        return True

    def _variants(self, cuts: Cuts) -> Iterator[Draft]:
        for index in range(len(cuts)):
            yield from self.space.variants(cuts.choice(index))

"""The search through one stage's choices, with the stages that have to change along with it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice, takewhile

from codegen.mapping.choice import Choice
from codegen.search.best_first import Search
from codegen.search.moves import neighbours
from codegen.search.repeats import can_rename, renamed
from codegen.search.space import Space
from codegen.switches.alternatives import is_open
from codegen.tuning.trials import Choices, Trials

_PLANS_FOR_A_SIMULATION = 16
_MOST_EXPLORED = 128
_SIMULATIONS_FOR_A_LEADER = 12
_LEAST_LEADERS = 3
# How much worse than a leader's an estimate may be, for its choice to be simulated.
_TOLERATED_SHARE = {"time": 0.05, "energy": 0.5}
_TOLERATED_CYCLES = 2000


class StageSearch:
    """Explores choices that look good, refines the best, and tries all the rest if they are few.

    `spaces` has one for each stage, and `equals` the positions of the stages that take one choice.
    """

    def __init__(
        self, trials: Trials, spaces: Sequence[Space], equals: Sequence[int], budget: int
    ) -> None:
        self.trials, self.spaces, self.equals, self.budget = trials, spaces, equals, budget
        self.at, self.space = equals[0], spaces[equals[0]]
        self.start = trials.simulated[0].choices
        self.limit = len(trials.simulated) + budget
        self.search = Search(self.space, 1 + _TOLERATED_SHARE["time"])
        self.costs: dict[Choice, float] = {}

    def run(self, affordable: int) -> bool:
        """Tells whether no choice is left that could be better.

        The search goes beyond its budget if there are no more than `affordable` choices.
        """
        self._judge(self.start[self.at])
        self._explore()
        self._refine()
        left = self.limit - len(self.trials.simulated)
        most = max(affordable, left * _PLANS_FOR_A_SIMULATION)
        rest = [*islice(self.space.everything(), most + 1)]
        if len(rest) > most:
            return False
        self.limit += len(rest) * (len(rest) <= affordable)
        for choice in rest:
            if self._is_spent:
                return False
            self._judge(choice)
        return True

    @property
    def _is_spent(self) -> bool:
        return len(self.trials.simulated) >= self.limit

    def _judge(self, choice: Choice) -> None:
        if trial := self.trials.judge(self._whole(choice)):
            self.costs[trial.choices[self.at]] = trial.cost

    def _whole(self, choice: Choice) -> Choices:
        """Gives a choice to the equal stages, and to others that may share their configuration.

        Stages that hand a result over on the chip, or stream it, deal out their rows alike.
        """
        choices, spaces = [*self.start], self.spaces
        for at in (*self.equals, *self._sharers):
            taken, first = renamed(choice, self.space, spaces[at]), self.start[at]
            taken = replace(taken, streams=first.streams, strips=first.strips)
            if at in self._sharers and not is_open(spaces[at], taken):
                continue
            choices[at] = taken
            rows = {dim: taken.extents[dim] for dim in spaces[at].group.roles["M"]}
            for other in self._tied_to(at):
                if rows.items() - choices[other].extents.items():
                    choices[other] = spaces[other].resized(choices[other], rows)
                cols = choices[other].cols._replace(cores=taken.cols.cores)
                choices[other] = replace(choices[other], cols=cols)
        return tuple(choices)

    def _tied_to(self, at: int) -> Iterator[int]:
        """Yields the other stages of a stage's chain or pipeline."""

        def hands_over(producer: int) -> bool:
            choice = self.start[producer]
            return choice.streams or self.spaces[producer].group.name in choice.on_chip

        yield from takewhile(hands_over, reversed(range(at)))
        yield from (each + 1 for each in takewhile(hands_over, range(at, len(self.start))))

    @cached_property
    def _sharers(self) -> list[int]:
        """Finds the stages of other sizes that start with this one's choice."""
        own = replace(self.start[self.at], buffers=())
        return [
            at
            for at, space in enumerate(self.spaces)
            if at not in self.equals
            and can_rename(self.space, space)
            and renamed(own, self.space, space) == replace(self.start[at], buffers=())
        ]

    def _explore(self) -> None:
        """Simulate the blocks and arrays with the best estimates, each as it is best fed."""
        count, search = min(_MOST_EXPLORED, -(-self.budget // 2)), self.search
        search.run(count * _PLANS_FOR_A_SIMULATION // 2)
        best: dict[object, Choice] = {}
        for choice in search.ranked():
            tiling = search.planned[choice].plan.tiling
            best.setdefault((choice.block, tiling.rows, tiling.columns), choice)
        for choice in islice(best.values(), count):
            self._judge(choice)
        self.trials.rejected.update(error.resource for error in search.refused.values())

    def _refine(self) -> None:
        """Try what is one change away from each of the leaders, until none of them changes."""
        leaders = max(_LEAST_LEADERS, self.budget // _SIMULATIONS_FOR_A_LEADER)
        settled: set[Choice] = set()
        while not self._is_spent:
            # Equal costs mostly mean a difference that does not matter, so one stands for all.
            first = {cost: choice for choice, cost in reversed(self.costs.items())}
            best = [first[cost] for cost in sorted(first)[:leaders]]
            leader = next((choice for choice in best if choice not in settled), None)
            if leader is None:
                return
            least = self.trials.least_cost
            for choice in self._neighbours(leader):
                if self._is_spent or self.trials.least_cost < least:
                    break
                self._judge(choice)
            else:
                settled.add(leader)

    def _neighbours(self, leader: Choice) -> list[Choice]:
        estimate = self.search.score
        others = neighbours(self.space, leader)
        others += [replace(leader, buffers=buffers) for buffers in self.space.l1_depths]
        limit = (1 + _TOLERATED_SHARE[self.trials.objective]) * estimate(leader) + _TOLERATED_CYCLES
        near = (e for e in others if estimate(e) <= limit or e in self.search.refused)
        return sorted(near, key=estimate)

"""`tune`, which finds the fastest schedule that it can for a design."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import prod
from typing import get_args

from aiesim.documents.model import suggestion
from aiesim.errors import CapacityError, RefusedError
from codegen.design.model import Design, require_design
from codegen.graph.model import Graph
from codegen.mapping.choice import Choice
from codegen.mapping.settings import settings_of
from codegen.pipeline import build_graph
from codegen.search.chains import Chains
from codegen.search.repeats import likeness
from codegen.switches.choosing import choose, choose_together
from codegen.tuning.freedom import depends_on_k, kept_keys, open_space, written
from codegen.tuning.result import Candidate, Tuning
from codegen.tuning.stage import StageSearch
from codegen.tuning.trials import Objective, Trial, Trials

# The default budget, for each stage. A short run is cheap to simulate, and harder to estimate.
_SIMULATIONS = 24
_SIMULATIONS_IF_SHORT = 128
_SHORT_CYCLES = 20_000
# With no budget given, a search goes on to the end if no more candidates than this remain.
_FEW_CANDIDATES = 2000


def tune(
    design: Design,
    *,
    budget: int | None = None,
    keep: Iterable[str] = (),
    progress: Callable[[float], None] | None = None,
    objective: Objective = "time",
) -> Tuning:
    """Searches for the schedule with the least predicted time, in at most `budget` simulations.

    The design's numerics stay, and its `cores` are the most that may be used. The rest of its
    schedule is only the first candidate, but for the keys in `keep`, such as "tile.k".
    `progress` is called with the share that is done, from 0 to 1. With `objective="energy"` it
    minimises the predicted energy instead.
    """
    require_design(design)
    if budget is not None and budget < 1:
        raise RefusedError(f"tuning needs a budget of at least 1 simulation, not {budget}")
    if objective not in (known := get_args(Objective)):
        raise RefusedError(
            f"the tuner cannot minimise {objective!r}; {suggestion(objective, known)}"
        )
    if objective == "energy" and design.device.energy is None:
        raise RefusedError(
            f"{design.device.name} has no energy figures to minimise; give it an `energy` section, "
            "or tune for time"
        )
    with design.placing_errors():
        graph = build_graph(design.workload(), design.schedule, design.device)
        kept = kept_keys(graph, [keep] if isinstance(keep, str) else keep)
        tuner = _Tuner(graph, kept, budget, progress, objective)
        given = tuner.try_as_given()
        tuner.try_starts()
        is_optimal = tuner.search_stages()
    if progress:
        progress(1.0)

    trials = tuner.trials
    ranking = tuple(
        Candidate(replace(design, schedule=written(graph, trial.choices)), trial.report)
        for trial in trials.simulated
    )
    baseline = ranking[trials.simulated.index(given)] if given else None
    rejected = dict((+trials.rejected).most_common())
    return Tuning(
        ranking, baseline, rejected, is_optimal, (*tuner.notes, *_notes_on_k(graph)), objective
    )


class _Tuner:
    def __init__(
        self,
        graph: Graph,
        kept: frozenset[str],
        budget: int | None,
        progress: Callable[[float], None] | None,
        objective: Objective,
    ) -> None:
        self.graph, self.budget, self.progress = graph, budget, progress
        self.spaces = partial(open_space, graph, kept)
        self.trials = Trials(graph, objective, self._report_progress)
        self.notes: list[str] = []
        self.limit = budget or _SIMULATIONS_IF_SHORT * len(graph.groups)

    def try_as_given(self) -> Trial | None:
        try:
            return self.trials.judge(choose(self.graph))
        except RefusedError as error:
            if isinstance(error, CapacityError):
                self.trials.rejected[error.resource] += 1
            reason = str(error).splitlines()[0]
            self.notes.append(f"The design cannot be built as it is given: {reason}")
            return None

    def try_starts(self) -> None:
        """Tries the generator's own choice, and then other ways to keep tensors on the chip."""
        first = choose_together(Chains(self.graph, partial(self.spaces, None)))
        self._try(first)
        for wish in (False, True) if len(self.graph.groups) > 1 else ():
            with suppress(CapacityError):
                chains = Chains(self.graph, partial(self.spaces, wish))
                choices = choose_together(chains)
                for each in (choices, *_other_row_deals(chains, choices)):
                    self._try(each)
        if not self.trials.simulated:
            self.trials.simulate(first)  # to raise what was wrong with it

    def search_stages(self) -> bool:
        """The slowest stages go last, and so get what the others leave of the budget."""
        trials, groups = self.trials, self.graph.groups
        best = trials.simulated[0]
        spaces = [
            self.spaces(None, *each)
            for each in zip(groups, (e.on_chip for e in best.choices), strict=True)
        ]
        spaces = [replace(space, is_loaded=len(groups) > 1) for space in spaces]
        by_likeness: dict[Hashable, list[int]] = {}
        for at, space in enumerate(spaces):
            by_likeness.setdefault(likeness(space), []).append(at)
        cycles = [stage.cycles for stage in best.report.stages]
        kinds = sorted(by_likeness.values(), key=lambda equals: sum(cycles[at] for at in equals))
        if self.budget is None:
            is_short = len(groups) == 1 and cycles[0] < _SHORT_CYCLES
            each = _SIMULATIONS_IF_SHORT if is_short else _SIMULATIONS
            self.limit = len(trials.simulated) + len(kinds) * each
        is_finished = False
        for done, equals in enumerate(kinds):
            share = max(0, self.limit - len(trials.simulated)) // (len(kinds) - done)
            affordable = _FEW_CANDIDATES * (self.budget is None and len(groups) == 1)
            is_finished = StageSearch(trials, spaces, equals, share).run(affordable)
        return is_finished and len(groups) == 1

    def _try(self, choices: list[Choice]) -> None:
        if len(self.trials.simulated) < self.limit:
            self.trials.judge(choices)

    def _report_progress(self) -> None:
        if self.progress:
            self.progress(min(1.0, len(self.trials.simulated) / self.limit))


def _other_row_deals(chains: Chains, choices: list[Choice]) -> Iterator[list[Choice]]:
    """Yields each chain on the chip, with its rows dealt out as each stage likes best."""
    groups, first = chains.graph.groups, 0
    for last, group in enumerate(groups, 1):
        if group.name not in choices[last - 1].on_chip:
            for option in chains.options(groups[first:last]) if last - first > 1 else ():
                yield [*choices[:first], *(each.choice for each in option), *choices[last:]]
            first = last


def _notes_on_k(graph: Graph) -> Iterator[str]:
    for group in (group for group in graph.groups if depends_on_k(graph, group)):
        block = settings_of(graph, group, graph.schedule.of_stage(group.name)).block
        k = prod(block.get(dim, 0) for dim in group.roles["K"])
        effect = f"it stays {k}" if k else "the design gives none, so it was tuned too"
        yield f"With accumulate: output, the values of {group.name} depend on tile.k; {effect}."

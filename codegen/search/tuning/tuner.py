"""`tune`, which finds the fastest schedule that it can for a design."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from aiesim.errors import CapacityError, RefusedError
from codegen.design.model import Design
from codegen.graph.model import Graph
from codegen.pipeline import build_graph
from codegen.search.chains import choose_within, drafts, on_chip_options, with_rows
from codegen.search.draft import Draft
from codegen.search.tuning.freedom import depends_on_k, kept_keys, open_space, written
from codegen.search.tuning.result import Candidate, Tuning
from codegen.search.tuning.stage import StageSearch
from codegen.search.tuning.trials import Trial, Trials

# The default budget, for each stage. A short run is cheap to simulate, and harder to estimate.
_SIMULATIONS = 24
_SIMULATIONS_IF_SHORT = 128
_SHORT_CYCLES = 20_000
# With no budget given, a search goes on to the end if no more candidates than this remain.
_FEW_CANDIDATES = 2000
_ROW_DEALS = 8


def tune(
    design: Design,
    *,
    budget: int | None = None,
    keep: Iterable[str] = (),
    progress: Callable[[float], None] | None = None,
) -> Tuning:
    """Searches for the schedule with the least predicted time, in at most `budget` simulations.

    The design's numerics stay, and its `cores` are the most that may be used. The rest of its
    schedule is only the first candidate, but for the keys in `keep`, such as "tile.k".
    `progress` is called with the share that is done, from 0 to 1.
    """
    if budget is not None and budget < 1:
        raise RefusedError(f"tuning needs a budget of at least 1 simulation, not {budget}")
    with design.placing_errors():
        graph = build_graph(design.workload(), design.schedule, design.device)
        kept = kept_keys(graph, [keep] if isinstance(keep, str) else keep)
        tuner = _Tuner(graph, kept, budget, progress)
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
    return Tuning(ranking, baseline, rejected, is_optimal, (*tuner.notes, *_notes_on_k(graph)))


class _Tuner:
    def __init__(
        self,
        graph: Graph,
        kept: frozenset[str],
        budget: int | None,
        progress: Callable[[float], None] | None,
    ) -> None:
        self.graph, self.budget, self.progress = graph, budget, progress
        self.spaces = partial(open_space, graph, kept)
        self.trials = Trials(graph, self._report_progress)
        self.notes: list[str] = []
        self.limit = budget or _SIMULATIONS_IF_SHORT * len(graph.groups)

    def try_as_given(self) -> Trial | None:
        try:
            return self.trials.judge(drafts(self.graph))
        except RefusedError as error:
            reason = str(error).splitlines()[0]
            self.notes.append(f"The design cannot be built as it is given: {reason}")
            return None

    def try_starts(self) -> None:
        """The generator's own choice, then others of what stays on the chip, and how."""
        first = choose_within(self.graph, partial(self.spaces, None))
        self._try(first)
        for wish in (False, True) if len(self.graph.groups) > 1 else ():
            with suppress(CapacityError):
                choices = choose_within(self.graph, partial(self.spaces, wish))
                for each in (choices, *self._other_row_deals(choices)):
                    self._try(each)
        if not self.trials.simulated:
            self.trials.simulate(first)  # to raise what was wrong with it

    def search_stages(self) -> bool:
        """The slowest stage goes last, and so gets what the others leave of the budget."""
        trials, groups = self.trials, self.graph.groups
        stages = trials.simulated[0].report.stages
        if self.budget is None:
            is_short = len(groups) == 1 and stages[0].cycles < _SHORT_CYCLES
            self.limit = len(trials.simulated) + len(groups) * (
                _SIMULATIONS_IF_SHORT if is_short else _SIMULATIONS
            )
        is_finished = False
        for done, at in enumerate(sorted(range(len(groups)), key=lambda at: stages[at].cycles)):
            start = trials.simulated[0].choices
            space = self.spaces(None, groups[at], start[at].on_chip)
            if space.on_chip:
                space = with_rows(space, start[at].m, start[at].cols)
            share = max(0, self.limit - len(trials.simulated)) // (len(groups) - done)
            affordable = _FEW_CANDIDATES * (self.budget is None and len(groups) == 1)
            is_finished = StageSearch(trials, space, start, share).run(affordable)
        return is_finished and len(groups) == 1

    def _try(self, choices: list[Draft]) -> None:
        if len(self.trials.simulated) < self.limit:
            self.trials.judge(choices)

    def _other_row_deals(self, choices: list[Draft]) -> Iterator[list[Draft]]:
        """The stages of a chain on the chip can change tile.m and the columns only together."""
        groups, first = self.graph.groups, 0
        for last, group in enumerate(groups, 1):
            if group.name not in choices[last - 1].on_chip:
                chain = groups[first:last]
                options = on_chip_options(partial(self.spaces, True), chain, _ROW_DEALS)
                for option in options if len(chain) > 1 else ():
                    yield [*choices[:first], *(choice for choice, _ in option), *choices[last:]]
                first = last

    def _report_progress(self) -> None:
        if self.progress:
            self.progress(min(1.0, len(self.trials.simulated) / self.limit))


def _notes_on_k(graph: Graph) -> Iterator[str]:
    for group in (group for group in graph.groups if depends_on_k(graph, group)):
        k = graph.schedule.of_stage(group.name).tile.k
        effect = f"it stays {k}" if k else "the design gives none, so it was tuned too"
        yield f"With accumulate: output, the values of {group.name} depend on tile.k; {effect}."

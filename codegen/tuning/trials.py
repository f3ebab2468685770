"""Trials: every candidate that the tuner has judged, and the one place where it simulates."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Literal

from aiesim.errors import CapacityError, RunError
from aiesim.report.model import Report
from aiesim.simulation import simulate
from codegen.graph.model import Graph
from codegen.mapping.choice import Choice
from codegen.mapping.plan import Plan
from codegen.pipeline import compile_choices
from codegen.search.bound import lower_bound
from codegen.search.chains import plan_together
from codegen.search.work import work_of

Choices = tuple[Choice, ...]  # one for each stage
Objective = Literal["time", "energy"]

TOO_SLOW = "a lower bound"
_REPEATED = "repeating another"
_FAILED = "failing in simulation"


@dataclass(frozen=True, eq=False)
class Trial:
    choices: Choices  # with every depth named
    report: Report
    cost: float  # what the tuner minimises


class Trials:
    def __init__(
        self, graph: Graph, objective: Objective, on_simulation: Callable[[], None]
    ) -> None:
        self.graph, self.objective = graph, objective
        self.simulated: list[Trial] = []  # the best first, and of equals the earliest
        self.rejected: Counter[str] = Counter()
        self._on_simulation = on_simulation
        self._judged: dict[Choices, Trial | None] = {}
        self._programs: set[Hashable] = set()
        self._stage_cycles: dict[Hashable, int] = {}

    @property
    def least_cost(self) -> float:
        return self.simulated[0].cost if self.simulated else inf

    def judge(self, choices: Sequence[Choice]) -> Trial | None:
        """Simulate a candidate, unless it is refused, repeats another or cannot win."""
        key = tuple(choices)
        if key not in self._judged:
            try:
                outcome = self._outcome(key)
            except CapacityError as error:
                outcome = error.resource
            except RunError:
                outcome = _FAILED
            if isinstance(outcome, str):
                self.rejected[outcome] += 1
            self._judged[key] = outcome if isinstance(outcome, Trial) else None
        return self._judged[key]

    def simulate(self, choices: Sequence[Choice]) -> Report:
        return simulate(compile_choices(self.graph, choices).program, timing_only=True).report

    def _outcome(self, choices: Choices) -> Trial | str:
        plans = plan_together(self.graph, self.graph.groups, choices)
        stages = tuple(map(_signature, plans))
        if stages in self._programs:
            return _REPEATED
        is_bounded = self.objective == "time"
        if is_bounded and self._least_cycles_of_all(plans, stages) >= self.least_cost:
            return TOO_SLOW
        self._programs.add(stages)
        choices = tuple(map(_completed, plans))
        report = self.simulate(choices)
        if not any(choice.streams for choice in choices):
            self._stage_cycles |= zip(stages, (e.cycles for e in report.stages), strict=True)
        trial = self._judged[choices] = Trial(choices, report, self._cost(report))
        self.simulated = sorted([*self.simulated, trial], key=lambda each: each.cost)
        self._on_simulation()
        return trial

    def _cost(self, report: Report) -> float:
        """Gives the energy, or the cycles that a schedule can change, switches and copies too."""
        if self.objective == "energy":
            assert report.energy_uj is not None
            return report.energy_uj
        fixed_us = self.graph.device.timing.host.dispatch_us
        return round((report.time_us - fixed_us) * report.device.clock_mhz, 3)

    def _least_cycles_of_all(self, plans: Sequence[Plan], signatures: Sequence[Hashable]) -> float:
        """Stages that stream run at once and spare DRAM, which no stage's own bound allows for."""
        if any(plan.choice.streams for plan in plans):
            return 0
        return sum(map(self._least_cycles, plans, signatures))

    def _least_cycles(self, plan: Plan, signature: Hashable) -> float:
        work, known = work_of(plan, with_host=False), self._stage_cycles.get(signature)
        return lower_bound(work) if known is None else known + work.copy_cycles


def _completed(plan: Plan) -> Choice:
    depths = {local.backing.tensor: local.depth for local in plan.locals if local.backing}
    differs = any(
        local.backing and depths[local.backing.tensor] != local.depth for local in plan.locals
    )
    # A tensor with two buffers of different depths has no name for that, and is left open.
    return plan.choice if differs else replace(plan.choice, buffers=tuple(sorted(depths.items())))


def _signature(plan: Plan) -> Hashable:
    """Equal for plans that become the same stage."""
    tiling = plan.tiling
    loops = tuple(loop for loop in tiling.block_loops if len(loop.starts) > 1)
    streams = tuple((stream.channel, *stream.parts.items()) for stream in plan.streams)
    buffering = tuple(
        (
            plan.fetch_steps(fifo.port),
            plan.l2_depth(fifo),
            reuse if reuse and reuse.rounds > 1 else None,
        )
        for fifo in plan.fifos
        for reuse in [plan.reuse(fifo.port)]
    )
    joint = plan.group.name, plan.choice.streams
    return *joint, tiling.rows, tiling.columns, loops, plan.locals, streams, buffering

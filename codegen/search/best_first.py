"""A best-first search through one stage's choices, which plans few of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf, nextafter, sqrt
from typing import NamedTuple

from aiesim.cost.dram import peak_bytes_per_cycle
from aiesim.errors import CapacityError
from codegen.lowering.sampling import HostLoad, host_load
from codegen.mapping.choice import Choice
from codegen.mapping.depths import l1_bytes
from codegen.mapping.plan import Plan
from codegen.mapping.planning import plan_stage
from codegen.search.estimate import estimate
from codegen.search.moves import neighbours, shorter_rings, smaller
from codegen.search.scaling import Scaling
from codegen.search.seeds import grown, sample, seeds
from codegen.search.space import Space
from codegen.search.work import Work, effort, work_of

_SEED_HOPE = 0.9  # of its rough cycles; it is far from any plan, and gets the benefit of the doubt
_NEIGHBOUR_HOPE = 0.93  # of a choice's score, that its best neighbour might have
_SURPRISE = 1.5  # times its rough cycles; a seed that takes longer is grown again from its plan
_REMEDY_COST = 1.1  # times a seed's score without the host, for short fetches or single buffers
# A hasty search plans what is expected to take under so many times the best score so far.
_TOLERANCE, _BREAKTHROUGH = 1.02, 0.8
_NEGLIGIBLE_CYCLES = 500
_PATIENCE = 8  # plans in a row that gain nothing

# A host step costs memory and a busy CPU as well, so it has to save this share of the time.
_HOST_STEP_PENALTY = 0.1
_SHORT_STACK_PENALTY = 0.5
_RING_PENALTY = 0.25  # of the host's time on rings, whose stalls the estimate may well miss
TRAFFIC_PENALTY = 0.05  # of DRAM's time, so that of two choices as fast the thriftier wins


class Planned(NamedTuple):
    plan: Plan
    work: Work
    cycles: float  # by the estimate
    score: float  # which a search minimises: the cycles, and a price on a choice's other costs


class Search:
    """Keeps every choice that it planned, with its estimate or its refusal.

    Choices wait in a queue under the score that they are expected to have: that of the planned
    choice from which they were reached, scaled to them. A planned one waits there again, until it
    is worth looking at its neighbours.
    """

    def __init__(self, space: Space, margin: float = 0.99) -> None:
        """Only a choice under `margin` times the best score gets a whole estimate, and can win."""
        self.space, self.margin = space, margin
        self._least = inf
        self.planned: dict[Choice, Planned] = {}
        self.refused: dict[Choice, CapacityError] = {}
        self._queue: dict[Choice, float] = {}
        self._seeds: dict[Choice, float] = {}  # with their rough cycles
        self._explored: set[float] = set()  # the cycles of those whose neighbours were queued
        self._last_gain = 0  # how many choices were planned when one was last clearly the best

    def run(
        self,
        plans: int,
        known: Sequence[Choice] = (),
        *,
        is_seeded: bool = True,
        good_enough: float | None = None,
    ) -> None:
        """Plans about so many choices, starting from the `known` ones and from the seeds.

        With `good_enough` the search is hasty. It ends at that score, or once nothing in the queue
        is expected to win.
        """
        space, is_hasty = self.space, good_enough is not None
        if is_seeded and (space.open_dims or len(space.spreads) > 1):
            for seed, cycles in seeds(Scaling(space, sample(space))).items():
                self._sow(seed, cycles)
        else:
            known = known or [space.least]
        self._queue |= {choice: self.score(choice) for choice in known}
        while self._queue and len(self.planned) + len(self.refused) < plans:
            choice = min(self._queue, key=self._queue.__getitem__)
            expected = self._queue.pop(choice)
            if good_enough is not None and (self._least <= good_enough or self._is_vain(expected)):
                break
            if choice in self.planned:
                self._queue_neighbours(choice, is_hasty)
            else:
                self._visit(choice)
        if not self.planned:
            self.score(space.least)
        elif space.fixed.resident is None and space.graph.device.mem_rows:
            best = self.ranked()[0]
            for side in _read_again(self.planned[best].plan):
                self.score(replace(best, resident=best.resident | {side}))

    def ranked(self) -> list[Choice]:
        """Gives the planned choices, the best first."""
        return sorted(self.planned, key=self.score)

    def score(self, choice: Choice) -> float:
        """Plans a choice unless that was done, and gives inf if it is refused."""
        if choice not in self.planned and choice not in self.refused:
            try:
                self.planned[choice] = self._plan(choice)
            except CapacityError as error:
                self.refused[choice] = error
        return self.planned[choice].score if choice in self.planned else inf

    def estimate(self, choice: Choice) -> float:
        return self.planned[choice].cycles if self.score(choice) < inf else inf

    def _is_vain(self, expected: float) -> bool:
        """Tells whether to give up. After many plans in vain, a choice must promise much more."""
        is_stuck = len(self.planned) - self._last_gain >= _PATIENCE
        limit = _BREAKTHROUGH if is_stuck else _TOLERANCE
        return expected + _NEGLIGIBLE_CYCLES > limit * self._least

    def _plan(self, choice: Choice) -> Planned:
        """The host can only add to a score, so its load is found just for those that could win."""
        plan = plan_stage(self.space.graph, self.space.group, choice)
        planned = _judged(self.space, plan, work_of(plan, with_host=False))
        if planned.score < self.margin * self._least:
            planned = _judged(self.space, plan, replace(planned.work, host=host_load(plan)))
        elif self._least < inf:
            planned = planned._replace(score=max(planned.score, nextafter(self._least, inf)))
        if planned.score < self._least:
            self._least, self._last_gain = planned.score, len(self.planned) + 1
        return planned

    def _sow(self, seed: Choice, cycles: float) -> None:
        if seed not in self.planned and seed not in self.refused:
            self._seeds[seed], self._queue[seed] = cycles, _SEED_HOPE * cycles

    def _visit(self, choice: Choice) -> None:
        """Plans a choice. For a seed that falls short of its promise, it queues remedies."""
        score, rough = self.score(choice), self._seeds.pop(choice, None)
        planned = self.planned.get(choice)
        if planned:
            self._queue[choice] = _NEIGHBOUR_HOPE * score
        if rough and not planned:
            self._sow(smaller(self.space, choice, self.refused[choice].resource), rough)
        if rough and planned and score > _SURPRISE * rough:
            # Seeds with its spread may share its fault, so they are judged halfway by its plan.
            scaling = Scaling(self.space, planned.plan, planned.work)
            for seed, cycles in self._seeds.items():
                if (seed.rows, seed.cols) == (choice.rows, choice.cols):
                    self._sow(seed, sqrt(cycles * scaling.cycles(seed)))
            self._sow(*grown(scaling, choice))
        if rough and planned and planned.work.is_led_by_host:
            unled = _judged(self.space, planned.plan, replace(planned.work, host=HostLoad()))
            self._sow(shorter_rings(self.space, choice), _REMEDY_COST * unled.score)

    def _queue_neighbours(self, choice: Choice, is_hasty: bool) -> None:
        planned = self.planned[choice]
        others = neighbours(self.space, choice) if planned.cycles not in self._explored else []
        self._explored.add(planned.cycles)  # An equal estimate mostly means an equal program.
        if not others:
            return
        scaling = Scaling(self.space, planned.plan, planned.work)
        rough = scaling.cycles(choice)
        for each in (e for e in others if e not in self.planned and e not in self.refused):
            ratio = scaling.cycles(each) / rough if rough < inf else 1
            # Scaling is blind to what makes the host lead a ring.
            may_help = planned.work.is_led_by_host and each == shorter_rings(self.space, choice)
            is_futile = is_hasty and ratio == 1 and rough < inf and not may_help
            if ratio < inf and not is_futile:
                self._queue[each] = planned.score * ratio


def _judged(space: Space, plan: Plan, work: Work) -> Planned:
    device, host, cycles = plan.device, plan.device.timing.host, estimate(work)
    copies = sum(bool(local.origin) for local in plan.locals)
    is_short = l1_bytes(device, plan.locals) - device.core.stack_bytes > space.l1_room
    share = _HOST_STEP_PENALTY * copies + _SHORT_STACK_PENALTY * is_short
    whole = cycles + host.dispatch_us * device.clock_mhz
    traffic = work.blocks * sum(each.dram_bytes for each in work.transfers)
    thrift = TRAFFIC_PENALTY * traffic / peak_bytes_per_cycle(device)
    read = work.blocks * sum(each.dram_bytes for each in work.transfers if not each.is_output)
    thrift += space.rereading(read) * cycles
    thrift += effort(work.host.cycles, plan.total_steps)
    thrift += _RING_PENALTY * work.host.for_rings * work.is_led_by_host
    channels = len({(each.port, col) for each in work.transfers for col in each.shims})
    starting = channels * host.channel_dispatch_us * device.clock_mhz * (not space.is_loaded)
    starting += space.loading(len(plan.tiling.cores)) - space.loading(0)
    return Planned(plan, work, cycles, cycles + share * whole + thrift + starting)


def _read_again(plan: Plan) -> Iterator[int]:
    """Gives the sides whose operands several blocks read from DRAM."""
    repeating = {loop.dim for loop in plan.tiling.block_loops if len(loop.starts) > 1}
    operands = (fifo for fifo in plan.fifos if fifo.arrival == "step" and not plan.reuse(fifo.port))
    return (fifo.port for fifo in operands if repeating - plan.dims_of(fifo))

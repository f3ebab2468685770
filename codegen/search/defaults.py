"""Filling in what a design leaves open for one stage, by estimate."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import cycle, islice
from math import inf
from typing import NamedTuple

from aiesim.cost.dram import least_cycles, peak_bytes_per_cycle
from aiesim.errors import CapacityError
from aiesim.program.model import Stage
from aiesim.program.switching import load_us
from codegen.lowering.assembly import routed
from codegen.lowering.scripts import flows
from codegen.mapping.choice import Choice
from codegen.mapping.depths import l1_bytes
from codegen.mapping.plan import Plan
from codegen.mapping.planning import plan_stage
from codegen.schedule import Cores
from codegen.search.estimate import estimate
from codegen.search.moves import Move, halvings, moves
from codegen.search.seeds import Seeds
from codegen.search.space import Space
from codegen.search.ways_out import way_out
from codegen.search.work import Work, work_of

PLANS = 60  # that a search for a stage's default may make
_PLANS_FOR_A_SPREAD = 20
_MOST_ROUTINGS = 3
_HOPELESS = 1.75  # times the estimate of the best seed
_LEAST_GAIN = 0.002
_NEGLIGIBLE_SHARE = 0.03
_NEGLIGIBLE_CYCLES = 5000  # about what it takes to start the channels and to drain them
# A host step costs memory and a busy CPU as well, so it has to save this share of the time.
_HOST_STEP_PENALTY = 0.1
_SHORT_STACK_PENALTY = 0.5
_TRAFFIC_PENALTY = 0.05  # of DRAM's time, so that of two choices as fast the thriftier wins
_WORDS_OF_A_CORE = 550  # of a configuration, for a matmul with an epilogue


class Estimated(NamedTuple):
    choice: Choice
    running: float  # in cycles
    loading: float

    @property
    def cycles(self) -> float:
        return self.running + self.loading


def choose_stage(space: Space, plans: int = PLANS) -> Estimated:
    """The choice with the best estimate, on fewer cores if wires or channels run out."""
    try:
        search = Search(space, is_hasty=True)
        search.run(plans)
        return search.best_that_routes()
    except CapacityError as error:
        needs_other_tile = space.is_stock and error.resource == "L2 memory"
        is_hopeless = error.resource == "L1 memory" or needs_other_tile or space.on_chip
        if not is_hopeless and (smaller := _with_fewer_cores(space)):
            with suppress(CapacityError):
                return choose_stage(smaller, plans // 2)
        raise


class Search:
    """A local search. It keeps every choice that it planned, with its estimate or its refusal.

    A hasty one ends as soon as there is next to nothing left to gain.
    """

    def __init__(self, space: Space, is_hasty: bool = False) -> None:
        self.space = space
        self.good_enough = _good_enough(space) if is_hasty else 0
        self.least_score = inf
        self.moves = moves(space)
        self.plans: dict[Choice, Plan] = {}
        self.cycles: dict[Choice, float] = {}
        self._scores: dict[Choice, float] = {}
        self._hosted: set[Choice] = set()
        self.refused: dict[Choice, CapacityError] = {}

    def run(self, plans: int, known: Sequence[Choice] = ()) -> None:
        """Plan the seeds, and descend from the best of them while fewer than `plans` are made."""
        space = self.space
        if space.open_dims or len(space.spreads) > 1:
            starts = sorted([*known, *self._seeds(plans)], key=self.score)
        else:
            starts = [space.least]
        self.moves = moves(space, [(each.rows.dims, each.cols.dims) for each in starts])
        shrinking = halvings(space)
        hopeful = (e for e in starts if self.score(e) <= _HOPELESS * self.score(starts[0]))
        starts = [self.descend(each, shrinking, plans // 2) for each in hopeful]
        for start in sorted(starts, key=self.score):
            self.descend(start, self.moves, plans)
        if not self.plans:
            self.estimate(space.least)
        elif space.fixed.resident is None and space.graph.device.mem_rows:
            best = min(self.plans, key=self.score)
            for side in self._read_again(best):
                self.estimate(replace(best, resident=best.resident | {side}))

    def descend(self, choice: Choice, moves: Sequence[Move], plans: int) -> Choice:
        """Make each move for as long as it pays, until none does or `plans` are made."""
        failures = 0
        for move in cycle(moves):
            is_spent = len(self.cycles) >= plans or self.least_score <= self.good_enough
            if is_spent or failures == len(moves):
                break
            failures += 1
            while self.score(moved := move(choice)) < self.score(choice) * (1 - _LEAST_GAIN):
                choice, failures = moved, 1
        return choice

    def _seeds(self, plans: int) -> list[Choice]:
        space, seeds = self.space, Seeds(self.space)
        fitting = (each for each in map(self._mended, seeds.of_spreads()) if self.score(each) < inf)
        found = [*islice(fitting, 1)]
        if self.least_score <= self.good_enough:
            return found
        found += islice(fitting, plans // _PLANS_FOR_A_SPREAD)
        spreads = [*dict.fromkeys(found[:1] + sorted(found, key=self.score)[:2])]
        found += map(self._mended, seeds.with_residents(spreads))
        best = min(found, key=self.score, default=space.least)
        if any(space.sizes[dim] % extent for dim, extent in best.block if dim in space.open_dims):
            found.append(self._mended(seeds.exact(best)))
        return [each for each in dict.fromkeys(found) if self.score(each) < inf]

    def estimate(self, choice: Choice) -> float:
        if choice not in self.cycles:
            try:
                plan = self.plans[choice] = plan_stage(self.space.graph, self.space.group, choice)
            except CapacityError as error:
                self.cycles[choice], self.refused[choice] = inf, error
                return inf
            work = work_of(plan)
            self.cycles[choice] = estimate(work)
            self._hosted.update([choice] if work.ring_descriptors > work.blocks else [])
            self._scores[choice] = self.cycles[choice] + self._penalty(choice, work)
            self.least_score = min(self.least_score, self._scores[choice])
        return self.cycles[choice]

    def score(self, choice: Choice) -> float:
        """What a search minimises: the estimate, and a price on all else that a choice costs."""
        return inf if self.estimate(choice) == inf else self._scores[choice]

    def _penalty(self, choice: Choice, work: Work) -> float:
        device, locals_ = self.space.graph.device, self.plans[choice].locals
        copies = sum(bool(local.origin) for local in locals_)
        is_short = l1_bytes(device, locals_) - device.core.stack_bytes > self.space.l1_room
        share = _HOST_STEP_PENALTY * copies + _SHORT_STACK_PENALTY * is_short
        whole = self.cycles[choice] + device.timing.host.dispatch_us * device.clock_mhz
        traffic = work.blocks * sum(each.dram_bytes for each in work.transfers)
        loading = self._loading(choice) - self._loading()
        return share * whole + loading + _TRAFFIC_PENALTY * traffic / peak_bytes_per_cycle(device)

    def best_that_routes(self) -> Estimated:
        space, cores = self.space, self.space.fixed.cores
        # With the tile and the cores given, there is no other way, and the router will say so.
        has_other_ways = not (space.is_stock and cores.rows and cores.cols)
        by_array = {(e.rows, e.cols): e for e in sorted(self.plans, key=self.score)[::-1]}
        for choice in islice(sorted(by_array.values(), key=self.score), _MOST_ROUTINGS):
            try:
                if has_other_ways:
                    routed(space.graph.device, Stage("", flows=tuple(flows(self.plans[choice]))))
                return Estimated(choice, self.cycles[choice], self._loading(choice))
            except CapacityError as error:
                self.refused[choice] = error
        raise way_out(space, *[*self.refused.items()][-1])

    def _read_again(self, choice: Choice) -> Iterator[int]:
        """The sides whose operands several blocks read from DRAM."""
        plan = self.plans[choice]
        repeating = {loop.dim for loop in plan.tiling.block_loops if len(loop.starts) > 1}
        operands = (fifo for fifo in plan.fifos if fifo.arrival == "step")
        yield from (fifo.port for fifo in operands if repeating - plan.dims_of(fifo))

    def _loading(self, choice: Choice | None = None) -> float:
        """The cycles to load a choice's configuration, or an empty one. Fewer cores load sooner."""
        graph, cores = self.space.graph, len(self.plans[choice].tiling.cores) if choice else 0
        time_us = load_us(graph.device, graph.schedule.switch, cores * _WORDS_OF_A_CORE)
        return time_us * graph.device.clock_mhz * self.space.is_loaded

    def _mended(self, seed: Choice) -> Choice:
        """A seed that fits, with short fetches if long ones need the host to lead a ring."""
        seed = self._shrunk(seed)
        shortest = replace(seed, l2_steps=self.space.l2_steps(seed.extents)[0])
        return min(seed, shortest, key=self.score) if seed in self._hosted else seed

    def _shrunk(self, choice: Choice) -> Choice:
        """A seed, with shorter fetches and then smaller blocks until it fits in memory."""
        space = self.space
        while self.estimate(choice) == inf and "memory" in self.refused[choice].resource:
            shortest = space.l2_steps(choice.extents)[0]
            longer = [dim for dim in space.open_dims if choice.extents[dim] > space.units[dim]]
            if choice.l2_steps > shortest and self.refused[choice].resource == "L2 memory":
                choice = replace(choice, l2_steps=shortest)
            elif longer:
                dim = max(longer, key=choice.extents.__getitem__)
                halves = (e for e in space.extents(dim, exact=True) if 2 * e <= choice.extents[dim])
                choice = space.resized(choice, {dim: max(halves, default=space.units[dim])})
            else:
                break
        return choice


def _good_enough(space: Space) -> float:
    """A little more than the cycles in which DRAM moves each tensor of a stage just once."""
    graph, group, device = space.graph, space.group, space.graph.device
    read = (
        name for each in (None, *(e.name for e in group.operands)) for name in group.reads(each)
    )

    def nbytes(names: set[str]) -> int:
        tensors = (graph.workload.tensors[name] for name in names - space.on_chip)
        return sum(tensor.dtype.bytes_of(graph.volume(tensor.dims)) for tensor in tensors)

    written = {tensor.name for tensor in group.outputs}
    least = least_cycles(device, nbytes({*map(graph.source_of, read)}), nbytes(written))
    return (1 + _NEGLIGIBLE_SHARE + _TRAFFIC_PENALTY) * least + _NEGLIGIBLE_CYCLES


def _with_fewer_cores(space: Space) -> Space | None:
    """Shorten the longer side. Without a tile, `cores` is only the most that a design gets."""
    rows, cols = space.rows[-1], space.cols[-1]
    fixed = space.given.cores if space.is_stock else Cores()
    open_rows, open_cols = 1 if fixed.rows else rows, 1 if fixed.cols else cols
    if open_rows == open_cols == 1:
        return None
    most = Cores(rows, cols * 3 // 4) if open_cols >= open_rows else Cores(rows * 3 // 4, cols)
    return replace(space, most=most, given=replace(space.given, cores=fixed))

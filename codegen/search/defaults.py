"""Filling in what a design leaves open for one stage, by estimate."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from aiesim.cost.dram import least_cycles
from aiesim.errors import CapacityError
from aiesim.program.model import Stage
from codegen.lowering.assembly import routed
from codegen.lowering.scripts import flows
from codegen.mapping.choice import Choice
from codegen.schedule import Cores
from codegen.search.best_first import TRAFFIC_PENALTY, Search
from codegen.search.estimate import estimate
from codegen.search.space import Space
from codegen.search.ways_out import way_out
from codegen.search.work import work_of

PLANS = 24  # that a search for a stage's default may make
_MOST_ROUTINGS = 3
_NEGLIGIBLE_SHARE = 0.03
_NEGLIGIBLE_CYCLES = 5000  # about what it takes to start the channels and to drain them


class Estimated(NamedTuple):
    choice: Choice
    running: float  # in cycles
    loading: float

    @property
    def cycles(self) -> float:
        return self.running + self.loading


def choose_stage(space: Space, plans: int = PLANS) -> Estimated:
    """Gives the choice with the best estimate, on fewer cores if wires or channels run out."""
    try:
        # A lone stage with a given tile has nothing to be compared with.
        is_settled = space.is_stock and not space.open_dims and len(space.graph.groups) == 1
        search = Search(space, margin=0) if is_settled else Search(space)
        search.run(plans, good_enough=_good_enough(space))
        return _best_that_routes(search)
    except CapacityError as error:
        needs_other_tile = space.is_stock and error.resource == "L2 memory"
        is_hopeless = error.resource == "L1 memory" or needs_other_tile or space.on_chip
        if not is_hopeless and (smaller := _with_fewer_cores(space)):
            with suppress(CapacityError):
                return choose_stage(smaller, plans)
        raise


def _best_that_routes(search: Search) -> Estimated:
    space, cores = search.space, search.space.fixed.cores
    # With the tile and the cores given, there is no other way, and the router will say so.
    has_other_ways = not (space.is_stock and cores.rows and cores.cols)
    by_array = {(each.rows, each.cols): each for each in reversed(search.ranked())}
    for choice in islice(sorted(by_array.values(), key=search.score), _MOST_ROUTINGS):
        plan, work, cycles, _ = search.planned[choice]
        try:
            if has_other_ways:
                routed(plan.device, Stage("", flows=tuple(flows(plan))))
            if has_other_ways and not work.host.cycles:  # Lowering may refuse a runner-up.
                cycles = estimate(work_of(plan))
            return Estimated(choice, cycles, space.loading(len(plan.tiling.cores)))
        except CapacityError as error:
            search.refused[choice] = error
    raise way_out(space, *[*search.refused.items()][-1])


def _good_enough(space: Space) -> float:
    """Gives a little more than the cycles in which DRAM and the shims move each tensor once."""
    device, (read, written) = space.graph.device, space.dram_bytes
    streams = len(device.shim_dma_columns) * device.timing.stream.bytes_per_cycle
    least = max(least_cycles(device, sum(read), sum(written)), max([0, *read, *written]) / streams)
    return (1 + _NEGLIGIBLE_SHARE + TRAFFIC_PENALTY) * least + _NEGLIGIBLE_CYCLES


def _with_fewer_cores(space: Space) -> Space | None:
    """Shorten the longer side. Without a tile, `cores` is only the most that a design gets."""
    rows, cols = space.rows[-1], space.cols[-1]
    fixed = space.given.cores if space.is_stock else Cores()
    open_rows, open_cols = 1 if fixed.rows else rows, 1 if fixed.cols else cols
    if open_rows == open_cols == 1:
        return None
    most = Cores(rows, cols * 3 // 4) if open_cols >= open_rows else Cores(rows * 3 // 4, cols)
    return replace(space, most=most, given=replace(space.given, cores=fixed))

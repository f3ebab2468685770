"""Where a search starts: blocks that move few bytes, for each spread and each resident operand."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from math import inf, prod
from typing import NamedTuple

from aiesim.engine.dram import peak_bytes_per_cycle
from codegen.mapping.choice import Axis, Choice, Dims
from codegen.mapping.plan import OUTPUTS, Plan
from codegen.search.moves import cores_along, thrifty_extents
from codegen.search.space import Space
from codegen.workload.model import Affine

_CALL_BYTES = 256  # what a stream moves while a core enters a step's kernels
_FETCH_BYTES = 512  # along K; shorter rows waste the bus, and longer ones gain little
# Nothing hides the first bytes in and the last out, so each counts as several of the others.
_EXPOSED_WEIGHT = 4
_SPREADS_WITH_RESIDENTS = 2
_HOPELESS = 2  # times the bytes of the thriftiest spread


class _Buffer(NamedTuple):
    dims: Dims
    element_bytes: float
    windows: tuple[Affine, ...]  # the subscripts along which its tiles overlap
    copies: int
    each_step: bool  # whether a core touches it in every step
    lane: int | None  # None unless it comes from DRAM or goes there
    is_operand: bool

    def nbytes(self, block: dict[str, int]) -> float:
        nbytes = self.element_bytes * prod([block[dim] for dim in self.dims])
        for window in self.windows:
            extent = 1 + sum(abs(factor) * (block[dim] - 1) for dim, factor in window.terms)
            nbytes *= extent / prod(block[dim] for dim in {*window.dims} & {*self.dims})
        return nbytes


def seeds(space: Space, probe: Plan) -> tuple[Iterator[Choice], Iterator[Choice]]:
    """The seeds of the spreads, the stock one first, and one for each way to keep operands in L2.

    `probe` is the plan of the least block, which shows what buffers a core needs.
    """
    least, buffers = space.least, [*_buffers(space, probe)]
    rows, cols = least.rows.cores, least.cols.cores
    starts = (replace(least, rows=Axis(rows, a), cols=Axis(cols, b)) for a, b in space.spreads)
    # On a square array, a spread and its mirror image differ too little to look at both.
    distinct = {
        frozenset(e.rows.dims + e.cols.dims) if rows == cols else e: e for e in [*starts][::-1]
    }
    growths = [_Growth(space, buffers, start) for start in distinct.values()][::-1]
    stock = next(each for each in growths if each.start == least)
    ranked = sorted(growths, key=_Growth.cost)
    hopeful = (each for each in ranked if each.cost() <= _HOPELESS * ranked[0].cost())
    plain = (each.seed() for each in dict.fromkeys([stock, *hopeful]))
    return plain, _with_residents(space, buffers, [each.start for each in ranked])


def _with_residents(
    space: Space, buffers: list[_Buffer], spreads: list[Choice]
) -> Iterator[Choice]:
    """For each residency that keeps some operand one panel at a time, the best spread's seed."""
    for resident, order in space.residencies:
        kept = [each.dims for each in buffers if each.is_operand and each.lane in resident]
        starts = [replace(each, resident=resident, order=order) for each in spreads]
        if resident != space.least.resident and any(_leads(space, starts[0], e) for e in kept):
            useful = (each for each in starts if all(_recurs(space, each, e) for e in kept))
            growths = (_Growth(space, buffers, e) for e in islice(useful, _SPREADS_WITH_RESIDENTS))
            best = min(growths, key=_Growth.cost, default=None)
            if best and best.cost() < inf:
                yield best.seed()


def _recurs(space: Space, choice: Choice, dims: Dims) -> bool:
    """Whether several blocks can take the same tiles of an operand."""
    cores = cores_along(space, choice)
    return any(space.units[e] * cores[e] < space.sizes[e] for e in choice.order if e not in dims)


def exact_seed(space: Space, probe: Plan, choice: Choice) -> Choice:
    """The seed for a choice's spread whose block divides every dim."""
    start = replace(choice, block=space.least.block)
    return _Growth(space, [*_buffers(space, probe)], start, exact=True).seed()


def _leads(space: Space, choice: Choice, dims: Dims) -> bool:
    """Whether an operand follows the outer loop, so that L2 needs only one panel of it at a time."""
    return next((e for e in choice.order if e not in space.group.roles["Batch"]), None) in dims


def _buffers(space: Space, probe: Plan) -> Iterator[_Buffer]:
    for local in probe.locals:
        bundle, dims = local.bundle, tuple(dim for dim in local.dims if dim in space.units)
        is_operand = bool(bundle and bundle.cadence == "step")
        is_doubled = is_operand or (
            bundle and bundle.cadence != "once" and not space.group.roles["K"]
        )
        given = local.home and space.fixed.buffers.get(local.home.tensor)
        is_in_dram = local.home and local.home.tensor not in space.on_chip
        buffer = _Buffer(
            dims,
            1,
            tuple(window.start for window in local.in_home.windows),
            given or (2 if is_doubled else 1),
            is_operand or not bundle or (bundle == OUTPUTS and bool(local.sums)),
            bundle.lane if bundle and is_in_dram else None,
            is_operand,
        )
        yield buffer._replace(element_bytes=local.nbytes / buffer.nbytes(space.units))


class _Growth:
    """From the least block, lengthen the dim that saves the most bytes for as long as it fits."""

    def __init__(
        self, space: Space, buffers: list[_Buffer], start: Choice, exact: bool = False
    ) -> None:
        self.space, self.buffers, self.start, self.exact = space, buffers, start, exact
        self.cores = cores_along(space, start)
        device = space.graph.device
        self.l1_room = space.l1_room
        l2 = device.mem_tile and device.mem_tile.memory
        self.l2_room = l2.bytes if l2 else inf
        self.bus_width = peak_bytes_per_cycle(device) / device.timing.stream.bytes_per_cycle

    def cost(self) -> float:
        return self._bytes_moved(self._block)

    def seed(self) -> Choice:
        block = self._block
        k, counts = prod(block[e] for e in self.space.group.roles["K"]), self.space.l2_steps(block)
        narrowest = min((e.element_bytes for e in self.buffers if e.is_operand), default=1)
        short = (count for count in counts if count * k * narrowest <= _FETCH_BYTES)
        fitting = (count for count in short if self._bytes_moved(block, count) < inf)
        steps = max(fitting, default=counts[0])
        return replace(self.start, block=tuple(block.items()), l2_steps=steps)

    @cached_property
    def _block(self) -> dict[str, int]:
        space, block = self.space, self.space.units
        # Of dims that save as much the innermost wins, for long rows.
        dims = reversed(space.open_dims)
        ladders = {dim: thrifty_extents(space, dim, self.cores[dim], self.exact) for dim in dims}
        cost = self._bytes_moved(block)
        while True:
            longer = (
                {**block, dim: extent}
                for dim, ladder in ladders.items()
                for extent in [each for each in ladder if each > block[dim]][:1]
            )
            costs = ((self._bytes_moved(each), each) for each in longer if space.admits(each))
            least, best = min(costs, key=lambda pair: pair[0], default=(inf, block))
            if least >= cost:
                return block
            cost, block = least, best

    def _bytes_moved(self, block: dict[str, int], l2_steps: int = 1) -> float:
        """What one core touches, and what DRAM moves at a stream's pace; inf if it cannot fit."""
        sizes, cores, reduced = self.space.sizes, self.cores, self.space.group.roles["K"]
        rounds = {dim: -(-sizes[dim] // (block[dim] * cores[dim])) for dim in sizes}
        steps = prod(rounds.values())
        blocks = prod([rounds[dim] for dim in self.start.order])
        total, l1, l2 = float(_CALL_BYTES * steps), 0.0, 0.0
        for buffer in self.buffers:
            nbytes = buffer.nbytes(block)
            is_sum = buffer.each_step and not any(dim in buffer.dims for dim in reduced)
            total += nbytes * (steps if buffer.each_step else blocks) / (1 + is_sum)
            l1 += buffer.copies * nbytes
            if buffer.lane is None:
                continue
            tiles = prod([cores[dim] for dim in buffer.dims])
            times, fetched, held = (steps, 1, 2 * l2_steps) if buffer.is_operand else (blocks, 1, 2)
            if buffer.is_operand and buffer.lane in self.start.resident:
                times, fetched = prod([rounds[dim] for dim in buffer.dims]), steps // blocks
                held = fetched if _leads(self.space, self.start, buffer.dims) else times
            total += nbytes * tiles * (times + _EXPOSED_WEIGHT * fetched) / self.bus_width
            l2 += nbytes * held * -(-tiles // self.start.cols.cores)
        return total if l1 <= self.l1_room and l2 <= self.l2_room else inf

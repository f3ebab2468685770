"""Where a search starts: for each way to spread a stage, a block that is grown until it fits."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from math import inf
from operator import itemgetter

from codegen.mapping.backings import pack_all
from codegen.mapping.choice import ArrayAxis, Choice, Dims
from codegen.mapping.indexing import round_up
from codegen.mapping.plan import Plan
from codegen.mapping.tile import tile
from codegen.mapping.windows import windowed_dims
from codegen.search.scaling import Nest, Scaling
from codegen.search.space import Block, Space

_SAMPLE_EXTENT = 32
_SPREADS_WITH_RESIDENTS = 2
_FETCHED_TERMS = 256  # along K; while a block grows, its fetches are taken to be about so long


def sample(space: Space) -> Plan:
    """Gives the buffers of a stage for a block of modest size, as if there were no other block."""
    graph, least = space.graph, space.least
    longer = {dim: min(space.sizes[dim], _SAMPLE_EXTENT) for dim in space.open_dims}
    block = space.units | {dim: round_up(e, space.units[dim]) for dim, e in longer.items()}
    # The sizes of the others decide what windows and whole rows there are.
    kept = windowed_dims(graph, space.group) | space.settled.keys()
    sizes = graph.workload.sizes | {dim: e for dim, e in block.items() if dim not in kept}
    graph = replace(graph, workload=replace(graph.workload, sizes=sizes))
    choice = Choice(tuple(block.items()), ArrayAxis(1, ()), ArrayAxis(1, ()), least.order)
    return pack_all([tile(graph, space.group, choice)])[0]


def seeds(scaling: Scaling) -> dict[Choice, float]:
    """Gives a seed for each spread and for each resident operand, with its rough cycles."""
    space, starts = scaling.space, dict[object, Choice]()
    cols = space.least.cols.cores
    # Each row of cores lengthens the chains of tensors that travel together.
    halves = [rows for rows in space.rows if 2 * rows <= space.rows[-1] and scaling.bundled]
    for rows, (down, across) in product([space.rows[-1], *halves[-1:]], space.spreads):
        # On a square array, a spread and its mirror image differ too little to look at both.
        key = frozenset([down, across]) if rows == cols else (down, across, rows * bool(down))
        start = replace(space.least, rows=ArrayAxis(rows, down), cols=ArrayAxis(cols, across))
        starts.setdefault(key, start)
    found = dict(grown(scaling, start) for start in starts.values())
    best = [next(iter(found)), *sorted(found, key=found.__getitem__)[:_SPREADS_WITH_RESIDENTS]]
    for seed in dict.fromkeys(best):
        found |= (grown(scaling, start) for start in _with_residents(scaling, seed))
    found |= [grown(scaling, min(found, key=found.__getitem__), exact=True)]
    # Seeds that take equally long are nearly always one program, so the plainest stands for all.
    plainest = {cycles: seed for seed, cycles in reversed(found.items())}
    return {seed: cycles for seed, cycles in found.items() if plainest[cycles] is seed}


def grown(scaling: Scaling, start: Choice, exact: bool = False) -> tuple[Choice, float]:
    """From the least block, lengthens the dim that saves the most for as long as any does.

    With `exact`, the block divides every dim.
    """
    space, block = scaling.space, scaling.space.units
    start = replace(start, block=space.least.block)
    cores, summed = space.cores(start), space.group.roles["K"]
    # Of dims that save as much the innermost wins, for long rows.
    ladders = {e: space.thrifty_extents(e, cores[e], exact) for e in reversed(space.open_dims)}

    def cycles(block: Block, steps: int) -> float:
        return scaling.cycles_of(Nest.of(space, start, block, cores, steps))

    def with_long_fetches(block: Block) -> tuple[float, Block]:
        counts = space.l2_steps(block) if space.admits(block) else []
        most = max([_FETCHED_TERMS // block[summed[-1]] if summed else 1, *counts[:1]])
        fetched = (cycles(block, count) for count in reversed(counts) if count <= most)
        return next((each for each in fetched if each < inf), inf), block

    least, block = with_long_fetches(block)
    while True:
        longer = (
            {**block, dim: extent}
            for dim, ladder in ladders.items()
            for extent in [each for each in ladder if each > block[dim]][:1]
        )
        best = min(map(with_long_fetches, longer), key=itemgetter(0), default=(inf, block))
        if best[0] >= least:
            break
        least, block = best
    steps = min(space.l2_steps(block), key=partial(cycles, block))
    return replace(start, block=tuple(block.items()), l2_steps=steps), cycles(block, steps)


def _with_residents(scaling: Scaling, seed: Choice) -> Iterator[Choice]:
    """Gives the ways to keep operands in L2 that several blocks could use."""
    space = scaling.space
    cores = space.cores(replace(seed, block=space.least.block))

    def recurs(dims: Dims) -> bool:
        return any(space.units[e] * cores[e] < space.sizes[e] for e in seed.order if e not in dims)

    stepped = [
        (e.local.fifo.port, e.dims) for e in scaling.buffers if e.is_stepped and e.local.fifo
    ]
    for resident, order in space.residencies[1:]:
        kept = [dims for port, dims in stepped if port in resident]
        if all(map(recurs, kept)) and any(space.leads(order, dims) for dims in kept):
            yield replace(seed, resident=resident, order=order)

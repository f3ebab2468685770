"""Where a search starts: for a way to spread a stage, a block that moves few bytes and fits."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import hypot, inf, prod
from typing import NamedTuple

from aiesim.cost import kernel_cost
from aiesim.cost.dram import peak_bytes_per_cycle
from codegen.mapping.backings import pack_all
from codegen.mapping.body import body_of
from codegen.mapping.choice import ArrayAxis, Choice, Dims
from codegen.mapping.indexing import round_up
from codegen.mapping.kernels import Invocation
from codegen.mapping.plan import Plan
from codegen.mapping.tile import tile
from codegen.mapping.windows import windowed_dims
from codegen.search.moves import cores_along, thrifty_extents
from codegen.search.space import Space
from codegen.workload.model import Affine

# Everything here counts in bytes of one stream.
_CALL_CYCLES = 64  # to enter a kernel, and to fill and drain its loops
_TOUCH_SHARE = 0.125  # a core loads and stores a buffer in this share of the time that it streams
_EXPOSED_WEIGHT = 2  # of the first bytes in and the last out, which nothing hides
_FETCH_BYTES = 512  # along K; shorter rows waste the bus, and longer ones gain little
_HOPELESS = 2  # times the bytes of the thriftiest spread
_SAMPLE_EXTENT = 32

_Block = dict[str, int]


class _Buffer(NamedTuple):
    dims: Dims
    element_bytes: float
    windows: tuple[Affine, ...]  # the subscripts along which its tiles overlap
    copies: int
    is_operand: bool  # whether it arrives for every step
    is_worked_on: bool  # whether a core writes it in every step
    port: int | None  # None unless it comes from DRAM or goes there

    def nbytes(self, block: _Block) -> float:
        nbytes = self.element_bytes * prod([block[dim] for dim in self.dims])
        for window in self.windows:
            extent = 1 + sum(abs(factor) * (block[dim] - 1) for dim, factor in window.terms)
            nbytes *= extent / prod(block[dim] for dim in {*window.dims} & {*self.dims})
        return nbytes


class _Call(NamedTuple):
    dims: Dims
    fixed: float
    for_a_point: float

    def nbytes(self, block: _Block) -> float:
        return self.fixed + self.for_a_point * prod([block[dim] for dim in self.dims])


def sample(space: Space) -> Plan:
    """The buffers of a stage for a block of modest size, planned as if there were no other."""
    graph, least = space.graph, space.least
    longer = {dim: min(space.sizes[dim], _SAMPLE_EXTENT) for dim in space.open_dims}
    block = space.units | {dim: round_up(e, space.units[dim]) for dim, e in longer.items()}
    # The sizes of the others decide what windows and whole rows there are.
    kept = windowed_dims(graph, space.group) | space.settled.keys()
    sizes = graph.workload.sizes | {dim: e for dim, e in block.items() if dim not in kept}
    graph = replace(graph, workload=replace(graph.workload, sizes=sizes))
    choice = Choice(tuple(block.items()), ArrayAxis(1, ()), ArrayAxis(1, ()), least.order)
    return pack_all([tile(graph, space.group, choice)])[0]


class Seeds:
    """Scales the buffers and the priced kernels of one small plan, `sample`, to other blocks."""

    def __init__(self, space: Space) -> None:
        plan, device = sample(space), space.graph.device
        self.space, self.buffers = space, [*_buffers(space, plan)]
        width, l2 = device.timing.stream.bytes_per_cycle, device.mem_tile and device.mem_tile.memory
        self.bus_width, self.l2_room = peak_bytes_per_cycle(device) / width, l2.bytes if l2 else inf
        body = body_of(plan)
        self.each_step = [*_calls(plan, body.each_step)]
        self.each_block = [*_calls(plan, body.before + body.after)]

    def of_spreads(self) -> Iterator[Choice]:
        """The seed of the stock spread, and then those of the others, the thriftiest first."""
        least, grown = self.space.least, {}
        rows, cols = least.rows.cores, least.cols.cores
        for down, across in self.space.spreads:
            # On a square array, a spread and its mirror image differ too little to look at both.
            key = frozenset([down, across]) if rows == cols else (down, across)
            if key not in grown:
                grown[key] = self._grow(
                    replace(least, rows=ArrayAxis(rows, down), cols=ArrayAxis(cols, across))
                )
        stock, *others = grown.values()
        fewest = min(nbytes for nbytes, _ in grown.values())
        yield stock[1]
        others.sort(key=lambda pair: pair[0])
        yield from (seed for nbytes, seed in others if nbytes <= _HOPELESS * fewest)

    def with_residents(self, spreads: Sequence[Choice]) -> Iterator[Choice]:
        """For each way to keep operands in L2, the seed of whichever spread suits it best."""
        for resident, order in self.space.residencies:
            kept = [each.dims for each in self.buffers if each.is_operand and each.port in resident]
            starts = [replace(each, resident=resident, order=order) for each in spreads]
            if resident != self.space.least.resident and any(self._leads(order, e) for e in kept):
                grown = (
                    self._grow(e) for e in starts if all(self._recurs(e, dims) for dims in kept)
                )
                nbytes, seed = min(grown, key=lambda pair: pair[0], default=(inf, self.space.least))
                if nbytes < inf:
                    yield seed

    def exact(self, choice: Choice) -> Choice:
        """The seed like a choice whose block divides every dim."""
        return self._grow(choice, exact=True)[1]

    def _leads(self, order: Dims, dims: Dims) -> bool:
        """Whether an operand follows the outer loop, so that L2 needs one panel of it at a time."""
        loops = [dim for dim in order if dim not in self.space.group.roles["Batch"]]
        return not {*loops} & {*dims} or loops[0] in dims

    def _recurs(self, choice: Choice, dims: Dims) -> bool:
        """Whether several blocks can take the same tiles of an operand."""
        space, cores = self.space, cores_along(self.space, choice)
        return any(
            space.units[e] * cores[e] < space.sizes[e] for e in choice.order if e not in dims
        )

    def _grow(self, start: Choice, exact: bool = False) -> tuple[float, Choice]:
        """From the least block, lengthen the dim that saves the most for as long as any does."""
        space, block = self.space, self.space.units
        start = replace(start, block=space.least.block)
        cores = cores_along(space, start)
        # Of dims that save as much the innermost wins, for long rows.
        ladders = {e: thrifty_extents(space, e, cores[e], exact) for e in reversed(space.open_dims)}
        nbytes = self._bytes(start, cores, block)
        while True:
            longer = (
                {**block, dim: extent}
                for dim, ladder in ladders.items()
                for extent in [each for each in ladder if each > block[dim]][:1]
            )
            options = ((self._bytes(start, cores, e), e) for e in longer if space.admits(e))
            best = min(options, key=lambda pair: pair[0], default=(inf, block))
            if best[0] >= nbytes:
                break
            nbytes, block = best
        narrowest = min((e.element_bytes for e in self.buffers if e.is_operand), default=1)
        row, counts = (
            narrowest * prod(block[e] for e in space.group.roles["K"]),
            space.l2_steps(block),
        )
        short = (count for count in counts if count * row <= _FETCH_BYTES)
        steps = max(
            (e for e in short if self._bytes(start, cores, block, e) < inf), default=counts[0]
        )
        return nbytes, replace(start, block=tuple(block.items()), l2_steps=steps)

    def _bytes(self, start: Choice, cores: _Block, block: _Block, l2_steps: int = 1) -> float:
        """What a stream could move while the stage runs, roughly; inf if the block cannot fit."""
        sizes = self.space.sizes
        rounds = {dim: -(-sizes[dim] // (block[dim] * cores[dim])) for dim in sizes}
        steps, blocks = prod(rounds.values()), prod([rounds[dim] for dim in start.order])
        cascades = prod([cores[dim] for dim in self.space.group.roles["K"]]) > 1
        core = steps * sum([each.nbytes(block) for each in self.each_step])
        core += blocks * sum([each.nbytes(block) for each in self.each_block])
        stream = bus = exposed = l1 = l2 = 0.0
        for buffer in self.buffers:
            nbytes = buffer.nbytes(block)
            l1 += buffer.copies * nbytes
            core += nbytes * (steps * _TOUCH_SHARE + blocks * cascades) * buffer.is_worked_on
            if buffer.port is None:
                continue
            times, fetched, held = (steps, 1, 2 * l2_steps) if buffer.is_operand else (blocks, 1, 2)
            stream = max(stream, nbytes * times)
            if buffer.is_operand and buffer.port in start.resident:
                times, fetched = prod([rounds[dim] for dim in buffer.dims]), steps // blocks
                held = fetched if self._leads(start.order, buffer.dims) else times
            tiles = prod([cores[dim] for dim in buffer.dims])
            of_a_shim = nbytes * -(-tiles // start.cols.cores)
            stream, l2 = max(stream, of_a_shim * times), l2 + of_a_shim * held
            bus += nbytes * tiles * times / self.bus_width
            exposed += nbytes * tiles * fetched / self.bus_width
        fits = l1 <= self.space.l1_room and l2 <= self.l2_room
        return hypot(core, stream, bus) + _EXPOSED_WEIGHT * exposed if fits else inf


def _calls(plan: Plan, invocations: Iterable[Invocation]) -> Iterator[_Call]:
    device, block = plan.device, plan.choice.extents
    width = device.timing.stream.bytes_per_cycle
    for call in (each for each in invocations if not each.strip):
        dims = tuple(dim for dim in block if any(dim in local.dims for local in call.args))
        cycles = kernel_cost(device, call.kernel).cycles - device.timing.kernel.call_cycles
        yield _Call(dims, _CALL_CYCLES * width, cycles * width / plan.choice.elements(dims))


def _buffers(space: Space, plan: Plan) -> Iterator[_Buffer]:
    has_steps = bool(space.group.roles["K"])
    for local in plan.locals:
        fifo = local.fifo
        is_operand = bool(fifo and fifo.arrival == "step")
        is_doubled = is_operand or (fifo and fifo.arrival != "once" and not has_steps)
        given = local.backing and space.fixed.buffers.get(local.backing.tensor)
        is_in_dram = local.backing and local.backing.tensor not in space.on_chip
        buffer = _Buffer(
            dims=tuple(dim for dim in local.dims if dim in space.units),
            element_bytes=1,
            windows=tuple(window.start for window in local.in_backing.windows),
            copies=given or (2 if is_doubled else 1),
            is_operand=is_operand,
            is_worked_on=not fifo or bool(local.sums),
            port=fifo.port if fifo and is_in_dram else None,
        )
        yield buffer._replace(element_bytes=local.nbytes / buffer.nbytes(plan.choice.extents))

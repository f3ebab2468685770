"""Ranking choices that have not been planned, by scaling the kernels and buffers of one that has.

Planning a choice takes a hundred times as long as this. So a search asks here which choices are
worth planning, and the estimate alone decides among those.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from math import inf, prod
from typing import NamedTuple

from aiesim.cost import dram, kernel_cost
from aiesim.device.model import Device
from aiesim.program.kernels import Kernel
from codegen.mapping.body import body_of
from codegen.mapping.choice import Choice, Dims
from codegen.mapping.indexing import Digit
from codegen.mapping.kernels import Invocation
from codegen.mapping.plan import INPUT_PORTS, OUTPUT_PORT, OUTPUTS, Local, Plan
from codegen.search.space import Block, Space
from codegen.search.work import Work, effort, shim_channel, step_overhead, task_cycles
from codegen.workload.model import Affine

# The busiest part sets the pace, but one that is nearly as busy slows it too.
_SHARPNESS = 4
_FILL_CYCLES = 24  # of a kernel's pipeline, whatever the size of its tile
_FOLDED_SHARE = 0.25  # of the transfers for which the host writes a descriptor, until a plan tells
_PASSED_BYTES = 16  # of sums that a core takes from the cascade and passes on, in a cycle
_CHANNELS_TO_CORES = 4  # of a column, for one port; more tiles than that share a channel
_ROWS_PRICED = 32
_LONGEST_RUN = 8192  # in bytes; DRAM serves longer rows no faster


class _Term(NamedTuple):
    """The cycles that kernels take for each point of a tile along some dims."""

    dims: Dims
    cycles: float


class _Buffer(NamedTuple):
    local: Local
    dims: Dims
    element_bytes: float
    windows: tuple[Affine, ...]  # the subscripts along which its tiles overlap
    depth: int | None  # unless it is doubled where there is room
    is_stepped: bool
    is_awaited: bool  # whether a core must wait while a single copy is filled or emptied
    is_in_dram: bool
    tensors: int  # that travel together, this one included
    row: tuple[Digit, ...]  # the digits of its tensor in memory, innermost first

    def nbytes(self, block: Block) -> float:
        nbytes = self.element_bytes * prod([block[dim] for dim in self.dims])
        for window in self.windows:
            extent = 1 + sum([abs(by) * (block.get(dim, 1) - 1) for dim, by in window.terms])
            nbytes *= extent / prod([block[dim] for dim in window.dims if dim in self.dims])
        return nbytes

    def rows(self, box: Block) -> tuple[int, int]:
        """Gives the length of the rows in which DRAM holds a box of the tensor, and their pitch."""
        run = pitch = self.local.dtype.bits
        for dim, size, step in self.row:
            run, pitch = run * min(size, -(-box.get(dim, size * step) // step)), pitch * size
            if run < pitch:
                return max(4, min(run // 8, _LONGEST_RUN)), min(pitch // 8, 2 * _LONGEST_RUN)
        return _LONGEST_RUN, _LONGEST_RUN


_Sized = list[tuple[_Buffer, float]]  # each with its bytes


class Nest(NamedTuple):
    """The loops of a choice, with a block and a length of fetches that need not be its own."""

    choice: Choice
    block: Block
    cores: Block  # along each dim
    l2_steps: int
    rounds: Block  # along each dim
    blocks: int
    steps: int  # in all blocks

    @classmethod
    def of(cls, space: Space, choice: Choice, block: Block, cores: Block, l2_steps: int) -> Nest:
        rounds = {dim: -(-size // (block[dim] * cores[dim])) for dim, size in space.sizes.items()}
        blocks = prod([rounds[dim] for dim in choice.order])
        return cls(choice, block, cores, l2_steps, rounds, blocks, prod(rounds.values()))


class Scaling:
    """Knows roughly how long any choice of a stage takes, and best those that are near its plan."""

    def __init__(self, space: Space, plan: Plan, work: Work | None = None) -> None:
        self.space, self.device, self.summed = space, plan.device, space.group.roles["K"]
        body, memory = (
            work.body if work else body_of(plan),
            self.device.mem_tile and self.device.mem_tile.memory,
        )
        self.each_step = [_Term((), step_overhead(self.device)), *_terms(plan, body.each_step)]
        self.each_block = _terms(plan, body.before + body.after)
        # Operands are the first to get a second copy, and then the outputs.
        buffers = (_buffer(space, plan, local) for local in plan.locals)
        self.buffers = sorted(buffers, key=lambda e: (not e.is_stepped, e.local.fifo != OUTPUTS))
        self.bundled = [e for e in self.buffers if memory and e.is_stepped and e.tensors > 1]
        self.l2_room, self.rates = memory.bytes if memory else inf, _dram_rates(self.device)
        self.width, self.task = self.device.timing.stream.bytes_per_cycle, task_cycles(self.device)
        self.limit, self.skipped, self.folded = plan.limit, 0.0, _FOLDED_SHARE if memory else 1
        self.is_folding = bool(memory) and not (work and work.is_led_by_host)
        if work:
            nest = self._nest(plan.choice)
            self.skipped = self._unmasked(nest) - work.steps / plan.tiling.steps
        if work and work.host.cycles:
            unexplained = work.host.cycles / self.task - self._overflowing(nest)
            self.folded = max(0, unexplained) / self._transfers(nest)

    def cycles(self, choice: Choice) -> float:
        """Gives the rough cycles of a choice, or inf if its buffers cannot fit."""
        return self.cycles_of(self._nest(choice))

    def cycles_of(self, nest: Nest) -> float:
        sized = [(buffer, buffer.nbytes(nest.block)) for buffer in self.buffers]
        spare = self.space.l1_room - sum([(each.depth or 1) * nbytes for each, nbytes in sized])
        if spare < 0:
            return inf
        steps = nest.steps * (self._unmasked(nest) - self.skipped)
        ends, *transfers = self._moving(nest, sized, steps)
        host = self.task * (self.folded * self._transfers(nest) + self._overflowing(nest))
        busy = (self._computing(nest, sized, steps, spare), host, *transfers)
        pace: float = sum([each**_SHARPNESS for each in busy]) ** (1 / _SHARPNESS)
        ends += effort(host, steps)
        return pace + ends + self.space.loading(prod(nest.cores.values())) - self.space.loading(0)

    def _nest(self, choice: Choice) -> Nest:
        return Nest.of(
            self.space, choice, choice.extents, self.space.cores(choice), choice.l2_steps
        )

    def _computing(self, nest: Nest, sized: _Sized, steps: float, spare: float) -> float:
        """Gives a core's cycles, with its waits for the buffers that L1 has no room to double."""
        cycles = steps * _cycles(self.each_step, nest.block)
        cycles += nest.blocks * _cycles(self.each_block, nest.block)
        passes = prod([nest.cores[dim] for dim in self.summed]) - 1
        for buffer, nbytes in sized:
            if buffer.local.sums and passes:
                cycles += (nest.blocks + passes / 2) * nbytes / _PASSED_BYTES
            if buffer.depth is None and nbytes <= spare:
                spare -= nbytes
            elif buffer.is_awaited and (buffer.depth or 1) == 1:
                cycles += ((steps if buffer.is_stepped else nest.blocks) - 1) * nbytes / self.width
        return cycles

    def _moving(self, nest: Nest, sized: _Sized, steps: float) -> tuple[float, float, float]:
        """Gives the cycles before the first step and after the last, a stream's, and DRAM's."""
        choice, block, rounds = nest.choice, nest.block, nest.rounds
        columns = min(choice.cols.cores, len(self.device.shim_dma_columns))
        to_cores, to_l2, bus = [0.0] * 3, [0.0] * 3, [0.0, 0.0]
        ends = l2_bytes = 0.0
        for buffer, nbytes in sized:
            if not (fifo := buffer.local.fifo):
                continue
            times = steps if buffer.is_stepped else 1 if fifo.arrival == "once" else nest.blocks
            tiles, is_output = prod([nest.cores[dim] for dim in buffer.dims]), fifo == OUTPUTS
            of_a_shim = -(-tiles // columns)
            turns = of_a_shim if of_a_shim > _CHANNELS_TO_CORES else 1
            to_cores[fifo.port] += times * turns * nbytes / self.width
            if not buffer.is_in_dram:
                continue
            fetched, held, box = 1, choice.l2_depth, block
            if buffer.is_stepped and fifo.port in choice.resident:
                fetched, box = (
                    nest.steps // nest.blocks,
                    block | {e: block[e] * rounds[e] for e in self.summed},
                )
                times = prod([rounds[dim] for dim in buffer.dims])
                held = fetched if self.space.leads(choice.order, buffer.dims) else times
            elif buffer.is_stepped:
                fetched, held = nest.l2_steps, held * nest.l2_steps
                box = block | {dim: block[dim] * fetched for dim in self.summed[-1:]}
            on_bus, on_link = self.rates[is_output][buffer.rows(box)]
            l2_bytes += of_a_shim * nbytes * held
            bus[is_output] += times * tiles * nbytes * on_bus
            to_l2[fifo.port] += times * of_a_shim * nbytes * on_link
            if buffer.is_stepped or is_output or not self.summed:
                ends += fetched * nbytes * max(tiles * on_bus, of_a_shim * on_link / 2)
                ends += nbytes / self.width + min(tiles, columns) * self.task * (not is_output)
        memory = dram.least_cycles(self.device, *bus) * dram.peak_bytes_per_cycle(self.device)
        return ends if l2_bytes <= self.l2_room else inf, max(*to_cores, *to_l2), memory

    def _transfers(self, nest: Nest) -> float:
        """Counts the host's transfers: a column's for a block if they fold, and else each fetch."""
        count, choice = 0.0, nest.choice
        for buffer in self.buffers:
            if fifo := buffer.local.fifo:
                tiles = prod([nest.cores[dim] for dim in buffer.dims])
                is_streamed = buffer.is_stepped and fifo.port not in choice.resident
                if self.is_folding:
                    count += nest.blocks * min(choice.cols.cores, tiles)
                else:
                    count += tiles * (nest.steps / nest.l2_steps if is_streamed else nest.blocks)
        return count

    def _overflowing(self, nest: Nest) -> float:
        """Counts the descriptors for tensors that travel together, if their chains get too long."""
        count, choice, device = 0.0, nest.choice, self.device
        for buffer in self.bundled:
            assert buffer.local.fifo and device.mem_tile
            tiles = prod([nest.cores[dim] for dim in buffer.dims])
            links = buffer.tensors * -(-tiles // choice.cols.cores)
            if buffer.local.fifo.port not in choice.resident:
                ring = links * choice.l2_depth * (1 + nest.l2_steps)
                is_unfolded = 2 * links > device.shim_tile.dma.descriptors
                is_led = 3 * ring > 2 * device.mem_tile.dma.descriptors
                count += tiles * nest.steps / nest.l2_steps * (is_unfolded + 2 * is_led)
        return count

    def _unmasked(self, nest: Nest) -> float:
        """Gives the share of the steps that a causal mask leaves, fewer for small blocks."""
        if not self.limit:
            return 1
        (key,), block = self.summed, nest.block
        reach = sum(
            [
                abs(by) * block[dim] * nest.cores[dim]
                for dim, by in self.limit.last.terms
                if dim in block
            ]
        )
        run = block[key] * nest.l2_steps * nest.choice.l2_depth
        return min(1, (1 + max(reach, run) / self.space.sizes[key]) / 2)


def _cycles(terms: list[_Term], block: Block) -> float:
    return sum([cycles * prod([block[dim] for dim in dims]) for dims, cycles in terms])


def _terms(plan: Plan, calls: Iterable[Invocation]) -> list[_Term]:
    """A kernel takes a fixed time, some for each of its points, and some for each of its sums."""
    device, choice, terms = plan.device, plan.choice, dict[Dims, float]()
    for call in (each for each in calls if not each.strip):
        cycles = kernel_cost(device, call.kernel).cycles
        fixed = min(cycles, device.timing.kernel.call_cycles + _FILL_CYCLES)
        shares = [((), fixed), (call.args, cycles - fixed)]
        if longer := _twice_as_deep(call.kernel):
            for_points = min(kernel_cost(device, longer).cycles - cycles, cycles - fixed)
            sums = call.args[-len(call.kernel.outputs) :][:1]
            shares[1:] = [(call.args, for_points), (sums, cycles - fixed - for_points)]
        for locals_, share in shares:
            dims = tuple(dim for dim in choice.extents if any(dim in e.dims for e in locals_))
            terms[dims] = terms.get(dims, 0) + share / choice.elements(dims)
    return [_Term(*each) for each in terms.items()]


def _twice_as_deep(kernel: Kernel) -> Kernel | None:
    """Gives a reducing kernel with twice the terms in each sum, which serves only to be priced."""
    output, loops = kernel.outputs[0], [*kernel.loops]
    for at, stride in enumerate(output.parameter.strides if output.combiner else ()):
        if not stride and loops[at].size > 1:
            loops[at] = replace(loops[at], size=2 * loops[at].size)
            return replace(kernel, loops=tuple(loops))
    return None


def _buffer(space: Space, plan: Plan, local: Local) -> _Buffer:
    fifo, backing = local.fifo, local.backing
    may_double = fifo and backing and fifo.arrival != "once"
    is_stepped = bool(fifo and fifo.arrival == "step")
    buffer = _Buffer(
        local,
        dims=tuple(dim for dim in local.dims if dim in space.units),
        element_bytes=1,
        windows=tuple(window.start for window in local.in_backing.windows),
        depth=space.fixed.buffers.get(backing.tensor) if may_double and backing else 1,
        is_stepped=is_stepped,
        is_awaited=bool(may_double and (is_stepped or local.sums or not space.group.roles["K"])),
        is_in_dram=bool(backing and backing.tensor not in space.on_chip),
        tensors=len(plan.fifos[fifo]) if fifo else 1,
        row=(*_row(space, plan, local),) if backing and backing.form != "tiles" else (),
    )
    return buffer._replace(element_bytes=local.nbytes / buffer.nbytes(plan.choice.extents))


def _row(space: Space, plan: Plan, local: Local) -> Iterator[Digit]:
    """The plan may be of a smaller problem, so each dim's outermost digit gets its true size."""
    for digit, _ in sorted(local.in_backing.layout.pairs, key=lambda pair: abs(pair[1])):
        if size := plan.tiling.sizes.get(digit.dim):
            whole = -(-space.graph.workload.sizes[digit.dim] // digit.step)
            yield digit._replace(size=whole) if digit.reach >= size else digit


class _Rates(dict[tuple[int, int], tuple[float, float]]):
    """By the length and pitch of rows, a byte's cycles on the DRAM bus and on one shim's link."""

    def __init__(self, device: Device, ports: Iterable[int]) -> None:
        self.device = device
        self.channels = [shim_channel(col, e) for e in ports for col in device.shim_dma_columns]

    def __missing__(self, rows: tuple[int, int]) -> tuple[float, float]:
        device, (run, pitch) = self.device, rows
        pattern = [(_ROWS_PRICED, pitch), (run, 1)]
        prices = (dram.price(device, e, 0, _ROWS_PRICED * run, pattern, 8) for e in self.channels)
        traffic = [(price, 1) for price in prices]
        alone = max(dram.steady_cycles(traffic[:1]), 1 / device.timing.stream.bytes_per_cycle)
        self[rows] = dram.steady_cycles(traffic) / len(traffic), alone
        return self[rows]


@lru_cache(maxsize=16)
def _dram_rates(device: Device) -> tuple[_Rates, _Rates]:
    """Gives the rates of reads, and those of writes."""
    return _Rates(device, INPUT_PORTS), _Rates(device, [OUTPUT_PORT])

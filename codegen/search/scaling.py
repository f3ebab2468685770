"""Ranking choices that have not been planned, by scaling the kernels and buffers of one that has.

Planning a choice takes a hundred times as long as this. So a search asks here which choices are
worth planning, and the estimate alone decides among those.
"""

from __future__ import annotations

from math import inf, prod
from operator import add
from typing import NamedTuple

from aiesim.cost import dram
from codegen.mapping.body import body_of
from codegen.mapping.choice import Choice
from codegen.mapping.plan import OUTPUTS, Plan
from codegen.search.scalable import (
    ScaledBuffer,
    ScaledPart,
    cycles_in,
    dram_rates,
    scaled_buffer,
    terms_of,
)
from codegen.search.space import Block, Space
from codegen.search.work import Work, effort, step_overhead, task_cycles

# The busiest part sets the pace, but one that is nearly as busy slows it too.
_SHARPNESS = 4
_FOLDED_SHARE = 0.25  # of the transfers for which the host writes a descriptor, until a plan tells
_PASSED_BYTES = 16  # of sums that a core takes from the cascade and passes on, in a cycle
_CHANNELS_TO_CORES = 4  # of a column, for one port; more tiles than that share a channel


_Sized = list[tuple[ScaledBuffer, float]]  # each with its bytes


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


class _Moving(NamedTuple):
    ends: float  # the cycles before the first step and after the last, or inf if L2 overflows
    stream: float  # the cycles of the busiest
    dram: float
    read_bytes: float


class Scaling:
    """Knows roughly how long any choice of a stage takes, and best those that are near its plan."""

    def __init__(self, space: Space, plan: Plan, work: Work | None = None) -> None:
        self.space, self.device, self.summed = space, plan.device, space.group.roles["K"]
        body, memory = (
            work.body if work else body_of(plan),
            self.device.mem_tile and self.device.mem_tile.memory,
        )
        self.each_step = [
            ScaledPart((), step_overhead(self.device)),
            *terms_of(plan, body.each_step),
        ]
        self.each_block = terms_of(plan, body.before + body.after)
        # Operands are the first to get a second copy, and then the outputs.
        buffers = (scaled_buffer(space, plan, local) for local in plan.locals)
        self.buffers = sorted(buffers, key=lambda e: (not e.is_stepped, e.local.fifo != OUTPUTS))
        self.bundled = [e for e in self.buffers if memory and e.is_stepped and e.tensors > 1]
        self.l2_room, self.rates = memory.bytes if memory else inf, dram_rates(self.device)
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
        moving = self._moving(nest, sized, steps)
        host = self.task * (self.folded * self._transfers(nest) + self._overflowing(nest))
        busy = (self._computing(nest, sized, steps, spare), host, moving.stream, moving.dram)
        pace: float = sum([each**_SHARPNESS for each in busy]) ** (1 / _SHARPNESS)
        pace *= 1 + self.space.rereading(moving.read_bytes)
        loading = self.space.loading(prod(nest.cores.values())) - self.space.loading(0)
        return pace + moving.ends + effort(host, steps) + loading

    def _nest(self, choice: Choice) -> Nest:
        return Nest.of(
            self.space, choice, choice.extents, self.space.cores(choice), choice.l2_steps
        )

    def _computing(self, nest: Nest, sized: _Sized, steps: float, spare: float) -> float:
        """Gives a core's cycles, with its waits for the buffers that L1 has no room to double."""
        cycles = steps * cycles_in(self.each_step, nest.block)
        cycles += nest.blocks * cycles_in(self.each_block, nest.block)
        passes = prod([nest.cores[dim] for dim in self.summed]) - 1
        for buffer, nbytes in sized:
            if buffer.local.sums and passes:
                cycles += (nest.blocks + passes / 2) * nbytes / _PASSED_BYTES
            if buffer.depth is None and nbytes <= spare:
                spare -= nbytes
            elif buffer.is_awaited and (buffer.depth or 1) == 1:
                cycles += ((steps if buffer.is_stepped else nest.blocks) - 1) * nbytes / self.width
        return cycles

    def _moving(self, nest: Nest, sized: _Sized, steps: float) -> _Moving:
        columns = min(nest.choice.cols.cores, len(self.device.shim_dma_columns))
        to_cores, to_l2, buses, turning = [0.0] * 3, [0.0] * 3, [0.0, 0.0], [0.0, 0.0]
        ends = l2_bytes = read = 0.0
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
            times, fetched, held, box = self._fetching(nest, buffer, fifo.port, times)
            rate, moved = self.rates[is_output][buffer.rows(box)], times * tiles * nbytes
            l2_bytes += of_a_shim * nbytes * held
            read += moved * (not is_output)
            buses[is_output] += moved * rate.bus
            turning[not is_output] += moved * rate.other_bus
            to_l2[fifo.port] += times * of_a_shim * nbytes * rate.link
            if buffer.is_stepped or is_output or not self.summed:
                ends += fetched * nbytes * max(tiles * rate.bus, of_a_shim * rate.link / 2)
                ends += nbytes / self.width + min(tiles, columns) * self.task * (not is_output)
        both = dram.least_cycles(self.device, *buses) * dram.peak_bytes_per_cycle(self.device)
        memory = max(both, *map(add, buses, turning))
        return _Moving(
            ends if l2_bytes <= self.l2_room else inf, max(*to_cores, *to_l2), memory, read
        )

    def _fetching(
        self, nest: Nest, buffer: ScaledBuffer, port: int, deliveries: float
    ) -> tuple[float, int, float, Block]:
        """Gives the tiles that L2 fetches in all and at once, those it holds, and a fetch's box."""
        choice, block, rounds = nest.choice, nest.block, nest.rounds
        if not buffer.is_stepped:
            return deliveries, 1, choice.l2_depth, block
        if port not in choice.resident:
            box = block | {dim: block[dim] * nest.l2_steps for dim in self.summed[-1:]}
            return deliveries, nest.l2_steps, choice.l2_depth * nest.l2_steps, box
        panel, whole = nest.steps // nest.blocks, prod([rounds[dim] for dim in buffer.dims])
        held = panel if self.space.leads(choice.order, buffer.dims) else whole
        return whole, panel, held, block | {dim: block[dim] * rounds[dim] for dim in self.summed}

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

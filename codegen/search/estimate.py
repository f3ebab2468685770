"""A quick estimate of a planned stage's cycles, for choosing among plans without simulating.

It is never reported. Each block takes as long as the slowest of its cores, its streams, DRAM and
the host, and to that come the first operands' way in, the last results' way out, and the waits
that no buffer hides.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from math import hypot

from aiesim.engine.dram import peak_bytes_per_cycle
from codegen.mapping.plan import OUTPUT_LANE, OUTPUTS, Bundle
from codegen.search.feeding import serving_cycles, transfers
from codegen.search.hosting import ring_descriptors, shim_descriptors
from codegen.search.work import Work, task_cycles

# Around the kernels of one k step: to choose the buffers, and to take and give their locks.
_STEP_OPERATIONS = 10


def estimate(work: Work) -> float:
    """Host copies included."""
    return _Estimate(work).total()


class _Estimate:
    def __init__(self, work: Work) -> None:
        self.work, self.plan, self.timing = work, work.plan, work.plan.device.timing
        self.steps, self.blocks = work.plan.tiling.steps, work.plan.tiling.block_count
        self.width = self.timing.stream.bytes_per_cycle
        self.task_cycles = task_cycles(work.plan.device)
        self.inputs = [bundle for bundle in work.plan.bundles if bundle != OUTPUTS]
        self.transfers = transfers(work)

    def total(self) -> float:
        later = {bundle: self._later_share(bundle) for bundle in self.inputs}
        feed = max(self._dram({**later, OUTPUTS: 1}), self._streams(later))
        leaving = max(self._dram({OUTPUTS: 1}), self._streams({OUTPUTS: 1}))
        waits = ring_descriptors(self.work) * (self.task_cycles + self.timing.host.await_cycles)
        steady = max(self._block(feed, leaving), shim_descriptors(self.work) * self.task_cycles)
        # A channel that waits for the host holds up others, so the two times overlap only in part.
        first, steady = (hypot(each, waits) for each in (self._first_block(), steady))
        end = self._drain + leaving * self.plan.is_staged(OUTPUT_LANE)
        blocks = first + (self.blocks - 1) * steady + self._refills(steady)
        return self._start() + blocks + end + self.timing.host.await_cycles + self.work.copies

    def _first_block(self) -> float:
        """Its first operands came before it, and nothing leaves during it."""
        rest = {e: 1 - (e in self.work.operands) / self.work.fetches(e) for e in self.inputs}
        feed = max([self._dram(rest), *(share * self._link(e) for e, share in rest.items())])
        steps = self._fetch_steps * max([self._step, *map(self._delivery, self.work.operands)])
        sending = self._streams(dict.fromkeys(rest, 0))
        return max(self._compute, max(feed + steps, sending) + self.work.after)

    def _later_share(self, bundle: Bundle) -> float:
        """Of the blocks after the first, those that fetch a bundle."""
        fetching = self.blocks * self.work.fetched_share(bundle)
        return (fetching - 1) / max(1, self.blocks - 1)

    @cached_property
    def _step(self) -> float:
        work, core = self.work, self.timing.core
        single = (e for e in self.inputs if e.cadence == "step" and work.is_single(e))
        looping = _STEP_OPERATIONS * core.scalar_op_cycles + core.loop_iteration_cycles
        return work.step + looping + max(map(self._delivery, single), default=0)

    @cached_property
    def _compute(self) -> float:
        return self.work.before + self.steps * self._step + self.work.after

    @cached_property
    def _drain(self) -> float:
        return self._delivery(OUTPUTS)

    def _start(self) -> float:
        """Until the last core has its first operands."""
        work = self.work
        channels = sum(len(work.shims[bundle]) or self._hubs for bundle in work.operands)
        issue = channels * self.task_cycles
        shares = {bundle: 1 / work.fetches(bundle) for bundle in work.operands}
        alone = max((self._link(e) / work.fetches(e) for e in shares), default=0)
        # The first channels have DRAM to themselves while the host starts the others.
        fetched = max(issue + alone, issue / 2 + self._dram(shares))
        staged = [bundle for bundle in work.operands if self.plan.is_staged(bundle.lane)]
        delivery = max(map(self._delivery, staged), default=0)
        return self.timing.dma.shim_read_task_cycles + fetched + delivery

    def _block(self, feed: float, leaving: float) -> float:
        work, depth = self.work, self.plan.choice.l2_depth
        stall = self._stall()
        if depth == 1 and self.plan.is_staged(OUTPUT_LANE):
            # Filling and emptying a buffer in L2 take turns.
            leaving += self._drain
            feed = max(feed, self.steps / self._fetch_steps * self._single_l2_turn(feed))
        # While the cores pause between blocks, or results hold the bus, only the buffers help.
        ahead = min(1, ((depth - 0.5) * self._fetch_steps + 1) / self.steps)
        idle = stall + work.before + work.after
        writing = work.dram_bytes(OUTPUTS) / peak_bytes_per_cycle(self.plan.device)
        writing *= self.timing.dram.turnaround_share * (self._fetch_steps < self.steps)
        starved = max(0, writing - self._compute * ahead)
        return max(self._compute + stall + starved, feed + max(0, idle - feed * ahead), leaving)

    def _stall(self) -> float:
        """What a core waits for its single buffers between two blocks."""
        work = self.work
        waits = [0.0]
        if work.is_single(OUTPUTS):
            sums_in_output = any(local.sums for local in self.plan.bundles[OUTPUTS])
            waits.append(self._drain - (0 if sums_in_output else self._compute - work.after))
        if not self.plan.group.products:
            waits += [self._delivery(bundle) for bundle in self.inputs if work.is_single(bundle)]
        return max(waits)

    def _single_l2_turn(self, feed: float) -> float:
        fetch = feed * self._fetch_steps / self.steps
        delivery = max(map(self._delivery, self.work.operands), default=0)
        computing = (self._fetch_steps - 2) * self._step  # two more tiles fit in a core
        return fetch + max(self._fetch_steps * delivery, computing + delivery)

    @property
    def _fetch_steps(self) -> int:
        return min(map(self.plan.fetch_steps, (0, 1)))

    def _refills(self, steady: float) -> float:
        """What the later blocks that fetch a resident operand take beyond the others."""
        cycles = 0.0
        for bundle in self.work.operands:
            if reuse := self.plan.reuse(bundle.lane):
                alone = max(self._dram({bundle: 1}), self._link(bundle))
                later = self.blocks // reuse.rounds - 1
                if reuse.panels > 1:
                    cycles += later * max(0, alone - steady)
                elif self.plan.panel_depth == 1:
                    cycles += later * max(0, alone - self._step)
        return cycles

    def _link(self, bundle: Bundle) -> float:
        """For a block that fetches a bundle, on the stream of the busiest shim."""
        tiles = max(self.work.shims[bundle].values(), default=0) * self.work.fetches(bundle)
        return tiles * self.work.fetch_bytes[bundle] / self.width

    def _dram(self, shares: Mapping[Bundle, float]) -> float:
        """For a share of each bundle's traffic in a block."""
        moving = (each for each in self.transfers if shares.get(each.bundle))
        return serving_cycles([each.scaled(shares[each.bundle]) for each in moving])

    def _streams(self, shares: Mapping[Bundle, float]) -> float:
        """For one block, on the busiest stream, if a share of each bundle has to be fetched."""
        lanes = [0.0] * (OUTPUT_LANE + 1)
        for bundle, share in shares.items():
            if self.plan.is_staged(bundle.lane):
                lanes[bundle.lane] += share * self._link(bundle)
        to_cores = (self.work.deliveries(bundle) * self._delivery(bundle) for bundle in shares)
        return max([*lanes, *to_cores])

    def _delivery(self, bundle: Bundle) -> float:
        """The cycles in which the busiest stream passes a bundle to, or from, all of its cores."""
        dma, links = self.timing.dma, len(self.plan.bundles[bundle])
        each = self.work.tile_bytes(bundle) / self.width + links * dma.chaining_cycles
        return self.work.packets(bundle) * (each + 2 * dma.lock_cycles)

    @property
    def _hubs(self) -> int:
        return len({stream.channel.tile for stream in self.plan.streams})

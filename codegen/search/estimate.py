"""A quick estimate of a planned stage's cycles, for choosing among plans without simulating.

It is never reported. Each block takes as long as the slowest of its cores, its streams, DRAM and
the host. To that come the first operands' way in, the last results' way out, and the waits that
no buffer hides.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from math import hypot, prod

from aiesim.cost.dram import steady_cycles
from codegen.search.work import Transfer, Work, step_overhead, task_cycles

_Shares = list[tuple[Transfer, float]]  # how much of a block's worth of each is fetched


def estimate(work: Work) -> float:
    """Gives the stage's cycles, host copies included."""
    return _Estimate(work).total() + work.copy_cycles


class _Estimate:
    def __init__(self, work: Work) -> None:
        self.work, self.timing = work, work.device.timing
        self.width = self.timing.stream.bytes_per_cycle
        self.output = next(each for each in work.transfers if each.is_output)
        self.inputs = [each for each in work.transfers if not each.is_output]
        self.operands = [each for each in self.inputs if each.is_operand]
        # A single buffer is refilled only once the core has let go of it.
        self.single = [each for each in self.operands if each.l1_depth == 1]
        refill = max((self._delivery(each) for each in self.single if each.each_step), default=0)
        self.step = work.step + step_overhead(work.device) + refill
        self.finish = work.passing + work.after
        self.compute = work.before + work.steps * self.step + work.masking + self.finish
        self.drain = self._delivery(self.output)
        self.streamed = [e for e in self.operands if e.shims and e.reuse.rounds == 1]
        # While the cores pause, or DRAM serves something else, only these tiles are at hand.
        self.ahead = min([1, *map(self._lookahead, self.streamed)])

    def total(self) -> float:
        work, host = self.work, self.timing.host
        writing = self._dram([(self.output, 1)])
        leaving = max(writing, self._link(self.output))
        end = self.drain + leaving if self.output.l2_depth else max(self.drain, leaving)
        end += max(0, work.cascade - 2) * work.passing / 2
        blocks = sum(count * self._block(shares, writing) for count, shares in self._later_blocks())
        blocks += self._first_block() + self._refills()
        # A ring that waits for the host holds up others, so the two times overlap only in part.
        blocks = hypot(blocks, work.host.for_rings)
        hosting = work.host.cycles + self.drain
        return max(self._start() + blocks + end, hosting) + host.await_cycles

    def _start(self) -> float:
        """Gives the time until the last core has its first operands."""
        issue = sum(len(each.shims) or 1 for each in self.operands) * task_cycles(self.work.device)
        alone = max((self._link(each) / each.fetches for each in self.operands), default=0)
        together = self._dram((each, 1 / each.fetches) for each in self.operands)
        # The first channels have DRAM to themselves while the host starts the others.
        fetched = max(issue + alone, issue / 2 + together)
        delivery = max((self._delivery(each) for each in self.operands if each.l2_depth), default=0)
        return self.timing.dma.shim_read_task_cycles + fetched + delivery

    def _first_block(self) -> float:
        """The first block has had its first fetch already, and sends no results meanwhile."""
        rest = [(each, 1 - each.is_operand / each.fetches) for each in self.inputs]
        supply = max([self._dram(rest), *(share * self._link(each) for each, share in rest)])
        pace = max([self.step, *map(self._delivery, self.operands)])
        last = (
            min((e.deliveries / e.fetches for e in self.operands if e.each_step), default=1) * pace
        )
        return max(self.compute, max(supply + last, self._streams([])) + self.finish)

    def _later_blocks(self) -> Iterator[tuple[float, _Shares]]:
        """Yields each kind of block after the first: how many there are, and what one fetches.

        An operand that L2 keeps one panel at a time comes evenly while the panel before it is in
        use. One that it keeps whole comes in the blocks of its first round.
        """
        blocks = self.work.blocks
        options = []
        for each in self.inputs if blocks > 1 else ():
            share = (blocks / each.reuse.rounds - 1) / (blocks - 1)
            share *= not self._holds_up_the_cores(each)
            is_even = each.reuse.panels == 1 or not share
            options.append([(1, share)] if is_even else [(share, 1), (1 - share, 0)])
        for kind in product(*options) if blocks > 1 else ():
            shares = [(each, share) for each, (_, share) in zip(self.inputs, kind, strict=True)]
            yield (blocks - 1) * prod(often for often, _ in kind), shares

    def _block(self, shares: _Shares, writing: float) -> float:
        work, output = self.work, self.output
        supply = max(self._dram([*shares, (output, 1)]), self._streams(shares))
        leaving = max(writing, self._link(output))
        # Filling and emptying a single buffer in L2 take turns.
        leaving = leaving + self.drain if output.l2_depth == 1 else max(leaving, self.drain)
        for each in (each for each in self.streamed if each.l2_depth == 1):
            # The last tiles of a fetch wait in the core while L2 takes the next fetch.
            pace, steps = max(self.step, self._delivery(each)), each.deliveries / each.fetches
            emptying = max(0, steps - each.l1_depth) * pace + self._delivery(each)
            fetching = max(self._link(each), self._dram((e, 1) for e in self.streamed))
            supply = max(supply, fetching + each.fetches * emptying)
        ahead = self.ahead
        stall = self._stall()
        pause = stall + work.before + self.finish
        held_up = writing * self.timing.dram.turnaround_share if ahead < 1 else 0
        starved = max(0, min(held_up, supply) - self.compute * ahead)
        return max(self.compute + stall + starved, supply + max(0, pause - supply * ahead), leaving)

    def _lookahead(self, operand: Transfer) -> float:
        """Gives the share of a block's tiles that can wait in buffers."""
        in_l2 = max(0, operand.l2_depth - 0.5) / operand.fetches
        return in_l2 + (operand.l1_depth - 1) / max(1, operand.deliveries)

    def _stall(self) -> float:
        """Gives a core's wait between two blocks, for single buffers to be emptied or filled."""
        waits = [e.deliveries * self._delivery(e) for e in self.single if not e.each_step]
        if self.output.l1_depth == 1:
            hidden = 0 if self.output.holds_sums else self.compute - self.work.after
            waits.append(self.drain - hidden)
        return max([0, *waits])

    def _holds_up_the_cores(self, each: Transfer) -> bool:
        """Tells whether a resident panel has one buffer, or others queue behind it in DRAM."""
        return each.reuse.rounds > 1 and (each.l2_depth == 1 or bool(self.streamed))

    def _refills(self) -> float:
        """Tells how long the cores idle while such panels are fetched."""
        cycles = 0.0
        for each in filter(self._holds_up_the_cores, self.operands):
            if each.l2_depth == 1:
                wait = max(self._dram([(each, 1)]), self._link(each)) - self.step
            else:
                bus = self._dram([(each, 1)])
                streaming = self._dram((other, 1) for other in (*self.streamed, self.output))
                wait = bus - min(
                    self.ahead * self.compute, max(0, self.compute - streaming) * each.reuse.rounds
                )
            cycles += (self.work.blocks / each.reuse.rounds - 1) * max(0, wait)
        return cycles

    def _dram(self, shares: Iterable[tuple[Transfer, float]]) -> float:
        return steady_cycles(
            (price, nbytes * share) for each, share in shares for price, nbytes in each.requests
        )

    def _streams(self, shares: _Shares) -> float:
        """Gives a block's cycles on the busiest stream that brings inputs to L2 or to the cores."""
        ports = defaultdict[tuple[int, bool], float](float)
        for each in self.inputs:
            ports[each.port, False] += each.deliveries * self._delivery(each)
        for each, share in shares:
            ports[each.port, True] += share * self._link(each)
        return max(ports.values(), default=0)

    def _link(self, transfer: Transfer) -> float:
        """Gives the cycles of a block that fetches, on the stream of the busiest shim."""
        return transfer.shim_bytes / self.width

    def _delivery(self, transfer: Transfer) -> float:
        """Gives the cycles in which the busiest stream passes one tile for each of its cores."""
        dma = self.timing.dma
        each = transfer.tile_bytes / self.width + transfer.buffers * dma.chaining_cycles
        return transfer.turns * (each + 2 * dma.lock_cycles)

"""When, in a block, each FIFO of a port is fetched into L2 and delivered to the cores."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import lcm
from typing import NamedTuple

from codegen.lowering.moves import TimeWindow
from codegen.mapping.indexing import Digits, Index, factor_out, indices
from codegen.mapping.plan import OUTPUTS, Fifo, Plan, Reuse

# A k step is cut into slots: the operands' fetch and delivery come first, the outputs' last.
_SLOTS = 8
_EARLY = ("once", "held")
_FIRST_SLOT = {"once": 0, "held": 0, "step": 0, "shared": 2, "private": 4}


class Event(NamedTuple):
    fifo: Fifo
    turn: int  # of the ring that it uses
    window: TimeWindow
    k_index: Index
    steps: Digits = ()  # that it covers, if it is a burst
    first: bool = True  # whether it is the first to use this turn's copy
    last: bool = True


@dataclass(frozen=True)
class Timetable:
    """Operands go to the cores at every k step, and other inputs after every `period` steps.

    A descriptor chain cannot repeat one of its links, so it has room for a bias after a few k
    tiles, but not after many. With a short period the bias comes more often than it is needed,
    and the chain stays short.
    """

    plan: Plan
    port: int
    fifos: tuple[Fifo, ...]
    steps: int  # in a block
    period: int
    fetch_steps: int
    reuse: Reuse | None
    k_indices: Sequence[Index]
    skips: bool = False  # blocks take only the steps that a mask leaves

    @classmethod
    def of(cls, plan: Plan, port: int, period: int) -> Timetable:
        fifos = tuple(fifo for fifo in plan.fifos if fifo.port == port)
        steps, k_indices = plan.tiling.steps, list(indices(plan.tiling.k_steps))
        period = period if any(map(plan.follows_operands, fifos)) else steps
        fetch_steps, reuse = plan.fetch_steps(port), plan.reuse(port)
        skips = bool(plan.limit) and fifos[0].arrival == "step"
        return cls(plan, port, fifos, steps, period, fetch_steps, reuse, k_indices, skips)

    @cached_property
    def l1_cycle(self) -> Timetable:
        """Shortens the blocks to just what brings a core's rings back to their first copies."""
        depths = (local.depth for fifo in self.fifos for local in self.plan.fifos[fifo])
        return self._of_length(max(map(self._delivery_interval, self.fifos)) * lcm(*depths))

    def l2_cycle(self) -> tuple[Timetable, int]:
        """Shortens the blocks to a cycle of a mem tile's rings, and says how many that takes."""
        depths = {fifo: self.plan.l2_depth(fifo) for fifo in self.fifos}
        if self.reuse:
            return self, lcm(self.reuse.rounds * depths[self.fifos[0]], *depths.values())
        return self._of_length(max(map(self._fetch_interval, depths)) * lcm(*depths.values())), 1

    @property
    def ends_l1_cycle(self) -> bool:
        """Tells whether a run leaves a core's rings at their first copies."""
        return self.plan.tiling.block_count * self.steps % self.l1_cycle.steps == 0

    @property
    def ends_l2_cycle(self) -> bool:
        """Tells whether a run leaves a mem tile's chains at their first descriptors."""
        shortened, blocks = self.l2_cycle()
        return self.plan.tiling.block_count * self.steps % (blocks * shortened.steps) == 0

    def l1_phase(self, block: int) -> Hashable:
        return block * self.steps % self.l1_cycle.steps, self._steps_in(block)

    def l2_phase(self, block: int) -> Hashable:
        copies = (self._l2_turn(b, block, 0) % self.plan.l2_depth(b) for b in self.fifos)
        is_last = self.reuse and self._round(block) == self.reuse.rounds - 1
        return self.backing_phase(block), is_last, *copies

    def backing_phase(self, block: int) -> Hashable:
        return self.fetches_operands(block), self._steps_in(block)

    def fetches_operands(self, block: int) -> bool:
        return self._round(block) == 0

    def delivered(self, block: int) -> Iterator[Event]:
        for fifo, step in self._order(block, 1, self.period):
            turn = (block * self.steps + step) // self._delivery_interval(fifo)
            yield Event(fifo, turn, self._window(fifo, step, fetch=False), {})

    def sent(self, block: int, in_bursts: bool) -> Iterator[Event]:
        """Lists the deliveries as L2 sees them. A burst is the k tiles that nothing interrupts."""
        burst = min(self.fetch_steps, self.period) if in_bursts else 1
        covered = self._first_steps(burst)
        for fifo, step in self._order(block, burst, self.period):
            interval, turn = self._fetch_interval(fifo), self._l2_turn(fifo, block, step)
            window = self._window(fifo, step, fetch=False)
            if fifo.arrival != "step":
                first, last = step % interval < self.period, (step + 1) % interval == 0
                yield Event(fifo, turn, window, {}, (), first, last or fifo.arrival in _EARLY)
                continue
            rounds = self.reuse.rounds if self.reuse else 1
            first = step % interval == 0 and self._round(block) == 0
            last = (step + burst) % interval == 0 and self._round(block) == rounds - 1
            window = window._replace(beats=burst, spacing=1)
            yield Event(fifo, turn, window, self._k_index(step), covered, first, last)

    def fetched(self, block: int, in_bursts: bool = False) -> Iterator[Event]:
        """Lists the transfers with the backing stores. On a direct port they are deliveries."""
        chunk = max(self.fetch_steps, self.period)
        burst = min(chunk, self._steps_in(block) or chunk) if in_bursts else self.fetch_steps
        covered = factor_out(self._first_steps(burst), self.fetch_steps)[0]
        is_staged = self.plan.is_staged(self.port)
        for fifo, step in self._order(block, burst, chunk):
            turn = self._l2_turn(fifo, block, step)
            if fifo.arrival != "step":
                first_needed = step - chunk + self.period
                yield Event(fifo, turn, self._window(fifo, first_needed, is_staged), {})
            elif self.fetches_operands(block):
                window = self._window(fifo, step, is_staged)
                window = window._replace(beats=burst // self.fetch_steps, spacing=self.fetch_steps)
                yield Event(fifo, turn, window, self._k_index(step), covered)

    def _of_length(self, steps: int) -> Timetable:
        has_period = any(fifo.arrival != "step" for fifo in self.fifos)
        return replace(self, steps=steps, period=self.period if has_period else steps, skips=False)

    def _order(self, block: int, burst: int, chunk: int) -> Iterator[tuple[Fifo, int]]:
        """Yields the operands at every `burst` steps, and the rest at an end of every `chunk`."""
        steps = self._steps_in(block)
        for start in range(0, steps, chunk):
            for fifo in self.fifos:
                if fifo.arrival == "step":
                    stop = min(steps, start + chunk)
                    yield from ((fifo, step) for step in range(start, stop, burst))
                else:
                    yield fifo, start if fifo.arrival in _EARLY else start + chunk - 1

    def _steps_in(self, block: int) -> int:
        if self.fifos[0].arrival == "once" and block:
            return 0
        return self.plan.steps_in(block) if self.skips else self.steps

    def _first_steps(self, count: int) -> Digits:
        k_steps = self.plan.tiling.k_steps
        return (k_steps[0]._replace(size=count),) if self.skips else factor_out(k_steps, count)[1]

    def _k_index(self, step: int) -> Index:
        return self.k_indices[step % len(self.k_indices)]

    def _delivery_interval(self, fifo: Fifo) -> int:
        return 1 if fifo.arrival == "step" else self.period

    def _fetch_interval(self, fifo: Fifo) -> int:
        return max(self.fetch_steps, self._delivery_interval(fifo))

    def _round(self, block: int) -> int:
        """Counts how often a block's operands have been sent before, since their fetch."""
        return block // self.reuse.panels % self.reuse.rounds if self.reuse else 0

    def _l2_turn(self, fifo: Fifo, block: int, step: int) -> int:
        if self.reuse and fifo.arrival == "step":
            panels, rounds = self.reuse
            return block // (panels * rounds) * panels + block % panels
        return (block * self.steps + step) // self._fetch_interval(fifo)

    def _window(self, fifo: Fifo, step: int, fetch: bool) -> TimeWindow:
        slot = _SLOTS - 2 + fetch if fifo == OUTPUTS else _FIRST_SLOT[fifo.arrival] + (not fetch)
        return TimeWindow(step + slot / _SLOTS, 1 / _SLOTS)

"""The scalar code by which a core works out where its tile lies, for masks and indices."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from math import prod
from typing import NamedTuple

from aiesim.device.model import Tile
from aiesim.program.code import Branch, Let, Statement, Switch, Value, Var
from codegen.mapping.plan import Plan, StepLimit
from codegen.workload.model import Affine

_Computed = Generator[Statement, None, Value]


class Counters(NamedTuple):
    block: Value  # counted from the start of the run
    step: Value = 0  # counted from the start of the block


class _CounterStep(NamedTuple):
    """How one of the counters moves a tile along a dim."""

    counter: str
    every: int  # counts from one round to the next
    rounds: int
    step: int
    last: int  # where the last round starts


class Positions:
    def __init__(self, plan: Plan, core: Tile, fresh: Callable[[str], Var]) -> None:
        self.fresh = fresh
        self.in_block = plan.tiling.cores[core]
        self.loops: dict[str, _CounterStep] = {}
        nests: dict[str, list[tuple[str, Sequence[int]]]] = {
            "block": [(loop.dim, loop.starts) for loop in plan.tiling.block_loops],
            "step": [(e.dim, range(0, e.reach, e.step)) for e in plan.tiling.k_steps],
        }
        for counter, nest in nests.items():
            for at, (dim, starts) in enumerate(nest):
                if len(starts) > 1:
                    every = prod(len(inner) for _, inner in nest[at + 1 :])
                    self.loops[dim] = _CounterStep(
                        counter, every, len(starts), starts[1], starts[-1]
                    )

    def argument(self, subscript: Affine, now: Counters) -> _Computed:
        """Computes a subscript at the first element of the core's tile, as a kernel takes it."""
        value = yield from self._evaluate(self._of_core(subscript), now)
        if not isinstance(value, Var):
            return value
        yield Let(result := self.fresh("start"), "index_cast", (value,), "i32", "index")
        return result

    def past_edge(
        self, overrun: Affine, call: Iterator[Statement], now: Counters
    ) -> Iterator[Statement]:
        """Makes a call only for the tiles that pass an edge."""
        own = self._of_core(overrun)
        if self._greatest(own) <= 0:
            return
        if self.loops.keys().isdisjoint(own.dims):
            yield from call
            return
        passed = yield from self._let("maxsi", (yield from self._evaluate(own, now)), 0)
        yield Switch(passed, ((0, Branch()),), Branch((*call,)))

    def steps(self, limit: StepLimit, now: Counters) -> _Computed:
        """Computes on the core what `StepLimit.steps_at` gives."""
        last = yield from self._let("maxsi", (yield from self._evaluate(limit.last, now)), 0)
        runs = yield from self._let("divui", last, limit.positions)
        steps = yield from self._let("muli", (yield from self._let("addi", runs, 1)), limit.run)
        return (yield from self._let("minui", steps, limit.steps))

    def _of_core(self, subscript: Affine) -> Affine:
        return subscript + sum(by * self.in_block.get(dim, 0) for dim, by in subscript.terms)

    def _greatest(self, subscript: Affine) -> int:
        moves = (by * self.loops[dim].last for dim, by in subscript.terms if dim in self.loops)
        return subscript.constant + sum(max(0, move) for move in moves)

    def _evaluate(self, subscript: Affine, now: Counters) -> _Computed:
        total: Value = subscript.constant
        for dim, factor in (term for term in subscript.terms if term[0] in self.loops):
            counter, every, rounds, step, last = self.loops[dim]
            start = yield from self._let("divui", getattr(now, counter), every)
            start = yield from self._let(
                "muli", (yield from self._let("remui", start, rounds)), step
            )
            if last != step * (rounds - 1):
                start = yield from self._let("minui", start, last)
            total = yield from self._let(
                "addi", (yield from self._let("muli", start, factor)), total
            )
        return total

    def _let(self, op: str, first: Value, second: Value) -> _Computed:
        if (op, second) in (("divui", 1), ("muli", 1), ("addi", 0)):
            return first
        yield Let(result := self.fresh("at"), op, (first, second))
        return result

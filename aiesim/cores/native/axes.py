"""Loops that add an axis to a dense array or take one away: broadcasts and reductions.

`shape` points at three numbers: how many runs there are, how often each is repeated or how many
are combined, and the length of one. A store may overrun its run, which the next run then mends.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from aiesim.cores.native.values import I8, I64, LlvmValue, Type, Variable, bits_of, loop

_STORE_BYTES = 64


def _sizes(shape: LlvmValue) -> list[LlvmValue]:
    return [shape.load(I64, index) for index in range(3)]


def splat(element: Type, target: LlvmValue, x: LlvmValue, _: LlvmValue, shape: LlvmValue) -> None:
    """Repeats each element."""
    elements, times, _ = _sizes(shape)
    lanes = 8 * _STORE_BYTES // bits_of(element)
    with loop(elements) as index:
        vector = x.load(element, index).splat(lanes)
        with loop(times, lanes) as at:
            target.store(vector, index * times + at)


def repeat_runs(target: LlvmValue, x: LlvmValue, _: LlvmValue, shape: LlvmValue) -> None:
    """Repeats each run, whose length is in bytes."""
    runs, times, size = _sizes(shape)
    with loop(runs) as run, loop(times) as time, loop(size, _STORE_BYTES) as at:
        target.store(x.load(I8, run * size + at, _STORE_BYTES), (run * times + time) * size + at)


class AxisReduction(NamedTuple):
    element: Type
    lanes: int
    combine: Any
    identity: float

    def of_columns(self, target: LlvmValue, x: LlvmValue, _: LlvmValue, shape: LlvmValue) -> None:
        """Combines consecutive runs, element by element and in order."""
        groups, count, run = _sizes(shape)
        with loop(groups) as group, loop(run, self.lanes) as at:
            total = Variable(self._identities(x))
            with loop(count) as index:
                following = x.load(self.element, (group * count + index) * run + at, self.lanes)
                total.set(self.combine(total.get(), following))
            target.store(total.get(), group * run + at)

    def of_rows(self, target: LlvmValue, x: LlvmValue, _: LlvmValue, shape: LlvmValue) -> None:
        """Combines consecutive elements: each lane takes its own in order, and then lanes halve."""
        rows, count, _ = _sizes(shape)
        with loop(rows) as row:
            total = Variable(self._identities(x))
            with loop(count, self.lanes) as at:
                inside = x.lane_numbers(self.lanes) < (count - at).splat(self.lanes)
                following = x.load(self.element, row * count + at, self.lanes)
                total.set(self.combine(total.get(), inside.select(following, self.identity)))
            rest = total.get()
            while (half := rest.lanes // 2) > 0:
                rest = self.combine(rest.shuffle(range(half)), rest.shuffle(range(half, 2 * half)))
            target.store(rest, row)

    def _identities(self, near: LlvmValue) -> LlvmValue:
        return near.wrap(self.element(0)).like(self.identity).splat(self.lanes)

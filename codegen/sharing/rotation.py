"""Counting the turns of each ring across runs of any length.

A core that serves one stage picks a ring's copy from its loop counters. One that serves several
cannot, as the DMA goes on from wherever the last stage left the ring. So each ring gets a counter
of its own, which is carried through every loop and branch that takes a copy.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count

from aiesim.program.code import (
    Branch,
    BufferRef,
    Carried,
    For,
    Let,
    Statement,
    Switch,
    Value,
    Var,
    walk,
)

_Ring = tuple[str, ...]  # the copies, in order
_Counters = dict[_Ring, Value]


def with_ring_counters(loop: For, looped: Container[str]) -> For:
    """Rewrites a core's endless loop. `looped` has the buffers that DMAs go round for ever."""
    rewriter = _Rewriter(looped)
    (rewritten,) = rewriter.block([loop], dict.fromkeys(rewriter.rings([loop]), 0))
    assert isinstance(rewritten, For)
    return rewritten


class _Rewriter:
    def __init__(self, looped: Container[str]) -> None:
        self._looped = looped
        self._numbers = count()

    def rings(self, body: Iterable[Statement]) -> list[_Ring]:
        return list(dict.fromkeys(filter(None, map(self._ring_taken, walk(body)))))

    def block(self, body: Sequence[Statement], counters: _Counters) -> tuple[Statement, ...]:
        """Rewrites statements, and leaves in `counters` the values that hold after them."""
        return tuple(new for each in body for new in self._statement(each, counters))

    def _ring_taken(self, statement: Statement) -> _Ring:
        """Gives the copies among which a statement chooses, if that is all that it does."""
        if not isinstance(statement, Switch) or len(statement.results) != 1:
            return ()
        branches = [*(branch for _, branch in statement.cases), statement.default]
        chosen = [branch.yields[0] for branch in branches if not branch.body]
        copies = [e.name for e in chosen if isinstance(e, BufferRef) and e.name in self._looped]
        return tuple(copies) if len(copies) == len(branches) else ()

    def _statement(self, statement: Statement, counters: _Counters) -> Iterator[Statement]:
        if not (rings := self.rings([statement])):
            yield statement
        elif isinstance(statement, For):
            yield self._loop(statement, rings, counters)
        elif isinstance(statement, Switch) and (ring := self._ring_taken(statement)):
            following, wrapped = self._fresh(), self._fresh()
            yield replace(statement, selector=counters[ring])
            yield Let(following, "addi", (counters[ring], 1))
            yield Let(wrapped, "remui", (following, len(ring)))
            counters[ring] = wrapped
        elif isinstance(statement, Switch):
            yield self._switch(statement, rings, counters)

    def _loop(self, loop: For, rings: list[_Ring], counters: _Counters) -> For:
        inside = {ring: self._fresh() for ring in rings}
        after: _Counters = {**inside}
        body = self.block(loop.body, after)
        carried = [Carried(inside[e], counters[e], after[e], self._fresh()) for e in rings]
        counters.update(zip(rings, (each.result for each in carried), strict=True))
        return replace(loop, body=body, carried=(*loop.carried, *carried))

    def _switch(self, switch: Switch, rings: list[_Ring], counters: _Counters) -> Switch:
        def rewritten(branch: Branch) -> Branch:
            after = dict(counters)
            body = self.block(branch.body, after)
            return Branch(body, (*branch.yields, *(after[ring] for ring in rings)))

        cases = tuple((key, rewritten(branch)) for key, branch in switch.cases)
        default, results = rewritten(switch.default), [self._fresh() for _ in rings]
        counters.update(zip(rings, results, strict=True))
        return Switch(switch.selector, cases, default, (*switch.results, *results))

    def _fresh(self) -> Var:
        return Var(f"ring_{next(self._numbers)}")

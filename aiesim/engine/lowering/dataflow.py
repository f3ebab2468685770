"""What can be known of a core's values before it runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from aiesim.errors import RefusedError
from aiesim.program.code import (
    BufferRef,
    Call,
    For,
    GetCascade,
    Let,
    Load,
    Statement,
    Store,
    Switch,
    Value,
    Var,
    walk,
)
from aiesim.program.fabric import UseLock
from aiesim.program.model import Core


class Dataflow:
    def __init__(self, core: Core) -> None:
        self.core = core
        self.statements = list(walk(core.body))
        self._origins: dict[Value, list[Value]] = defaultdict(list)  # what each may be a copy of
        for statement in self.statements:
            for copy, original in _copies(statement):
                self._origins[copy].append(original)
        self.from_data: set[Value] = set()  # the variables that a run without values cannot know

    def originals(self, value: Value) -> list[Value]:
        """Gives a value, and all that it may be a copy of."""
        found = [value]
        for each in found:
            if isinstance(each, Var):
                found += (new for new in dict.fromkeys(self._origins[each]) if new not in found)
        return found

    def buffers(self, value: Value) -> list[str]:
        return [each.name for each in self.originals(value) if isinstance(each, BufferRef)]

    def may_be_number(self, value: Value) -> bool:
        return any(
            not isinstance(each, BufferRef) and not self._origins.get(each)
            for each in self.originals(value)
        )

    def polls(self, load: Load) -> bool:
        """Tells whether a load is in a loop that does nothing but wait for a value."""
        return id(load) in self._polling

    @cached_property
    def _polling(self) -> set[int]:
        loops = (each for each in self.statements if isinstance(each, For))
        bodies = (list(walk(loop.body)) for loop in loops if loop.proceed is not None)
        idle = (b for b in bodies if not any(isinstance(s, UseLock | Call | Store) for s in b))
        return {id(statement) for body in idle for statement in body}

    def spread(self, data_buffers: set[str]) -> bool:
        """Follows data once through the code, into variables and buffers. Says if any is new."""
        known, tainted = len(self.from_data) + len(data_buffers), self.from_data
        for statement in self.statements:
            tainted.update(copy for copy, original in _copies(statement) if original in tainted)
            match statement:
                case Let(result, _, args) if tainted.intersection(args):
                    tainted.add(result)
                case GetCascade(results):
                    tainted.update(results)
                case Load(result, buffer, indices):
                    if tainted.intersection(indices) or data_buffers & {*self.buffers(buffer)}:
                        tainted.add(result)
                case Store(value, buffer, indices) if tainted.intersection((value, *indices)):
                    data_buffers.update(self.buffers(buffer))
        return len(tainted) + len(data_buffers) > known

    def refuse_control_by_data(self) -> None:
        deciding: list[Value | None]
        for statement in self.statements:
            match statement:
                case For(_, start, stop, step):
                    what, deciding = "the bounds of a loop", [start, stop, step, statement.proceed]
                case Switch(selector):
                    what, deciding = "a branch", [selector]
                case Load(buffer=buffer) | Store(buffer=buffer):
                    what, deciding = "a choice of buffer", [buffer]
                case Call(_, args):
                    what, deciding = (
                        "a choice of buffer",
                        [arg for arg in args if self.buffers(arg)],
                    )
                case _:
                    continue
            if self.from_data.intersection(deciding):
                where = "" if statement.line is None else f"line {statement.line}: "
                raise RefusedError(
                    f"{where}core {self.core.tile} takes {what} from data, which a timing-only "
                    "run does not have; run it without --timing-only"
                )


def _copies(statement: Statement) -> Iterator[tuple[Var, Value]]:
    if isinstance(statement, Let) and statement.op == "select":
        yield from ((statement.result, choice) for choice in statement.args[1:])
    elif isinstance(statement, For):
        for each in statement.carried:
            yield from ((each.var, each.initial), (each.var, each.next), (each.result, each.var))
    elif isinstance(statement, Switch):
        for branch in (*(branch for _, branch in statement.cases), statement.default):
            yield from zip(statement.results, branch.yields, strict=True)

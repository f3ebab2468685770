"""A core's program: structured scalar code around lock operations and kernel calls."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from aiesim.program.fabric import UseLock
from aiesim.program.source import Located

# MLIR-AIE has no endless loop. Programs count to a number that they will never reach.
FOREVER = (1 << 63) - 1  # as IRON writes it
ENDLESS_TRIPS = 1 << 30  # others count to 2^31 - 1 or 2^32 - 1


@dataclass(frozen=True, slots=True)
class Var:
    """A value defined once in its core: a number, or a choice of buffer."""

    name: str


@dataclass(frozen=True, slots=True)
class BufferRef:
    name: str


Value = int | float | Var | BufferRef


@dataclass(frozen=True, slots=True)
class Let(Located):
    """A scalar operation, named as in MLIR's arith dialect: `addi`, `extsi`, `cmpi slt`.

    Types are MLIR's too: index, i1, i8, i16, i32, i64, bf16 and f32.
    """

    result: Var
    op: str
    args: tuple[Value, ...]
    type: str = "index"
    arg_type: str | None = None  # where it is not the result's: casts and comparisons


@dataclass(frozen=True, slots=True)
class Load(Located):
    result: Var
    buffer: Var | BufferRef
    indices: tuple[Value, ...]


@dataclass(frozen=True, slots=True)
class Store(Located):
    value: Value
    buffer: Var | BufferRef
    indices: tuple[Value, ...]


@dataclass(frozen=True, slots=True)
class Call(Located):
    kernel: str
    args: tuple[Value, ...]


@dataclass(frozen=True, slots=True)
class PutCascade(Located):
    """Sends one word on the core's cascade: `lanes` of `type`, lowest first, and then zeros."""

    lanes: tuple[Value, ...]
    type: str = "i32"


@dataclass(frozen=True, slots=True)
class GetCascade(Located):
    """Waits for one word from the core's cascade, and names its first lanes of `type`."""

    results: tuple[Var, ...]
    type: str = "i32"


@dataclass(frozen=True, slots=True)
class Carried:
    """A loop-carried value: `var` starts as `initial`, becomes `next`, and ends as `result`."""

    var: Var
    initial: Value
    next: Value
    result: Var


@dataclass(frozen=True, slots=True)
class For(Located):
    """A counted loop. It ends early after a trip that leaves the i1 `proceed` false."""

    var: Var
    start: Value
    stop: Value
    step: Value
    body: tuple[Statement, ...]
    carried: tuple[Carried, ...] = ()
    proceed: Value | None = None

    @property
    def is_endless(self) -> bool:
        match self.start, self.stop, self.step, self.proceed:
            case int(start), int(stop), int(step), None:
                return stop - start > ENDLESS_TRIPS * step
        return False


@dataclass(frozen=True, slots=True)
class Branch:
    body: tuple[Statement, ...] = ()
    yields: tuple[Value, ...] = ()


@dataclass(frozen=True, slots=True)
class Switch(Located):
    """Runs the case that equals `selector`, or the default, and names what it yields."""

    selector: Value
    cases: tuple[tuple[int, Branch], ...]
    default: Branch = Branch()
    results: tuple[Var, ...] = ()


Statement = Let | Load | Store | Call | UseLock | PutCascade | GetCascade | For | Switch


def forever(var: Var, body: Iterable[Statement], carried: Iterable[Carried] = ()) -> For:
    """Makes the loop that lets a core serve one dispatch after another."""
    return For(var, 0, FOREVER, 1, tuple(body), tuple(carried))


def walk(body: Iterable[Statement]) -> Iterator[Statement]:
    """Yields every statement, each before those that it holds."""
    for statement in body:
        yield statement
        if isinstance(statement, For):
            yield from walk(statement.body)
        elif isinstance(statement, Switch):
            for _, branch in statement.cases:
                yield from walk(branch.body)
            yield from walk(statement.default.body)

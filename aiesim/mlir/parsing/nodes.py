"""Parsed MLIR as plain Python, with checked access to each op's fields."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, overload

from aiesim.dtypes import DType
from aiesim.mlir.spelling import DTYPES, MemRef, Type
from aiesim.mlir.text import TextError

T = TypeVar("T")
D = TypeVar("D")

_REQUIRED: Any = object()
_KINDS = {int: "a constant integer", str: "a name", bool: "true or false", list: "a list"}
# The array only moves these, or reads them with ops that say how to take the sign.
_SAME_BITS = {
    "si8": DType.I8,
    "si16": DType.I16,
    "ui16": DType.I16,
    "si32": DType.I32,
    "ui32": DType.I32,
    "index": DType.I32,
}


@dataclass(eq=False, slots=True)
class SsaValue:
    """An SSA value. `meaning` is what the reader has made of it: a number, a Tile, a Var."""

    name: str
    type: Type
    uses: int = 0
    meaning: object = None


@dataclass(eq=False, slots=True)
class OpBlock:
    args: list[SsaValue] = field(default_factory=list)
    ops: list[OpNode] = field(default_factory=list)


class Dense(NamedTuple):
    """A dense constant. Elements narrower than a byte take a byte each."""

    data: bytes


class IndexMap(NamedTuple):
    """An affine map: for each result its dim, or None for any other expression."""

    dims: int
    results: tuple[int | None, ...]


@dataclass(eq=False, slots=True)
class OpNode:
    """An op. `fields` has its attributes and, for the ops that we define, its named operands."""

    name: str
    line: int
    operands: list[SsaValue] = field(default_factory=list)
    results: list[SsaValue] = field(default_factory=list)
    regions: list[list[OpBlock]] = field(default_factory=list)
    successors: list[OpBlock] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)
    read: set[str] = field(default_factory=set)

    def error(self, reason: str) -> TextError:
        return TextError(f"`{self.name}` {reason}", self.line)

    def unsupported(self, where: str) -> TextError:
        return self.error(f"is not supported {where}")

    @overload
    def get(self, key: str, kind: type[T]) -> T: ...
    @overload
    def get(self, key: str, kind: type[T], default: D) -> T | D: ...
    def get(self, key: str, kind: type[T], default: Any = _REQUIRED) -> Any:
        self.read.add(key)
        if key in self.fields:
            return self.check(self.fields[key], kind, f"`{key}`")
        if default is _REQUIRED:
            raise self.error(f"needs `{key}`")
        return default

    def items(self, key: str, kind: type[T]) -> list[T]:
        """Gives the entries of a list, which may be absent."""
        entries: list[object] = self.get(key, list, [])
        return [self.check(entry, kind, f"each entry of `{key}`") for entry in entries]

    def records(self, key: str, *names: str) -> list[tuple[int, ...]]:
        """Reads a list such as `[<size = 4, stride = 1>]`."""
        return [self.record(entry, key, *names) for entry in self.items(key, dict)]

    def record(self, entry: dict[str, object], key: str, *names: str) -> tuple[int, ...]:
        if set(entry) != set(names):
            raise self.error(f"needs {' and '.join(f'`{name}`' for name in names)} in `{key}`")
        return tuple(self.check(entry[name], int, f"`{name}`") for name in names)

    def choice(self, key: str, choices: Iterable[T]) -> T:
        word = self.get(key, str)
        for each in choices:
            if each == word:
                return each
        raise self.error(f"has `{word}` where it needs {' or '.join(map(str, choices))}")

    def check(self, found: object, kind: type[T], what: str) -> T:
        """`found`, or the meaning of an SSA value, if it is of the right kind."""
        if isinstance(found, SsaValue) and kind is not SsaValue:
            what, found = f"{what} (%{found.name})", found.meaning
        if not isinstance(found, kind) or (kind is int and isinstance(found, bool)):
            needed = _KINDS.get(kind) or getattr(kind, "KIND", f"a {kind.__name__.lower()}")
            raise self.error(f"needs {what} to be {needed}")
        return found

    def ignore(self, *keys: str) -> None:
        """Accepts fields that change neither values nor time."""
        self.read.update(keys)

    def require(self, key: str, expected: object, otherwise: str) -> None:
        """Refuses any value but the default in fields of which only that is modelled."""
        if self.get(key, object, expected) != expected:
            raise self.error(f"has `{key}`: {otherwise}")

    def memref(self, type: Type) -> tuple[MemRef, DType]:
        """Gives a type that a buffer can have."""
        if not isinstance(type, MemRef) or type.layout is not None or 0 in type.shape:
            raise self.error(f"has the type {type}; use a memref with a static shape and no layout")
        return type, self.dtype(type.element)

    def dtype(self, element: Type) -> DType:
        found = DTYPES.get(str(element)) or _SAME_BITS.get(str(element))
        if found is None:
            raise self.error(f"has elements of type {element}; use one of {', '.join(DTYPES)}")
        return found

    def body(self, region: int = 0) -> OpBlock:
        """Gives the only block of a region."""
        blocks = self.regions[region] if region < len(self.regions) else []
        if len(blocks) > 1:
            raise self.error("must have a single block")
        return blocks[0] if blocks else OpBlock()

    def walk(self) -> Iterator[OpNode]:
        yield self
        for region in self.regions:
            for block in region:
                for op in block.ops:
                    yield from op.walk()

    def discard(self) -> None:
        """Accepts all the fields of code that never runs."""
        for node in self.walk():
            node.read.update(node.fields)

    def bind(self, values: Sequence[SsaValue], meanings: Sequence[object]) -> None:
        if len(values) != len(meanings):
            raise self.error(f"has {len(meanings)} values where {len(values)} are needed")
        for value, meaning in zip(values, meanings, strict=True):
            value.meaning = meaning


def refuse_unread(root: OpNode) -> None:
    """Refuses any field that no reader asked for, since it is not modelled."""
    for node in root.walk():
        for key in sorted(node.fields.keys() - node.read):
            raise node.error(f"has `{key}`, which is not supported")

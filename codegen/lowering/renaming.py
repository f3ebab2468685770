"""Comparing and rebuilding frozen trees of dataclasses that differ only in their names."""

from __future__ import annotations

from collections.abc import Container, Hashable, Mapping
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from functools import cache
from typing import Any, NamedTuple, TypeVar

from aiesim.device.model import Tile
from codegen.workload.model import Apply, Reduce

_Tree = TypeVar("_Tree")
# A user may call a tensor `add`, and that does not make the operation a name.
_KEYWORD_FIELDS = frozenset({"op", "action", "type", "arg_type", "arrival", "form", "combiner"})


class TreeSignature(NamedTuple):
    """Trees have the same `key` if one becomes the other by taking the other's `names`."""

    key: tuple[Hashable, ...]
    names: tuple[str, ...]


def signature(tree: object, names: Container[str]) -> TreeSignature:
    """Flattens a tree, with each of `names` known only by the order in which it first appears."""
    tokens: list[Hashable] = []
    numbers: dict[str, int] = {}
    expressions: dict[object, int] = {}  # they share subtrees, which are listed only once

    def visit(node: Any) -> None:
        if type(node) is str and node in names:
            tokens.append(("name", numbers.setdefault(node, len(numbers))))
        elif isinstance(node, Apply | Reduce) and node in expressions:
            tokens.append(("again", expressions[node]))
        elif isinstance(node, tuple | list | dict | frozenset):
            tokens.append(("items", len(node)))
            for child in _items(node):
                visit(child)
        elif is_dataclass(node):
            if isinstance(node, Apply | Reduce):
                expressions[node] = len(expressions)
            kind: Any = type(node)
            tokens.append(kind)
            for name in _compared_fields(kind):
                value = getattr(node, name)
                tokens.append(value) if name in _KEYWORD_FIELDS else visit(value)
        else:
            tokens.append(repr(node) if isinstance(node, float) else node)

    visit(tree)
    return TreeSignature(tuple(tokens), tuple(numbers))


def renamed(tree: _Tree, names: Mapping[str, str], columns: int = 0) -> _Tree:
    """Rebuilds part of a Program with other names, and so many columns further east."""

    def rebuilt(node: Any) -> Any:
        if isinstance(node, Enum):
            return node
        if isinstance(node, str):
            return names.get(node, node)
        if isinstance(node, Tile):
            return Tile(node.col + columns, node.row)
        if isinstance(node, tuple):
            return getattr(node, "_make", tuple)(map(rebuilt, node))
        if is_dataclass(node) and not isinstance(node, type):
            own = (name for name in _compared_fields(type(node)) if name not in _KEYWORD_FIELDS)
            return replace(node, **{name: rebuilt(getattr(node, name)) for name in own})
        return node

    result: _Tree = rebuilt(tree)
    return result


def _items(node: tuple[Any, ...] | list[Any] | dict[Any, Any] | frozenset[Any]) -> list[Any]:
    if isinstance(node, dict):
        return list(node.items())
    return sorted(node) if isinstance(node, frozenset) else list(node)


@cache
def _compared_fields(kind: Any) -> tuple[str, ...]:
    return tuple(each.name for each in fields(kind) if each.compare)

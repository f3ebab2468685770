"""What a `memref.subview` or a `memref.reinterpret_cast` says of the part that it takes."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TypeVar

from aiesim.mlir.parsing.nodes import OpNode, SsaValue

T = TypeVar("T")

_DYNAMIC = -(2**63)  # MLIR's mark for an entry that an operand gives
_MEMREF = re.compile(r"memref<((?:\d+x)*)(\w+)")


def window(op: OpNode, operands: Iterable[T]) -> list[list[int | T]]:
    """Gives the op's offsets, sizes and strides. `operands` are those that are not static."""
    dynamic = iter(operands)
    lists = [op.items(f"static_{key}", int) for key in ("offsets", "sizes", "strides")]
    if len(lists[1]) != len(lists[2]) or ("subview" in op.name and len(lists[0]) != len(lists[1])):
        raise op.error("needs an offset, a size and a stride for each dimension")
    return [[next(dynamic, -1) if n == _DYNAMIC else n for n in entries] for entries in lists]


def shape_and_element(op: OpNode, value: SsaValue) -> tuple[tuple[int, ...], str]:
    """They are read from the text of the type, because a MemRef has no offset."""
    match = _MEMREF.match(str(value.type))
    if match is None:
        raise op.error(f"has the type {value.type}; use a memref with a static shape")
    return tuple(map(int, match[1].split("x")[:-1])), match[2]

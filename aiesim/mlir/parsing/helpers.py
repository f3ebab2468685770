"""Recognising the helper functions that aiesim prints, also after MLIR has canonicalised them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

import numpy as np

from aiesim.mlir.parsing.nodes import OpNode, SsaValue
from aiesim.mlir.parsing.syntax import parse_text

# MLIR moves a constant operand of these to the right.
_COMMUTATIVE = re.compile(r"arith\.(add|mul|and|x?or|max|min)\w+")


def is_as_written(function: OpNode, definition: tuple[str, ...]) -> bool:
    """Tells whether a function computes its result by the same ops as a definition does."""
    return _outline(function) == _outline_of_text(definition)


@cache
def _outline_of_text(definition: tuple[str, ...]) -> object:
    return _outline(parse_text("\n".join(definition), "<built in>").body().ops[0])


def _outline(function: OpNode) -> object:
    """Gives a function's type and what it returns, whatever the order and the names of its ops.

    Each value is known by a hash of how it comes about, since a formula uses its values often.
    """
    block = function.body()
    known = {value: index for index, value in enumerate(block.args)}
    sources = {result: op for op in block.ops for result in op.results}
    last = None
    for op in block.ops:
        name, operands = _folded(op, sources)
        numbers = [known.get(operand, -1) for operand in operands]
        numbers = sorted(numbers) if _COMMUTATIVE.match(name or "") else numbers
        fields = sorted(_attributes(op))
        last = hash((name, *numbers, *fields, *(str(result.type) for result in op.results)))
        known |= dict.fromkeys(op.results, last if name else numbers[0])
    return function.fields.get("function_type"), last


def _folded(op: OpNode, sources: dict[SsaValue, OpNode]) -> tuple[str | None, list[SsaValue]]:
    """Joins two casts where MLIR would. An op with no name does nothing."""
    inner = sources.get(op.operands[0]) if len(op.operands) == len(op.results) == 1 else None
    match inner and inner.name, op.name:
        case "arith.sitofp", "arith.truncf" if inner and "mode" not in op.fields:
            return inner.name, inner.operands
        case "arith.extui", "arith.extsi" | "arith.trunci" if inner:
            source, target = (int(str(e.type)[1:]) for e in (inner.operands[0], op.results[0]))
            name = inner.name if source < target else op.name
            return name if source != target else None, inner.operands
    return op.name, op.operands


def _attributes(op: OpNode) -> Iterator[tuple[str, str]]:
    """MLIR prints a float with just the digits that its type needs, and helpers compute in f32."""
    for key, item in op.fields.items():
        if not isinstance(item, SsaValue):
            yield key, repr(np.float32(item) if isinstance(item, float) else item)

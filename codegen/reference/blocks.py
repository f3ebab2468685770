"""Splits a tensor into blocks that are evaluated one at a time."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from itertools import product
from math import prod

BlockSpans = Mapping[str, slice]  # the part of each dim that is split; the other dims are whole

_BLOCK_ELEMENTS = 2**17
_BLOCK_SIDE = 4096
_INTERMEDIATE_ELEMENTS = 2**22


def split(
    sizes: Mapping[str, int],
    result: Collection[str],
    whole: Collection[str],
    intermediates: Iterable[Collection[str]],
) -> list[BlockSpans]:
    """Blocks over the dims of `result`, small enough for the dims of each intermediate.

    They are nearly cubes, as those read the fewest operand elements.
    """
    free = [dim for dim in result if dim not in whole]
    sides = dict(sizes)
    if len(result) > 1:
        sides |= {dim: min(sizes[dim], _BLOCK_SIDE) for dim in free}
    largest_first = sorted(intermediates, key=lambda dims: -prod(sizes[dim] for dim in dims))
    limits = [(dims, _INTERMEDIATE_ELEMENTS) for dims in largest_first]
    for dims, limit in (*limits, (result, _BLOCK_ELEMENTS)):
        while prod(sides[dim] for dim in dims) > limit:
            divisible = [dim for dim in free if dim in dims and sides[dim] > 1]
            if not divisible:
                break
            longest = max(divisible, key=sides.__getitem__)
            sides[longest] = -(-sides[longest] // 2)
    spans = {
        dim: [slice(start, start + sides[dim]) for start in range(0, sizes[dim], sides[dim])]
        for dim in free
        if sides[dim] < sizes[dim]
    }
    return [dict(zip(spans, block, strict=True)) for block in product(*spans.values())]

"""The choices that are one change away from another."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import permutations

from codegen.mapping.choice import ArrayAxis, Choice
from codegen.search.space import Block, Space

_MOST_DIMS_TRADED = 4
_WAYS = (1, -1)


def neighbours(space: Space, choice: Choice) -> list[Choice]:
    """Gives the choices with another block, array or way to feed the cores."""
    blocks = (choice.extents | extents for extents in _other_extents(space, choice))
    found = [space.resized(choice, block) for block in blocks if space.admits(block)]
    counts = space.l2_steps(choice.extents)
    found += [replace(choice, l2_steps=_next(counts, choice.l2_steps, way)) for way in _WAYS]
    found.append(replace(choice, l2_steps=counts[-1]))  # whose rows may join into one run
    found += [replace(choice, resident=sides, order=order) for sides, order in space.residencies]
    found += [replace(choice, cols=each) for each in _recounted(choice.cols, space.cols)]
    found += [replace(choice, rows=each) for each in _recounted(choice.rows, space.rows)]
    found += [replace(choice, l2_depth=depth) for depth in space.l2_depths]
    return [each for each in dict.fromkeys(found) if each != choice]


def smaller(space: Space, choice: Choice, lacking: str) -> Choice:
    """Gives a choice with shorter fetches or half the block, if it is memory that it lacks."""
    shortest = space.l2_steps(choice.extents)[0]
    if lacking == "L2 memory" and choice.l2_steps > shortest:
        return replace(choice, l2_steps=shortest)
    longer = [dim for dim in space.open_dims if choice.extents[dim] > space.units[dim]]
    if "memory" not in lacking or not longer:
        return choice
    dim = max(longer, key=choice.extents.__getitem__)
    halves = (e for e in space.extents(dim, exact=True) if 2 * e <= choice.extents[dim])
    return space.resized(choice, {dim: max(halves, default=space.units[dim])})


def shorter_rings(space: Space, choice: Choice) -> Choice:
    """Gives a choice whose mem tiles need fewer descriptors, and so perhaps not the host."""
    options = (
        replace(choice, l2_steps=space.l2_steps(choice.extents)[0]),
        replace(choice, l2_depth=min(space.l2_depths)),
    )
    return next((each for each in options if each != choice), choice)


def _recounted(axis: ArrayAxis, line: list[int]) -> Iterator[ArrayAxis]:
    doublings = [length for length in line if length.bit_count() == 1 or length == line[-1]]
    return (axis._replace(cores=_next(doublings, axis.cores, way)) for way in _WAYS)


def _other_extents(space: Space, choice: Choice) -> Iterator[Block]:
    """One dim grows or shrinks, or one grows as another shrinks."""
    cores, near = space.cores(choice), {}
    for dim in space.open_dims:
        for exact in (True, False):
            ladder = space.thrifty_extents(dim, cores[dim], exact)
            for way in _WAYS:
                near[dim, way] = _next(ladder, choice.extents[dim], way)
                yield {dim: near[dim, way]}
    longest = sorted(space.open_dims, key=space.sizes.__getitem__)[-_MOST_DIMS_TRADED:]
    yield from ({a: near[a, 1], b: near[b, -1]} for a, b in permutations(longest, 2))


def _next(rising: Iterable[int], value: int, way: int) -> int:
    """Gives the nearest above, or for a negative `way` below, or else the value itself."""
    beyond = (each for each in rising if (each - value) * way > 0)
    return min(beyond, key=lambda each: abs(each - value), default=value)

"""The choices that are one change away from another."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import permutations

from codegen.mapping.choice import ArrayAxis, Choice, Dims
from codegen.mapping.indexing import Digit, volume
from codegen.mapping.tiling import spread
from codegen.search.space import Space, waste

Move = Callable[[Choice], Choice]  # one that cannot be made gives the same choice back

_MOST_DIMS_TRADED = 4
_TOLERATED_WASTE = 1.02


def moves(space: Space, spreads: Iterable[tuple[Dims, Dims]] = ()) -> list[Move]:
    """The changes that most often pay come first. `spreads` are those worth another try."""
    dims, ways = space.open_dims, (1, -1)
    found: list[Move] = [partial(_refetch, space, way) for way in ways]
    longest = sorted(dims, key=space.sizes.__getitem__)[-_MOST_DIMS_TRADED:]
    found += [partial(_resize, space, False, {dim: 1}) for dim in dims]
    found += [partial(_resize, space, False, {a: 1, b: -1}) for a, b in permutations(longest, 2)]
    found += [partial(_resize, space, False, {dim: -1}) for dim in dims]
    found += [partial(_respread, *spread) for spread in dict.fromkeys(spreads)]
    found += [partial(replace, resident=sides, order=order) for sides, order in space.residencies]
    found += [partial(_recount, space, axis, way) for way in (-1, 1) for axis in ("cols", "rows")]
    found += [partial(replace, l2_depth=depth) for depth in space.l2_depths]
    found += [partial(_resize, space, True, {dim: way}) for way in ways for dim in dims]
    return found


def halvings(space: Space) -> list[Move]:
    """The moves that leave less to wait for at the start: smaller blocks, fewer cores."""
    dims = [dim for dim in space.open_dims if dim in space.least.order][-_MOST_DIMS_TRADED:]
    found: list[Move] = [
        partial(_recount, space, e, -1) for e in ("rows", "cols") if space.is_loaded
    ]
    return found + [partial(_resize, space, False, {dim: -1}) for dim in dims]


def cores_along(space: Space, choice: Choice) -> dict[str, int]:
    """Over how many cores each dim lies."""
    tiles = {dim: Digit(dim, -(-space.sizes[dim] // extent)) for dim, extent in choice.block}
    columns = spread([tiles[dim] for dim in choice.cols.dims], choice.cols.cores)
    dealt = columns + spread([tiles[dim] for dim in choice.rows.dims], choice.rows.cores, columns)
    return {dim: volume(digit for digit in dealt if digit.dim == dim) for dim in tiles}


def thrifty_extents(space: Space, dim: str, cores: int, exact: bool = False) -> list[int]:
    """The extents that waste no more than those on either side, or next to nothing."""
    return _thrifty(space.sizes[dim], cores, tuple(space.extents(dim, cores, exact)), exact)


@lru_cache(maxsize=4096)
def _thrifty(size: int, cores: int, ladder: tuple[int, ...], exact: bool) -> list[int]:
    wastes = [waste(size, extent, cores) for extent in ladder]
    divides = [size % extent == 0 for extent in ladder]

    def is_thrifty(at: int) -> bool:
        beside = range(max(0, at - 1), min(len(ladder), at + 2))
        if divides[at] or not any(divides[each] for each in beside):
            return wastes[at] <= max(wastes[0] * _TOLERATED_WASTE, min(wastes[e] for e in beside))
        return wastes[at] < min(wastes[each] for each in beside if divides[each])

    return [extent for at, extent in enumerate(ladder) if exact or is_thrifty(at)]


def _resize(space: Space, finely: bool, ways: dict[str, int], choice: Choice) -> Choice:
    cores, extents = cores_along(space, choice), {}
    for dim, way in ways.items():
        ladder = thrifty_extents(space, dim, cores[dim])
        if finely:
            ladder = sorted({*space.extents(dim, cores[dim]), *space.extents(dim, exact=True)})
        extents[dim] = _next(ladder, choice.extents[dim], way)
    is_new = all(extent != choice.extents[dim] for dim, extent in extents.items())
    is_possible = is_new and space.admits({**choice.extents, **extents})
    return space.resized(choice, extents) if is_possible else choice


def _refetch(space: Space, way: int, choice: Choice) -> Choice:
    return replace(choice, l2_steps=_next(space.l2_steps(choice.extents), choice.l2_steps, way))


def _respread(rows: Dims, cols: Dims, choice: Choice) -> Choice:
    return replace(
        choice, rows=ArrayAxis(choice.rows.cores, rows), cols=ArrayAxis(choice.cols.cores, cols)
    )


def _recount(space: Space, name: str, way: int, choice: Choice) -> Choice:
    axis, line = getattr(choice, name), getattr(space, name)
    cores = _next(_doublings(line), axis.cores, way)
    return replace(choice, **{name: axis._replace(cores=cores)})


def _doublings(line: list[int]) -> Iterator[int]:
    return (length for length in line if length.bit_count() == 1 or length == line[-1])


def _next(rising: Iterable[int], value: int, way: int) -> int:
    """The nearest above, or for a negative `way` below; the value itself if there is none."""
    beyond = (each for each in rising if (each - value) * way > 0)
    return min(beyond, key=lambda each: abs(each - value), default=value)

"""The loop nest of a stage: over output blocks, over cores, over K, and inside the kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

from aiesim.device.model import Tile
from codegen.mapping.indexing import Digit, Digits, extents, indices, only, volume


class BlockLoop(NamedTuple):
    """A loop over the output blocks along a dim. A block is one tile for each core.

    Where the tiles do not fill the last block, it moves back to end with them. Some cores then
    repeat a tile, which takes no longer than idling.
    """

    dim: str
    starts: tuple[int, ...]


@dataclass(frozen=True)
class Tiling:
    sizes: dict[str, int]
    tile_extents: dict[str, int]
    rows: Digits
    columns: Digits
    k_steps: Digits  # one core's k tiles; along a dim that is spread, each core has a run of them
    block_loops: tuple[BlockLoop, ...]
    origin: Tile  # of the lowest, leftmost core

    def tile(self, dims: Sequence[str]) -> Digits:
        return tuple(map(self._tile_digits.__getitem__, dims))

    @cached_property
    def _tile_digits(self) -> dict[str, Digit]:
        return {dim: Digit(dim, extent) for dim, extent in self.tile_extents.items()}

    @cached_property
    def reach(self) -> dict[str, int]:
        """Tells where the last tile ends along each dim, which may be beyond the dim's own end."""
        tiled = {
            dim: self.sizes[dim] + -self.sizes[dim] % e for dim, e in self.tile_extents.items()
        }
        return tiled | extents(self.k_cores)

    def tiles_along(self, dim: str) -> int:
        return self.reach[dim] // self.tile_extents[dim]

    def is_padded(self, dim: str) -> bool:
        return self.reach[dim] != self.sizes[dim]

    @property
    def tile_k(self) -> int:
        return prod(digit.step for digit in self.k_steps)

    @cached_property
    def steps(self) -> int:
        """Counts the k tiles in a block. A pointwise stage has one step, with no operands."""
        return volume(self.k_steps)

    @property
    def block_count(self) -> int:
        return prod(len(loop.starts) for loop in self.block_loops)

    @cached_property
    def blocks(self) -> list[dict[str, int]]:
        dims = [loop.dim for loop in self.block_loops]
        starts = product(*(loop.starts for loop in self.block_loops))
        return [dict(zip(dims, start, strict=True)) for start in starts]

    @cached_property
    def cores(self) -> dict[Tile, dict[str, int]]:
        """Maps each core, column by column, to where its tile lies in a block."""
        return core_indices(self.origin, self.rows, self.columns)

    @cached_property
    def k_cores(self) -> Digits:
        """Gives the digits that share K among neighbouring cores."""
        return only(self.columns + self.rows, (digit.dim for digit in self.k_steps))

    @cached_property
    def cascades(self) -> dict[Tile, Tile]:
        """Maps each core that does not finish its sums to the core that it passes them to.

        Cascade streams run south and east.
        """
        length, origin = volume(self.k_cores), self.origin
        if {*self.k_cores} & {*self.rows}:
            passing = (core for core in self.cores if (core.row - origin.row) % length)
            return {core: Tile(core.col, core.row - 1) for core in passing}
        passing = (core for core in self.cores if (core.col - origin.col + 1) % length)
        return {core: Tile(core.col + 1, core.row) for core in passing}


@lru_cache(maxsize=256)
def core_indices(origin: Tile, rows: Digits, columns: Digits) -> dict[Tile, dict[str, int]]:
    places = product(range(volume(columns)), range(volume(rows)))
    return {
        Tile(origin.col + col, origin.row + row): index
        for (col, row), index in zip(places, indices(columns + rows), strict=True)
    }


def spread(tiles: Sequence[Digit], cores: int, taken: Digits = (), exact: bool = False) -> Digits:
    """Deal tiles out over a line of cores, for the fewest rounds and then the fewest cores.

    `tiles` counts the tiles along each dim, and `taken` is what the other axis has dealt already.
    With `exact`, no tile is repeated.
    """
    used = {digit.dim: digit.size for digit in taken}

    def options(digit: Digit) -> list[int]:
        most = min(cores, digit.size // used.get(digit.dim, 1))
        return [size for size in range(1, most + 1) if not (exact and digit.size % size)]

    def badness(sizes: tuple[int, ...]) -> tuple[int, int, tuple[int, ...]]:
        pairs = zip(tiles, sizes, strict=True)
        rounds = prod(-(-digit.size // (size * used.get(digit.dim, 1))) for digit, size in pairs)
        return rounds, prod(sizes), sizes

    shares: list[tuple[int, ...]] = [()]
    for digit in tiles:
        shares = [(*s, size) for s in shares for size in options(digit) if prod(s) * size <= cores]
    best = zip(tiles, min(shares, key=badness), strict=True)
    return tuple(Digit(d.dim, size, d.step * used.get(d.dim, 1)) for d, size in best if size > 1)

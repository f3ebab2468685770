"""The loop nest of a stage: over output blocks, over cores, over K, and inside the kernel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import NamedTuple

from aiesim.device.model import Tile
from codegen.graph.model import ROLES, Role
from codegen.mapping.indexing import Digit, Digits, extents, indices, volume


class BlockLoop(NamedTuple):
    """A loop over the output blocks along a dim. A block is one tile for each core.

    Where the blocks do not fill the dim, the last one moves back to end with it. Some cores then
    repeat a tile, which takes no longer than idling and needs no padding.
    """

    dim: str
    role: Role
    starts: tuple[int, ...]


@dataclass(frozen=True)
class Tiling:
    sizes: dict[str, int]  # a role that has no dim gets a phantom one, of size 1
    outer: dict[Role, Digits]  # a tile's instructions
    inner: dict[Role, Digits]  # one instruction's elements
    rows: Digits
    columns: Digits
    k_steps: Digits
    block_loops: tuple[BlockLoop, ...]
    origin: Tile  # of the lowest, leftmost core

    def tile(self, role: Role) -> Digits:
        return self.outer[role] + self.inner[role]

    @cached_property
    def tile_extents(self) -> dict[str, int]:
        return extents(digit for role in ROLES for digit in self.tile(role))

    def tiles_along(self, dim: str) -> int:
        return -(-self.sizes[dim] // self.tile_extents[dim])

    def is_padded(self, dim: str) -> bool:
        return self.sizes[dim] % self.tile_extents[dim] != 0

    @property
    def tile_k(self) -> int:
        return volume(self.tile("K"))

    @cached_property
    def steps(self) -> int:
        """The k tiles in a block. A pointwise stage has one step, with no operands."""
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
        """Each core, column by column, with where its tile lies in a block."""
        places = product(range(volume(self.columns)), range(volume(self.rows)))
        return {
            Tile(self.origin.col + col, self.origin.row + row): index
            for (col, row), index in zip(places, indices(self.columns + self.rows), strict=True)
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

"""Cutting short the tiles of an output that pass its end, on their way from L2 to DRAM."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import dropwhile
from math import prod

from codegen.mapping.delivery import inside
from codegen.mapping.indexing import Digit, Digits, Index, extents
from codegen.mapping.plan import OUTPUTS, Local, Part, Plan, Stream


class Clipping:
    """Which blocks end beyond the outputs, for the cores of some streams."""

    def __init__(self, plan: Plan, streams: Sequence[Stream]) -> None:
        self.tiling = tiling = plan.tiling
        backings = (local.backing for local in plan.fifos[OUTPUTS] if local.backing and streams)
        self.ends = {backing.name: extents(backing.layout.digits) for backing in backings}
        places = [tiling.cores[core] for stream in streams for core in stream.cores]
        # For each dim along which one of these cores passes an end, where that block starts.
        self.dims = {
            dim: starts[-1]
            for dim, starts in tiling.block_loops
            for ends in self.ends.values()
            for place in places
            if starts[-1] + place.get(dim, 0) + tiling.tile_extents[dim] > ends.get(dim, 2**63)
        }

    @property
    def period(self) -> int:
        """Gives the blocks after which the same ones are cut short again."""
        loops = (loop for loop in self.tiling.block_loops if len(loop.starts) > 1)
        inner = dropwhile(lambda loop: loop.dim not in self.dims, loops)
        return prod(len(loop.starts) for loop in inner)

    def phase(self, block: int) -> tuple[tuple[str, int], ...]:
        """Gives the dims along which a block is the last, each with where it starts."""
        if not self.dims:
            return ()
        starts = self.tiling.blocks[block % self.tiling.block_count]
        return tuple((dim, last) for dim, last in self.dims.items() if starts[dim] == last)

    def corner(self, block: int) -> Index:
        return dict(self.phase(block))

    def inside(self, local: Local, part: Part, corner: Index) -> Digits | None:
        """Gives the part of a core's tile that lies in its output, or None if all of it does."""
        if not corner or not local.backing:
            return None
        place, ends = self.tiling.cores[part.cores[0]], self.ends[local.backing.name]
        tile = {dim: self.tiling.tile_extents[dim] for dim in local.dims}
        start = {dim: corner[dim] + place.get(dim, 0) for dim in tile if dim in corner}
        if all(start[dim] + tile[dim] <= ends.get(dim, 1) for dim in start):
            return None
        return inside(local.backing.layout, tile, start) or (Digit(next(iter(start)), 1),)

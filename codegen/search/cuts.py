"""Cuts: the ways to tile a stage and deal it to cores, as a table for NumPy to judge at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product
from math import prod

import numpy as np
from numpy.typing import NDArray

from codegen.graph.model import Role
from codegen.mapping.depths import l1_capacity
from codegen.mapping.plan import OUTPUT_LANE
from codegen.search.demands import Floats, Integers, Moved, matmul_cycles, moved_tensors
from codegen.search.draft import Draft
from codegen.search.space import Space

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Cuts:
    """Its counts are exact where each role has one dim, and otherwise never too high."""

    space: Space
    moved: Sequence[Moved]
    table: Integers  # its rows are m, n, k, rows, cols, and whether both axes split N

    @classmethod
    def of_tiles(cls, space: Space) -> Cuts:
        """Every tile, on all the cores."""
        grid = np.meshgrid(*space.sides.values(), space.rows[-1], space.cols[-1], 0, indexing="ij")
        return cls(space, moved_tensors(space), np.stack(grid).reshape(len(grid), -1))

    def on_arrays(self, rows: Sequence[int], cols: Sequence[int]) -> Cuts:
        """Each tile on each array, unless the next smaller array would do the same."""
        splits = sorted({flow.dataflow == "split_n" for flow in self.space.flows})
        rungs = product(pairwise((0, *rows)), pairwise((0, *cols)), splits)
        arrays = np.array([(*of_rows, *of_cols, split) for of_rows, of_cols, split in rungs])
        tiles = np.repeat(self.table[:3], len(arrays), axis=1)
        fewer_rows, row, fewer_cols, col, split = np.tile(arrays.T, len(self))
        cuts = replace(self, table=np.vstack([tiles, row, col, split]))
        lower = replace(self, table=np.vstack([tiles, np.maximum(fewer_rows, 1), col, split]))
        narrower = replace(self, table=np.vstack([tiles, row, np.maximum(fewer_cols, 1), split]))
        needs_rows = (fewer_rows == 0) | (cuts.blocks < lower.blocks)
        # A column without work still lends its channels to a row.
        needs_cols = (fewer_cols < row) | (cuts.blocks < narrower.blocks)
        splits_rows = (split == 0) | (row > 1) | (len(splits) == 1)
        return cuts.where(needs_rows & needs_cols & splits_rows)

    def __len__(self) -> int:
        return int(self.table.shape[1])

    def where(self, kept: Mask | Integers) -> Cuts:
        return replace(self, table=self.table[:, kept])

    def fitting_l1(self) -> Cuts:
        return self.where(self.l1_room >= 0)

    def choice(self, index: int) -> Draft:
        m, n, k, rows, cols, split = self.table[:, index].tolist()
        choice = replace(self.space.choice(m, n, k), rows=rows, cols=cols)
        return replace(choice, dataflow="split_n") if split else choice

    @property
    def sides(self) -> dict[Role, Integers]:
        return {"M": self.table[0], "N": self.table[1], "K": self.table[2]}

    @property
    def cols(self) -> Integers:
        return np.asarray(self.table[4])

    @property
    def is_split(self) -> Mask:
        return np.asarray(self.table[5] == 1)

    @cached_property
    def tiles(self) -> dict[Role, Integers]:
        return {role: -(-self.space.sizes[role] // side) for role, side in self.sides.items()}

    @cached_property
    def rounds(self) -> dict[Role, Integers]:
        """The blocks along M and along N. A pointwise stage counts them all along M."""
        rows, cols, along_m, along_n = self.table[3], self.cols, self.tiles["M"], self.tiles["N"]
        if self.space.on_chip:
            rows, cols = cols, rows
        elif not self.space.group.products:
            return {"M": -(-along_m * along_n // (rows * cols)), "N": np.ones_like(rows)}
        else:
            rows, cols = (
                np.where(self.is_split, 1, rows),
                np.where(self.is_split, rows * cols, cols),
            )
        return {"M": -(-along_m // rows), "N": -(-along_n // cols)}

    @cached_property
    def blocks(self) -> Integers:
        return self.rounds["M"] * self.rounds["N"] * self.space.sizes["Batch"]

    def tile_bytes(self, moved: Moved) -> Floats:
        elements = prod((self.sides[role] for role in moved.roles), start=np.ones(len(self)))
        return np.asarray(elements * (moved.tensor.dtype.bits / 8))

    def lane_bytes(self, lane: int | None) -> Floats:
        """Of one core's tiles."""
        tiles = (self.tile_bytes(each) for each in self.moved if each.lane == lane)
        return sum(tiles, np.zeros(len(self)))

    def is_padded(self, moved: Moved) -> Mask:
        rests = (self.space.sizes[role] % self.sides[role] for role in moved.roles)
        return sum(rests, np.zeros(len(self))) > 0

    @cached_property
    def matmul_cycles(self) -> Floats:
        """Of one k step, without entering the kernels."""
        products, sides = self.space.group.products, self.sides.values()
        cycles = (matmul_cycles(self.space, each, *sides) for each in products)
        return sum(cycles, np.zeros(len(self)))

    @cached_property
    def l1_room(self) -> Floats:
        """The bytes that a core has left, at most, before any buffer is doubled by choice."""
        space, depths = self.space, self.space.given.buffers
        need = sum(self.tile_bytes(e) * depths.get(e.tensor.name, 1) for e in self.moved)
        free = [each.tensor.dtype for each in self.moved if each.lane == OUTPUT_LANE]
        for stored in (each.stored for each in space.group.products):
            if stored in free:  # it may accumulate in an output's buffer
                free.remove(stored)
            else:
                need = need + self.sides["M"] * self.sides["N"] * (stored.bits / 8)
        device = space.graph.device
        return np.asarray(l1_capacity(device) - device.core.stack_bytes - need)

"""The limits of AMD's compiler for Ryzen AI, where they are tighter than the hardware's.

They are those of mlir-aie at commit 3ca0193. The generator keeps within them, and the verifier
reports what breaks one.
"""

from __future__ import annotations

from typing import NamedTuple

from aiesim.device.model import Device, DmaSpec, Tile
from aiesim.dtypes import DType
from aiesim.program.fabric import TokenRoute

# A host task writes its iteration as a fourth dimension, even on a mem tile, which has four.
HOST_TASK_DIMENSIONS = 3
# The dialect's message says 1,023, but its check refuses 513. It counts elements, not words.
LARGEST_STATIC_SIZE = 512
# What AMD's own matrix multiplication examples ask for.
MATMUL_STACK_BYTES = 3328
SELECTS_PER_ARBITER = 4
ARBITERS = 6
# The packet id that AMD's compiler gives the control port of a tile, by row.
_CONTROLLER_IDS = (15, 26, 27, 29, 30, 31)


class PatternLimits(NamedTuple):
    """How many dimensions a strided descriptor may have, and how long each may be."""

    dimensions: int
    largest_size: int | None = None

    def longest_run(self, dtype: DType) -> int | None:
        """Gives the most neighbouring elements in a dimension. The text counts nibbles by twos."""
        return self.largest_size and self.largest_size * max(1, 8 // dtype.bits)


def is_ryzen(device: Device) -> bool:
    """Tells whether a device's programs go through AMD's compiler for Ryzen AI."""
    return device.mlir_name.startswith("npu")


def pattern_limits(device: Device, dma: DmaSpec, *, from_host: bool) -> PatternLimits:
    """Gives the limits for a descriptor that the host writes, or that a configuration holds."""
    if not is_ryzen(device):
        return PatternLimits(dma.dimensions)
    if from_host:
        return PatternLimits(min(dma.dimensions, HOST_TASK_DIMENSIONS))
    return PatternLimits(dma.dimensions, LARGEST_STATIC_SIZE)


def token_route(tile: Tile) -> TokenRoute:
    """Makes the route that takes a tile's tokens down its own column."""
    known = tile.row < len(_CONTROLLER_IDS)
    return TokenRoute(tile, Tile(tile.col, 0), _CONTROLLER_IDS[tile.row] if known else tile.row)

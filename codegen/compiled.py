"""What the generator returns: the Program, and what a check needs to know of its schedule."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from aiesim.device.model import Tile
from aiesim.dtypes import DType
from aiesim.program.model import Program
from codegen.workload.model import Reduce


@dataclass(frozen=True)
class Reduction:
    """The numerics of one contraction, as `aiesim.program.kernels.Matmul` defines them."""

    accumulator: DType  # f32, i32 or i64
    stored: DType  # the type that the sum is narrowed to after each k tile, and is then read as
    bfp16: bool
    tile_k: int
    # The order of summation, as digits (dims, size, step), outermost first. The row-major index
    # into `dims` is the sum of digit * step over their digits; one beyond their size is padding,
    # and adds 0. A summed dim of size 1 may be missing.
    order: tuple[tuple[tuple[str, ...], int, int], ...]


@dataclass(frozen=True)
class Compiled:
    program: Program
    # By the tensor whose value holds the contraction, and the contraction as written there.
    reductions: dict[tuple[str, Reduce], Reduction]
    # From an output's name and an element's index to its tile's (m, n) index and its core.
    locate: Callable[[str, tuple[int, ...]], tuple[tuple[int, int], Tile]]

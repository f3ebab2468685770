"""What the generator returns: the Program, and what a check needs to know of its schedule."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from aiesim.arrays import Array
from aiesim.device.model import Tile
from aiesim.dtypes import DType
from aiesim.program.model import Program
from codegen.mapping.plan import Plan
from codegen.workload.model import Reduce, Tensor

if TYPE_CHECKING:
    from aiesim.cores.datapath import Datapath


@dataclass(frozen=True)
class Reduction:
    """The numerics of one product that runs on a matrix instruction."""

    accumulator: DType  # f32, i32 or i64
    stored: DType  # the type that the sum is narrowed to after each k tile, and is then read as
    bfp16: bool = False
    tile_k: int = 1
    # The order of summation, as digits (dims, size, step), outermost first. The row-major index
    # into `dims` is the sum of digit * step over their digits; one beyond their size is padding,
    # and adds 0. A summed dim of size 1 may be missing. With no digits, a wide sum may be taken in
    # any order, and the check is looser.
    order: tuple[tuple[tuple[str, ...], int, int], ...] = ()
    parts: int = 1  # equal pieces of that order, which cores sum apart and join in any order
    # For each operand, whether it is rounded before the scale of its rows, such as a norm's, which
    # is then applied to the sum.
    scaled_late: tuple[bool, bool] = (False, False)


@dataclass(frozen=True)
class StageResult:
    """A tensor that a stage leaves in memory, in the dims of the workload as it was written."""

    tensor: Tensor
    stage: int
    read: Callable[[Datapath], Array]  # once that stage has ended
    part_of: str | None = None  # if the generator named it, the tensor in whose value it stands


@dataclass(frozen=True)
class Compiled:
    program: Program
    # By the tensor whose value holds the product, and the product as written there. A sum that
    # is missing is taken in its working type, in any order.
    reductions: dict[tuple[str, Reduce], Reduction]
    # From an output's name and an element's index to its tile's (m, n) index and its core.
    locate: Callable[[str, tuple[int, ...]], tuple[tuple[int, int], Tile]]
    plans: Sequence[Plan]
    results: tuple[StageResult, ...] = ()
    # If any stage streams to the next, this gives the same stages joined through DRAM.
    without_streaming: Callable[[], Compiled] | None = None

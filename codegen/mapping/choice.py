"""The Choice: how one stage is laid on the array, dim by dim."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

Dims = tuple[str, ...]


class ArrayAxis(NamedTuple):
    """The rows or the columns of cores, and the dims whose tiles lie along them.

    The dims share the cores so that the fewest rounds remain. A core that saves none stays idle.
    """

    cores: int
    dims: Dims


@dataclass(frozen=True)
class Choice:
    """A stage's schedule, with nothing left open but the L1 depths that it does not name."""

    block: tuple[tuple[str, int], ...]  # one core's extent along each of the stage's dims
    rows: ArrayAxis
    cols: ArrayAxis
    order: Dims  # of the loops over blocks, outermost first: every dim that is not K
    l2_steps: int = 1  # the k tiles that are fetched into L2 at a time
    l2_depth: int = 2
    resident: frozenset[int] = frozenset()  # the sides whose operands stay in L2 with all of K
    buffers: tuple[tuple[str, int], ...] = ()  # L1 depth by tensor
    on_chip: frozenset[str] = frozenset()  # the intermediates that stay in the mem tiles
    streams: bool = False  # whether the result goes straight to the next stage, on other columns
    strips: bool = True  # whether the temporaries that it reads and writes may lie in strips

    @cached_property
    def extents(self) -> dict[str, int]:
        return dict(self.block)

    def elements(self, dims: Dims) -> int:
        """Tells how many elements a tile has along some dims together."""
        return prod(self.extents[dim] for dim in dims)

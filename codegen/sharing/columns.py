"""Narrow configurations side by side, each on columns of its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from aiesim.program.fabric import Buffer, Lock
from aiesim.program.kernels import AnyKernel
from aiesim.program.model import Program, Stage
from codegen.lowering.renaming import renamed
from codegen.lowering.rings import placed
from codegen.sharing.variants import add_kernels

_PLACED_PARTS = "buffers", "locks", "flows", "tasks", "cores", "token_routes", "cascades"


class Placed(NamedTuple):
    """A program, and for each of its stages how many columns further east it now lies."""

    program: Program
    shifts: list[int]


class Shift(NamedTuple):
    """What became of a configuration's names and columns."""

    names: dict[str, str]
    columns: int


def columns_of(stage: Stage) -> range:
    """Gives the columns from the first to the last that a configuration touches."""
    tiles = [tile for flow in stage.flows for link in flow.links for tile in link]
    tiles += [tile for route in stage.token_routes for link in route.links for tile in link]
    tiles += [core.tile for core in stage.cores] + [buffer.tile for buffer in stage.buffers]
    return range(min(tiles).col, max(tiles).col + 1)


def side_by_side(stages: Sequence[Stage]) -> tuple[Stage, list[Shift]]:
    """Makes one configuration of several, with the first in the westernmost columns."""
    kernels: dict[str, AnyKernel] = {}
    moved, shifts, free = [], [], 0
    for stage in stages:
        columns = free - columns_of(stage).start
        free += len(columns_of(stage))
        names = {}
        parts: list[Buffer | Lock] = [*stage.buffers, *stage.locks]
        for part in parts:
            stem = part.name.removesuffix(placed("", part.tile))
            names[part.name] = placed(stem, part.tile._replace(col=part.tile.col + columns))
        shifts.append(Shift(names, columns))
        names = names | add_kernels(kernels, stage.kernels)
        moved.append({key: renamed(getattr(stage, key), names, columns) for key in _PLACED_PARTS})
    joined: dict[str, Any] = {key: sum((each[key] for each in moved), ()) for key in _PLACED_PARTS}
    return replace(stages[0], kernels=tuple(kernels.values()), **joined), shifts

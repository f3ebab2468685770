"""Which tile an element of an output belongs to, and which core computes it."""

from __future__ import annotations

from collections.abc import Sequence

from aiesim.device.model import Tile
from codegen.graph.model import Role
from codegen.mapping.plan import Plan


def locate(
    plans: Sequence[Plan], shifts: Sequence[int], name: str, index: tuple[int, ...]
) -> tuple[tuple[int, int], Tile]:
    """`shifts` says how many columns east of its plan each stage came to lie."""
    stages = zip(plans, shifts, strict=True)
    plan, shift = next((p, s) for p, s in stages if name in p.group.results(None))
    graph, tiling = plan.graph, plan.tiling
    written = dict(zip(graph.written.tensors[name].dims, index, strict=True))
    corner = {}
    for dim in graph.workload.tensors[name].dims:
        position = 0
        for part in graph.merged[dim]:
            position = position * graph.written.sizes[part] + written[part]
        corner[dim] = position - position % tiling.tile_extents[dim]

    def tile_number(role: Role) -> int:
        number = 0
        for dim in plan.group.roles[role]:
            number = number * tiling.tiles_along(dim) + corner[dim] // tiling.tile_extents[dim]
        return number

    def computes(core: Tile) -> bool:
        own = tiling.cores[core]
        return all(corner.get(e.dim, 0) - own.get(e.dim, 0) in e.starts for e in tiling.block_loops)

    finishing = (core for core in tiling.cores if core not in tiling.cascades)
    col, row = next(filter(computes, finishing))
    return (tile_number("M"), tile_number("N")), Tile(col + shift, row)

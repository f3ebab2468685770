"""The pass that tiles a stage over the array and over K."""

from __future__ import annotations

from dataclasses import replace
from math import prod

from aiesim.device.model import Device, Tile
from aiesim.errors import CapacityError
from codegen.graph.model import Graph, Group, Role
from codegen.graph.roles import memory_order
from codegen.mapping.choice import Choice, Dims
from codegen.mapping.indexing import (
    Digit,
    Digits,
    extents,
    factor_out,
    innermost_counts,
    volume,
)
from codegen.mapping.plan import Plan
from codegen.mapping.tiling import BlockLoop, Tiling, spread

MOST_BLOCKS = 1_000_000
MOST_K_TILES = 100_000


def tile(graph: Graph, group: Group, choice: Choice) -> Plan:
    """Cut every dim into blocks, cores, instructions and elements.

    m = 1024, tile 64, 2 rows, r = 4    ->    8 blocks x 2 rows x 16 instructions x 4 elements
    """
    roles, sizes, block = stage_dims(group), dim_sizes(graph, group), choice.extents
    outer: dict[Role, Digits] = {}
    inner: dict[Role, Digits] = {}
    for role, dims in roles.items():
        box = tuple(Digit(dim, block[dim]) for dim in dims)
        outer[role], inner[role] = factor_out(box, instruction_sizes(group).get(role, 1))
    inner["Batch"] = ()
    tiles = {dim: Digit(dim, -(-sizes[dim] // block[dim]), block[dim]) for dim in sizes}
    rows, columns = _deal(tiles, group, choice)
    k_steps = tuple(tiles[dim] for dim in roles["K"])
    _check_size(
        group, volume(tiles[dim] for dim in choice.order) // volume(rows + columns), k_steps
    )
    role_of = {dim: role for role, dims in roles.items() for dim in dims}
    reach = {**block, **extents(rows + columns)}
    loops = tuple(_block_loop(tiles[dim], role_of[dim], reach[dim]) for dim in choice.order)
    origin = Tile(first_column(graph.device, volume(columns)), graph.device.first_core_row)
    tiling = Tiling(sizes, outer, inner, rows, columns, k_steps, loops, origin)
    fetched = max(count for count in innermost_counts(k_steps) if count <= choice.l2_steps)
    return Plan(graph, group, replace(choice, l2_steps=fetched), tiling)


def stage_dims(group: Group) -> dict[Role, Dims]:
    """Each role's dims, with a phantom one of size 1 where an instruction needs the role."""
    return {role: dims or _phantom(role, group) for role, dims in group.roles.items()}


def dim_sizes(graph: Graph, group: Group) -> dict[str, int]:
    sizes = graph.workload.sizes
    return {dim: sizes.get(dim, 1) for dims in stage_dims(group).values() for dim in dims}


def instruction_sizes(group: Group) -> dict[Role, int]:
    r, s, t = group.products[0].instruction.shape if group.products else (1, 1, 1)
    return {"M": r, "K": s, "N": t}


def role_sizes(graph: Graph, group: Group) -> dict[Role, int]:
    sizes = graph.workload.sizes
    return {role: prod(sizes[dim] for dim in dims) for role, dims in group.roles.items()}


def first_column(device: Device, columns: int) -> int:
    """An array starts at the first shim DMA, if it fits there."""
    return min(device.shim_dma_columns[0], device.columns - columns)


def _check_size(group: Group, blocks: int, k_steps: Digits) -> None:
    for count, limit, what in (
        (blocks, MOST_BLOCKS, "output blocks"),
        (volume(k_steps), MOST_K_TILES, "k tiles"),
    ):
        if count > limit:
            raise CapacityError(
                f"{group.name} would have {count:,} {what}, and the limit is {limit:,}; use "
                "larger tiles or a smaller problem",
                "host code",
            )


def _phantom(role: Role, group: Group) -> tuple[str, ...]:
    """An instruction has rows and columns even where the tensors do not: they repeat one."""
    return (f"(no {role})",) if group.products and role != "Batch" else ()


def word_extents(graph: Graph, group: Group) -> dict[str, int]:
    """What a tile's extent along a dim should be a multiple of, for DMAs to move whole words."""
    operands = (None, *(name for _, name in group.operands))
    read = (graph.workload.tensors[name] for each in operands for name in group.reads(each))
    words: dict[str, int] = {}
    for tensor in (*read, *group.outputs):
        for dim in memory_order(tensor)[-1:]:
            if graph.workload.sizes[dim] % tensor.dtype.per_word == 0:
                words[dim] = max(words.get(dim, 1), tensor.dtype.per_word)
    return words


def _deal(tiles: dict[str, Digit], group: Group, choice: Choice) -> tuple[Digits, Digits]:
    """The digits that run along the rows, and along the columns."""
    roles, rows, cols = stage_dims(group), choice.rows, choice.cols
    for dim in (dim for dim in rows.dims + cols.dims if dim in roles["Batch"] + roles["K"]):
        problem = f"{group.name} cannot spread {dim}; spread a dim that one operand alone has"
        raise CapacityError(problem, "spread")
    if choice.on_chip and not ({*rows.dims} <= {*roles["N"]} and {*cols.dims} <= {*roles["M"]}):
        problem = "a tensor stays on the chip only with M along the columns and N along the rows"
        raise CapacityError(problem, "on-chip layout")
    # No lock orders two cores' writes to a mem tile, so a result that stays repeats no tile.
    columns = spread([tiles[dim] for dim in cols.dims], cols.cores, exact=bool(choice.on_chip))
    stays = group.name in choice.on_chip
    return spread([tiles[dim] for dim in rows.dims], rows.cores, columns, stays), columns


def _block_loop(tiles: Digit, role: Role, block_extent: int) -> BlockLoop:
    last = tiles.reach - block_extent
    return BlockLoop(tiles.dim, role, (*range(0, last, block_extent), last))

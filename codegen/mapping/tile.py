"""The pass that tiles a stage over the array and over K."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from math import prod

from aiesim.device.model import Device, Tile
from aiesim.errors import CapacityError
from codegen.graph.model import Graph, Group, Role
from codegen.graph.roles import memory_order
from codegen.mapping.indexing import (
    Digit,
    Digits,
    extents,
    factor_out,
    innermost_counts,
    round_up,
    volume,
)
from codegen.mapping.plan import Choice, Plan
from codegen.mapping.tiling import BlockLoop, Tiling, shape_tile, spread
from codegen.mistakes import ScheduleError

MOST_BLOCKS = 1_000_000
MOST_K_TILES = 100_000


def tile(graph: Graph, group: Group, choice: Choice) -> Plan:
    """Cut every dim into blocks, cores, instructions and elements.

    m = 1024, tile 64, 2 rows, r = 4    ->    8 blocks x 2 rows x 16 instructions x 4 elements
    """
    _check(graph, group, choice)
    roles = {role: dims or _phantom(role, group) for role, dims in group.roles.items()}
    sizes = {dim: graph.workload.sizes.get(dim, 1) for dims in roles.values() for dim in dims}
    words = _word_extents(graph, group)
    # Batch goes one at a time, unless it is innermost and a word holds several.
    outer: dict[Role, Digits] = {"Batch": tuple(Digit(d, words.get(d, 1)) for d in roles["Batch"])}
    inner: dict[Role, Digits] = {"Batch": ()}
    for role, total in choice.tile.items():
        own = {dim: sizes[dim] for dim in roles[role]}
        box = shape_tile(total, own, words) if own else ()
        outer[role], inner[role] = factor_out(box, instruction_sizes(group)[role])
    reach = extents(digit for role in roles for digit in outer[role] + inner[role])
    tiles = {
        role: tuple(Digit(dim, -(-sizes[dim] // reach[dim]), reach[dim]) for dim in dims)
        for role, dims in roles.items()
    }
    rows, columns = _deal(tiles, group, choice)
    _check_size(group, tiles, volume(rows + columns))
    loops = tuple(
        _block_loop(digit, role, extents((*rows, *columns)).get(digit.dim, digit.step))
        for role in ("Batch", *choice.block_roles)
        for digit in tiles[role]
    )
    origin = Tile(first_column(graph.device, volume(columns)), graph.device.first_core_row)
    tiling = Tiling(sizes, outer, inner, rows, columns, tiles["K"], loops, origin)
    fetched = max(n for n in innermost_counts(tiles["K"]) if n * choice.k <= choice.l2_k)
    return Plan(graph, group, replace(choice, l2_k=fetched * choice.k), tiling)


def instruction_sizes(group: Group) -> dict[Role, int]:
    r, s, t = group.products[0].instruction.shape if group.products else (1, 1, 1)
    return {"M": r, "K": s, "N": t}


def role_sizes(graph: Graph, group: Group) -> dict[Role, int]:
    sizes = graph.workload.sizes
    return {role: prod(sizes[dim] for dim in dims) for role, dims in group.roles.items()}


def first_column(device: Device, columns: int) -> int:
    """An array starts at the first shim DMA, if it fits there."""
    return min(device.shim_dma_columns[0], device.columns - columns)


def _check(graph: Graph, group: Group, choice: Choice) -> None:
    device, sizes = graph.device, instruction_sizes(group)

    def refuse(keys: tuple[str, ...], problem: str) -> ScheduleError:
        own: object = graph.schedule.stages.get(group.name)
        is_own = reduce(lambda part, key: getattr(part, key, None), keys, own)
        return ScheduleError(("stages", group.name, *keys) if is_own else keys, problem)

    if choice.rows > device.core_rows:
        problem = f"{choice.rows} is more than the {device.core_rows} rows of {device.name}"
        raise refuse(("cores", "rows"), problem)
    if choice.cols > device.columns:
        problem = f"{choice.cols} is more than the {device.columns} columns of {device.name}"
        raise refuse(("cores", "cols"), problem)
    for role, size in choice.tile.items():
        if size % (unit := sizes[role]):
            raise refuse(
                ("tile", role.lower()),
                f"{size} is not a multiple of {unit}: the instruction for {group.name} on "
                f"{device.name} is {sizes['M']}x{sizes['K']}x{sizes['N']} (m, k, n); "
                f"try {round_up(size, unit)}",
            )
    if choice.l2_k % choice.k:
        raise refuse(("l2_k",), f"{choice.l2_k} is not a multiple of tile.k, which is {choice.k}")


def _check_size(group: Group, tiles: dict[Role, Digits], cores: int) -> None:
    blocks = volume(tiles["Batch"] + tiles["M"] + tiles["N"]) // cores
    for count, limit, what in (
        (blocks, MOST_BLOCKS, "output blocks"),
        (volume(tiles["K"]), MOST_K_TILES, "k tiles"),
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


def _word_extents(graph: Graph, group: Group) -> dict[str, int]:
    """What a tile's extent along a dim should be a multiple of, for DMAs to move whole words."""
    operands = (None, *(name for _, name in group.operands))
    read = (graph.workload.tensors[name] for each in operands for name in group.reads(each))
    words: dict[str, int] = {}
    for tensor in (*read, *group.outputs):
        for dim in memory_order(tensor)[-1:]:
            if graph.workload.sizes[dim] % tensor.dtype.per_word == 0:
                words[dim] = max(words.get(dim, 1), tensor.dtype.per_word)
    return words


def _deal(tiles: dict[Role, Digits], group: Group, choice: Choice) -> tuple[Digits, Digits]:
    """The digits that run along the rows, and along the columns."""
    if choice.transposed:
        # No lock orders two cores' writes to a mem tile, so a result that stays repeats no tile.
        rows = spread(tiles["N"], choice.rows, exact=group.name in choice.on_chip)
        return rows, spread(tiles["M"], choice.cols, exact=True)
    if not group.products:
        along_columns = along_rows = tiles["M"] + tiles["N"]
    else:
        along_columns = tiles["N"]
        along_rows = tiles["N" if choice.dataflow == "split_n" else "M"]
    columns = spread(along_columns, choice.cols)
    return spread(along_rows, choice.rows, taken=columns), columns


def _block_loop(tiles: Digit, role: Role, block_extent: int) -> BlockLoop:
    last = tiles.reach - block_extent
    return BlockLoop(tiles.dim, role, (*range(0, last, block_extent), last))

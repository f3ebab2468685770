"""The pass that tiles a stage over the array and over K."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain
from math import lcm

from aiesim.device.model import Device, Tile
from aiesim.errors import CapacityError
from codegen.graph.model import Graph, Group, Role
from codegen.graph.roles import roles_in
from codegen.graph.words import slice_extents, undivided_dims, word_extents
from codegen.mapping.choice import Choice
from codegen.mapping.indexing import (
    Digit,
    Digits,
    divisors,
    extents,
    innermost_counts,
    round_up,
    volume,
)
from codegen.mapping.plan import Plan
from codegen.mapping.tiling import BlockLoop, Tiling, spread
from codegen.mapping.windows import taps

MOST_BLOCKS = 1_000_000
MOST_K_TILES = 100_000


def tile(graph: Graph, group: Group, choice: Choice) -> Plan:
    """Cut every dim into blocks, cores and tiles.

    m = 1024, tile 64, 2 rows    ->    8 blocks x 2 rows x 64 elements
    """
    block = {dim: round_up(choice.extents[dim], unit) for dim, unit in _units(graph, group).items()}
    block |= {e: _dividing(graph, group, e, block[e]) for e in taps(graph, group)}
    block |= whole_extents(graph, group)
    sizes = {dim: graph.workload.sizes[dim] for dim in block}
    tiles = {dim: Digit(dim, -(-sizes[dim] // block[dim]), block[dim]) for dim in sizes}
    rows, columns = _deal(tiles, graph, group, choice)
    shares = {digit.dim: digit.step // block[digit.dim] for digit in rows + columns}
    k_steps = tuple(Digit(e, shares.get(e, tiles[e].size), block[e]) for e in group.roles["K"])
    reach = {**block, **extents(rows + columns)}
    _check_size(group, [Digit(e, -(-tiles[e].reach // reach[e])) for e in choice.order], k_steps)
    loops = tuple(_block_loop(tiles[dim], reach[dim]) for dim in choice.order)
    origin = Tile(first_column(graph.device, volume(columns)), graph.device.first_core_row)
    tiling = Tiling(sizes, block, rows, columns, k_steps, loops, origin)
    fetchable = innermost_counts(k_steps)
    settled = replace(
        choice,
        block=tuple((dim, block[dim]) for dim in choice.extents),
        l2_steps=max(count for count in fetchable if count <= choice.l2_steps),
    )
    return Plan(graph, group, settled, tiling)


def dim_sizes(graph: Graph, group: Group) -> dict[str, int]:
    return {dim: graph.workload.sizes[dim] for dims in group.roles.values() for dim in dims}


def whole_extents(graph: Graph, group: Group) -> dict[str, int]:
    """Gives the extent of each dim that a tile holds entirely, in words and instructions."""
    if not group.whole:
        return {}
    units = word_extents(graph, group)
    for product in group.all_products:
        roles = roles_in(graph, group, product)
        for role, size in product.shape.items():
            for dim in roles[role] if len(roles[role]) == 1 else ():
                units[dim] = lcm(units.get(dim, 1), size)
    # A subscript would follow a longer tile out of its buffer.
    shuffled = (axis.subscript.dims for e in group.tile_slices for axis in graph.slices[e].axes)
    units |= dict.fromkeys(chain(undivided_dims(graph, group), taps(graph, group), *shuffled), 1)
    return {dim: round_up(graph.workload.sizes[dim], units.get(dim, 1)) for dim in group.whole}


def instruction_sizes(group: Group) -> dict[Role, int]:
    return group.products[0].shape if group.products else {"M": 1, "K": 1, "N": 1}


def first_column(device: Device, columns: int) -> int:
    """Gives an array starts at the first shim DMA, if it fits there."""
    return min(device.shim_dma_columns[0], device.columns - columns)


def _units(graph: Graph, group: Group) -> dict[str, int]:
    """Gives the unit of each extent. The host can repack split words, but not for a slice."""
    units = slice_extents(graph, group) if graph.slices else {}
    return {dim: units.get(dim, 1) for dim in dim_sizes(graph, group)}


def _dividing(graph: Graph, group: Group, dim: str, most: int) -> int:
    """Gives the longest extent that divides a dim into whole words, or else all of it."""
    size, unit = graph.workload.sizes[dim], _units(graph, group)[dim]
    return max((e for e in divisors(size) if e <= most and e % unit == 0), default=size)


def _check_size(group: Group, blocks: list[Digit], k_steps: Digits) -> None:
    for count, limit, what in (
        (volume(blocks), MOST_BLOCKS, "output blocks"),
        (volume(k_steps), MOST_K_TILES, "k tiles"),
    ):
        if count > limit:
            raise CapacityError(
                f"{group.name} would have {count:,} {what}, and the limit is {limit:,}; use "
                "larger tiles or a smaller problem",
                "host code",
            )


def _deal(
    tiles: dict[str, Digit], graph: Graph, group: Group, choice: Choice
) -> tuple[Digits, Digits]:
    """Gives the digits that run along the rows, and along the columns."""
    roles, rows, cols = group.roles, choice.rows, choice.cols
    if choice.on_chip and not ({*rows.dims} <= {*roles["N"]} and {*cols.dims} <= {*roles["M"]}):
        problem = "a tensor stays on the chip only with M along the columns and N along the rows"
        raise CapacityError(problem, "on-chip layout")
    # No lock orders two cores' writes to a mem tile, so a result that stays repeats no tile.
    columns = spread([tiles[dim] for dim in cols.dims], cols.cores, exact=bool(choice.on_chip))
    stays = group.name in choice.on_chip
    lines = spread([tiles[dim] for dim in rows.dims], rows.cores, columns, stays), columns
    cascading = [line for line in lines if any(digit.dim in roles["K"] for digit in line)]
    if cascading:
        _check_cascade(graph, group, len(cascading))
    return _with_k_innermost(lines[0], tiles, group), _with_k_innermost(lines[1], tiles, group)


def _with_k_innermost(line: Digits, tiles: dict[str, Digit], group: Group) -> Digits:
    """Cores that share a sum are neighbours, and each takes one run of the k tiles."""
    summed = [digit for digit in line if digit.dim in group.roles["K"]]
    runs = (e._replace(step=-(-tiles[e.dim].size // e.size) * e.step) for e in summed)
    return (*(digit for digit in line if digit not in summed), *runs)


def _check_cascade(graph: Graph, group: Group, axes: int) -> None:
    reasons = {
        "a core's cascade runs one way; spread it along the rows or the columns": axes > 1,
        "`accumulate: output` rounds after every k tile in turn": (
            bool(group.products) and graph.schedule.accumulate == "output"
        ),
        f"the cascade of {graph.device.name} winds along its rows, which is not modelled": (
            graph.device.binary_locks
        ),
    }
    for reason in filter(reasons.get, reasons):
        summed = ", ".join(group.roles["K"])
        raise CapacityError(f"{group.name} cannot spread {summed}: {reason}", "spread")


def _block_loop(tiles: Digit, block_extent: int) -> BlockLoop:
    last = tiles.reach - block_extent
    return BlockLoop(tiles.dim, (*range(0, last, block_extent), last))

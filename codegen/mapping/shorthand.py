"""The keys that speak of a matmul's roles, as shorthand for those that speak of dims.

`tile` stands for `block`, `loop_order` for `order`, and `dataflow` for `spread` together with the
operands that stay in L2.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from math import prod

from codegen.graph.model import LEFT, RIGHT, SIDES, Graph, Group, Role
from codegen.graph.words import word_extents
from codegen.mapping.choice import Choice, Dims
from codegen.mapping.indexing import divisors, round_up
from codegen.mapping.tile import dim_sizes
from codegen.schedule import Dataflow, LoopOrder, Mapping, TileSizes

RESIDENT_SIDES: dict[Dataflow, frozenset[int]] = {
    "output_stationary": frozenset(),
    "split_n": frozenset(),
    "a_resident": frozenset([LEFT]),
    "b_resident": frozenset([RIGHT]),
    "resident": frozenset(SIDES),
}


def block_of(graph: Graph, group: Group, tile: TileSizes) -> dict[str, int]:
    """Gives the extents that a tile gives to the dims of the roles that it names."""
    dims, sizes = group.roles, dim_sizes(graph, group)
    totals: dict[Role, int | None] = {"M": tile.m, "N": tile.n, "K": tile.k}
    if tile.m and tile.n and not (dims["M"] or dims["K"]):
        is_merged = prod(sizes[dim] for dim in dims["N"]) % (tile.m * tile.n) == 0
        totals["N"] = tile.m * tile.n if is_merged else tile.n  # the rows were merged into one
    words = word_extents(graph, group)
    block: dict[str, int] = {}
    for role, total in totals.items():
        if total and dims[role]:
            block |= shape(total, {dim: sizes[dim] for dim in dims[role]}, words)
    return block


def spread_of(group: Group, dataflow: Dataflow, on_chip: bool) -> tuple[Dims, Dims]:
    """Gives the dims along the rows, and along the columns."""
    dims = group.roles
    if on_chip:  # a mem tile holds whole rows of the result
        return dims["N"], dims["M"]
    if not group.products:
        return dims["M"] + dims["N"], dims["M"] + dims["N"]
    return dims["N" if dataflow == "split_n" else "M"], dims["N"]


def order_of(group: Group, loop_order: LoopOrder) -> Dims:
    dims = group.roles
    return dims["Batch"] + (dims["M"] + dims["N"] if loop_order == "mn" else dims["N"] + dims["M"])


def nearest(group: Group, choice: Choice) -> tuple[TileSizes, Dataflow, LoopOrder]:
    """Gives the shorthand that says the most of a choice."""
    dims = group.roles
    k = choice.elements(dims["K"]) if dims["K"] else None
    tile = TileSizes(choice.elements(dims["M"]), choice.elements(dims["N"]), k)
    dataflow = next(name for name, sides in RESIDENT_SIDES.items() if sides == choice.resident)
    splits_n = bool(group.products) and choice.rows.dims == choice.cols.dims == dims["N"]
    if splits_n and not choice.resident:
        dataflow = "split_n"
    is_nm = choice.order == order_of(group, "nm") != order_of(group, "mn")
    return tile, dataflow, "nm" if is_nm else "mn"


def stock(given: Mapping) -> Mapping:
    """Gives a schedule with the dataflow of AMD's own matmul, wherever it names no other."""
    dataflow = given.dataflow or "output_stationary"
    loop_order = given.loop_order or ("nm" if dataflow == "b_resident" else "mn")
    return replace(given, dataflow=dataflow, loop_order=loop_order, l2_depth=given.l2_depth or 2)


def shape(total: int, sizes: dict[str, int], words: dict[str, int]) -> dict[str, int]:
    """Give each dim of a role its extent, so that a tile has `total` elements.

    The least padding wins; then holding whole words along the dims in `words`; then long rows.
    """
    dims = [*sizes]

    @cache
    def best(count: int, elements: int) -> tuple[int, int, tuple[int, ...]]:
        """Ranks the first `count` dims by padded size, then split words, then extents."""
        if not count:
            return 1, 0, ()
        dim, options = dims[count - 1], []
        for extent in divisors(elements) if count > 1 else [elements]:
            padded, split, outer = best(count - 1, elements // extent)
            padded *= round_up(sizes[dim], extent)
            options.append((padded, split + (extent % words.get(dim, 1) != 0), (-extent, *outer)))
        return min(options)

    extents = reversed(best(len(dims), total)[2])
    return {dim: -extent for dim, extent in zip(dims, extents, strict=True)}

"""How tiles get between a tensor's backing store and a core: by DMAs alone, or with the host."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from aiesim.dtypes import DType
from aiesim.errors import CapacityError
from codegen.mapping.indexing import (
    Digit,
    Digits,
    Index,
    Layout,
    MisalignedError,
    cut,
    extents,
    moves_whole_words,
    only,
    round_up,
    volume,
)
from codegen.mapping.orders import (
    filler,
    instruction_loops,
    tile_by_tile,
    tile_loops,
    walk_order,
    wanted_order,
)
from codegen.mapping.plan import FILLER, Backing, Plan, Use
from codegen.mapping.windows import Addressing, addressings, skewed, with_windows


class Delivery(NamedTuple):
    order: Digits  # of the tile in the core
    wanted: Digits  # the order in which the core's loops take it
    backing: Backing
    addressing: Addressing
    origin: Backing | None = None  # where the host copies `backing` from, or to


def deliver(plan: Plan, use: Use, backing: Backing, copy: str, is_output: bool) -> Delivery:
    """DMAs do the packing. What they cannot take from where it lies, the host first copies.

    The copy gets the name `copy`. An input's edge tiles read on past its end, and an output's
    are cut short.
    """
    if use.tensor in plan.graph.slices:
        return _of_slice(plan, use, backing, copy)
    wanted, tiled = wanted_order(plan, use), tile_by_tile(plan, use)
    if backing.layout == tiled:
        return Delivery(wanted, wanted, backing, Addressing(tiled))
    tensor = plan.graph.workload.tensors[use.tensor]
    addressing = Addressing(backing.layout.covering(plan.tiling.reach))
    passes_end = addressing.layout != backing.layout
    # Past its end a mem tile holds other buffers, and a strided result has gaps that nobody wrote.
    has_no_room = backing.l2_address is not None or (
        tensor.strides and tensor.value and not is_output
    )
    is_regular = backing.form != "tiles" and 0 not in (tensor.strides or ())
    if is_regular and _can_pack(plan) and not (passes_end and has_no_room):
        order = _deliverable(plan, use, wanted, addressing)
        if order is not None and not (
            is_output and passes_end and _clips_words(plan, use, backing)
        ):
            return Delivery(order, wanted, backing, addressing)
        has_rows = not is_output and len(tensor.dims) > 1 and backing.form == "dense"
        if has_rows and not has_no_room and (delivery := _of_skewed_rows(plan, use, backing)):
            return delivery
    packed = Backing(copy, use.tensor, tiled, "tiles")
    return Delivery(wanted, wanted, packed, Addressing(tiled), backing)


def inside(backing: Layout, tile: Index, corner: Index) -> Digits:
    """Gives the part of a tile that lies in its tensor, in the order that it has there."""
    ends = extents(backing.digits)
    box = (Digit(dim, min(e, ends[dim] - corner.get(dim, 0))) for dim, e in tile.items())
    return backing.order_within(tuple(box))


def with_whole_rows(digits: Digits, dtype: DType) -> Layout:
    """Lays digits out densely, but with each row filled up to a whole word."""
    rows = (digit._replace(size=round_up(digit.size, dtype.per_word)) for digit in digits[-1:])
    return Layout.dense((*digits[:-1], *rows))


def _can_pack(plan: Plan) -> bool:
    return plan.device.mem_rows > 0 and not filler(plan.device, DType.I32, 1)


def _of_skewed_rows(plan: Plan, use: Use, backing: Backing) -> Delivery | None:
    """Rows that split words come from the word before them, if a kernel can allow for that."""
    wanted, dtype = wanted_order(plan, use), plan.graph.workload.tensors[use.tensor].dtype
    rows = skewed(backing.layout, dtype, plan.tiling)
    if not rows or not rows.skews:
        return None
    if not _can_walk(plan, wanted, tuple(Digit(e.dim, 2, e.size) for e, _ in rows.skews)):
        return None
    order = rows.layout.order_within(with_windows(wanted, rows.windows))
    return Delivery(order, wanted, backing, rows) if _deliverable(plan, use, order, rows) else None


def _of_slice(plan: Plan, use: Use, backing: Backing, copy: str) -> Delivery:
    sliced, tensor = plan.graph.slices[use.tensor], plan.graph.workload.tensors[use.tensor]
    walked = only(walk_order(plan, use.operand), tensor.dims)
    for source in _sources(plan, backing, copy) if _can_pack(plan) else ():
        for addressing in addressings(sliced, source.layout, tensor.dtype, plan.tiling):
            wanted = with_windows(walked, addressing.windows)
            if (order := _deliverable(plan, use, wanted, addressing)) is not None:
                origin = None if source is backing else backing
                return Delivery(order, wanted, source, addressing, origin)
    raise CapacityError(
        f"the DMAs of {plan.device.name} cannot follow the subscripts of {sliced.source}: that "
        "takes mem tiles, and shims that address any 32-bit word; use npu1, npu2 or ve2802",
        "subscripts",
    )


def _sources(plan: Plan, backing: Backing, copy: str) -> Iterator[Backing]:
    """Yields the tensor as it lies, and then a copy of it whose rows are whole words."""
    source = plan.graph.workload.tensors[backing.tensor]
    if not (source.strides and (source.value or 0 in source.strides)):
        yield backing
    digits = tuple(Digit(dim, plan.graph.workload.sizes[dim]) for dim in source.dims)
    layout = with_whole_rows(digits, source.dtype)
    yield replace(backing, name=copy, layout=layout)


def _deliverable(plan: Plan, use: Use, wanted: Digits, addressing: Addressing) -> Digits | None:
    """Gives the order nearest to `wanted` that DMAs can make, if there is one."""
    layout, dtype = addressing.layout, plan.graph.workload.tensors[use.tensor].dtype
    if only(wanted, [FILLER]) or addressing.offset % dtype.per_word:
        return None
    try:
        if any(stride % dtype.per_word for _, stride in layout.walk(tile_loops(plan, use.tensor))):
            return None
        if moves_whole_words(layout.walk(wanted), dtype):
            return wanted
        # A kernel subscripts a window with one stride, so a window is never split.
        nearest = () if addressing.windows else [_with_words_whole(wanted, layout, dtype)]
        orders = (*nearest, layout.order_within(wanted))
        movable = (e for e in orders if moves_whole_words(layout.walk(e), dtype))
        return next((e for e in movable if _can_walk(plan, wanted, e)), None)
    except MisalignedError:
        return None


def _can_walk(plan: Plan, wanted: Digits, other: Digits) -> bool:
    """Tells whether one loop can walk a tile that is cut otherwise, and the packed buffers too."""
    loops = (instruction_loops(plan, product).values() for product in plan.group.all_products)
    packed = (digit for roles in loops for outer, inner in roles for digit in outer + inner)
    try:
        cut((*wanted, *packed), other)
    except MisalignedError:
        return False
    return True


def _clips_words(plan: Plan, use: Use, backing: Backing) -> bool:
    """Tells whether cutting an edge tile short would split a word, in L2 or in DRAM."""
    tensor, tiling = plan.graph.workload.tensors[use.tensor], plan.tiling
    tile = {dim: tiling.tile_extents[dim] for dim in tensor.dims}
    last = {dim: tiling.reach[dim] - extent for dim, extent in tile.items()}
    corners = [{}, last, *({dim: start} for dim, start in last.items())]
    try:
        whole = backing.layout.covering(tiling.reach).order_within(tiling.tile(tensor.dims))
        layouts = Layout.dense(whole), backing.layout
        parts = (inside(backing.layout, tile, corner) for corner in corners)
        return not all(moves_whole_words(e.walk(p), tensor.dtype) for p in parts for e in layouts)
    except MisalignedError:
        return True


def _with_words_whole(order: Digits, backing: Layout, dtype: DType) -> Digits:
    """Move innermost the digits that share a word in memory. The core shuffles them back."""
    dim = backing.order_within(order)[-1].dim if volume(order) > 1 else ""
    lowest = min((d.size for d in only(order, [dim]) if d.step == 1 < d.size), default=1)
    reach = lowest if lowest % dtype.per_word == 0 else dtype.per_word
    if extents(order).get(dim, 1) % reach:
        return order
    pieces = cut(order, [Digit(dim, 2, reach)])
    in_word = [digit for digit in pieces if digit.dim == dim and digit.step < reach]
    others = (digit for digit in pieces if digit not in in_word)
    return (*others, *sorted(in_word, key=lambda digit: -digit.step))

"""The pass that gives every tile its layout in a core, and a way to get there."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from math import gcd, lcm

from aiesim.device.model import Device
from aiesim.dtypes import DType
from codegen.graph.model import LEFT, RIGHT, ROLES, Operand, Product, fresh_name
from codegen.mapping.indexing import (
    Digit,
    Digits,
    Layout,
    MisalignedError,
    cut,
    extents,
    moves_whole_words,
    only,
    volume,
)
from codegen.mapping.plan import FILLER, INPUT_LANES, OUTPUTS, Bundle, Home, Local, Plan, Use


def pack(plan: Plan, homes: Mapping[str, Home]) -> Plan:
    """Lay each tile out in the order in which the core walks it.

    A[64, 64], instruction 4x8x4    ->    A_local[8, 16, 4, 8], that is [k/s, m/r, r, s]

    DMAs do the packing. What they cannot take from a tensor's home, the host first copies out.
    """
    packer = _Packer(plan, homes)
    for operand in plan.group.operands:
        packer.add_operand(operand)
    for tensor in plan.group.outputs:
        packer.add_moved(Use(tensor.name), OUTPUTS)
    for product in plan.group.products:
        packer.add_sum(product)
    for name in plan.group.reads(None):
        packer.add_moved(Use(name), packer.bundle_for(name))
    return replace(plan, locals=tuple(packer.locals))


def packed_order(plan: Plan, side: int | None) -> Digits:
    """The order in which the instruction takes an operand or, for None, leaves its sums."""
    outer, inner = plan.tiling.outer, plan.tiling.inner
    if side is None:
        return outer["Batch"] + outer["N"] + outer["M"] + inner["M"] + inner["N"]
    if side == LEFT:
        return outer["Batch"] + outer["K"] + outer["M"] + inner["M"] + inner["K"]
    transposed = plan.group.products[0].instruction.b_transposed
    block = inner["N"] + inner["K"] if transposed else inner["K"] + inner["N"]
    return outer["Batch"] + outer["N"] + outer["K"] + block


def walk_order(plan: Plan, operand: Operand | None) -> Digits:
    """The order in which a core walks the tensors behind an operand, or those of the epilogue."""
    side, name = operand or (None, None)
    if name in plan.group.loop_orders:
        return tuple(Digit(d, plan.tiling.tile_extents[d]) for d in plan.group.loop_orders[name])
    result = plan.graph.workload.tensors[name or plan.group.name]
    return only(packed_order(plan, side), result.dims)


def filler(device: Device, dtype: DType, elements: int) -> Digits:
    """The digit, if any, that makes a tile a multiple of what every DMA can address."""
    specs = (device.core_tile, device.mem_tile, device.shim_tile)
    bits = 8 * lcm(*(spec.dma.address_alignment_bytes for spec in specs if spec))
    copies = bits // gcd(bits, elements * dtype.bits)
    return (Digit(FILLER, copies),) if copies > 1 else ()


def tile_by_tile(plan: Plan, use: Use) -> Layout:
    """The layout in which packed tiles follow each other, ready for a linear transfer."""
    return Layout.dense(_tiles(plan, use.tensor) + _wanted_order(plan, use))


def _tiles(plan: Plan, name: str) -> Digits:
    tiling = plan.tiling
    loops = (*(loop.dim for loop in tiling.block_loops), *(digit.dim for digit in tiling.k_steps))
    tiles = (Digit(dim, tiling.tiles_along(dim), tiling.tile_extents[dim]) for dim in loops)
    return only(tiles, plan.graph.workload.tensors[name].dims)


def _wanted_order(plan: Plan, use: Use) -> Digits:
    tensor = plan.graph.workload.tensors[use.tensor]
    order = only(walk_order(plan, use.operand), tensor.dims)
    return filler(plan.device, tensor.dtype, volume(order)) + order


class _Packer:
    def __init__(self, plan: Plan, homes: Mapping[str, Home]) -> None:
        self.plan = plan
        self.homes = homes
        self.tensors = plan.graph.workload.tensors
        self.locals: list[Local] = []

    def add_operand(self, operand: Operand) -> None:
        side, name = operand
        for source in self.plan.group.reads(name):
            self.add_moved(Use(source, operand), Bundle(side, "step"))
        if name in self.plan.group.computed:
            tensor = self.tensors[name]
            order = only(packed_order(self.plan, side), tensor.dims)
            self.locals.append(self._local(name, Use(name, operand), tensor.dtype, order))

    def add_sum(self, product: Product) -> None:
        """A sum accumulates in an output's own buffer, if one has its type and layout."""
        layout = Layout.dense(packed_order(self.plan, None))
        for at, local in enumerate(self.locals):
            is_free_output = local.bundle == OUTPUTS and local.sums is None
            if is_free_output and (local.dtype, local.layout) == (product.stored, layout):
                self.locals[at] = replace(local, sums=product)
                return
        own = self._local(f"{product.origin[0]}_sum", None, product.stored, layout.digits)
        self.locals.append(replace(own, sums=product))

    def add_moved(self, use: Use, bundle: Bundle) -> None:
        tensor, origin = self.tensors[use.tensor], self.homes[use.tensor]
        wanted, tiled = _wanted_order(self.plan, use), tile_by_tile(self.plan, use)
        is_ready = origin.layout == tiled
        order = wanted if is_ready else self._deliverable(wanted, origin, tensor.dtype)
        local = self._local(use.tensor, use, tensor.dtype, order or wanted)
        if order is not None:
            local = replace(local, home=origin, shuffled=order != wanted)
        else:
            name = fresh_name(f"{local.name}_tiles_{self.plan.group.name}", self.tensors)
            local = replace(local, home=Home(name, use.tensor, tiled, "tiles"), origin=origin)
        self.locals.append(replace(local, bundle=bundle))

    def bundle_for(self, name: str) -> Bundle:
        """An epilogue input follows the operand that goes to the same cores as it does."""
        plan = self.plan
        if not plan.group.products:
            return Bundle(min(INPUT_LANES, key=self._bytes_in), "private")
        dealt = only(plan.tiling.rows + plan.tiling.columns, self.tensors[name].dims)
        varies = {digit.dim for digit in dealt}
        if varies <= {*plan.group.roles["N"]}:
            return Bundle(RIGHT, "shared")
        left_is_on_chip = plan.group.products[0].lhs.name in plan.choice.on_chip
        if varies <= {*plan.group.roles["M"]} and not left_is_on_chip:
            return Bundle(LEFT, "shared")
        return Bundle(RIGHT, "private")

    def _bytes_in(self, lane: int) -> int:
        return sum(e.nbytes for e in self.locals if e.bundle and e.bundle.lane == lane)

    def _local(self, stem: str, use: Use | None, dtype: DType, order: Digits) -> Local:
        """Its shape starts with a 1 for each role: this core's share of the tiles along it."""
        dims = self.tensors[use.tensor].dims if use else tuple(extents(order))
        roles = sum(bool(only(self.plan.tiling.tile(role), dims)) for role in ROLES[1:])
        shape = (1,) * roles + tuple(digit.size for digit in order)
        others = (name for name in self.tensors if not (use and name == use.tensor))
        name = fresh_name(stem, (*others, *(local.name for local in self.locals)))
        return Local(name, use, dtype, dims, Layout.dense(order), shape or (1,))

    def _deliverable(self, wanted: Digits, home: Home, dtype: DType) -> Digits | None:
        """The order nearest to `wanted` that DMAs can make from a home, if there is one."""
        device, tiles = self.plan.device, _tiles(self.plan, home.tensor)
        held = extents(home.layout.digits)
        needs_padding = any(digit.reach > held.get(digit.dim, 1) for digit in tiles)
        can_pack = device.mem_rows > 0 and not filler(device, DType.I32, 1)
        if not can_pack or home.form == "tiles" or needs_padding:
            return None
        repeats_elements = 0 in (self.tensors[home.tensor].strides or ())
        if repeats_elements or only(wanted, [FILLER]):
            return None
        try:
            if any(stride % dtype.per_word for _, stride in home.layout.walk(tiles)):
                return None
            if moves_whole_words(home.layout.walk(wanted), dtype):
                return wanted
            nearest = _with_words_whole(wanted, home.layout, dtype)
            return nearest if moves_whole_words(home.layout.walk(nearest), dtype) else None
        except MisalignedError:
            return None


def _with_words_whole(order: Digits, home: Layout, dtype: DType) -> Digits:
    """Move innermost the digits that share a word in memory. The core shuffles them back."""
    dim = home.order_within(order)[-1].dim if volume(order) > 1 else ""
    lowest = min((d.size for d in only(order, [dim]) if d.step == 1 < d.size), default=1)
    reach = lowest if lowest % dtype.per_word == 0 else dtype.per_word
    pieces = cut(order, [Digit(dim, 2, reach)])
    in_word = [digit for digit in pieces if digit.dim == dim and digit.step < reach]
    others = (digit for digit in pieces if digit not in in_word)
    return (*others, *sorted(in_word, key=lambda digit: -digit.step))

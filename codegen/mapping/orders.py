"""The orders in which a core's instructions and loops take the elements of a tile."""

from __future__ import annotations

from math import gcd, lcm

from aiesim.device.model import Device
from aiesim.dtypes import DType
from codegen.graph.model import LEFT, Operand, Product, Role
from codegen.graph.roles import roles_in
from codegen.mapping.indexing import Digit, Digits, Layout, factor_out, only, volume
from codegen.mapping.plan import FILLER, Plan, Use


def instruction_loops(plan: Plan, product: Product) -> dict[Role, tuple[Digits, Digits]]:
    """Gives, for each role, the digits that count a tile's instructions, and those inside one."""
    roles = roles_in(plan.graph, plan.group, product)
    sizes = product.shape
    loops = {role: factor_out(plan.tiling.tile(roles[role]), size) for role, size in sizes.items()}
    return {"Batch": (plan.tiling.tile(roles["Batch"]), ()), **loops}


def packed_order(plan: Plan, product: Product, side: int | None) -> Digits:
    """Gives the order in which the instruction takes an operand or, for None, leaves its sums."""
    (batch, _), (m, r), (k, s), (n, t) = instruction_loops(plan, product).values()
    if side is None:
        return batch + n + m + r + t
    if side == LEFT:
        return batch + k + m + r + s
    return batch + n + k + (t + s if product.instruction.b_transposed else s + t)


def walk_order(plan: Plan, operand: Operand | None) -> Digits:
    """Gives the order in which a core walks the tensors of an operand, or of the epilogue."""
    group, (side, name) = plan.group, operand or (None, None)
    if name in group.loop_orders:
        order = plan.tiling.tile(group.loop_orders[name])
    else:
        product = group.product_of(operand) if operand else group.products[0]
        assert product is not None
        dims = plan.graph.workload.tensors[name or group.name].dims
        order = only(packed_order(plan, product, side), dims)
    walked = {digit.dim for digit in order}
    return order + plan.tiling.tile([dim for dim in group.whole if dim not in walked])


def wanted_order(plan: Plan, use: Use) -> Digits:
    """Gives the layout in which a core would like the tile of a tensor."""
    tensor = plan.graph.workload.tensors[use.tensor]
    order = only(walk_order(plan, use.operand), tensor.dims)
    return filler(plan.device, tensor.dtype, volume(order)) + order


def filler(device: Device, dtype: DType, elements: int) -> Digits:
    """Gives the digit, if any, that makes a tile a multiple of what every DMA can address."""
    specs = (device.core_tile, device.mem_tile, device.shim_tile)
    bits = 8 * lcm(*(spec.dma.address_alignment_bytes for spec in specs if spec))
    copies = bits // gcd(bits, elements * dtype.bits)
    return (Digit(FILLER, copies),) if copies > 1 else ()


def tile_loops(plan: Plan, name: str) -> Digits:
    """Gives the digits that go from tile to tile of a tensor."""
    tiling = plan.tiling
    loops = (*(loop.dim for loop in tiling.block_loops), *(digit.dim for digit in tiling.k_steps))
    tiles = (Digit(dim, tiling.tiles_along(dim), tiling.tile_extents[dim]) for dim in loops)
    return only(tiles, plan.graph.workload.tensors[name].dims)


def tile_by_tile(plan: Plan, use: Use) -> Layout:
    """Gives the layout in which packed tiles follow each other, ready for a linear transfer."""
    return Layout.dense(tile_loops(plan, use.tensor) + wanted_order(plan, use))

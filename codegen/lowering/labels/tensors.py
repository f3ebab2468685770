"""The report's allocations, and each tensor's widths."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import Literal

from aiesim.program.labels import Allocation, TensorLabel
from codegen.graph.model import Role
from codegen.mapping.indexing import extents, only, run_length, volume
from codegen.mapping.plan import FILLER, OUTPUTS, Fifo, Local, Plan

_SHAPE_ORDER: tuple[Role, ...] = ("M", "K", "N")


def allocations(plan: Plan) -> Iterator[Allocation]:
    """Yields one core's buffers in L1, then the whole array's in L2."""
    for e in plan.locals:
        yield Allocation(f"{e.name}_local", "L1", e.shape, e.dtype, e.nbytes, e.depth)
    for local in plan.locals:
        if local.backing and local.is_on_chip:
            yield _in_l2(local, (volume(plan.tiling.columns), local.backing.layout.span), depth=1)
        elif local.fifo and plan.is_staged(local.fifo.port):
            shape = _staged_shape(plan, local, local.fifo)
            yield _in_l2(local, shape, plan.l2_depth(local.fifo))


def _in_l2(local: Local, shape: tuple[int, ...], depth: int) -> Allocation:
    nbytes = local.dtype.bytes_of(prod(shape))
    return Allocation(f"{local.name}_shared", "L2", shape or (1,), local.dtype, nbytes, depth)


def _staged_shape(plan: Plan, local: Local, fifo: Fifo) -> tuple[int, ...]:
    """Across the mem tiles: how many tiles along each role, then a tile."""
    tiling = plan.tiling
    held = only(tiling.rows + tiling.columns + plan.fetched(fifo), local.dims)
    roles = (role for role in _SHAPE_ORDER if {*plan.group.roles[role]} & {*local.dims})
    counts = [volume(only(held, plan.group.roles[role])) for role in roles]
    batches = volume(only(held, plan.group.roles["Batch"]))
    tile = extents(local.layout.digits) if local.in_backing.windows else {}
    sides = tile.values() if tile else (tiling.tile_extents[dim] for dim in local.dims)
    return (*[batches] * (batches > 1), *counts, *sides)


def tensor_label(plan: Plan, local: Local) -> TensorLabel:
    assert local.use and local.backing and local.fifo
    operand = local.use.operand
    role: Literal["operand", "operand input", "epilogue input", "output"]
    if operand:
        role = "operand" if operand.name == local.use.tensor else "operand input"
    else:
        role = "output" if local.fifo == OUTPUTS else "epilogue input"
    # One step of a loop is a whole vector of its narrowest tensor. Wider ones take several.
    together = (e for e in plan.locals if e.use and e.use.operand == operand)
    step = max(_vector_width(plan, each) for each in together)
    width = _vector_width(plan, local)
    order = plan.l2_layout(local) if plan.is_staged(local.fifo.port) else local.layout
    return TensorLabel(
        role,
        vector_width=width,
        unroll=max(1, min(step, _elements(local)) // width),
        k_width=local.dtype.per_word if operand else None,
        dma_run_bytes=local.dtype.bytes_of(run_length(local.in_backing.layout.walk(order.digits))),
        home="L2" if local.is_on_chip else "L3",
        packed=local.backing.form != "dense",
    )


def _elements(local: Local) -> int:
    return volume(digit for digit in local.layout.digits if digit.dim != FILLER)


def _vector_width(plan: Plan, local: Local) -> int:
    return min(plan.device.core.vector_bits // local.dtype.bits, _elements(local))

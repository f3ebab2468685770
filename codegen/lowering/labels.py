"""What a stage tells the report about itself."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import Any, Literal

from aiesim.device.model import Tile
from aiesim.program.labels import Allocation, LoopLabel, StageLabels, TensorLabel
from codegen.graph.model import Role
from codegen.graph.roles import written_roles
from codegen.mapping.indexing import is_contiguous, only, run_length, volume
from codegen.mapping.pack import walk_order
from codegen.mapping.plan import OUTPUTS, Local, Plan
from codegen.mapping.tile import first_column, role_sizes

_SHAPE_ORDER: tuple[Role, ...] = ("M", "K", "N")


def stage_labels(plan: Plan, period: int) -> StageLabels:
    return StageLabels(
        macs=len(plan.group.products) * prod(role_sizes(plan.graph, plan.group).values()),
        roles={**written_roles(plan.graph.written)},
        schedule=schedule_keys(plan),
        tensors={local.name: _tensor(plan, local) for local in plan.locals if local.home},
        allocations=(*map(_in_l1, plan.locals), *_in_l2(plan)),
        loops=tuple(_loops(plan)),
        conversions=tuple(conversions(plan)),
        idle_cores=tuple(_idle_cores(plan)),
        notes=tuple(_notes(plan, period)),
    )


def schedule_keys(plan: Plan) -> dict[str, Any]:
    """The schedule that gives this stage again."""
    choice = plan.choice
    return {
        "cores": {"rows": choice.rows, "cols": choice.cols},
        "tile": {"m": choice.m, "n": choice.n, "k": choice.k},
        "buffers": {local.home.tensor: local.depth for local in plan.locals if local.home},
        "l2_k": choice.l2_k,
        "l2_depth": choice.l2_depth,
        "dataflow": choice.dataflow,
        "loop_order": choice.loop_order,
    }


def conversions(plan: Plan) -> Iterator[str]:
    """The layout conversions that no DMA can do."""
    for local in plan.locals:
        if local.shuffled:
            yield f"a core shuffles {local.name}: a DMA cannot split the words that it lies in"
        if local.origin and not is_padding(plan, local):
            yield f"the host repacks {local.name}"
        is_anchored = local.sums or (local.use and local.use.operand and not local.home)
        if is_anchored:
            loop = local.use.operand if local.use else None
            walked = local.layout.walk(walk_order(plan, loop))
            has_own_order = (loop and loop[1]) in plan.group.loop_orders
            if has_own_order and not is_contiguous(walked):
                yield f"a core converts {local.name} between the packed order and row-major"


def is_padding(plan: Plan, local: Local) -> bool:
    return any(map(plan.tiling.is_padded, local.dims))


def _in_l1(local: Local) -> Allocation:
    name = f"{local.name}_local"
    return Allocation(name, "L1", local.shape, local.dtype, local.nbytes, local.depth)


def _in_l2(plan: Plan) -> Iterator[Allocation]:
    """Across the mem tiles: how many tiles along each role, then a tile."""
    tiling = plan.tiling
    for local in plan.locals:
        if not (local.home and local.bundle and plan.device.mem_rows):
            continue
        dims, depth = local.dims, 1
        if plan.is_staged(local.bundle.lane):
            held = only(tiling.rows + tiling.columns + plan.fetched(local.bundle), dims)
            roles = [role for role in _SHAPE_ORDER if only(tiling.tile(role), dims)]
            counts = [volume(only(held, plan.group.roles[role])) for role in roles]
            in_memory = plan.graph.workload.tensors[local.home.tensor].dims
            shape = (*counts, *(tiling.tile_extents[dim] for dim in in_memory))
            depth = plan.l2_depth(local.bundle)
        else:
            shape = (volume(tiling.columns), local.home.layout.span)
        nbytes = local.dtype.bytes_of(prod(shape))
        yield Allocation(f"{local.name}_shared", "L2", shape or (1,), local.dtype, nbytes, depth)


def _tensor(plan: Plan, local: Local) -> TensorLabel:
    assert local.use and local.home and local.bundle
    operand = local.use.operand
    role: Literal["operand", "operand input", "epilogue input", "output"]
    if operand:
        role = "operand" if operand[1] == local.use.tensor else "operand input"
    else:
        role = "output" if local.bundle == OUTPUTS else "epilogue input"
    # One step of a loop is a whole vector of its narrowest tensor. Wider ones take several.
    together = (e for e in plan.locals if e.use and e.use.operand == operand)
    step = max(_vector_width(plan, each) for each in together)
    width = _vector_width(plan, local)
    order = plan.l2_layout(local) if plan.is_staged(local.bundle.lane) else local.layout
    return TensorLabel(
        role,
        vector_width=width,
        unroll=max(1, min(step, _elements(local)) // width),
        k_width=local.dtype.per_word if operand else None,
        dma_run_bytes=local.dtype.bytes_of(run_length(local.home.layout.walk(order.digits))),
        home="L3" if local.home.l2_address is None else "L2",
        packed=local.home.form != "dense",
    )


def _elements(local: Local) -> int:
    return volume(only(local.layout.digits, local.dims))


def _vector_width(plan: Plan, local: Local) -> int:
    return min(plan.device.core.vector_bits // local.dtype.bits, _elements(local))


def _loops(plan: Plan) -> Iterator[LoopLabel]:
    tiling = plan.tiling
    moved = [local for local in plan.locals if local.home and local.bundle]

    def levels(in_l2: bool, in_l1: bool) -> dict[str, str]:
        return {local.name: level(local, in_l2, in_l1) for local in moved}

    def level(local: Local, in_l2: bool, in_l1: bool) -> str:
        assert local.home
        if in_l1:
            return "L1"
        is_in_l2 = local.home.l2_address is not None or (in_l2 and plan.device.mem_rows > 0)
        return "L2" if is_in_l2 else "L3"

    def stays(local: Local, role: str) -> bool:
        """Whether L2 holds all that a loop over blocks takes of a resident operand."""
        assert local.bundle
        reuse = plan.reuse(local.bundle.lane) if local.bundle.cadence == "step" else None
        is_inner = role == plan.choice.loop_order[1].upper()
        return reuse is not None and role != "Batch" and (is_inner or reuse.panels > 1)

    for loop in tiling.block_loops:
        held = {local.name: level(local, stays(local, loop.role), False) for local in moved}
        if loop.dim in plan.graph.workload.sizes:
            yield LoopLabel(loop.dim, len(loop.starts), "time", held)
    fetched = plan.choice.l2_k // plan.choice.k
    for rounds, is_inner in ((tiling.steps // fetched, False), (fetched, True)):
        held = {
            e.name: level(e, is_inner or stays(e, "MN"[plan.choice.loop_order == "mn"]), False)
            if e.bundle and e.bundle.cadence == "step"
            else level(e, True, False)
            for e in moved
        }
        if plan.group.products and (rounds > 1 or not is_inner):
            yield LoopLabel("*".join(plan.group.roles["K"]), rounds, "time", held)
    yield from (LoopLabel(d.dim, d.size, "rows", levels(True, False)) for d in tiling.rows)
    yield from (LoopLabel(d.dim, d.size, "columns", levels(True, False)) for d in tiling.columns)
    for dim, extent in tiling.tile_extents.items():
        if dim in plan.graph.workload.sizes and extent > 1:
            yield LoopLabel(dim, extent, "kernel", levels(True, True))


def _idle_cores(plan: Plan) -> Iterator[Tile]:
    asked, tiling = plan.graph.schedule.of_stage(plan.group.name).cores, plan.tiling
    rows, cols = asked.rows or volume(tiling.rows), asked.cols or volume(tiling.columns)
    first = first_column(plan.device, cols)
    cores = (Tile(first + c, tiling.origin.row + r) for c in range(cols) for r in range(rows))
    return (core for core in cores if core not in tiling.cores)


def _notes(plan: Plan, period: int) -> Iterator[str]:
    tiling, schedule = plan.tiling, plan.graph.schedule
    for dim, extent in tiling.tile_extents.items():
        if tiling.is_padded(dim) and dim in plan.graph.workload.sizes:
            padded = tiling.tiles_along(dim) * extent
            yield f"{dim} is padded from {tiling.sizes[dim]:,} to {padded:,}"
    dealt = tiling.rows + tiling.columns
    for loop in tiling.block_loops:
        done = len(loop.starts) * volume(only(dealt, [loop.dim]))
        if repeats := done - tiling.tiles_along(loop.dim):
            yield f"the last block along {loop.dim} is not full, so {repeats} of its tiles repeat"
    asked = schedule.of_stage(plan.group.name).l2_k
    if plan.group.products and asked not in (None, plan.choice.l2_k):
        yield f"l2_k is {plan.choice.l2_k}: {asked} does not divide K into whole fetches"
    for bundle, locals_ in plan.bundles.items():
        if plan.follows_operands(bundle):
            leader = plan.bundles[bundle._replace(cadence="step")][0].name
            names = ", ".join(local.name for local in locals_)
            yield f"the channel of {leader} also carries {names}, after every {period} k tiles"
    for local in plan.locals:
        if local.home and local.home.tensor in schedule.prepacked and not local.origin:
            yield f"{local.home.tensor} is stored pre-packed; packing it is not timed"
        if local.home and local.home.l2_address is not None and local.bundle == OUTPUTS:
            yield f"{local.name} stays in the mem tiles"

"""The decisions that a user should know of, in words."""

from __future__ import annotations

from collections.abc import Iterator

from codegen.mapping.indexing import is_contiguous, only, volume
from codegen.mapping.orders import walk_order
from codegen.mapping.plan import OUTPUTS, Local, Plan


def conversions(plan: Plan) -> Iterator[str]:
    """Yields the layout conversions that no DMA can do."""
    for local in plan.locals:
        if local.shuffled:
            yield f"a core shuffles {local.name}: a DMA cannot split the words that it lies in"
        if local.origin and not plan.is_padded(local):
            yield f"the host repacks {local.name}"
        if _is_walked_out_of_order(plan, local):
            yield f"a core converts {local.name} between the packed order and row-major"


def _is_walked_out_of_order(plan: Plan, local: Local) -> bool:
    """Tells whether a loop in an order of its own reads a sum, or writes an operand."""
    operand = local.use.operand if local.use else None
    is_operand = operand and local.use == (operand.name, operand) and not local.backing
    is_packed = local.sums in plan.group.products or is_operand
    if not is_packed or (operand.name if operand else None) not in plan.group.loop_orders:
        return False
    return not is_contiguous(local.layout.walk(walk_order(plan, operand)))


def notes(plan: Plan, period: int) -> Iterator[str]:
    yield from _wasted_work(plan)
    yield from _unmet_keys(plan)
    yield from _squeezed(plan)
    yield from _reductions(plan)
    every = f"{period} k tiles" if period > 1 else "k tile"
    for fifo, locals_ in plan.fifos.items():
        if plan.follows_operands(fifo):
            leader = plan.fifos[fifo._replace(arrival="step")][0].name
            names = ", ".join(local.name for local in locals_)
            yield f"the channel of {leader} also carries {names}, after every {every}"
    yield from dict.fromkeys(_backings(plan))


def _reductions(plan: Plan) -> Iterator[str]:
    tiling, whole = plan.tiling, plan.group.whole
    if whole:
        yield f"each tile holds all of {', '.join(whole)}"
    if tiling.k_cores:
        dims = ", ".join(digit.dim for digit in tiling.k_cores)
        yield f"{volume(tiling.k_cores)} cores share {dims}, and pass their sums on by the cascade"
    if plan.limit:
        steps = tiling.block_count * tiling.steps
        yield f"the mask hides {steps - plan.total_steps:,} of {steps:,} steps, which are skipped"


def _wasted_work(plan: Plan) -> Iterator[str]:
    tiling = plan.tiling
    for dim in filter(tiling.is_padded, tiling.sizes):
        yield f"{dim} is padded from {tiling.sizes[dim]:,} to {tiling.reach[dim]:,}"
    dealt = tiling.rows + tiling.columns
    for loop in tiling.block_loops:
        done = len(loop.starts) * volume(only(dealt, [loop.dim]))
        if repeats := done - tiling.tiles_along(loop.dim):
            yield f"the last block along {loop.dim} is not full, so {repeats} of its tiles repeat"


def _unmet_keys(plan: Plan) -> Iterator[str]:
    """Tells what a schedule asks for, and this stage has no use for or cannot have."""
    graph, asked = plan.graph, plan.graph.schedule.of_stage(plan.group.name)
    tile_k = plan.tiling.tile_k
    l2_k = tile_k * plan.choice.l2_steps
    for role, dims in plan.group.roles.items():
        side, extent = getattr(asked.tile, role.lower(), None), plan.choice.elements(dims)
        if asked.block and dims and side not in (None, extent):
            yield f"tile.{role.lower()} has no effect: block makes it {extent}"
    if not plan.device.mem_rows:
        needs_mem_tiles = {
            "dataflow": asked.dataflow not in (None, "output_stationary", "split_n"),
            "l2_k": asked.l2_k not in (None, tile_k),
            "l2_depth": asked.l2_depth not in (None, 2),
        }
        for key in filter(needs_mem_tiles.get, needs_mem_tiles):
            yield f"{key} has no effect: {plan.device.name} has no mem tiles"
    elif plan.group.products and asked.l2_k not in (None, l2_k):
        yield f"l2_k is {l2_k}: {asked.l2_k} does not divide K into whole fetches"
    defined = {tensor.name for tensor in graph.written.definitions}
    stored = {tensor.name for group in graph.groups for tensor in group.outputs}
    for name in asked.buffers:
        if name in defined - stored:
            yield f"buffers.{name} has no effect: {name} is fused, so no DMA moves it"


def _squeezed(plan: Plan) -> Iterator[str]:
    """Yields the buffers that the schedule leaves open, but with no room for a second copy."""
    asked = plan.graph.schedule.of_stage(plan.group.name)
    moved = [(local.backing.tensor, local) for local in plan.locals if local.backing and local.fifo]
    deep = [f"buffers.{name}" for name, _ in moved if asked.buffers.get(name, 1) > 1]
    if not (deep or asked.block or any(vars(asked.tile).values())):
        return
    cause = f"beside {', '.join(dict.fromkeys(deep))}" if deep else "with this tile"
    for name, local in moved:
        is_streamed = local.fifo and (local.fifo.arrival == "step" or local.fifo == OUTPUTS)
        if is_streamed and local.depth == 1 and name not in asked.buffers:
            yield f"{local.name} has one copy: a second does not fit {cause}"


def _backings(plan: Plan) -> Iterator[str]:
    for local in plan.locals:
        if local.is_on_chip and local.fifo == OUTPUTS:
            yield f"{local.name} stays in the mem tiles"
        backing = local.origin or local.backing
        if backing and backing.tensor in plan.graph.schedule.prepacked:
            if backing.form == "tiles":
                yield f"{backing.tensor} is stored pre-packed; packing it is not timed"
            else:
                yield f"{backing.tensor} is not pre-packed: its uses take it in different orders"

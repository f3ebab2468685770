"""The loop nest that the report shows, with the memory that serves each loop."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from math import prod

from aiesim.program.labels import LoopLabel
from codegen.mapping.plan import Fifo, Plan
from codegen.mapping.tiling import BlockLoop


def loop_nest(plan: Plan) -> Iterator[LoopLabel]:
    """Blocks, fetches along K, the k tiles of a fetch, rows, columns, and the kernel."""
    tiling = plan.tiling
    for at, loop in enumerate(tiling.block_loops):
        levels = _levels(plan, _resident_across(plan, tiling.block_loops[at:]))
        yield LoopLabel(loop.dim, len(loop.starts), "time", levels)
    all_in_l2 = _levels(plan, plan.fifos)
    if tiling.k_steps:
        k, fetched = "*".join(plan.group.roles["K"]), plan.choice.l2_steps
        held = [each for each in plan.fifos if each.arrival != "step" or plan.reuse(each.port)]
        yield LoopLabel(k, tiling.steps // fetched, "time", _levels(plan, held))
        if fetched > 1:
            yield LoopLabel(k, fetched, "time", all_in_l2)
    yield from (LoopLabel(digit.dim, digit.size, "rows", all_in_l2) for digit in tiling.rows)
    yield from (LoopLabel(digit.dim, digit.size, "columns", all_in_l2) for digit in tiling.columns)
    for dim, extent in tiling.tile_extents.items():
        if extent > 1:
            yield LoopLabel(dim, extent, "kernel", dict.fromkeys(all_in_l2, "L1"))


def _resident_across(plan: Plan, loops: Sequence[BlockLoop]) -> list[Fifo]:
    """Gives the operands of which L2 holds all that the innermost loops over blocks take."""
    blocks = prod(len(loop.starts) for loop in loops)
    reuses = {each: plan.reuse(each.port) for each in plan.fifos if each.arrival == "step"}
    return [fifo for fifo, reuse in reuses.items() if reuse and blocks <= prod(reuse)]


def _levels(plan: Plan, held: Collection[Fifo]) -> dict[str, str]:
    """A loop takes tiles from L2 if the mem tiles hold them throughout it, and else from DRAM."""
    in_l2 = held if plan.device.mem_rows else ()
    moved = (local for local in plan.locals if local.fifo)
    return {e.name: "L2" if e.is_on_chip or e.fifo in in_l2 else "L3" for e in moved}

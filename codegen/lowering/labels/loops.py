"""The loop nest that the report shows, with the memory that serves each loop."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from math import prod

from aiesim.program.labels import LoopLabel
from codegen.mapping.plan import Bundle, Plan
from codegen.mapping.tiling import BlockLoop


def loop_nest(plan: Plan) -> Iterator[LoopLabel]:
    """Blocks, fetches along K, the k tiles of a fetch, rows, columns, and the kernel."""
    tiling = plan.tiling
    for at, loop in enumerate(tiling.block_loops):
        levels = _levels(plan, _resident_across(plan, tiling.block_loops[at:]))
        yield LoopLabel(loop.dim, len(loop.starts), "time", levels)
    all_in_l2 = _levels(plan, plan.bundles)
    if tiling.k_steps:
        k, fetched = "*".join(plan.group.roles["K"]), plan.choice.l2_steps
        held = [each for each in plan.bundles if each.cadence != "step" or plan.reuse(each.lane)]
        yield LoopLabel(k, tiling.steps // fetched, "time", _levels(plan, held))
        if fetched > 1:
            yield LoopLabel(k, fetched, "time", all_in_l2)
    yield from (LoopLabel(digit.dim, digit.size, "rows", all_in_l2) for digit in tiling.rows)
    yield from (LoopLabel(digit.dim, digit.size, "columns", all_in_l2) for digit in tiling.columns)
    for dim, extent in tiling.tile_extents.items():
        if extent > 1:
            yield LoopLabel(dim, extent, "kernel", dict.fromkeys(all_in_l2, "L1"))


def _resident_across(plan: Plan, loops: Sequence[BlockLoop]) -> list[Bundle]:
    """The operands of which L2 holds all that the innermost loops over blocks take."""
    blocks = prod(len(loop.starts) for loop in loops)
    reuses = {each: plan.reuse(each.lane) for each in plan.bundles if each.cadence == "step"}
    return [bundle for bundle, reuse in reuses.items() if reuse and blocks <= prod(reuse)]


def _levels(plan: Plan, held: Collection[Bundle]) -> dict[str, str]:
    """L2 for the bundles that the mem tiles hold throughout a loop, and its home for the rest."""
    in_l2 = held if plan.device.mem_rows else ()
    moved = (local for local in plan.locals if local.bundle)
    return {e.name: "L2" if e.is_on_chip or e.bundle in in_l2 else "L3" for e in moved}

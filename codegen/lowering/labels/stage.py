"""A stage's labels, gathered."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from math import prod
from typing import Any

from aiesim.device.model import Tile
from aiesim.program.labels import StageLabels
from codegen.graph.model import Product, value_of
from codegen.graph.roles import roles_in, written_roles
from codegen.lowering.labels.loops import loop_nest
from codegen.lowering.labels.notes import conversions, notes
from codegen.lowering.labels.tensors import allocations, tensor_label
from codegen.mapping.indexing import volume
from codegen.mapping.plan import Plan
from codegen.mapping.settings import mapping_of
from codegen.mapping.tile import first_column
from codegen.workload.model import factors


def stage_labels(plan: Plan, period: int) -> StageLabels:
    return StageLabels(
        macs=sum(_macs(plan, product) for product in plan.group.all_products) or _vector_macs(plan),
        roles={**written_roles(plan.graph.written)},
        schedule=_schedule_keys(plan),
        tensors={local.name: tensor_label(plan, local) for local in plan.locals if local.backing},
        allocations=tuple(allocations(plan)),
        loops=tuple(loop_nest(plan)),
        conversions=tuple(conversions(plan)),
        idle_cores=tuple(_idle_cores(plan)),
        notes=tuple(notes(plan, period)),
    )


def _macs(plan: Plan, product: Product) -> int:
    """Gives the multiplies that a product asks for, less those of the steps that a mask hides."""
    roles, tiling = roles_in(plan.graph, plan.group, product), plan.tiling
    macs = plan.graph.volume(dim for dims in roles.values() for dim in dims)
    return macs * plan.total_steps // (tiling.block_count * tiling.steps)


def _vector_macs(plan: Plan) -> int:
    """Counts the multiplies of dot and depthwise products, which take no matrix instruction."""
    sums = (value_of(plan.group.computed[name]) for name in plan.group.running)
    return sum(map(bool, map(factors, sums))) * prod(plan.tiling.sizes.values())


def _schedule_keys(plan: Plan) -> dict[str, Any]:
    """Gives the schedule that gives this stage again."""
    mapping = mapping_of(plan.graph, plan.group, plan.choice)
    k, spread = plan.tiling.tile_k, vars(mapping.spread).items()
    by_dim = {
        "block": mapping.block,
        "spread": {axis: [*dims] for axis, dims in spread if dims is not None},
        "order": list(mapping.order or ()),
    }
    joints = {"on_chip": mapping.on_chip, "stream": mapping.stream, "strips": mapping.strips}
    return {
        "cores": asdict(mapping.cores),
        "tile": {**asdict(mapping.tile), "k": k},
        "buffers": {local.backing.tensor: local.depth for local in plan.locals if local.backing},
        "l2_k": k * plan.choice.l2_steps,
        "l2_depth": mapping.l2_depth,
        "dataflow": mapping.dataflow,
        "loop_order": mapping.loop_order,
        **{key: value for key, value in joints.items() if value is not None},
        **{key: value for key, value in by_dim.items() if value},
    }


def _idle_cores(plan: Plan) -> Iterator[Tile]:
    asked, tiling = plan.graph.schedule.of_stage(plan.group.name).cores, plan.tiling
    rows, cols = asked.rows or volume(tiling.rows), asked.cols or volume(tiling.columns)
    first = first_column(plan.device, cols)
    cores = (Tile(first + c, tiling.origin.row + r) for c in range(cols) for r in range(rows))
    return (core for core in cores if core not in tiling.cores)

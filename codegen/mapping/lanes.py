"""Sharing a core's two input channels among all the tensors that a stage reads."""

from __future__ import annotations

from dataclasses import replace

from codegen.graph.model import LEFT, RIGHT
from codegen.mapping.indexing import only
from codegen.mapping.plan import INPUT_LANES, Bundle, Local, Plan

# Inputs that no block changes get a channel to themselves, once they are this share of the rest.
_WORTH_KEEPING = 1 / 8


def assign_lanes(plan: Plan) -> Plan:
    """Give each input its bundle: an operand's own side, and the epilogue's inputs behind them."""
    inputs = [local for local in plan.locals if local.home and not local.bundle]
    stepped = [local for local in inputs if local.use and local.use.operand]
    if plan.group.roles["K"]:
        bundles = _operand_bundles(plan, stepped)
        leaders = {
            bundle: [local for local in stepped if bundles[local.name] == bundle]
            for bundle in bundles.values()
        }
        later = (local for local in inputs if local.name not in bundles)
        bundles |= {local.name: _epilogue_bundle(plan, local, leaders) for local in later}
    else:
        bundles = _pointwise_bundles(plan, inputs)
    placed = (replace(e, bundle=bundles[e.name]) if e.name in bundles else e for e in plan.locals)
    return replace(plan, locals=tuple(placed))


def _operand_bundles(plan: Plan, inputs: list[Local]) -> dict[str, Bundle]:
    roles = plan.group.roles

    def changes(local: Local) -> bool:
        return not {*roles["K"]}.isdisjoint(local.dims)

    if plan.group.tile_products:  # keys and values go to the same cores, and queries to others
        is_key = {e.name: changes(e) and {*roles["M"]}.isdisjoint(e.dims) for e in inputs}
        lanes = {name: RIGHT if key else LEFT for name, key in is_key.items()}
    elif plan.group.products:
        lanes = {e.name: e.use.operand.side for e in inputs if e.use and e.use.operand}
    else:
        lanes = _balanced(sorted(inputs, key=lambda local: -local.nbytes))
    stepping = {lanes[local.name] for local in inputs if changes(local)}
    return {name: Bundle(e, "step" if e in stepping else "held") for name, e in lanes.items()}


def _epilogue_bundle(plan: Plan, local: Local, leaders: dict[Bundle, list[Local]]) -> Bundle:
    """An epilogue input takes a free channel, or follows the operand that goes to its cores."""
    stepping = {bundle.lane for bundle in leaders if bundle.cadence == "step"}
    if free := [lane for lane in INPUT_LANES if lane not in stepping]:
        return Bundle(free[-1], "private")
    tiling, dims = plan.tiling, {}
    for lane in (RIGHT, LEFT):
        operands = leaders[Bundle(lane, "step")]
        if not any(e.use and e.use.tensor in plan.choice.on_chip for e in operands):
            dims[lane] = {dim for each in operands for dim in each.dims}
    varies = {digit.dim for digit in only(tiling.rows + tiling.columns, local.dims)}
    if shared := [lane for lane in dims if varies <= dims[lane]]:
        return Bundle(shared[0], "shared")
    # AMD's router can add a packet for each core only to a stream that stays in its column.
    in_columns = (lane for lane in dims if {digit.dim for digit in tiling.columns} <= dims[lane])
    return Bundle(next(in_columns, RIGHT), "private")


def _pointwise_bundles(plan: Plan, inputs: list[Local]) -> dict[str, Bundle]:
    """The weights of a norm are as large as its tile, so they come once and stay."""
    moving = {loop.dim for loop in plan.tiling.block_loops if len(loop.starts) > 1}
    dealt = {digit.dim for digit in plan.tiling.rows + plan.tiling.columns}
    constant = [e for e in inputs if moving.isdisjoint(e.dims) and (moving or dealt - {*e.dims})]
    kept, total = (sum(local.nbytes for local in each) for each in (constant, inputs))
    if kept == total or kept < (0 if plan.group.whole else _WORTH_KEEPING) * total or not kept:
        return {name: Bundle(lane, "private") for name, lane in _balanced(inputs).items()}
    once, private = Bundle(RIGHT, "once"), Bundle(LEFT, "private")
    return {local.name: once if local in constant else private for local in inputs}


def _balanced(inputs: list[Local]) -> dict[str, int]:
    """Each input in turn takes the channel that has the fewest bytes so far."""
    nbytes = dict.fromkeys(INPUT_LANES, 0)
    lanes = {}
    for local in inputs:
        lanes[local.name] = lane = min(nbytes, key=nbytes.__getitem__)
        nbytes[lane] += local.nbytes
    return lanes

"""The pass that lets a block skip the k tiles that the mask of its softmax hides."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from math import inf, lcm

from codegen.graph.model import Group, is_reduction, value_of
from codegen.graph.online import shifted_by
from codegen.graph.subscripts import as_affine, extremes
from codegen.mapping.indexing import extents
from codegen.mapping.plan import INPUT_PORTS, Plan, StepLimit
from codegen.workload.model import Affine, Apply, Expr, Number, Ref

# For each comparison: the sign and the shift that turn `a - b` into something at most 0.
_AT_MOST_ZERO = {"less": (1, 1), "less_equal": (1, 0), "greater": (-1, 1), "greater_equal": (-1, 0)}
_OPPOSITES = {
    "less": "greater_equal",
    "less_equal": "greater",
    "greater": "less_equal",
    "greater_equal": "less",
}


def skip_masked_steps(plan: Plan) -> Plan:
    """End each block's steps where a causal or a padding mask hides the rest of its keys.

    where(index(s) <= index(t), S, -inf)    ->    a block of t from 256 to 383 stops at s = 383

    Neither the DMAs nor the cores do the skipped steps.
    """
    group, tiling = plan.group, plan.tiling
    operands = (value_of(group.computed[name]) for name in group.running.values())
    shifted = next(filter(None, (shifted_by(value, group.computed) for value in operands)), None)
    is_regular = not any(map(plan.follows_operands, plan.fifos)) and not tiling.k_cores
    if not shifted or len(tiling.k_steps) != 1 or not is_regular:
        return plan
    rings = [e for e in plan.fifos if e.arrival == "step"]
    run = lcm(
        *(local.depth for fifo in rings for local in plan.fifos[fifo]),
        *(plan.fetch_steps(fifo.port) * plan.l2_depth(fifo) for fifo in rings),
    )
    if tiling.steps % run or any(map(plan.reuse, INPUT_PORTS)):
        return plan
    key, _, tile = tiling.k_steps[0]
    block = tiling.tile_extents | extents(tiling.rows + tiling.columns)
    limits = []
    for test in _tests(shifted[1], group):
        if dict(test.terms).get(key) == 1:
            last = Affine.of(key) + test * -1
            last = replace(last, constant=extremes(last, block)[1])
            limits.append(replace(plan, limit=StepLimit(last, run * tile, run, tiling.steps)))
    return min([plan, *limits], key=lambda each: each.total_steps)


def _tests(scores: Expr, group: Group) -> Iterator[Affine]:
    """Subscripts that must be at most 0 for a score to be more than minus infinity."""
    match _inlined(scores, group):
        case Apply("where", (condition, kept, hidden)) if _is_hidden(hidden):
            yield from _at_most_zero(_inlined(condition, group), holds=True)
            yield from _tests(kept, group)
        case Apply("where", (condition, hidden, kept)) if _is_hidden(hidden):
            yield from _at_most_zero(_inlined(condition, group), holds=False)
            yield from _tests(kept, group)
        case Apply("mul" | "div", (masked, Number(factor))) if 0 < factor < inf:
            yield from _tests(masked, group)


def _at_most_zero(condition: Expr, holds: bool) -> Iterator[Affine]:
    if isinstance(condition, Apply) and condition.op in _AT_MOST_ZERO:
        sign, shift = _AT_MOST_ZERO[condition.op if holds else _OPPOSITES[condition.op]]
        if difference := as_affine(Apply("sub", condition.args)):
            yield difference * sign + shift


def _is_hidden(expr: Expr) -> bool:
    return expr in (Number(-inf), Apply("neg", (Number(inf),)))


def _inlined(expr: Expr, group: Group) -> Expr:
    """Looks through float temporaries, whose rounding keeps an infinity and a 0 or a 1."""
    while isinstance(expr, Ref) and (tensor := group.computed.get(expr.name)):
        if is_reduction(tensor) or not tensor.dtype.is_float:
            break
        expr = value_of(tensor)
    return expr

"""Finding the plans that differ in nothing but their names, so that only one is lowered."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import fields, replace
from typing import NamedTuple

from codegen.lowering.renaming import TreeSignature, signature
from codegen.mapping.plan import Plan


class Twin(NamedTuple):
    """The first plan that equals a given one, and the given one's tensor for each of its own."""

    first: int
    tensors: dict[str, str]


def find_twins(plans: Sequence[Plan]) -> Iterator[Twin]:
    """Gives each plan its twin, which is the plan itself if no earlier one is like it."""
    firsts: dict[Hashable, tuple[int, tuple[str, ...]]] = {}
    for index, plan in enumerate(plans):
        key, names = _signature(plan) if len(plans) > 1 else ((), ())
        first, first_names = firsts.setdefault(key, (index, names))
        backings = _backing_names(plan)
        pairs = zip(first_names, names, strict=True)
        yield Twin(first, {theirs: own for theirs, own in pairs if own in backings})


def _signature(plan: Plan) -> TreeSignature:
    """Flattens all that lowering sees of a plan, apart from what every stage has in common."""
    graph, group = plan.graph, plan.group
    own = [getattr(plan, each.name) for each in fields(plan) if each.name not in ("graph", "group")]
    loops = (None, *(operand.name for operand in group.operands))
    read = dict.fromkeys(name for loop in loops for name in group.reached(loop))
    inputs = [(graph.workload.tensors[name].dims, graph.slices.get(name)) for name in read]
    # A tensor may be called K, so the roles go by their positions.
    tree = replace(group, roles={}), [*group.roles.values()], own, inputs
    locals_ = (local.name for local in plan.locals)
    windows = (f"({axis.dim})" for _, sliced in inputs if sliced for axis in sliced.axes)
    names = {*graph.workload.tensors, *graph.workload.sizes, *locals_, *windows}
    return signature(tree, names | _backing_names(plan))


def _backing_names(plan: Plan) -> set[str]:
    return {each.name for local in plan.locals for each in (local.backing, local.origin) if each}

"""Searching once for stages that differ only in their names."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from aiesim.errors import CapacityError
from codegen.mapping.body import body_of
from codegen.mapping.choice import ArrayAxis, Choice, Dims
from codegen.search.defaults import PLANS, Estimated, choose_stage
from codegen.search.seeds import sample
from codegen.search.space import Space


class Chooser:
    """`choose_stage` with a memory. Equal stages get equal choices, and so can share a program."""

    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[Space, Estimated | CapacityError]] = {}

    def __call__(self, space: Space, key: Hashable, plans: int = PLANS) -> Estimated:
        """`key` is the space's likeness, or anything else that only equal stages share."""
        if key not in self._known:
            try:
                self._known[key] = space, choose_stage(space, plans)
            except CapacityError as error:
                self._known[key] = space, error
        first, found = self._known[key]
        if isinstance(found, CapacityError):
            raise found
        return found._replace(choice=renamed(found.choice, first, space))


def likeness(space: Space) -> Hashable:
    """Gives all that a search sees of a stage, with each dim known by its position."""
    graph, plan, fixed = space.graph, sample(space), space.fixed
    at = {dim: position for position, dim in enumerate(space.sizes)}

    def placed(dims: Dims | None) -> Hashable:
        return dims and tuple(at.get(dim) for dim in dims)

    stored = [
        (
            (placed(tensor.dims), graph.workload.shape(tensor), tensor.strides, tensor.dtype),
            (local.fifo, fixed.buffers.get(tensor.name), tensor.name in space.on_chip),
            (
                local.in_backing.layout.strides,
                graph.is_free(tensor.name),
                tensor.name in graph.schedule.prepacked,
            ),
        )
        for local in plan.locals
        if local.backing
        for tensor in [graph.workload.tensors[local.backing.tensor]]
    ]
    return (
        *stored,
        *(replace(each.kernel, name="") for each in body_of(plan).all),
        *map(placed, (*space.group.roles.values(), tuple(space.open_dims))),
        *(tuple(map(placed, spread)) for spread in space.spreads),
        *((resident, placed(order)) for resident, order in space.residencies),
        *(tuple(each) for each in (space.sizes.values(), space.units.values())),
        (tuple(space.rows), tuple(space.cols), space.l2_depths, fixed.l2_k, space.is_stock),
        space.given.strips,
    )


def can_rename(source: Space, target: Space) -> bool:
    """Tells whether two stages have as many dims in each role, and move tensors of like types."""

    def outline(space: Space) -> Hashable:
        types = [space.graph.workload.tensors[name].dtype for name in _moved(space)]
        return len(space.sizes), *map(len, space.group.roles.values()), *types

    return outline(source) == outline(target)


def renamed(choice: Choice, source: Space, target: Space) -> Choice:
    """Gives a choice for one stage, as it is for another of the same outline."""
    if source is target:
        return choice
    tensors = dict(zip(_moved(source), _moved(target), strict=True))
    names = dict(zip(source.sizes, target.sizes, strict=True))

    def moved(dims: Dims) -> Dims:
        return tuple(names[dim] for dim in dims)

    return replace(
        choice,
        block=tuple((names[dim], extent) for dim, extent in choice.block),
        rows=ArrayAxis(choice.rows.cores, moved(choice.rows.dims)),
        cols=ArrayAxis(choice.cols.cores, moved(choice.cols.dims)),
        order=moved(choice.order),
        buffers=tuple((tensors[name], depth) for name, depth in choice.buffers if name in tensors),
        on_chip=target.on_chip,
    )


def _moved(space: Space) -> list[str]:
    group = space.group
    read = (
        name for each in (*(e.name for e in group.operands), None) for name in group.reads(each)
    )
    return [*read, *(tensor.name for tensor in group.outputs)]

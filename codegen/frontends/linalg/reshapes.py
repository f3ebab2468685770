"""Reshapes, none of which moves an element.

A design's tensors keep their dims. So a collapsed axis remembers its parts, a loop over it becomes
a loop over each part, and it must be expanded into the same parts before it is returned.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from codegen.frontends.linalg.loops import LinalgNest
from codegen.frontends.linalg.tensors import Dim, LinalgTensors, LinalgValue, UnsupportedError

Groups = Sequence[Sequence[int]]  # for each axis of the lower rank, those of the higher


def cast_axes(old: Sequence[Dim], new: Sequence[Dim]) -> tuple[Dim, ...]:
    if len(old) != len(new):
        raise UnsupportedError("a cast must keep the rank")
    for before, after in zip(old, new, strict=True):
        before.take_size(after)
    return tuple(old)


def collapse_axes(old: Sequence[Dim], groups: Groups) -> tuple[Dim, ...]:
    _check_groups(groups, old)
    return tuple(_joined([part for at in group for part in _parts(old[at])]) for group in groups)


def expand_axes(old: Sequence[Dim], new: Sequence[Dim], groups: Groups) -> tuple[Dim, ...]:
    _check_groups(groups, new)
    if len(groups) != len(old):
        raise UnsupportedError("it needs one group of axes for each axis of its operand")
    same: dict[Dim, Dim] = {}
    for axis, group in zip(old, groups, strict=True):
        wanted = [new[at] for at in group if new[at].size != 1] or [new[group[0]]]
        parts = _parts(axis) if len(wanted) > 1 else (axis,)
        if len(wanted) > 1 and not _are_the_same(parts, wanted):
            raise UnsupportedError("an axis may be split only into those it was collapsed from")
        same.update(zip(wanted, cast_axes(parts, wanted), strict=True))
    return tuple(same.get(axis, axis) for axis in new)


def split_loops(
    tensors: LinalgTensors, nest: LinalgNest, operands: Sequence[LinalgValue]
) -> tuple[LinalgNest, list[LinalgValue], list[range]]:
    """Gives the nest and its operands with no collapsed axis, and what each loop became."""
    counts = [1] * nest.count
    for operand, indexing in zip(operands, nest.indexings, strict=True):
        for axis, loop in zip(operand.axes, indexing, strict=True):
            if loop is not None:
                counts[loop] = max(counts[loop], len(axis.parts))
    became = [range(sum(counts[:loop]), sum(counts[: loop + 1])) for loop in range(nest.count)]
    indexings, values = [], []
    for operand, indexing in zip(operands, nest.indexings, strict=True):
        spans = [[None] if loop is None else became[loop] for loop in indexing]
        pairs = zip(operand.axes, spans, strict=True)
        axes = [part for axis, span in pairs for part in _split(tensors, operand, axis, len(span))]
        indexings.append(tuple(loop for span in spans for loop in span))
        values.append(replace(operand, axes=tuple(axes)))
    summed = frozenset(part for loop in nest.summed for part in became[loop])
    return LinalgNest(indexings, sum(counts), summed), values, became


def joined_again(result: LinalgValue, spans: Sequence[int]) -> LinalgValue:
    """Gives a result of a nest whose loops were split, with one axis for each span of its axes."""
    axes = iter(result.axes)
    groups = [[next(axes) for _ in range(span)] for span in spans]
    return replace(result, axes=tuple(_joined(group) for group in groups))


def _split(tensors: LinalgTensors, operand: LinalgValue, axis: Dim, count: int) -> Sequence[Dim]:
    parts = _parts(axis)
    if len(parts) == count:
        return parts
    if any(part.root in tensors.dims_of(operand.term.expr) for part in parts):
        raise UnsupportedError("operands that share a loop must be collapsed in the same way")
    return [Dim(None) for _ in range(count)]


def _parts(axis: Dim) -> tuple[Dim, ...]:
    return axis.parts or (axis,)


def _joined(axes: Sequence[Dim]) -> Dim:
    parts = tuple(axis for axis in axes if axis.root.size != 1)
    if len(parts) < 2:
        return (parts or axes)[0]
    return Dim(prod(part.root.size or 0 for part in parts) or None, parts=parts)


def _are_the_same(parts: Sequence[Dim], wanted: Sequence[Dim]) -> bool:
    """One dynamic size follows from the others, and two do not."""
    sizes = [axis.size for axis in wanted]
    return [part.root.size for part in parts] == sizes and sizes.count(None) < 2


def _check_groups(groups: Groups, axes: Sequence[Dim]) -> None:
    listed = [at for group in groups for at in group]
    is_scalar = not groups and all(axis.root.size == 1 for axis in axes)
    if not (is_scalar or (all(groups) and listed == list(range(len(axes))))):
        raise UnsupportedError("its groups must list every axis once, in order")

"""A model's tensor as an expression, and how its axes line up with another's.

ONNX lines axes up by position, and a workload by name. So each axis stands for some dims, and
before two values meet, the dims of one are replaced by those of the other. What is only computed
so far, and what the model holds as a constant, takes any dims for free. A stored tensor is then
read through subscripts.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate, count, pairwise
from math import prod
from operator import mul
from typing import Any

import numpy as np

from codegen.workload.model import Affine, Expr, Index, Number, Reduce, Ref, rewrite, walk
from codegen.workload.scope import call

# The dims that make up an axis, outermost first. It has several after a reshape that joins axes,
# and none if its size is 1.
AxisDims = tuple[str, ...]


class NotOnArray(Exception):
    """The array cannot run a node as it stands, and so the host does."""


@dataclass(frozen=True, eq=False)
class OnnxValue:
    """Every tensor in `expr` has its subscripts written out. It need not vary along all axes."""

    axes: tuple[AxisDims, ...]
    expr: Expr
    element: np.dtype[Any]  # its type in the model

    @property
    def dims(self) -> tuple[str, ...]:
        return joined(self.axes)

    def with_expr(self, expr: Expr) -> OnnxValue:
        return replace(self, expr=expr)


def joined(axes: Iterable[AxisDims]) -> AxisDims:
    return tuple(dim for axis in axes for dim in axis)


def reduced_dims(expr: Expr) -> set[str]:
    return {dim for node in walk(expr) if isinstance(node, Reduce) for dim in node.over}


def substituted(expr: Expr, positions: Mapping[str, Affine]) -> Expr:
    """Puts other positions in place of some dims. A reduced one may only be renamed or split."""

    def moved(subscript: Affine) -> Affine:
        terms = (positions.get(dim, Affine.of(dim)) * factor for dim, factor in subscript.terms)
        return sum(terms, Affine((), subscript.constant))

    def rule(node: Expr) -> Expr:
        match node:
            case Ref(name, tuple(subscripts)):
                return Ref(name, tuple(map(moved, subscripts)))
            case Index(dim):
                return position_of(moved(Affine.of(dim)))
            case Reduce(over=over):
                return replace(node, over=joined(moved(Affine.of(dim)).dims for dim in over))
        return node

    return rewrite(expr, rule)


def position_of(subscript: Affine) -> Expr:
    terms: list[Expr] = [
        Index(dim) if factor == 1 else call("mul", Index(dim), Number(factor))
        for dim, factor in subscript.terms
    ]
    terms += [Number(subscript.constant)] if subscript.constant or not terms else []
    return reduce(lambda x, y: call("add", x, y), terms)


class DimSizes:
    """Names dims after their sizes: d384, and d384_2 where a value needs a second one."""

    def __init__(self) -> None:
        self.sizes: dict[str, int] = {}

    def sizes_of(self, dims: Iterable[str]) -> list[int]:
        return [self.sizes[dim] for dim in dims]

    def size(self, axis: AxisDims) -> int:
        return prod(self.sizes_of(axis))

    def shape(self, value: OnnxValue) -> tuple[int, ...]:
        return tuple(map(self.size, value.axes))

    def new(self, sizes: Iterable[int], taken: Collection[str] = ()) -> tuple[AxisDims, ...]:
        """Gives an axis of each size, none with a dim that is `taken`."""
        axes: list[AxisDims] = []
        for size in sizes:
            if size < 1:
                raise NotOnArray
            names = (f"d{size}_{number}" if number > 1 else f"d{size}" for number in count(1))
            name = next(each for each in names if each not in taken and (each,) not in axes)
            self.sizes[name] = size
            axes.append((name,) if size > 1 else ())
        return tuple(axes)

    def position(self, axis: AxisDims) -> Affine:
        """Gives the index along an axis, from those along its dims."""
        terms = ((dim, self.size(axis[at + 1 :])) for at, dim in enumerate(axis))
        return Affine(tuple(terms))

    def common(self, axes: Sequence[AxisDims], taken: Collection[str]) -> AxisDims:
        """Gives an axis that each of these can be split into: the first of them that will do."""
        steps = sorted({1, *(step for axis in axes for step in self._steps(axis))})
        if any(larger % smaller for smaller, larger in pairwise(steps)):
            raise NotOnArray  # as for 2 x 3 against 3 x 2
        sizes = [larger // smaller for smaller, larger in pairwise(steps)][::-1]
        fitting = (axis for axis in axes if len(axis) == len(sizes) and not {*axis} & {*taken})
        return next(fitting, None) or joined(self.new(sizes, taken))

    def placed(self, value: OnnxValue, axes: Sequence[AxisDims]) -> Expr:
        """Gives the value's expression over `axes`, which line up with its own from the right."""
        positions: dict[str, Affine] = {}
        for own, target in zip(value.axes[::-1], axes[::-1], strict=False):
            splits = self._grouped(target, self.sizes_of(own))
            positions |= dict(zip(own, map(self.position, splits), strict=True))
        return self.moved(value, positions)

    def moved(self, value: OnnxValue, positions: Mapping[str, Affine]) -> Expr:
        """Substitutes positions in a value, and renames any reduced dim that a new one names."""
        reduced, kept = reduced_dims(value.expr), {*value.dims} - {*positions}
        named = {dim for position in positions.values() for dim in position.dims}
        in_the_way = sorted(reduced & named - {*positions})
        others = self.new(self.sizes_of(in_the_way), {*reduced, *named, *kept})
        renames = {dim: self.position(axis) for dim, axis in zip(in_the_way, others, strict=True)}
        return substituted(value.expr, {**positions, **renames})

    def reshaped(self, value: OnnxValue, shape: Sequence[int]) -> OnnxValue:
        """No element moves: dims are split where the new axes part, and then grouped."""
        old = value.dims
        if prod(shape) != self.size(old):
            raise NotOnArray
        pieces = self.common([old, joined(self.new(shape))], ())
        fine: AxisDims = ()
        for dim, split in zip(old, self._grouped(pieces, self.sizes_of(old)), strict=True):
            is_split = len(split) > 1
            fine += joined(self.new(self.sizes_of(split), {*old, *fine})) if is_split else (dim,)
        expr = self.placed(replace(value, axes=(old,)), [fine])
        return OnnxValue(self._grouped(fine, shape), expr, value.element)

    def _grouped(self, dims: AxisDims, sizes: Iterable[int]) -> tuple[AxisDims, ...]:
        """Consecutive dims as axes of these sizes."""
        axes = []
        for size in sizes:
            length = [1, *accumulate(self.sizes_of(dims), mul)].index(size)
            axes.append(dims[:length])
            dims = dims[length:]
        return tuple(axes)

    def _steps(self, axis: AxisDims) -> list[int]:
        return list(accumulate(self.sizes_of(axis[::-1]), mul))

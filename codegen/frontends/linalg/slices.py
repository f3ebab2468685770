"""Slices and concatenations, as subscripts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

from codegen.frontends.linalg.tensors import (
    Dim,
    LinalgTensors,
    LinalgTerm,
    LinalgValue,
    UnsupportedError,
    kept_apart,
)
from codegen.workload.model import Affine, Expr, Number, Ref
from codegen.workload.scope import call

SliceSpan = tuple[object, object, object]  # the offset, the size and the stride along one axis


def sliced(
    tensors: LinalgTensors, source: LinalgValue, spans: Sequence[SliceSpan], shape: Sequence[int]
) -> LinalgValue:
    """`shape` is that of the result, which may leave out axes of size 1."""
    axes, positions = [], {}
    for axis, (offset, size, stride) in zip(source.axes, spans, strict=True):
        size = size.root.size or size.root if isinstance(size, Dim) else size
        if (offset, stride) == (0, 1) and size in (axis.root, axis.root.size):
            axes.append(axis)
            continue
        if not (isinstance(offset, int) and isinstance(size, int) and isinstance(stride, int)):
            raise UnsupportedError("a slice must have constant bounds, or take a whole axis")
        ends = (offset, offset + (size - 1) * stride)
        if size < 1 or not all(0 <= end < _size(axis) for end in ends):
            raise UnsupportedError(f"it reaches beyond an axis of size {_size(axis)}")
        axes.append(Dim(size))
        positions[axis.root] = Affine.of(tensors.key(axes[-1])) * (stride * (size > 1)) + offset
    kept_apart(axes)
    for at in range(len(shape) + 1):
        while len(axes) > len(shape) and axes[at].root.size == 1 and (*shape[at : at + 1],) != (1,):
            del axes[at]
    if len(axes) != len(shape):
        raise UnsupportedError("its sizes do not give the shape of its result")
    return LinalgValue(
        tuple(axes), replace(source.term, expr=_read(tensors, source.term, positions))
    )


def concatenated(tensors: LinalgTensors, pieces: Sequence[LinalgValue], at: int) -> LinalgValue:
    """Each piece is 0 beyond its own edges, so the whole is their sum."""
    along = Dim(sum(_size(piece.axes[at]) for piece in pieces))
    axes = kept_apart(along if i == at else Dim(None) for i in range(len(pieces[0].axes)))
    start, terms = 0, []
    for piece in pieces:
        piece = _beside(tensors, piece, axes, at)
        own = piece.axes[at].root
        term = replace(piece.term, expr=tensors.spread(piece.term.expr, [own]))
        terms.append(_read(tensors, term, {own: Affine.of(tensors.key(along)) + -start}))
        start += _size(own)
    dtype = pieces[0].term.dtype
    total = reduce(lambda x, y: call("add", x, y), terms)
    return LinalgValue(axes, LinalgTerm(tensors.define(total, dtype, axes), dtype))


def _beside(
    tensors: LinalgTensors, piece: LinalgValue, axes: Sequence[Dim], at: int
) -> LinalgValue:
    """Gives the piece, or else another reading of it, with the dims `axes` on each axis but one."""
    for i, (axis, own) in enumerate(zip(axes, piece.axes, strict=True)):
        if own.parts:
            raise UnsupportedError("it takes no collapsed axis; expand it again first")
        if i != at and not axis.merge(own):
            return _beside(tensors, tensors.over_new_dims(piece), axes, at)
    return piece


def _size(axis: Dim) -> int:
    if axis.root.size is None or axis.parts:
        raise UnsupportedError(
            "an axis that is cut or joined must be neither dynamic nor collapsed"
        )
    return axis.root.size


def _read(tensors: LinalgTensors, term: LinalgTerm, positions: Mapping[Dim, Affine]) -> Expr:
    expr = term.expr
    if isinstance(expr, Number) or not any(dim in positions for dim in tensors.dims_of(expr)):
        return expr
    if not isinstance(expr, Ref) or expr.subscripts:
        expr = tensors.convert(expr, tensors.type_of(expr))
    dims = (dim.root for dim in tensors.stored[expr.name].dims)
    return Ref(expr.name, tuple(positions.get(dim, Affine.of(tensors.key(dim))) for dim in dims))

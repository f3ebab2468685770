"""Operators that only move elements. Each becomes subscripts, or another order of axes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate
from math import prod

import numpy as np

from codegen.frontends.onnx.node import Lowering, OnnxNode, axis_number
from codegen.frontends.onnx.tensors import OnnxTensors
from codegen.frontends.onnx.values import (
    AxisDims,
    NotOnArray,
    OnnxValue,
    joined,
    position_of,
    reduced_dims,
)
from codegen.workload.model import Affine, Expr, Number, Ref
from codegen.workload.scope import call

RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity")


def new_shape(node: OnnxNode, old: Sequence[int]) -> list[int]:
    """Gives the shape that one of `RESHAPES` gives."""
    kind, rank = node.proto.op_type, len(old)
    if kind == "Identity":
        return list(old)
    if kind == "Flatten":
        at = node.options.get("axis", 1)
        return [prod(old[:at]), prod(old[at:])]
    given = node.integers(1, "shape" if kind == "Reshape" else "axes")
    if kind == "Squeeze":
        axes = [axis_number(axis, rank) for axis in given or ()]
        return [size for at, size in enumerate(old) if size != 1 or (axes and at not in axes)]
    if given is None:
        raise NotOnArray
    if kind == "Unsqueeze":
        axes, sizes = [axis_number(axis, rank + len(given)) for axis in given], iter(old)
        return [1 if at in axes else next(sizes, 0) for at in range(rank + len(given))]
    copies = not node.options.get("allowzero")
    shape = [
        old[at] if size == 0 and copies and at < rank else size for at, size in enumerate(given)
    ]
    known = prod(size for size in shape if size != -1)
    return [prod(old) // max(known, 1) if size == -1 else size for size in shape]


def transposed(value: OnnxValue, order: Sequence[int]) -> OnnxValue:
    if sorted(order) != list(range(len(value.axes))):
        raise NotOnArray
    return replace(value, axes=tuple(value.axes[at] for at in order))


def swapped(value: OnnxValue) -> OnnxValue:
    """Exchanges the last two axes of a value."""
    return replace(value, axes=(*value.axes[:-2], value.axes[-1], value.axes[-2]))


def with_edges(tensors: OnnxTensors, value: OnnxValue, axes: Sequence[int]) -> OnnxValue:
    """Gives the value as a read of a tensor that ends where these axes do, and is 0 beyond."""
    expr, dims = value.expr, [only_dim(value.axes[at]) for at in axes]
    if isinstance(expr, Ref) and expr.subscripts is not None:
        own = tensors.dims.sizes_of(tensors.builder.tensors[expr.name].dims)
        spans = [*zip(expr.subscripts, own, strict=True)]
        if all((Affine.of(dim), tensors.dims.sizes[dim]) in spans for dim in dims):
            return value
    return tensors.stored(value)


def only_dim(axis: AxisDims) -> str:
    """A subscript cannot step along an axis that was joined from several, or has no dim."""
    if len(axis) != 1:
        raise NotOnArray
    return axis[0]


def sliced(tensors: OnnxTensors, value: OnnxValue, spans: Mapping[int, range]) -> OnnxValue:
    """Takes the positions `spans` along some axes. Any beyond an edge need a value `with_edges`."""
    shape = tensors.dims.shape(value)
    spans = {at: span for at, span in spans.items() if span != range(shape[at])}
    dims = {at: only_dim(value.axes[at]) for at in spans}
    if {*dims.values()} & reduced_dims(value.expr):
        value = tensors.stored(value)
    axes, positions = list(value.axes), {}
    for at, span in spans.items():
        (axes[at],) = tensors.dims.new([len(span)], joined(axes))
        positions[dims[at]] = tensors.dims.position(axes[at]) * span.step + span.start
    return OnnxValue(tuple(axes), tensors.dims.moved(value, positions), value.element)


def _reshape(node: OnnxNode) -> OnnxValue:
    x, dims = node.value(0), node.tensors.dims
    return dims.reshaped(x, new_shape(node, dims.shape(x)))


def _dropout(node: OnnxNode) -> OnnxValue:
    node.only_first_output()
    if node.has(2) and node.array(2).any():
        raise NotOnArray
    return replace(node.value(0))


def _transpose(node: OnnxNode) -> OnnxValue:
    x = node.value(0)
    return transposed(x, node.options.get("perm", range(len(x.axes))[::-1]))


def _expand(node: OnnxNode) -> OnnxValue:
    x, dims = node.value(0), node.tensors.dims
    try:
        shape = np.broadcast_shapes(dims.shape(x), tuple(node.array(1).tolist()))
    except ValueError:
        raise NotOnArray from None
    axes: list[AxisDims] = [*[()] * (len(shape) - len(x.axes)), *x.axes]
    for at, size in enumerate(shape):
        axes[at] = axes[at] or dims.new([size], {*joined(axes), *reduced_dims(x.expr)})[0]
    return replace(x, axes=tuple(axes))


def _slice(node: OnnxNode) -> OnnxValue:
    x = node.value(0)
    starts, ends = node.integers(1, "starts") or [], node.integers(2, "ends") or []
    axes = node.integers(3, "axes") or range(len(starts))
    steps = node.integers(4, "steps") or [1] * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise NotOnArray
    shape, spans = node.tensors.dims.shape(x), {}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        at = axis_number(axis, len(shape))
        spans[at] = range(shape[at])[start:end:step]
    return sliced(node.tensors, x, spans)


def _split(node: OnnxNode) -> list[OnnxValue]:
    x, count = node.value(0), len(node.proto.output)
    at = axis_number(node.options.get("axis", 0), len(x.axes))
    size = node.tensors.dims.size(x.axes[at])
    each = -(-size // count)
    lengths = node.integers(1, "split") or [*[each] * (count - 1), size - each * (count - 1)]
    if len(lengths) != count or sum(lengths) != size:
        raise NotOnArray
    spans = (range(end - n, end) for n, end in zip(lengths, accumulate(lengths), strict=True))
    return [sliced(node.tensors, x, {at: span}) for span in spans]


def _gather(node: OnnxNode) -> OnnxValue:
    """A look-up at one constant position is a slice. Any other is the host's."""
    if not node.is_constant(1) or node.array(1).size != 1:
        raise NotOnArray
    x, index = node.value(0), node.array(1)
    at = axis_number(node.options.get("axis", 0), len(x.axes))
    first = axis_number(index.item(), node.tensors.dims.size(x.axes[at]))
    result = sliced(node.tensors, x, {at: range(first, first + 1)})
    return replace(result, axes=(*result.axes[:at], *[()] * index.ndim, *result.axes[at + 1 :]))


def _padded(tensors: OnnxTensors, value: OnnxValue, spans: Mapping[int, range]) -> OnnxValue:
    """Zeros around a value. Along an axis of size 1 they come from a mask, as it has no dim."""
    shape = tensors.dims.shape(value)
    spans = {at: span for at, span in spans.items() if span != range(shape[at])}
    wide = {at: span for at, span in spans.items() if shape[at] > 1}
    value = sliced(tensors, with_edges(tensors, value, list(wide)) if wide else value, wide)
    for at in spans.keys() - wide.keys():
        (axis,) = tensors.dims.new([len(spans[at])], {*value.dims, *reduced_dims(value.expr)})
        here = call("equal", position_of(tensors.dims.position(axis) + spans[at].start), Number(0))
        expr = call("where", here, value.expr, Number(0))
        value = OnnxValue((*value.axes[:at], axis, *value.axes[at + 1 :]), expr, value.element)
    return value


def _pad(node: OnnxNode) -> OnnxValue:
    """The result is stored, as a maximum over it would otherwise leave its zeros out."""
    x, pads = node.value(0), node.integers(1, "pads") or []
    shape = node.tensors.dims.shape(x)
    axes = [axis_number(e, len(shape)) for e in node.integers(3, "axes") or range(len(shape))]
    fill = node.array(2).any() if node.has(2) else node.options.get("value")
    if node.options.get("mode", "constant") != "constant" or fill or len(pads) != 2 * len(axes):
        raise NotOnArray
    spans = {at: range(-pads[i], shape[at] + pads[i + len(axes)]) for i, at in enumerate(axes)}
    return node.tensors.stored(_padded(node.tensors, x, spans)) if any(pads) else replace(x)


def _concat(node: OnnxNode) -> OnnxValue:
    """Each piece is padded to the whole, which is then their sum."""
    tensors, pieces = node.tensors, node.values()
    at = axis_number(node.options["axis"], len(pieces[0].axes))
    shapes = [tensors.dims.shape(piece) for piece in pieces]
    if len({(len(shape), *shape[:at], *shape[at + 1 :]) for shape in shapes}) > 1:
        raise NotOnArray
    *starts, total = accumulate((shape[at] for shape in shapes), initial=0)
    spans = ({at: range(-start, total - start)} for start in starts)
    axes, terms = tensors.broadcast(list(map(partial(_padded, tensors), pieces, spans)))
    whole: Expr = reduce(partial(call, "add"), terms)
    return tensors.stored(OnnxValue(axes, whole, pieces[0].element))


LOWERINGS: dict[str, Lowering] = {
    **dict.fromkeys(RESHAPES, _reshape),
    "Concat": _concat,
    "Dropout": _dropout,
    "Expand": _expand,
    "Gather": _gather,
    "Pad": _pad,
    "Slice": _slice,
    "Split": _split,
    "Transpose": _transpose,
}

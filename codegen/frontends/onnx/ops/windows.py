"""Convolution and pooling, which read their input through a sliding window."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from aiesim.arrays import Array, numpy_dtype
from aiesim.ops.model import Combiner
from codegen.frontends.onnx.node import Lowering, OnnxNode
from codegen.frontends.onnx.ops.elementwise import applied, floats, scaled
from codegen.frontends.onnx.ops.moves import only_dim, sliced, with_edges
from codegen.frontends.onnx.ops.operands import Quantised, operands, quantised, summed
from codegen.frontends.onnx.ops.reductions import per_channel
from codegen.frontends.onnx.tensors import OnnxTensors
from codegen.frontends.onnx.values import AxisDims, NotOnArray, OnnxValue, joined
from codegen.workload.model import Affine, Expr, Number


class SlidingWindow(NamedTuple):
    """How a window slides along one axis."""

    size: int  # of the input
    taps: int
    stride: int
    dilation: int
    before: int  # the padding
    after: int
    places: int

    @property
    def positions(self) -> Array:
        """Gives the position in the input of each tap at each place."""
        starts = np.arange(self.places) * self.stride - self.before
        return np.add.outer(starts, np.arange(self.taps) * self.dilation)

    @property
    def is_padded(self) -> bool:
        return bool(self.before > 0 or self.positions[-1, -1] >= self.size)

    @property
    def only_tap(self) -> int | None:
        """Gives the one tap that meets an axis of size 1, if the window has a single place."""
        meets = self.size == self.places == 1 and 0 in self.positions
        return self.before // self.dilation if meets else None

    def trimmed(self) -> SlidingWindow:
        """An axis of size 1 has no dim to pad, so a window keeps only the tap that meets it."""
        return self if self.only_tap is None else SlidingWindow(1, 1, 1, 1, 0, 0, 1)


def windows(node: OnnxNode, sizes: Sequence[int], taps: Sequence[int]) -> list[SlidingWindow]:
    options, rank = node.options, len(sizes)
    strides, dilations = (options.get(name) or [1] * rank for name in ("strides", "dilations"))
    pads, mode = options.get("pads") or [0] * 2 * rank, options.get("auto_pad", "NOTSET")
    if {len(taps), len(strides), len(dilations), len(pads) / 2} != {rank} or not rank:
        raise NotOnArray
    if min(*taps, *strides, *dilations) < 1 or min(pads) < 0:
        raise NotOnArray
    found = []
    for at, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        span = (taps[at] - 1) * dilations[at] + 1
        before, after = (0, 0) if mode == "VALID" else (pads[at], pads[at + rank])
        if mode.startswith("SAME"):
            total = max((-(-size // stride) - 1) * stride + span - size, 0)
            before = total // 2 if mode == "SAME_UPPER" else total - total // 2
            after = total - before
        room = size + before + after - span
        count = room // stride + 1
        if options.get("ceil_mode") and room % stride and count * stride < size + before:
            count += 1
        if count < 1:
            raise NotOnArray
        found.append(SlidingWindow(size, taps[at], stride, dilations[at], before, after, count))
    return found


def _slid(
    tensors: OnnxTensors, x: OnnxValue, slides: Sequence[SlidingWindow]
) -> tuple[Expr, list[AxisDims], list[AxisDims]]:
    """Gives the element of `x` under each tap at each place, the places, and the taps.

    Where there are as many places as elements they share a dim, so that a residual lines up.
    """
    places: list[AxisDims] = []
    taps: list[AxisDims] = []
    positions: dict[str, Affine] = {}
    for axis, window in zip(x.axes[-len(slides) :], slides, strict=True):
        used = (*x.dims, *joined(places), *joined(taps))
        place, tap = tensors.dims.new([window.places, window.taps], used)
        places.append(axis if window.places == window.size else place)
        taps.append(tap)
        if axis or window.is_padded:
            start = tensors.dims.position(places[-1]) * window.stride + -window.before
            positions[only_dim(axis)] = start + tensors.dims.position(tap) * window.dilation
    return tensors.dims.moved(x, positions), places, taps


def _padded_axes(x: OnnxValue, slides: Sequence[SlidingWindow]) -> list[int]:
    first = len(x.axes) - len(slides)
    return [first + at for at, window in enumerate(slides) if window.is_padded]


def _integers(tensors: OnnxTensors, x: OnnxValue, parts: Quantised) -> OnnxValue:
    return OnnxValue(x.axes, parts.integers, numpy_dtype(tensors.builder.type_of(parts.integers)))


def convolved(node: OnnxNode, x: OnnxValue, weights: OnnxValue) -> OnnxValue:
    """x[n, c, ...] with weights[o, c, ...]. Channels are split into groups and those of a group."""
    tensors, dims, groups = node.tensors, node.tensors.dims, node.options.get("group", 1)
    if len(x.axes) != len(weights.axes) or len(x.axes) < 3:
        raise NotOnArray
    (batch, channels, *sizes), (filters, depth, *kernel) = dims.shape(x), dims.shape(weights)
    if channels != groups * depth or filters % groups:
        raise NotOnArray
    slides = windows(node, sizes, kernel)
    only_taps = {at: each.only_tap for at, each in enumerate(slides, 2)}
    spans = {at: range(tap, tap + 1) for at, tap in only_taps.items() if tap is not None}
    weights, slides = sliced(tensors, weights, spans), [each.trimmed() for each in slides]
    kernel = [each.taps for each in slides]
    padded = _padded_axes(x, slides)
    x, weights = operands(tensors, (x, x.axes[1:]), (weights, weights.axes[1:]), bool(padded))
    if padded and (parts := quantised(tensors, x.expr)):
        integers = with_edges(tensors, _integers(tensors, x, parts), padded)
        x = x.with_expr(parts._replace(integers=integers.expr).expr)
    elif padded:
        x = with_edges(tensors, x, padded)
    x = dims.reshaped(x, (batch, groups, depth, *sizes))
    weights = dims.reshaped(weights, (groups, filters // groups, depth, *kernel))

    loops: list[AxisDims] = [x.axes[0]]
    for at in (1, 2):
        sides = [(x, x.axes[at]), (weights, weights.axes[2 * at - 2])]
        loops.append(tensors.lined_up(sides, joined([*loops, *x.axes[3:]])))
    x = replace(x, axes=(*loops, *x.axes[3:]), expr=dims.placed(x, [*loops, *x.axes[3:]]))
    lhs, places, taps = _slid(tensors, x, slides)
    rows, group, inner = loops
    own = tensors.lined_up([(weights, weights.axes[1])], joined([*loops, *places, *taps]))
    if any(len(axis) > 1 for axis in weights.axes[3:]):
        raise NotOnArray
    rhs = dims.placed(weights, [group, own, inner, *taps])
    if padded and not joined([*taps, inner]):
        raise NotOnArray  # with no sum around them, a maximum would leave the zeros out
    expr = summed(tensors, lhs, rhs, joined([*taps, inner]))
    return OnnxValue((rows, group + own, *places), expr, x.element)


def _conv(node: OnnxNode) -> OnnxValue:
    x, weights = floats(node, 2)
    result = convolved(node, x, weights)
    if not node.has(2):
        return result
    return applied(node.tensors, "add", result, per_channel(node.value(2), len(result.axes)))


def _max_pool(node: OnnxNode) -> OnnxValue:
    """The largest of some quantised values is the one with the largest integer."""
    node.only_first_output()
    x = node.value(0)
    match parts := quantised(node.tensors, x.expr):
        case Quantised(_, None | Number(), Number(scale)) if scale > 0:
            largest = _pooled(node, _integers(node.tensors, x, parts), "maximum")[0]
            return OnnxValue(largest.axes, parts._replace(integers=largest.expr).expr, x.element)
    return _pooled(node, x, "maximum")[0]


def _pooled(node: OnnxNode, x: OnnxValue, op: Combiner) -> tuple[OnnxValue, list[SlidingWindow]]:
    tensors = node.tensors
    whole = windows(node, tensors.dims.shape(x)[2:], node.options["kernel_shape"])
    slides = [each.trimmed() for each in whole]
    x = with_edges(tensors, tensors.operand(x, x.axes[2:]), _padded_axes(x, slides))
    under, places, taps = _slid(tensors, x, slides)
    over = joined(taps)
    if not over and _padded_axes(x, slides):
        raise NotOnArray
    total = tensors.builder.reduce(op, under, over) if over else under
    return OnnxValue((*x.axes[:2], *places), total, x.element), whole


def _average_pool(node: OnnxNode) -> OnnxValue:
    tensors, (result, slides) = node.tensors, _pooled(node, floats(node)[0], "add")
    counts = reduce(np.multiply.outer, (_counted(node, window) for window in slides))
    if counts.min() == counts.max():
        return scaled(result, 1 / int(counts.max()))
    return applied(tensors, "mul", result, tensors.constant(1 / counts.astype(np.float32), "share"))


def _counted(node: OnnxNode, window: SlidingWindow) -> Array:
    """Counts the taps that an average takes at each place."""
    before, after = (
        (window.before, window.after) if node.options.get("count_include_pad") else (0, 0)
    )
    counts: Array = ((window.positions >= -before) & (window.positions < window.size + after)).sum(
        1
    )
    return counts


LOWERINGS: dict[str, Lowering] = {"AveragePool": _average_pool, "Conv": _conv, "MaxPool": _max_pool}

"""Reductions, softmax and the norms."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from aiesim.arrays import Array, numpy_dtype
from aiesim.dtypes import DType
from codegen.frontends.onnx.node import Lowering, OnnxNode, axis_number
from codegen.frontends.onnx.ops.elementwise import I32, applied, floats
from codegen.frontends.onnx.tensors import OnnxTensors, f32_number, has_product, is_float
from codegen.frontends.onnx.values import AxisDims, NotOnArray, OnnxValue, joined
from codegen.workload.model import Apply, Expr, Number, Reduce, factors, product
from codegen.workload.scope import ExprScope, call

Reducer = Callable[[ExprScope, Expr, AxisDims], Expr]


def _sum(scope: ExprScope, x: Expr, over: AxisDims) -> Expr:
    return scope.reduce("add", x, over)


def _mean(scope: ExprScope, x: Expr, over: AxisDims) -> Expr:
    return scope.mean(x, over)


def _largest(scope: ExprScope, x: Expr, over: AxisDims) -> Expr:
    return scope.reduce("maximum", x, over)


def _unchanged(x: Expr) -> Expr:
    return x


def _square(x: Expr) -> Expr:
    return call("mul", x, x)


# For each operator: what is done to each term, how terms are reduced, and what is done after.
_REDUCTIONS: dict[str, tuple[Callable[[Expr], Expr], Reducer, Callable[[Expr], Expr]]] = {
    "ReduceSum": (_unchanged, _sum, _unchanged),
    "ReduceMean": (_unchanged, _mean, _unchanged),
    "ReduceMax": (_unchanged, _largest, _unchanged),
    "ReduceMin": (_unchanged, lambda scope, x, over: scope.reduce("minimum", x, over), _unchanged),
    "ReduceSumSquare": (_square, _sum, _unchanged),
    "ReduceL1": (partial(call, "abs"), _sum, _unchanged),
    "ReduceL2": (_square, _sum, partial(call, "sqrt")),
    "GlobalAveragePool": (_unchanged, _mean, _unchanged),
    "GlobalMaxPool": (_unchanged, _largest, _unchanged),
}


def rows_of(
    tensors: OnnxTensors, x: OnnxValue, axes: Iterable[int], with_products: bool = False
) -> tuple[OnnxValue, AxisDims]:
    """Gives a value that can be reduced along some axes, and their dims."""
    along = [x.axes[at] for at in sorted({axis_number(axis, len(x.axes)) for axis in axes})]
    if not tensors.varies(x.expr, along) or (has_product(x.expr) and not with_products):
        x = tensors.stored(x)
    return x, joined(along)


def softmax(tensors: OnnxTensors, x: OnnxValue, axes: Iterable[int]) -> OnnxValue:
    """A product before it stays in the value, so that attention is one expression."""
    x, over = rows_of(tensors, x, axes, with_products=True)
    if not over:
        return x.with_expr(call("exp", call("sub", x.expr, x.expr)))
    return x.with_expr(tensors.builder.softmax(_without_division(x.expr), over))


def _without_division(scores: Expr) -> Expr:
    """Multiplies by the inverse of a number that divides the scores, which is far cheaper."""
    match scores:
        case Apply("div", (x, Number(divisor))) if abs(divisor) >= 1:
            return call("mul", x, f32_number(1 / divisor))
        case Apply("add", terms):
            return call("add", *map(_without_division, terms))
        case Apply("where", (is_seen, *sides)):
            return call("where", is_seen, *map(_without_division, sides))
    return scores


def _reduce(node: OnnxNode) -> OnnxValue:
    x, kind = node.value(0), node.proto.op_type
    before, reducer, after = _REDUCTIONS[kind]
    is_exact = kind in ("ReduceMax", "ReduceMin") or (kind, x.element) == ("ReduceSum", I32)
    if not (is_float(x.element) or is_exact):
        raise NotOnArray
    every = range(2 if kind.startswith("Global") else 0, len(x.axes))
    axes = node.integers(1, "axes") or (() if node.options.get("noop_with_empty_axes") else every)
    x, over = rows_of(node.tensors, x, axes)
    expr = after(reducer(node.tensors.builder, before(x.expr), over) if over else before(x.expr))
    gone, keeps = {axis % len(x.axes) for axis in axes}, node.options.get("keepdims", 1)
    kept = [() if at in gone else axis for at, axis in enumerate(x.axes) if keeps or at not in gone]
    return OnnxValue(tuple(kept), expr, x.element)


def _softmax_axes(node: OnnxNode, rank: int) -> Iterable[int]:
    """Before opset 13, all axes from the one that is named count as one."""
    if node.opset >= 13:
        return [node.options.get("axis", -1)]
    return range(axis_number(node.options.get("axis", 1), rank), rank)


def _softmax(node: OnnxNode) -> OnnxValue:
    (x,) = floats(node)
    return softmax(node.tensors, x, _softmax_axes(node, len(x.axes)))


def _log_softmax(node: OnnxNode) -> OnnxValue:
    (x,), scope = floats(node), node.tensors.builder
    x, over = rows_of(node.tensors, x, _softmax_axes(node, len(x.axes)))
    if not over:
        raise NotOnArray
    gaps = call("sub", x.expr, _largest(scope, x.expr, over))
    return x.with_expr(call("sub", gaps, call("log", _sum(scope, call("exp", gaps), over))))


def _norm(
    node: OnnxNode, function: Callable[[Expr, AxisDims, Expr], Expr], first: int
) -> OnnxValue:
    """Gives the node's first input, normalised over its axes from `first` on."""
    node.only_first_output()
    (x,) = floats(node, 1)
    x, over = rows_of(node.tensors, x, range(axis_number(first, len(x.axes)), len(x.axes)))
    if not over:
        raise NotOnArray
    epsilon = f32_number(node.options.get("epsilon", 1e-5))
    return x.with_expr(function(x.expr, over, epsilon))


def _weighted(
    tensors: OnnxTensors, x: OnnxValue, scale: OnnxValue, bias: OnnxValue | None
) -> OnnxValue:
    x = applied(tensors, "mul", x, scale)
    return x if bias is None else applied(tensors, "add", x, bias)


def per_channel(value: OnnxValue, rank: int) -> OnnxValue:
    """Lays a vector along the second of `rank` axes."""
    if len(value.axes) != 1:
        raise NotOnArray
    return replace(value, axes=(*value.axes, *[()] * (rank - 2)))


def _layer_norm(node: OnnxNode, is_centred: bool = True) -> OnnxValue:
    scope = node.tensors.builder
    x = _norm(
        node, scope.layer_norm if is_centred else scope.rms_norm, node.options.get("axis", -1)
    )
    return _weighted(node.tensors, x, node.value(1), node.optional(2))


def _instance_norm(node: OnnxNode) -> OnnxValue:
    x = _norm(node, node.tensors.builder.layer_norm, 2)
    return _weighted(node.tensors, x, *(per_channel(node.value(at), len(x.axes)) for at in (1, 2)))


def _batch_norm(node: OnnxNode) -> OnnxValue:
    """Constant statistics make a scale and a shift, which go into the product before the norm."""
    node.only_first_output()
    if node.options.get("training_mode") or not node.options.get("spatial", 1):
        raise NotOnArray
    (x,), tensors, epsilon = floats(node, 1), node.tensors, node.options.get("epsilon", 1e-5)
    if not all(map(node.is_constant, range(1, 5))):
        scale, bias, mean, variance = (per_channel(e, len(x.axes)) for e in node.values()[1:])
        spread = variance.with_expr(call("rsqrt", call("add", variance.expr, Number(epsilon))))
        centred = applied(tensors, "mul", applied(tensors, "sub", x, mean), spread)
        return _weighted(tensors, centred, scale, bias)
    gamma, beta, average, square = (node.array(at).astype(np.float64) for at in range(1, 5))
    if len(x.axes) < 2 or {e.shape for e in (gamma, beta, average, square)} != {
        (tensors.dims.size(x.axes[1]),)
    }:
        raise NotOnArray
    with np.errstate(all="ignore"):
        factor = gamma / np.sqrt(square + epsilon)
    shift = beta - average * factor
    x, shift = _without_bias(tensors, x, factor, shift)
    folded = _in_weights(tensors, x, factor)
    scale, bias = (
        per_channel(tensors.constant(each.astype(np.float32), name), len(x.axes))
        for name, each in (("scale", factor), ("shift", shift))
    )
    return applied(tensors, "add", folded or applied(tensors, "mul", x, scale), bias)


def _without_bias(
    tensors: OnnxTensors, x: OnnxValue, factor: Array, shift: Array
) -> tuple[OnnxValue, Array]:
    """(y + bias) * factor + shift is y * factor + a shift that has the bias in it."""
    match x.expr:
        case Apply("add", (y, bias)) if (found := tensors.elements(bias)) and found[1] == x.axes[1]:
            return x.with_expr(y), shift + found[0].ravel() * factor
    return x, shift


def _in_weights(tensors: OnnxTensors, x: OnnxValue, factor: Array) -> OnnxValue | None:
    """Multiplies a factor for each channel into a product's weights, if those are constant."""
    sides, channels = factors(x.expr), x.axes[1]
    found = sides and tensors.elements(sides[1])
    if (
        not (sides and found and channels)
        or tuple(d for d in found[1] if d in channels) != channels
    ):
        return None
    weights, dims = found
    along = factor.reshape([tensors.dims.sizes[dim] if dim in channels else 1 for dim in dims])
    folded = weights.astype(np.float32, copy=False) * along.astype(np.float32)
    # To save memory they are narrowed at once, but not to f16, where an overflow needs a warning.
    if (dtype := tensors.builder.type_of(sides[1])) is DType.BF16:
        folded = folded.astype(numpy_dtype(dtype))
    rhs = tensors.constant_over(folded, dims, "weights", dtype)
    assert isinstance(x.expr, Reduce)
    return x.with_expr(product(sides[0], rhs, x.expr.over))


LOWERINGS: dict[str, Lowering] = {
    **dict.fromkeys(_REDUCTIONS, _reduce),
    "BatchNormalization": _batch_norm,
    "InstanceNormalization": _instance_norm,
    "LayerNormalization": _layer_norm,
    "LogSoftmax": _log_softmax,
    "RMSNormalization": partial(_layer_norm, is_centred=False),
    "Softmax": _softmax,
}

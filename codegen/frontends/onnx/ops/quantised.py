"""Quantisation, and the operators that take quantised operands."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
import onnx

from aiesim.arrays import Array
from aiesim.dtypes import DType
from codegen.frontends.onnx.node import Lowering, OnnxNode, axis_number
from codegen.frontends.onnx.ops.elementwise import F32, I32, applied, combined, floats
from codegen.frontends.onnx.ops.moves import swapped
from codegen.frontends.onnx.ops.operands import Quantised, quantised
from codegen.frontends.onnx.ops.products import matmul
from codegen.frontends.onnx.ops.reductions import per_channel, rows_of
from codegen.frontends.onnx.ops.scaling import rescaled
from codegen.frontends.onnx.ops.windows import convolved
from codegen.frontends.onnx.tensors import DTYPES, HostArray, OnnxTensors, is_float
from codegen.frontends.onnx.values import NotOnArray, OnnxValue
from codegen.workload.model import Apply, Expr, Number, Ref
from codegen.workload.scope import call

U8 = np.dtype(np.uint8)
_SIGN = 128  # an i8 plus this is a u8


def _narrow_type(element: np.dtype[Any]) -> DType:
    if element not in DTYPES or is_float(element) or element == I32:
        raise NotOnArray
    return DTYPES[element]


def _along(parameter: OnnxValue, axis: int, rank: int) -> OnnxValue:
    """Lays a scale or a zero point, if it is a vector, along one of `rank` axes."""
    if not parameter.dims:
        return replace(parameter, axes=())
    if len(parameter.axes) > 1:
        return parameter
    return replace(parameter, axes=(*parameter.axes, *[()] * (rank - 1 - axis_number(axis, rank))))


def _centred(node: OnnxNode, at: int, zero_at: int, axis: int) -> OnnxValue:
    """Gives an input less its zero point. Constant weights are centred ahead of time."""
    tensors, x = node.tensors, node.value(at)
    if x.element != I32:
        _narrow_type(x.element)
    zero = _along(node.value(zero_at), axis, len(x.axes)) if node.has(zero_at) else None
    if zero and node.is_constant(zero_at):
        points = node.array(zero_at).astype(np.int32)
        if (points == points.flat[0]).all():
            zero = tensors.constant(points.flat[0], "zero")
        if node.is_constant(at) and points.any() and x.element.name in ("int8", "uint8"):
            weights = node.array(at).astype(np.int16) - _broadcastable(tensors, zero, points)
            fits = (weights == weights.astype(np.int8)).all()
            weights = weights.astype(np.int8 if fits else np.int16)
            return tensors.of_array(HostArray(node.proto.input[at], weights, True))
    match x.expr, zero and zero.expr:
        case Apply("sub", (Ref() as held, Number(offset))), Number(point) if offset == -point:
            return x.with_expr(held)
    x = x if isinstance(x.expr, Ref) else tensors.stored(x)
    return x if zero is None or zero.expr == Number(0) else applied(tensors, "sub", x, zero)


def _broadcastable(tensors: OnnxTensors, zero: OnnxValue, points: Array) -> Array:
    return points.reshape(tensors.dims.shape(zero)) if zero.dims else points.flat[:1]


def _dequantised(node: OnnxNode, at: int, axis: int) -> OnnxValue:
    """Dequantises the node's input `at` by the scale and the zero point that follow it."""
    centred, scale = _centred(node, at, at + 2, axis), node.value(at + 1)
    scale = _along(scale, axis, len(centred.axes))
    return combined(node.tensors, partial(call, "mul"), centred, scale, element=scale.element)


def _quantised(tensors: OnnxTensors, x: OnnxValue, scale: OnnxValue, zero: OnnxValue) -> OnnxValue:
    """An i8 whose zero point is -128, as after a ReLU, is held as a u8, whose zero point is 0."""
    dtype = _narrow_type(zero.element)
    is_shifted = dtype is DType.I8 and zero.expr == Number(-_SIGN)
    held = DType.U8 if is_shifted else dtype

    def build(real: Expr, step: Expr, point: Expr) -> Expr:
        point = Number(0) if is_shifted else point
        match quantised(tensors, real):
            case Quantised(Ref() as integers, old_point, old_step) if (
                old_point or Number(0),
                old_step,
            ) == (point, step) and tensors.builder.type_of(integers) is held:
                return integers  # quantised again as it was, as around a reshape
        whole = _in_steps(tensors, real, step)
        whole = whole if point == Number(0) else call("add", whole, point)
        least, most = map(Number, held.limits)
        return call("minimum", call("maximum", whole, least), most)

    result = combined(tensors, build, x, scale, zero, element=zero.element)
    result = result if isinstance(result.expr, Ref) else tensors.stored(result, held)
    return result.with_expr(call("sub", result.expr, Number(_SIGN))) if is_shifted else result


def _in_steps(tensors: OnnxTensors, real: Expr, step: Expr) -> Expr:
    """A tensor that is merely read is divided, so that its ties fall as the standard says."""
    if isinstance(real, Ref) or not (isinstance(step, Number) and step.value > 0):
        return call("round", call("div", real, step))
    steps = rescaled(tensors, real, 1.0, over=step.value)
    return call("round", steps) if tensors.builder.type_of(steps).is_float else steps


def _in_blocks(node: OnnxNode, x: OnnxValue, parameter: OnnxValue) -> tuple[OnnxValue, OnnxValue]:
    """Splits the quantised axis of both into blocks, and the elements of a block."""
    dims, size = node.tensors.dims, node.options["block_size"]
    at = axis_number(node.options.get("axis", 1), len(x.axes))
    shape = dims.shape(x)
    outer, inner = (*shape[:at], shape[at] // size), shape[at + 1 :]
    return dims.reshaped(x, (*outer, size, *inner)), dims.reshaped(parameter, (*outer, 1, *inner))


def _dequantize_linear(node: OnnxNode) -> OnnxValue:
    tensors = node.tensors
    if node.options.get("output_dtype"):
        raise NotOnArray
    if not node.options.get("block_size"):
        return _dequantised(node, 0, node.options.get("axis", 1))
    x, scale = _in_blocks(node, node.value(0), node.value(1))
    _narrow_type(x.element)
    if node.has(2):
        x = applied(tensors, "sub", x, _in_blocks(node, node.value(0), node.value(2))[1])
    real = combined(tensors, partial(call, "mul"), x, scale, element=scale.element)
    return tensors.dims.reshaped(real, tensors.dims.shape(node.value(0)))


def _quantize_linear(node: OnnxNode) -> OnnxValue:
    (x, scale), options = floats(node, 2), node.options
    if options.get("block_size"):
        raise NotOnArray
    code = options.get("output_dtype") or onnx.TensorProto.UINT8
    zero = node.optional(2) or OnnxValue((), Number(0), onnx.helper.tensor_dtype_to_np_dtype(code))
    axis, rank = options.get("axis", 1), len(x.axes)
    return _quantised(node.tensors, x, _along(scale, axis, rank), _along(zero, axis, rank))


def _dynamic_quantize_linear(node: OnnxNode) -> list[OnnxValue]:
    tensors, (x,) = node.tensors, floats(node)
    x, over = rows_of(tensors, x, range(len(x.axes)))
    if not over:
        raise NotOnArray
    low, high = (
        tensors.stored(
            OnnxValue((), call(op, tensors.builder.reduce(op, x.expr, over), Number(0.0)), F32),
            DType.F32,
        ).expr
        for op in ("minimum", "maximum")
    )
    step = call("div", call("sub", high, low), Number(255.0))
    scale = OnnxValue((), call("where", call("equal", high, low), Number(1.0), step), F32)
    scale = tensors.stored(scale, DType.F32)
    zero = tensors.stored(
        OnnxValue((), call("round", call("div", call("neg", low), scale.expr)), U8)
    )
    return [_quantised(tensors, x, scale, zero), scale, zero]


def _matmul_integer(node: OnnxNode) -> OnnxValue:
    rows = -2 if len(node.value(0).axes) > 1 else -1
    product = matmul(node.tensors, _centred(node, 0, 2, rows), _centred(node, 1, 3, -1))
    return replace(product, element=I32)


def _conv_integer(node: OnnxNode) -> OnnxValue:
    return replace(convolved(node, _centred(node, 0, 2, 1), _centred(node, 1, 3, 0)), element=I32)


def _qlinear(node: OnnxNode, compute: Callable[[OnnxNode], OnnxValue]) -> OnnxValue:
    real = compute(node)
    scale, zero = (_along(node.value(at), -2, len(real.axes)) for at in (6, 7))
    return _quantised(node.tensors, real, scale, zero)


def _qlinear_product(node: OnnxNode) -> OnnxValue:
    return matmul(node.tensors, _dequantised(node, 0, -2), _dequantised(node, 3, -1))


def _qlinear_convolution(node: OnnxNode) -> OnnxValue:
    tensors = node.tensors
    result = convolved(node, _dequantised(node, 0, 1), _dequantised(node, 3, 0))
    if not node.has(8):
        return result
    if all(map(node.is_constant, (1, 4, 8))):
        bias = tensors.constant((node.array(8) * node.array(1) * node.array(4)).astype(F32), "bias")
    else:
        steps = applied(tensors, "mul", node.value(1), node.value(4))
        bias = applied(tensors, "mul", steps, node.value(8))
    return applied(tensors, "add", result, per_channel(bias, len(result.axes)))


def _matmul_n_bits(node: OnnxNode) -> OnnxValue:
    """Weights [n, blocks, elements] of 4 or 8 bits. Each block has a scale and a zero point."""
    tensors, options, (x,) = node.tensors, node.options, floats(node, 1)
    n, k, size, bits = options["N"], options["K"], options["block_size"], options.get("bits", 4)
    if bits not in (4, 8) or k % size or node.has(4) or not all(map(node.is_constant, (1, 2))):
        raise NotOnArray

    def blocks(at: int, length: int) -> OnnxValue:
        array, count = node.array(at), k // size * length
        if array.size % n or (array.dtype == U8 and not node.is_constant(at)):
            raise NotOnArray
        array = array.reshape(n, -1)
        if array.dtype == U8 and bits == 4:
            array = np.stack([array & 15, array >> 4], -1).reshape(n, -1).view(ml_dtypes.uint4)
        if array.shape[1] < count:
            raise NotOnArray
        elements = array[:, :count].reshape(n, -1, length)
        return tensors.of_array(HostArray(node.proto.input[at], elements, node.is_constant(at)))

    zero = blocks(3, 1) if node.has(3) else tensors.constant(np.int32(2 ** (bits - 1)), "zero")
    weights = combined(
        tensors,
        lambda *parts: Quantised(*parts).expr,
        blocks(1, size),
        zero,
        blocks(2, 1),
        element=x.element,
    )
    result = matmul(tensors, x, swapped(tensors.dims.reshaped(weights, (n, k))))
    return applied(tensors, "add", result, node.value(5)) if node.has(5) else result


LOWERINGS: dict[str, Lowering] = {
    "ConvInteger": _conv_integer,
    "DequantizeLinear": _dequantize_linear,
    "DynamicQuantizeLinear": _dynamic_quantize_linear,
    "MatMulInteger": _matmul_integer,
    "QLinearConv": partial(_qlinear, compute=_qlinear_convolution),
    "QLinearMatMul": partial(_qlinear, compute=_qlinear_product),
    "QuantizeLinear": _quantize_linear,
    "com.microsoft.MatMulNBits": _matmul_n_bits,
}

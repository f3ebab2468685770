"""Operators that work on one element at a time."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import onnx

from aiesim.dtypes import DType
from codegen.frontends import idioms
from codegen.frontends.onnx.node import Lowering, OnnxNode
from codegen.frontends.onnx.tensors import OnnxTensors, is_float
from codegen.frontends.onnx.values import NotOnArray, OnnxValue
from codegen.workload.model import Apply, Expr, Number
from codegen.workload.scope import call

BOOL, F32, I32 = np.dtype(np.bool_), np.dtype(np.float32), np.dtype(np.int32)

_ON_NUMBERS = {
    "Add": "add", "Sub": "sub", "Mul": "mul", "Neg": "neg", "Abs": "abs", "Relu": "relu",
    "Sum": "add", "Max": "maximum", "Min": "minimum",
}  # fmt: skip
_ON_FLOATS = {
    "Div": "div", "Exp": "exp", "Log": "log", "Sqrt": "sqrt", "Erf": "erf", "Tanh": "tanh",
    "Sigmoid": "sigmoid", "Round": "round",
}  # fmt: skip
_CONDITIONS = {
    "Less": "less", "LessOrEqual": "less_equal", "Greater": "greater",
    "GreaterOrEqual": "greater_equal", "Equal": "equal", "And": "mul", "Or": "maximum",
    "Xor": "not_equal",
}  # fmt: skip
_WRAPS = ("add", "sub", "mul", "neg", "abs")  # in a narrow integer, which the array does not do


def combined(
    tensors: OnnxTensors,
    build: Callable[..., Expr],
    *values: OnnxValue,
    element: np.dtype[Any] | None = None,
) -> OnnxValue:
    """Applies a function to values that broadcast. By default its type is that of the first."""
    axes, exprs = tensors.broadcast(values)
    element = values[0].element if element is None else element
    return OnnxValue(axes, _simplified(_without_casts(tensors, build(*exprs)), element), element)


def applied(tensors: OnnxTensors, op: str, *values: OnnxValue) -> OnnxValue:
    return combined(tensors, partial(call, op), *values)


def scaled(value: OnnxValue, factor: float) -> OnnxValue:
    return value if factor == 1 else value.with_expr(call("mul", value.expr, Number(factor)))


def floats(node: OnnxNode, count: int | None = None) -> list[OnnxValue]:
    values = node.values() if count is None else [node.value(at) for at in range(count)]
    if not all(is_float(value.element) for value in values):
        raise NotOnArray
    return values


def _without_casts(tensors: OnnxTensors, expr: Expr) -> Expr:
    """Drops the `* 1.0` that casts an integer, where arithmetic with a float converts it anyway."""
    match expr:
        case Apply("add" | "sub" | "mul" as op, (x, y)):
            if tensors.builder.type_of(y).is_float and (cast := _cast_from(x)):
                return call(op, cast, y)
            if tensors.builder.type_of(x).is_float and (cast := _cast_from(y)):
                return call(op, x, cast)
    return expr


def _cast_from(expr: Expr) -> Expr | None:
    factors = idioms.arguments(expr, "mul")
    return factors[0] if factors and idioms.is_number(factors[1], 1) else None


def _simplified(expr: Expr, element: np.dtype[Any]) -> Expr:
    """A norm that is spelt out divides by a root, where a design multiplies."""
    match expr:
        case Apply("div", (x, Apply("sqrt", (square,)))):
            factor = call("rsqrt", square)
            return factor if idioms.is_number(x, 1) else call("mul", x, factor)
    return idioms.recognised(expr, is_narrow=element.itemsize == 2)


def _table_op(op: str, element: np.dtype[Any] | None, node: OnnxNode) -> OnnxValue:
    if "axis" in node.options:  # before opset 7, it steers the broadcast
        raise NotOnArray
    values = floats(node) if node.proto.op_type in _ON_FLOATS else node.values()
    own = values[0].element
    if element is None and op in _WRAPS and not (is_float(own) or own == I32):
        raise NotOnArray

    def build(*exprs: Expr) -> Expr:
        is_variadic = node.proto.op_type in ("Sum", "Max", "Min")
        return reduce(partial(call, op), exprs) if is_variadic else call(op, *exprs)

    return combined(node.tensors, build, *values, element=element)


def _function(build: Callable[..., Expr], **defaults: object) -> Lowering:
    """Makes a lowering of a function of floats, and then of the attributes that are named."""

    def lowering(node: OnnxNode) -> OnnxValue:
        options = {name: node.options.get(name, default) for name, default in defaults.items()}
        return combined(node.tensors, partial(build, **options), *floats(node))

    return lowering


def _cast(node: OnnxNode) -> OnnxValue:
    x, tensors = node.value(0), node.tensors
    if node.has(1):
        element = node.value(1).element
    else:
        element = onnx.helper.tensor_dtype_to_np_dtype(node.options["to"])
    dtype, result = tensors.dtype_of(element), replace(x, element=element)
    if element == x.element:
        return x
    if element == BOOL:
        return result.with_expr(call("not_equal", x.expr, Number(0)))
    if dtype.is_float:
        is_exact = dtype is DType.F32 or x.element == BOOL
        result = result.with_expr(tensors.builder.as_float(x.expr))
        return result if is_exact else tensors.stored(result)
    if is_float(x.element):
        if element == np.int64:
            raise NotOnArray
        result = result.with_expr(idioms.truncated(x.expr))
    return result if x.element == BOOL else tensors.stored(result)


def _clip(node: OnnxNode) -> OnnxValue:
    result = node.value(0)
    for at, name, op in ((1, "min", "maximum"), (2, "max", "minimum")):
        bound = node.optional(at)
        if name in node.options:
            bound = node.tensors.constant(np.float32(node.options[name]), name)
        result = result if bound is None else applied(node.tensors, op, result, bound)
    return result


def _power(node: OnnxNode) -> OnnxValue:
    (x,), exponent = floats(node, 1), node.value(1)
    power = idioms.power(x.expr, exponent.expr)
    if power is None:
        raise NotOnArray
    return combined(node.tensors, lambda y, _: y, x.with_expr(power), exponent)


def _where(node: OnnxNode) -> OnnxValue:
    values = node.values()
    return combined(node.tensors, partial(call, "where"), *values, element=values[1].element)


def _not(node: OnnxNode) -> OnnxValue:
    return node.value(0).with_expr(call("equal", node.value(0).expr, Number(0)))


def _is_nan(node: OnnxNode) -> OnnxValue:
    return combined(node.tensors, idioms.is_nan, *floats(node), element=BOOL)


def _gelu(x: Expr, approximate: object) -> Expr:
    """0.5 x (1 + tanh(u)) is x sigmoid(2 u), where u = sqrt(2 / pi) (x + 0.044715 x^3)."""
    if approximate != "tanh":
        return call("gelu", x)
    scale = 2 * math.sqrt(2 / math.pi)
    slope = call("add", call("mul", call("mul", x, x), Number(scale * 0.044715)), Number(scale))
    return call("mul", x, call("sigmoid", call("mul", x, slope)))


def _hard_sigmoid(x: Expr, alpha: float = 1 / 6, beta: float = 0.5) -> Expr:
    line = call("add", call("mul", x, Number(alpha)), Number(beta))
    return call("minimum", call("relu", line), Number(1.0))


def _elu(x: Expr, alpha: float) -> Expr:
    below = call("sub", call("exp", call("minimum", x, Number(0.0))), Number(1.0))
    return call("add", call("relu", x), call("mul", below, Number(alpha)))


def _selu(x: Expr, alpha: float, gamma: float) -> Expr:
    return call("mul", _elu(x, alpha), Number(gamma))


def _softsign(x: Expr) -> Expr:
    return call("div", x, call("add", call("abs", x), Number(1.0)))


def _softplus(x: Expr) -> Expr:
    """Gives log(1 + exp(x)) in a form in which no exponential overflows."""
    decay = call("exp", call("neg", call("abs", x)))
    return call("add", call("relu", x), call("log", call("add", decay, Number(1.0))))


LOWERINGS: dict[str, Lowering] = {
    **{kind: partial(_table_op, op, None) for kind, op in (_ON_NUMBERS | _ON_FLOATS).items()},
    **{kind: partial(_table_op, op, BOOL) for kind, op in _CONDITIONS.items()},
    "Cast": _cast,
    "CastLike": _cast,
    "Ceil": _function(idioms.ceiling),
    "Clip": _clip,
    "Elu": _function(_elu, alpha=1.0),
    "Floor": _function(idioms.floor),
    "Gelu": _function(_gelu, approximate="none"),
    "HardSigmoid": _function(_hard_sigmoid, alpha=0.2, beta=0.5),
    "HardSwish": _function(lambda x: call("mul", x, _hard_sigmoid(x))),
    "IsNaN": _is_nan,
    "LeakyRelu": _function(lambda x, alpha: idioms.leaky_relu(x, Number(alpha)), alpha=0.01),
    "Mish": _function(lambda x: call("mul", x, call("tanh", _softplus(x)))),
    "Not": _not,
    "Pow": _power,
    "PRelu": _function(idioms.leaky_relu),
    "Reciprocal": _function(partial(call, "div", Number(1.0))),
    "Selu": _function(_selu, alpha=1.6732632, gamma=1.050701),
    "Softplus": _function(_softplus),
    "Softsign": _function(_softsign),
    "Where": _where,
}

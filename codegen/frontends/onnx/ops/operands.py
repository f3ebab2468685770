"""The operands of a product: floats that are stored, or integers with a zero point and a scale."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aiesim.dtypes import DType
from codegen.frontends.onnx.ops.scaling import rescaled
from codegen.frontends.onnx.tensors import OnnxTensors, is_float
from codegen.frontends.onnx.values import AxisDims, NotOnArray, OnnxValue, joined
from codegen.workload.model import Apply, Expr, Number, Ref, product
from codegen.workload.scope import call


class Quantised(NamedTuple):
    """(integers - zero) * scale, of which either may be missing."""

    integers: Expr
    zero: Expr | None = None
    scale: Expr | None = None

    @property
    def expr(self) -> Expr:
        centred = self.integers if self.zero is None else call("sub", self.integers, self.zero)
        return centred if self.scale is None else call("mul", centred, self.scale)


def quantised(tensors: OnnxTensors, expr: Expr) -> Quantised | None:
    scale = zero = None
    if isinstance(expr, Apply) and expr.op == "mul":
        expr, scale = expr.args
    if isinstance(expr, Apply) and expr.op == "sub":
        expr, zero = expr.args
    type_of = tensors.builder.type_of
    if not isinstance(expr, Ref) or type_of(expr).is_float or type_of(expr).bits > 16:
        return None
    return None if zero and type_of(zero).is_float else Quantised(expr, zero, scale)


def operands(
    tensors: OnnxTensors,
    a: tuple[OnnxValue, Sequence[AxisDims]],
    b: tuple[OnnxValue, Sequence[AxisDims]],
    is_padded: bool = False,
) -> tuple[OnnxValue, OnnxValue]:
    """Prepares both operands, each of which comes with the axes that the product runs along.

    Two quantised ones stay integers if their scales can be taken out of the sum. The zero point of
    `a` can be too if `b` is a constant, unless `a` is padded. Otherwise it is subtracted first.
    """
    left, right = (_integer_operand(tensors, *each) for each in (a, b))
    if left is None or right is None:
        if any(not (is_float(each.element) or each.element == np.int32) for each, _ in (a, b)):
            raise NotOnArray
        lhs = tensors.operand(*a)
        return lhs, lhs if b[0] is a[0] and tensors.varies(lhs.expr, b[1]) else tensors.operand(*b)
    is_folded = not is_padded and right.zero is None and tensors.elements(right.integers)
    if is_folded and not (left.zero and {*joined(a[1])} & {*tensors.builder.dims_of(left.zero)}):
        return a[0], b[0]
    return _centred(tensors, a[0], left), _centred(tensors, b[0], right)


def summed(tensors: OnnxTensors, lhs: Expr, rhs: Expr, over: AxisDims) -> Expr:
    """Gives the product of what `operands` gave, once their dims line up."""

    def total(x: Expr, y: Expr) -> Expr:
        in_memory_order = [dim for dim in tensors.builder.dims_of(x) if dim in over]
        return product(x, y, in_memory_order) if over else call("mul", x, y)

    left, right = quantised(tensors, lhs), quantised(tensors, rhs)
    if left is None or right is None:
        return total(lhs, rhs)
    result = total(left.integers, right.integers)
    if left.zero is not None:
        weights, dims = tensors.elements(right.integers) or (None, ())
        assert weights is not None
        sums = weights.astype(np.int32).sum(tuple(map(dims.index, over)), np.int32)
        kept = tuple(dim for dim in dims if dim not in over)
        columns = tensors.constant_over(np.asarray(sums), kept, "sums", DType.I32)
        result = call("sub", result, call("mul", columns, left.zero))
    result = result if right.scale is None else call("mul", result, right.scale)
    if isinstance(left.scale, Number) and left.scale.value > 0:
        return tensors.builder.as_float(rescaled(tensors, result, left.scale.value))
    return result if left.scale is None else call("mul", result, left.scale)


def _integer_operand(
    tensors: OnnxTensors, value: OnnxValue, along: Sequence[AxisDims]
) -> Quantised | None:
    found = quantised(tensors, value.expr)
    if found is None or not tensors.varies(found.integers, along):
        return None
    varying = tensors.builder.dims_of(found.scale) if found.scale else ()
    return None if {*joined(along)} & {*varying} else found


def _centred(tensors: OnnxTensors, value: OnnxValue, parts: Quantised) -> OnnxValue:
    """An 8-bit integer less its zero point fits i16, for which there are instructions."""
    if parts.zero is None:
        return value
    bits = tensors.builder.type_of(parts.integers).bits
    dtype = DType.I8 if bits == 4 else DType.I16 if bits == 8 else None
    if dtype is None:
        raise NotOnArray
    centred = tensors.stored(value.with_expr(parts._replace(scale=None).expr), dtype)
    return value.with_expr(Quantised(centred.expr, scale=parts.scale).expr)

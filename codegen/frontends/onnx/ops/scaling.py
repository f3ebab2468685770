"""Multiplies a factor into the constants that an expression has already, ahead of time."""

from __future__ import annotations

import numpy as np

from aiesim.dtypes import DType
from codegen.frontends.onnx.tensors import OnnxTensors, f32_number
from codegen.workload.model import Apply, Expr, Number
from codegen.workload.scope import call


def rescaled(tensors: OnnxTensors, expr: Expr, times: float, over: float = 1.0) -> Expr:
    """`expr * times / over`, for positive factors. A core emulates each multiply of f32.

    (sums * scale + bias) / step    ->    sums * (scale / step) + bias / step
    """
    return _absorbed(tensors, expr, times, over) or call("mul", expr, f32_number(times / over))


def _absorbed(tensors: OnnxTensors, expr: Expr, times: float, over: float) -> Expr | None:
    """Gives the scaled expression, or None if that would take another multiply."""
    if isinstance(expr, Number):
        return f32_number(expr.value * times / over)
    if (found := tensors.elements(expr)) and tensors.builder.type_of(expr).is_float:
        elements = (found[0].astype(np.float64) * times / over).astype(np.float32)
        return tensors.constant_over(np.asarray(elements), found[1], "scaled", DType.F32)
    match expr:
        case Apply("mul", (x, y)) if factor := _absorbed(tensors, y, times, over):
            return x if factor == Number(1.0) else call("mul", x, factor)
        case Apply("add" | "sub" | "relu" | "minimum" | "maximum" as op, args):
            parts = [_absorbed(tensors, arg, times, over) for arg in args]
            return call(op, *filter(None, parts)) if all(parts) else None
    return None

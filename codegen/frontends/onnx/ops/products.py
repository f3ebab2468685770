"""Matrix products, and attention."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from math import inf, prod

from codegen.frontends import idioms
from codegen.frontends.onnx.node import Lowering, OnnxNode
from codegen.frontends.onnx.ops.elementwise import BOOL, applied, combined, floats, scaled
from codegen.frontends.onnx.ops.moves import swapped, transposed
from codegen.frontends.onnx.ops.operands import operands, summed
from codegen.frontends.onnx.ops.reductions import softmax
from codegen.frontends.onnx.tensors import OnnxTensors, has_product
from codegen.frontends.onnx.values import AxisDims, NotOnArray, OnnxValue, joined, position_of
from codegen.workload.model import Expr, Number
from codegen.workload.scope import call


def matmul(tensors: OnnxTensors, a: OnnxValue, b: OnnxValue) -> OnnxValue:
    """Multiplies as NumPy does: a vector is a row or a column, and leading axes broadcast."""
    if not (a.axes and b.axes):
        raise NotOnArray
    if weights := idioms.guarded_softmax(a.expr):
        # A row of weights is NaN as a whole, and so is its product. Zeroing that instead leaves
        # the softmax next to the product, where the online rule fuses them.
        result = matmul(tensors, a.with_expr(weights), b)
        return result.with_expr(idioms.nan_to_zero(result.expr))
    has_rows, has_columns = len(a.axes) > 1, len(b.axes) > 1
    inner = b.axes[-2] if has_columns else b.axes[-1]
    if tensors.dims.size(a.axes[-1]) != tensors.dims.size(inner):
        raise NotOnArray
    a, b = operands(tensors, (a, [a.axes[-1]]), (b, [inner]))
    a = a if has_rows else replace(a, axes=((), *a.axes))
    b = b if has_columns else replace(b, axes=(*b.axes, ()))
    loops: list[AxisDims] = []
    for at in range(-max(len(a.axes), len(b.axes)), -2):
        present = [(side, side.axes[at]) for side in (a, b) if len(side.axes) >= -at]
        loops.append(tensors.lined_up(present, joined(loops)))
    for present in ([(a, a.axes[-2])], [(a, a.axes[-1]), (b, b.axes[-2])], [(b, b.axes[-1])]):
        loops.append(tensors.lined_up(present, joined(loops)))
    *batch, m, k, n = loops
    lhs, rhs = tensors.dims.placed(a, [*batch, m, k]), tensors.dims.placed(b, [*batch, k, n])
    axes = (*batch, *[m] * has_rows, *[n] * has_columns)
    return OnnxValue(axes, summed(tensors, lhs, rhs, k), a.element)


def _matmul(node: OnnxNode) -> OnnxValue:
    a, b = node.values()
    if a.element != b.element:
        raise NotOnArray
    return matmul(node.tensors, a, b)


def _gemm(node: OnnxNode) -> OnnxValue:
    (a, b), options = floats(node, 2), node.options
    if (len(a.axes), len(b.axes)) != (2, 2):
        raise NotOnArray
    a, b = swapped(a) if options.get("transA") else a, swapped(b) if options.get("transB") else b
    result = scaled(matmul(node.tensors, a, b), options.get("alpha", 1))
    if not node.has(2) or options.get("beta") == 0:
        return result
    return applied(node.tensors, "add", result, scaled(node.value(2), options.get("beta", 1)))


def _einsum(node: OnnxNode) -> OnnxValue:
    """Takes a product of two tensors in which each letter is a batch, a row, a column or summed."""
    equation = re.fullmatch(r"(\w+),(\w+)->(\w*)", node.options["equation"].replace(" ", ""))
    if equation is None or any(len({*term}) < len(term) for term in equation.groups()):
        raise NotOnArray
    (left, right, result), (a, b), dims = equation.groups(), floats(node, 2), node.tensors.dims
    letters = left + right + result
    if (len(left), len(right)) != (len(a.axes), len(b.axes)) or 1 in map(letters.count, letters):
        raise NotOnArray
    sizes = dict(zip(left + right, (*dims.shape(a), *dims.shape(b)), strict=True))
    if dims.shape(a) != tuple(map(sizes.get, left)):  # one side is broadcast
        raise NotOnArray
    batch = [letter for letter in result if letter in left and letter in right]
    rows, columns = ([e for e in result if e not in other] for other in (right, left))
    inner = [letter for letter in left if letter not in result]

    def as_matrices(value: OnnxValue, term: str, *groups: list[str]) -> OnnxValue:
        # Stored before it is moved, an earlier product keeps its own node's name.
        value = node.tensors.stored(value) if has_product(value.expr) else value
        ordered = transposed(value, [term.index(letter) for group in groups for letter in group])
        return dims.reshaped(ordered, [prod(sizes[letter] for letter in group) for group in groups])

    lhs, rhs = (
        as_matrices(a, left, batch, rows, inner),
        as_matrices(b, right, batch, inner, columns),
    )
    made = batch + rows + columns
    product = dims.reshaped(matmul(node.tensors, lhs, rhs), [sizes[letter] for letter in made])
    return transposed(product, [made.index(letter) for letter in result])


def _attention(node: OnnxNode) -> OnnxValue:
    """Takes attention without a cache. Heads that share keys and values get their own axis."""
    node.only_first_output()
    tensors, options = node.tensors, node.options
    known = {"is_causal", "q_num_heads", "kv_num_heads", "scale", "softmax_precision"}
    if any(map(node.has, range(4, 7))) or any(options[name] for name in options.keys() - known):
        raise NotOnArray
    q, k, v = given = floats(node, 3)
    if is_flat := len(q.axes) == 3:
        counts = [options.get(f"{name}_num_heads", 0) for name in ("q", "kv", "kv")]
        q, k, v = map(partial(_in_heads, tensors), given, counts)
    if {len(each.axes) for each in (q, k, v)} != {4}:
        raise NotOnArray
    (batch, heads, rows, width), groups = tensors.dims.shape(q), tensors.dims.size(k.axes[1])

    def grouped(value: OnnxValue) -> OnnxValue:
        *outer, own, height, length = (1, 1, 1, 1, *tensors.dims.shape(value))[-4:]
        split = (groups, own // groups) if own >= groups else (1, 1)
        return tensors.dims.reshaped(value, (*outer, *split, height, length))

    scores = matmul(tensors, grouped(q), swapped(grouped(k)))
    scores = scaled(scores, options.get("scale", width**-0.5))
    if mask := node.optional(3):
        is_boolean = mask.element == BOOL
        build = _masked if is_boolean else partial(call, "add")
        scores = combined(tensors, build, scores, grouped(mask))
    if options.get("is_causal"):
        row, column = (position_of(tensors.dims.position(axis)) for axis in scores.axes[-2:])
        scores = scores.with_expr(_masked(scores.expr, call("less_equal", column, row)))
    weights = softmax(tensors, scores, [-1])
    if mask:  # it may hide all the keys of a row, whose result is then 0
        weights = weights.with_expr(idioms.nan_to_zero(weights.expr))
    result = matmul(tensors, weights, grouped(v))
    result = tensors.dims.reshaped(result, (batch, heads, rows, tensors.dims.size(v.axes[3])))
    if not is_flat:
        return result
    result = transposed(result, (0, 2, 1, 3))
    return replace(result, axes=(*result.axes[:2], joined(result.axes[2:])))


def _in_heads(tensors: OnnxTensors, value: OnnxValue, heads: int) -> OnnxValue:
    *outer, size = tensors.dims.shape(value)
    split = tensors.dims.reshaped(value, (*outer, heads, size // max(heads, 1)))
    return transposed(split, (0, 2, 1, 3))


def _masked(scores: Expr, is_seen: Expr) -> Expr:
    return call("where", is_seen, scores, Number(-inf))


LOWERINGS: dict[str, Lowering] = {
    "Attention": _attention,
    "Einsum": _einsum,
    "Gemm": _gemm,
    "MatMul": _matmul,
}

"""The reference for masks, reductions, softmax, norms and subscripts, against plain NumPy."""

import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from aiesim.dtypes import DType
from aiesim.ops import OPS
from codegen.reference import blocks
from codegen.reference.bounds import Bounds
from codegen.reference.operations import REFERENCES, apply
from tests.codegen.reference.rig import F32, Case, core_sum, matmul, to_bf16


def floats(case):
    return [array.astype(F32) for array in case.inputs.values()]


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def online_attention(scores, values, narrow, tile=16):
    largest = np.full((len(scores), 1), -np.inf, F32)
    total, result = F32(0), F32(0)
    for start in range(0, scores.shape[1], tile):
        piece = scores[:, start : start + tile]
        before, largest = largest, np.maximum(largest, piece.max(1, keepdims=True))
        weights, shrink = np.exp(piece - largest), np.exp(before - largest)
        total = total * shrink + weights.sum(1, keepdims=True)
        result = result * shrink + narrow(weights).astype(F32) @ values[start : start + tile]
    return result / total


def test_each_op_of_the_table_has_a_reference():
    assert REFERENCES.keys() == OPS.keys()


@pytest.mark.parametrize("dtype", [DType.F32, DType.I32])
@pytest.mark.parametrize("op", OPS)
@np.errstate(all="ignore")
def test_an_interval_holds_the_result_for_every_point_in_it(op, dtype):
    random = np.random.default_rng(0)
    drawn = random.integers(-6, 7, (OPS[op].arity, 4, 500))
    points = np.sort((drawn / 2).astype(F32) if dtype.is_float else drawn, axis=1)
    bounds = apply(op, [Bounds(dtype, value, low, high) for low, value, _, high in points])
    got = apply(op, [Bounds.exactly(dtype, each[2]) for each in points]).value
    is_unknown = np.isnan(bounds.low) | np.isnan(bounds.high)
    inside = (bounds.low <= got) & (got <= bounds.high)
    assert np.where(np.isnan(bounds.value), np.isnan(got), inside | is_unknown).all()
    assert inside.sum() > 20


@pytest.mark.parametrize(
    ("name", "function"),
    [("exp", math.exp), ("log", math.log), ("rsqrt", lambda x: x**-0.5), ("erf", math.erf)],
)
def test_functions_of_small_and_large_arguments(name, function):
    case = Case({"n": 4001}, {"x": "n f32", "y": f"n f32 = {name}(x)"})
    case.inputs["x"] = np.geomspace(1e-9, 80, 4001, dtype=F32)
    right = np.array([function(x) for x in case.inputs["x"].tolist()])
    assert case.passes(y=right)
    assert not case.passes(y=right * (1 + 2e-6))


@pytest.mark.parametrize(
    ("value", "function"),
    [
        ("x - max(x, n)", lambda x: x - x.max(1, keepdims=True)),
        ("min(x, m, n) + abs(x)", lambda x: x.min() + np.abs(x)),
        ("sum(x, m) * index(m)", lambda x: x.sum(0) * np.arange(5)[:, None]),
        ("where(index(n) <= index(m), x, 0)", np.tril),
        ("x[4 - m, n + 2]", lambda x: np.pad(x[::-1, 2:], ((0, 0), (0, 2)))),
        ("round(x / 2) + (x == 3)", lambda x: np.rint(x / 2) + (x == 3)),
    ],
)
@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_integers_stay_exact(value, function, dtype, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_ELEMENTS", 8)
    case = Case({"m": 5, "n": 7}, {"x": f"mn {dtype}", "y": f"mn i32 = {value}"}, listed=False)
    right = function(case.inputs["x"].astype(np.int64))
    assert case.passes(y=right)
    assert not case.passes(y=right + (np.arange(35).reshape(5, 7) == 33))


def test_beyond_an_edge_a_sum_takes_zero_and_a_maximum_takes_nothing():
    tensors = {"X": "wc bf16", "W": "rco bf16", "Y": "ho f32 = X[2*h + r - 1, c] @ W"}
    tensors["P"] = "hc f32 = max(X[2*h + r - 1, c] - 2, r)"
    case = Case({"w": 9, "h": 5, "r": 3, "c": 4, "o": 6}, tensors, listed=False)
    x, w = floats(case)

    def windows(fill):
        padded = np.pad(x, ((1, 1), (0, 0)), constant_values=fill)
        return sliding_window_view(padded, 3, axis=0)[::2]

    convolved, pooled = np.einsum("hcr,rco->ho", windows(0), w), windows(-np.inf).max(2) - 2
    assert case.passes(Y=convolved, P=pooled)
    assert not case.passes(Y=convolved, P=windows(0).max(2) - 2)
    assert not case.passes(Y=np.einsum("hcr,rco->ho", windows(0.01), w), P=pooled)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e4, 0), (1, 100)])
@pytest.mark.parametrize("name", ["softmax", "rms_norm", "layer_norm"])
def test_rows_that_are_large_or_far_from_zero(name, scale, offset):
    value = "softmax(x, n)" if name == "softmax" else f"{name}(x, n, 1e-5)"
    case = Case({"m": 4, "n": 300}, {"x": "mn f32", "y": f"mn f32 = {value}"}, listed=False)
    x = case.inputs["x"] = case.inputs["x"] * F32(scale) + F32(offset)
    x = x - x.mean(1, keepdims=True) if name == "layer_norm" else x
    right = softmax(x) if name == "softmax" else x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5)
    assert case.passes(y=right)
    assert not case.passes(y=right * 1.01)
    assert case.warnings == ()


@pytest.mark.parametrize(
    ("weights", "math", "narrow"),
    [("", "exact", F32), ("", "fast", to_bf16), ("bf16", "exact", to_bf16)],
)
def test_the_online_rule_is_allowed_and_no_more(weights, math, narrow):
    scores = "softmax(where(index(s) <= index(t) + 40, Q @ K, -inf), s)"
    tensors = {"Q": "td bf16", "K": "sd bf16", "V": "se bf16", "O": f"te f32 = {scores} @ V"}
    if weights:
        tensors |= {"T": f"ts {weights} = {scores}", "O": "te f32 = T @ V"}
    case = Case({"t": 24, "s": 64, "d": 16, "e": 8}, tensors, math=math)
    q, k, v = floats(case)
    masked = np.where(np.tri(24, 64, 40, bool), q @ k.T, F32(-np.inf))
    assert case.passes(O=online_attention(masked, v, narrow))
    assert case.passes(O=narrow(softmax(masked)).astype(F32) @ v)
    assert case.passes(O=online_attention(masked, v, to_bf16)) == (narrow is to_bf16)
    assert not case.passes(O=online_attention(q @ k.T, v, narrow))


def test_fast_math_rounds_an_operand_that_has_no_name():
    case = matmul(8, 8, 64, "f32", value="(A + 3) @ B", math="fast")
    a, b = floats(case)
    assert case.passes(C=core_sum(to_bf16(a + 3), b))
    assert not case.passes(C=core_sum(a + 3, b))
    assert not case.passes(C=core_sum(to_bf16(a + 3), to_bf16(b)))


@pytest.mark.parametrize("options", [{"listed": False}, {"parts": 4}])
def test_a_sum_may_be_split_over_cores(options):
    case = matmul(4, 4, 2048, "f32", **options)
    a, b = floats(case)
    parts = [core_sum(a[:, k : k + 512], b[k : k + 512]) for k in range(0, 2048, 512)]
    assert case.passes(C=(parts[3] + parts[1]) + (parts[0] + parts[2]))
    assert not case.passes(C=sum(parts) * 1.02)

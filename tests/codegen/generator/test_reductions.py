"""Reductions, softmax and the norms, alone and beside products."""

import numpy as np
import pytest

from tests.codegen.generator.rig import checked, design, report_of, timing_of, wide

ROWS = {"m": 48, "d": 192}


def softmax(x, axis=-1):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


@pytest.mark.parametrize("dtype", ["i8", "bf16"])
@pytest.mark.parametrize(("kept", "axis"), [("m", 1), ("d", 0), ("", None)])
@pytest.mark.parametrize("op", ["sum", "max", "min"])
def test_a_reduction_runs_along_any_dims(op, kept, axis, dtype):
    over = ", ".join(dim for dim in "md" if dim != kept)
    tensors = f"X[m d] {dtype}", f"Y[{kept}] f32 = {op}(X, {over})"
    run = checked(design({"m": 37, "d": 100}, *tensors, block={"m": 8, "d": 32}))
    expected = getattr(np, op)(wide(run, "X"), axis)
    np.testing.assert_allclose(run.result.outputs["Y"], expected, atol=1e-3)
    assert run.result.report.host_steps == ()


@pytest.mark.parametrize(
    "value", ["softmax(X, d)", "rms_norm(X, d, 1e-5) * g", "layer_norm(X, d, 1e-5) * g"]
)
def test_rows_that_fit_are_read_from_dram_once(value):
    weights = ["g[d] bf16"] * ("g" in value)
    tensors = "X[m d] bf16", *weights, f"Y[m d] bf16 = {value}"
    assert len(report_of(design(ROWS, *tensors)).stages) == 1
    report = timing_of(design({"m": 2048, "d": 2048}, *tensors))
    assert report.traffic.l3_to_l2 == 2048 * 2048 * 2 + len(weights) * 2048 * 2


@pytest.mark.parametrize("value", ["softmax(X, d)", "layer_norm(X, d, 1e-5)"])
def test_rows_longer_than_l1_take_several_stages(value):
    report = report_of(design({"m": 3, "d": 20_001}, "X[m d] f32", f"Y[m d] f32 = {value}"))
    assert (len(report.stages), report.host_steps) == (3, ())


def test_softmax_and_the_norms_are_stable_far_from_zero():
    x = np.random.default_rng(0).standard_normal((48, 192)).astype(np.float32) + 10_000
    outputs = "S[m d] f32 = softmax(X, d)", "L[m d] f32 = layer_norm(X, d, 1e-5)"
    found = checked(design(ROWS, "X[m d] f32", *outputs), {"X": x}).result.outputs
    x = x.astype(np.float64)
    np.testing.assert_allclose(found["S"], softmax(x), rtol=1e-5)
    centred = x - x.mean(1, keepdims=True)
    np.testing.assert_allclose(found["L"], centred / centred.std(1, keepdims=True), atol=1e-2)


def test_a_row_across_the_memory_order_and_of_an_odd_length_is_masked():
    run = checked(design({"m": 13, "d": 22}, "X[m d] bf16", "Y[m d] f32 = softmax(X, m)"))
    np.testing.assert_allclose(run.result.outputs["Y"], softmax(wide(run, "X"), 0), rtol=1e-5)


@pytest.mark.parametrize("n", [64, 50])
@pytest.mark.parametrize("value", ["softmax(A @ B, n)", "layer_norm(A @ B + R, n, 1e-5)"])
def test_short_rows_fuse_into_the_product_before_them(value, n):
    inputs = "A[m k] bf16", "B[k n] bf16", *["R[m n] bf16"] * ("R" in value)
    report = report_of(design({"m": 64, "k": 96, "n": n}, *inputs, f"Y[m n] f32 = {value}"))
    assert (len(report.stages), report.host_steps) == (1, ())


@pytest.mark.parametrize(
    ("value", "k"),
    [
        ("rms_norm(X, k, 1e-5) * g", 4100),
        ("softmax(X * g, k)", 4100),
        ("layer_norm(X, k, 1e-5) * g", 120),
    ],
)
def test_a_norm_fuses_into_the_product_after_it(value, k):
    inputs = "X[m k] bf16", "g[k] bf16", "W[k n] bf16"
    layers = f"H[m k] bf16 = {value}", "Y[m n] f32 = H @ W"
    report = report_of(design({"m": 8, "k": k, "n": 32}, *inputs, *layers, temporaries="H"))
    assert (len(report.stages), report.l3_scratch_bytes) == (1, 0)


def test_a_norm_that_many_blocks_would_repeat_is_stored():
    inputs = "X[m k] bf16", "W[k n] bf16"
    layers = "H[m k] bf16 = rms_norm(X, k, 1e-5)", "Y[m n] bf16 = H @ W"
    sizes = {"m": 1024, "k": 1024, "n": 4096}
    assert len(timing_of(design(sizes, *inputs, *layers, temporaries="H")).stages) == 2


def test_a_sum_of_squares_costs_no_more_on_an_intermediate_than_on_an_input():
    sizes, squares = {"m": 512, "k": 64, "d": 2048}, "ss[m] f32 = H @ H"
    layers = "A[m k] bf16", "W[k d] bf16", "H[m d] bf16 = A @ W"
    apart = {"device": "npu2", "passes": {"share": False}}
    chained = timing_of(design(sizes, *layers, squares, temporaries="H", **apart))
    alone = timing_of(design({"m": 512, "d": 2048}, "H[m d] bf16", squares, device="npu2"))
    assert chained.stages[1].cycles <= alone.stages[0].cycles


def test_an_index_counts_through_blocks_cores_and_steps():
    value = "sum(where(index(d) <= 3 * index(m), X, 0), d) + index(m)"
    tensors = "X[m d] i8", f"Y[m] i32 = {value}"
    run = checked(design({"m": 70, "d": 200}, *tensors, block={"m": 4, "d": 16}, cores=(2, 2)))
    rows = np.arange(70)
    kept = wide(run, "X") * (np.arange(200) <= 3 * rows[:, None])
    np.testing.assert_array_equal(run.result.outputs["Y"], kept.sum(1) + rows)


def test_a_product_may_be_broadcast_back_along_its_own_terms():
    tensors = "X[m k] bf16", "w[k] bf16", "Y[m k] f32 = X * sum(X * w, k)"
    assert len(report_of(design({"m": 8, "k": 32}, *tensors)).stages) == 2


def test_a_norm_keeps_wide_sums_where_products_accumulate_in_their_output():
    tensors = "X[m d] bf16", "Y[m d] i8 = 20 * rms_norm(X, d, 1e-5)"
    narrow, wide_sums = (
        checked(design({"m": 4, "d": 64}, *tensors, accumulate=each)).result.outputs["Y"]
        for each in ("output", "wide")
    )
    np.testing.assert_array_equal(narrow, wide_sums)


def test_a_long_norm_that_is_also_a_residual_is_computed_once():
    inputs = "X[m d] bf16", "U[d h] bf16", "V[h d] bf16"
    layers = "N[m d] bf16 = layer_norm(X, d, 1e-5)", "H[m h] bf16 = N @ U"
    sizes, result = {"m": 16, "d": 384, "h": 64}, "Y[m d] bf16 = H @ V + N"
    report = report_of(design(sizes, *inputs, *layers, result, temporaries="NH"))
    assert [stage.name for stage in report.stages] == ["N", "H", "Y"]

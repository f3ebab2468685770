"""Any dim across the array, and sizes that the tiles do not divide."""

import numpy as np
import pytest

from aiesim.errors import RefusedError
from codegen.pipeline import generate
from tests.codegen.generator.rig import checked, design, matmul, report_of, wide

BATCHED = "A[b m k] bf16", "B[b k n] bf16", "C[b m n] f32 = A @ B"


@pytest.mark.parametrize(
    ("rows", "cols"), [("b", "b"), ("m", "b"), ("b", "n"), ("k", "b"), ("b", "k"), ("mk", "bn")]
)
def test_any_dims_may_lie_across_the_array(rows, cols):
    sizes, block = {"b": 16, "m": 16, "n": 16, "k": 64}, {"b": 1, "m": 4, "n": 4, "k": 16}
    spread = {"rows": [*rows], "cols": [*cols]}
    run = checked(design(sizes, *BATCHED, block=block, spread=spread, cores=(4, 4)), runs=2)
    assert run.result.report.stages[0].cores == 16


@pytest.mark.parametrize("dtype", ["i8", "bf16"])
def test_a_cascade_adds_the_bias_once_and_masks_what_k_lacks(dtype):
    schedule = {"spread": {"rows": ["k"], "cols": ["n"]}, "tile": (8, 16, 16), "cores": (4, 2)}
    run = checked(matmul(16, 64, 148, dtype=dtype, bias=True, **schedule))
    expected = wide(run, "A") @ wide(run, "B") + wide(run, "bias")
    np.testing.assert_allclose(run.result.outputs["C"], expected, rtol=1e-5, atol=1e-4)
    assert run.result.report.traffic.l1_to_l2 == 16 * 64 * 4


def test_narrow_sums_cannot_be_spread():
    schedule = {"spread": {"rows": ["k"]}, "tile": (8, 8, 8), "cores": (4, 1)}
    with pytest.raises(RefusedError, match="cannot spread k: `accumulate: output` rounds"):
        generate(matmul(8, 8, 64, out="bf16", accumulate="output", **schedule))


@pytest.mark.parametrize(
    "shape", [(63, 64, 64), (64, 60, 64), (64, 64, 52), (3, 12, 4), (70, 92, 44)]
)
@pytest.mark.parametrize("dtype", ["i8", "bf16"])
def test_edges_are_handled_on_the_array(shape, dtype):
    schedule = {"tile": (16, 16, 16), "cores": (2, 2), "l2_k": 32}
    run = checked(matmul(*shape, dtype=dtype, out=dtype, bias=True, **schedule), runs=2)
    assert (run.result.report.host_steps, run.result.report.toolchain) == ((), ())


@pytest.mark.parametrize("dtype", ["i4", "i8", "bf16"])
@pytest.mark.parametrize(("m", "n", "k"), [(1, 51, 32), (21, 19, 37), (16, 34, 18)])
def test_inputs_whose_rows_split_words_are_read_in_place(m, n, k, dtype):
    schedule = {"tile": (8, 16, 16), "cores": (2, 2), "l2_k": 32}
    assert report_of(matmul(m, n, k, dtype=dtype, **schedule)).host_steps == ()


def test_an_edge_tile_writes_only_what_lies_inside_the_output():
    report = report_of(matmul(30, 26, 16, tile=(16, 16, 16), cores=(2, 2)))
    assert report.traffic.l2_to_l3 == 30 * 26 * 4


def test_a_nan_beyond_the_end_of_k_stays_out_of_the_row_before_it():
    a = np.ones((4, 10))
    a[1, 0] = np.nan
    found = checked(matmul(4, 4, 10, tile=(4, 4, 8)), {"A": a, "B": np.ones((10, 4))})
    np.testing.assert_array_equal(found.result.outputs["C"][:, 0], [10, np.nan, 10, 10])


def test_a_short_sum_of_bytes_may_be_the_operand_of_the_next_product():
    inputs = "x[m k] i8", "u[k h] i8", "v[h n] i8"
    sizes = dict.fromkeys("mkhn", 64)
    assert report_of(design(sizes, *inputs, "Y[m n] i8 = x @ u @ v", device="vc1902")).check.passed


@pytest.mark.parametrize("weights", ["Q * s", "(Q - z) * s"])
def test_4_bit_weights_are_widened_in_the_kernel_of_a_decode_step(weights):
    inputs = "X[g k] bf16", "Q[g k n] u4", "s[g n] bf16", *["z[g n] u4"] * ("z" in weights)
    layers = f"W[g k n] bf16 = {weights}", "Y[n] f32 = X @ W"
    sizes, schedule = {"g": 4, "k": 32, "n": 512}, {"block": {"g": 2, "k": 32, "n": 32}}
    schedule["spread"] = {"rows": ["n"], "cols": ["n"]}
    run = checked(design(sizes, *inputs, *layers, temporaries="W", **schedule))
    assert [kernel.name for kernel in run.program.stages[0].kernels] == ["zero_Y", "matmul_Y"]


@pytest.mark.parametrize("schedule", [{"spread": {"rows": ["d"]}}, {"block": {"d": 16}}])
def test_a_dim_that_tiles_hold_whole_cannot_be_cut(schedule):
    softmax = design({"t": 8, "d": 64}, "X[t d] f32", "Y[t d] f32 = softmax(X, d)", **schedule)
    with pytest.raises(RefusedError, match=r"schedule\.(spread|block).*must hold all of d"):
        generate(softmax)


def test_a_block_may_name_the_whole_of_attentions_heads():
    inputs, block = ("Q[t d] bf16", "K[s d] bf16", "V[s e] bf16"), {"t": 8, "s": 16, "d": 32}
    sizes = {"t": 16, "s": 32, "d": 32, "e": 32}
    checked(design(sizes, *inputs, "O[t e] bf16 = softmax(Q @ K, s) @ V", block=block))

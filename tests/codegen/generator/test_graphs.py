"""Epilogues, work on operands, broadcasts and chains."""

import tracemalloc

import numpy as np
import pytest

from codegen.design.examples import examples
from codegen.design.loading import load_design
from tests.codegen.generator.rig import checked, design, report_of, shapes, sizes, timing_of, wide

MNK = {"m": 64, "n": 64, "k": 128}
OPERANDS = "A[m k] bf16", "B[k n] bf16"

# One copy of each buffer of a core, in bytes.
L1_BYTES = {
    "epilogue": {
        **{"X": 4096, "W": 4096, "Y": 2048, "Y_sum": 4096},
        **{"bias": 128, "row_scale": 128, "alpha": 4, "residual": 2048},
    },
    "requantise": {"X": 4096, "W": 4096, "Y": 4096, "Y_sum": 16384, "bias": 128, "multiplier": 64},
    "two_outputs": {"A": 4096, "B": 8192, "wide": 8192, "narrow": 4096},
    "dequantise": {"X": 4096, "Q": 2048, "scale": 256, "W": 8192, "Y": 8192},
    "pointwise": {"X": 4096, "gate": 4096, "shift": 512, "Y": 4096},
    "shared_operand": {"X": 8192, "Wk": 4096, "Wv": 4096, "K": 8192, "V": 8192},
}


@pytest.mark.parametrize("example", L1_BYTES)
def test_an_example_fuses_into_one_stage(example):
    report = report_of(load_design(example))
    assert sizes(report) == {f"{name}_local": size for name, size in L1_BYTES[example].items()}
    assert (len(report.stages), report.host_steps, report.l3_scratch_bytes) == (1, (), 0)


@pytest.mark.parametrize("name", [e for e, path in examples().items() if path.suffix == ".yaml"])
def test_every_example_gives_the_right_values(name):
    smaller = (
        {"workload.dims": {"b": 2, "m": 4, "n": 64, "k": 32}} if name == "broadcast_pack" else {}
    )
    assert report_of(load_design(name, smaller)).check.passed


def test_requantisation_equals_numpy():
    run = checked(load_design("requantise"))
    x, w, bias, multiplier = (
        run.inputs[e].astype(np.int32) for e in ("X", "W", "bias", "multiplier")
    )
    expected = np.clip(((x @ w + bias) * multiplier) >> 18, -128, 127)
    assert len(np.unique(expected)) > 100
    np.testing.assert_array_equal(run.result.outputs["Y"], expected)


@pytest.mark.parametrize("device", ["npu1", "vc1902"])
def test_any_number_of_inputs_shares_the_two_channels(device):
    extras = [f"E{at}[{dims}] f32" for at, dims in enumerate(["m", "n", "m n", "", "n m"] * 4)]
    total = "C[m n] f32 = A @ B" + "".join(f" + E{at}" for at in range(len(extras)))
    schedule = {"device": device, "cores": (2, 2), "tile": (16, 16, 16)}
    (stage,) = report_of(design(MNK, *OPERANDS, *extras, total, **schedule)).stages
    assert any(note.startswith("the channel of A also carries E0, E5") for note in stage.notes)


def test_a_residual_is_read_once_however_long_k_is():
    tensors = *OPERANDS, "R[m n] f32", "C[m n] f32 = A @ B + R"
    report = report_of(design({**MNK, "k": 16 * 37}, *tensors, tile=(16, 16, 16)))
    assert report.traffic.l3_to_l2 == 2 * 64 * 16 * 37 * 2 + 64 * 64 * 4


@pytest.mark.parametrize("k", [32, 30])
def test_work_on_an_operand_makes_no_term_of_what_lies_beyond_k(k):
    tensors = "A[m k] f32", "B[k n] f32", "D[k n] f32", "C[m n] f32 = A @ (B / D)"
    run = checked(design({"m": 8, "n": 8, "k": k}, *tensors))
    assert len(run.result.report.stages) == 1
    assert np.isfinite(run.result.outputs["C"]).all()


W_BYTES = 8640 * 3200 * 2
UNFOLDED = {"schedule.passes.fold_broadcast": False}


@pytest.mark.parametrize(("b", "m"), [(1, 8), (3, 5), (16, 4)])
def test_broadcast_weights_are_never_copied(b, m):
    report = timing_of(load_design("broadcast_pack"), {"b": b, "m": m})
    assert report.l3_scratch_bytes < W_BYTES / 50
    assert (len(report.stages), report.roles["b"]) == (1, "Batch")


def test_unfolded_they_are_copied_for_each_batch_and_timing_allocates_none_of_it():
    design = load_design("broadcast_pack", UNFOLDED)
    timing_of(load_design("mixed_types"))  # so that imports are not counted
    tracemalloc.start()
    report = timing_of(design, {"b": 3, "m": 8})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert report.l3_scratch_bytes == 3 * W_BYTES
    assert peak < W_BYTES


@pytest.mark.parametrize("b", [1, 3])
def test_folding_a_broadcast_changes_no_value(b):
    small = {"workload.dims": {"b": b, "m": 8, "n": 48, "k": 64}, "schedule.tile.k": 32}
    folded, unfolded = (checked(load_design("broadcast_pack", small | e)) for e in ({}, UNFOLDED))
    np.testing.assert_array_equal(folded.result.outputs["Y"], unfolded.result.outputs["Y"])
    assert folded.result.report.l3_scratch_bytes == 0
    assert unfolded.result.report.l3_scratch_bytes == b * 48 * 64 * 2


def test_a_broadcast_along_a_summed_dim_still_counts_every_copy():
    tensors = "A[m k] i8", "v[n] i8", "B[k n] i8 = v", "C[m n] i32 = A @ B"
    run = checked(design(MNK, *tensors, temporaries="B"))
    expected = np.outer(wide(run, "A").sum(1), wide(run, "v"))
    np.testing.assert_array_equal(run.result.outputs["C"], expected)


def test_an_mlp_that_fits_writes_only_its_output_to_dram():
    report = report_of(load_design("mlp"))
    assert [stage.traffic.l2_to_l3 for stage in report.stages] == [0, 512 * 256 * 4]
    assert (report.l3_scratch_bytes, sizes(report, "L2")["H_shared"]) == (0, 512 * 1024 * 2)
    assert (report.tensors["H"].home, report.tensors["H"].packed) == ("L2", True)
    assert report.time_us < timing_of(load_design("mlp", {"schedule.on_chip": False})).time_us


def test_an_intermediate_that_does_not_fit_goes_through_dram_packed():
    report = timing_of(load_design("mlp", {"workload.dims.m": 2048}))
    assert report.l3_scratch_bytes == 2048 * 1024 * 2
    assert (report.tensors["H"].home, report.tensors["H"].packed) == ("L3", True)
    assert [stage.reconfiguration_us > 0 for stage in report.stages] == [False, True]


def test_a_gated_mlp_takes_two_stages():
    run = checked(load_design("gated_mlp"))
    first, second = run.result.report.stages
    assert {e.name: e.bytes for e in first.allocations if e.level == "L1"} == {
        **{"X_local": 8192, "W1_local": 4096, "W2_local": 4096, "H_local": 4096},
        **{"H_sum_local": 8192, "H_sum_2_local": 8192},
    }
    assert shapes(second)["H_local"] == "1x1x8x16x4x8 bf16"
    gate, up = (wide(run, "X") @ wide(run, name) for name in ("W1", "W2"))
    expected = (gate / (1 + np.exp(-gate)) * up) @ wide(run, "W3")
    assert np.abs(run.result.outputs["Y"] - expected).max() < 0.01 * np.abs(expected).max()


@pytest.mark.parametrize("m", [64, 61, 1])
def test_a_long_chain_stays_on_the_chip(m):
    dims = {"m": m, "a": 32, "b": 64, "c": 48, "d": 32, "n": 16}
    weights = "X[m a] i8", "P[a b] i8", "Q[b c] i8", "R[c d] i8", "S[d n] i8", "scale[m] i8"
    layers = "H[m b] i8 = X @ P >> 8", "I[m c] i8 = H @ Q * scale >> 14", "J[m d] i8 = I @ R >> 8"
    chain = design(dims, *weights, *layers, "Y[m n] i32 = J @ S", temporaries="HIJ", on_chip=True)
    assert [stage.traffic.l2_to_l3 > 0 for stage in report_of(chain).stages] == [0, 0, 0, 1]


def test_nested_products_and_products_of_two_shapes_become_stages():
    dims = {"m": 16, "k": 24, "h": 32, "j": 8, "n": 16}
    inputs = "X[m k] i8", "W[k h] i8", "V[h n] i8", "P[m j] i8", "Q[j n] i8"
    run = checked(design(dims, *inputs, "Y[m n] i32 = relu(X @ W) @ V + P @ Q"))
    x, w, v, p, q = (wide(run, name) for name in "XWVPQ")
    np.testing.assert_array_equal(run.result.outputs["Y"], np.maximum(x @ w, 0) @ v + p @ q)
    assert len(run.result.report.stages) == 3


def test_a_shared_operand_is_fetched_once():
    assert report_of(load_design("shared_operand")).traffic.l3_to_l2 == 2 * 256 * (256 + 2 * 128)


def test_attention_keeps_scores_on_the_chip_whose_tiles_do_not_fill_the_rows():
    dims = {"b": 2, "h": 2, "s": 32, "t": 48, "d": 16, "e": 16}
    inputs = "Q[b s h d] i8", "K[b t h d] i8", "V[b t h e] i8"
    layers = "S[b h s t] i8 = Q @ K >> 12", "O[b s h e] i32 = S @ V"
    schedule = {"cores": (2, 2), "tile": (16, 16, 16), "on_chip": True}
    run = checked(design(dims, *inputs, *layers, temporaries="S", **schedule))
    q, k, v = (wide(run, name) for name in "QKV")
    scores = np.einsum("bshd,bthd->bhst", q, k) // 2**12
    np.testing.assert_array_equal(run.result.outputs["O"], np.einsum("bhst,bthe->bshe", scores, v))
    assert run.result.report.l3_scratch_bytes == 0


def test_a_tensor_may_be_both_operands_and_a_residual():
    tensors = "X[m k] i8", "S[m] i32 = X @ X", "Y[m k] i32 = S + X"
    run = checked(design({"m": 16, "k": 32}, *tensors))
    x = wide(run, "X")
    np.testing.assert_array_equal(run.result.outputs["Y"], (x * x).sum(1, keepdims=True) + x)


def test_a_pointwise_tile_keeps_its_size_where_its_dims_merge():
    tensors = "A[m n] bf16", "C[m n] f32 = relu(A)"
    report = report_of(design({"m": 64, "n": 64}, *tensors, tile=(16, 32, 8)))
    assert sizes(report) == {"A_local": 16 * 32 * 2, "C_local": 16 * 32 * 4}


def test_work_on_an_operand_may_serve_a_product_and_a_sum():
    inputs = "X[m k] i8", "W[k n] i8"
    layers = "T[m k] i8 = X >> 1", "Y[m n] i32 = T @ W", "Z[m] i32 = relu(T) @ T"
    run = checked(design({"m": 8, "k": 13, "n": 8}, *inputs, *layers, temporaries="T"))
    t = wide(run, "X") // 2
    np.testing.assert_array_equal(run.result.outputs["Y"], t @ wide(run, "W"))
    np.testing.assert_array_equal(run.result.outputs["Z"], (np.maximum(t, 0) * t).sum(1))


def test_hundreds_of_temporaries_that_share_their_terms_fuse_into_one_operand():
    steps = [f"T{at}[m k] i32 = T{at - 1} - T{at - 2}" for at in range(2, 301)]
    tensors = "T0[m k] i8", "T1[m k] i8", *steps, "W[k n] i8", "Y[m n] i32 = T300 @ W"
    hidden = [f"T{at}" for at in range(301)]
    run = checked(design({"m": 8, "k": 13, "n": 8}, *tensors, temporaries=hidden, tile=(8, 8, 8)))
    # The sequence repeats after six terms.
    np.testing.assert_array_equal(run.result.outputs["Y"], wide(run, "T0") @ wide(run, "W"))
    assert len(run.result.report.stages) == 1


@pytest.mark.parametrize("order", ["m n", "n m"])
@pytest.mark.parametrize("assign_layouts", [True, False])
def test_a_64_bit_term_moves_as_two_words(order, assign_layouts):
    inputs = "X[m k] i16", "W[k n] i16", "P[m j] f32", "Q[j n] f32"
    output = f"Y[{order}] f32 = X @ W + P @ Q"
    schedule = {"tile": (64, 8, 8), "cores": (2, 2), "passes": {"assign_layouts": assign_layouts}}
    report = report_of(design({"m": 256, "n": 14, "k": 8, "j": 8}, *inputs, output, **schedule))
    assert shapes(report)["Y_term_local"].endswith("i64")

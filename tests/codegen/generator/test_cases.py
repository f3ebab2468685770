"""Inputs that broke other tools. MA is Xilinx/mlir-aie and IA is nod-ai/iree-amd-aie."""

import numpy as np
import pytest

from tests.codegen.generator.rig import (
    checked,
    depths,
    design,
    matmul,
    report_of,
    sizes,
    timing_of,
    wide,
)

I32 = {"dtype": "i32", "out": "i32"}
SMALL_BLOCK = {"out": "bf16", "cores": (1, 1), "tile": (4, 4, 8)}
RIGHT_VALUES = {
    "IA 1137 i32": ((32, 128, 128), {**I32, "device": "npu2", "cores": (4, 2)}),
    "IA 1137 i8": ((32, 128, 128), {**I32, "dtype": "i8", "device": "npu2", "cores": (4, 2)}),
    "IA 1136": ((32, 32, 64), {**I32, "device": "npu2", "cores": (1, 1)}),
    "IA 556 small": ((128, 128, 32), I32),
    "IA 556 large": ((256, 256, 32), I32),
    "MA 2446 one tile": ((4, 4, 8), SMALL_BLOCK),
    "MA 2446 four tiles": ((4, 16, 8), SMALL_BLOCK),
    "IA 401": ((13, 19, 17), {}),
    "IA 96": ((64, 32, 16), I32),
    "IA 96 small tiles": ((64, 32, 16), {**I32, "cores": (1, 1), "tile": (4, 4, 4)}),
    "MA 1547 m": ((32, 64, 64), {"cores": (2, 2), "tile": (16, 16, 16)}),
    "MA 1547 n": ((64, 32, 64), {"cores": (2, 2), "tile": (16, 16, 16)}),
    "MA 1547 k": ((64, 64, 16), {"cores": (2, 2), "tile": (16, 16, 16)}),
}


@pytest.mark.parametrize("case", RIGHT_VALUES)
def test_the_values_are_right(case):
    shape, options = RIGHT_VALUES[case]
    assert np.any(checked(matmul(*shape, **options)).result.outputs["C"] != 0)


def test_depth_changes_only_the_timing():  # IA 1133
    single, double = (
        checked(
            matmul(16, 16, 16, cores=(4, 4), tile=(4, 4, 8), buffers=dict.fromkeys("ABC", depth))
        )
        for depth in (1, 2)
    )
    np.testing.assert_array_equal(single.result.outputs["C"], double.result.outputs["C"])
    assert set(depths(single.result.report).values()) == {1}


@pytest.mark.parametrize("schedule", [{}, {"tile": (64, 64, 64)}])
def test_splitting_a_large_transfer_leaves_no_remainder(schedule):  # IA 285
    report = timing_of(matmul(2304, 2304, 2304, **schedule))
    assert (report.macs, report.host_steps) == (2304**3, ())
    assert report.traffic.l2_to_l3 >= 2304 * 2304 * 4


def test_a_large_design_with_narrow_sums_ends():  # MA 2320
    schedule = {"out": "bf16", "cores": (4, 4), "tile": (64, 64, 64), "accumulate": "output"}
    report = timing_of(matmul(4096, 4096, 4096, **schedule))
    assert report.traffic.l2_to_l3 == 4096 * 4096 * 2
    assert report.stages[0].executed_macs == 4096**3


def test_three_streams_share_two_channels():  # IA 372, 1341
    tensors = "A[m k] bf16", "B[k n] bf16", "D[m n] f32", "C[m n] bf16 = A @ B + D"
    assert not report_of(design({"m": 1024, "n": 1024, "k": 512}, *tensors)).host_steps


def test_a_tight_fit_is_accepted():  # IA 1184
    report = report_of(matmul(128, 128, 256, dtype="i8", out="i8", tile=(64, 64, 128)))
    assert depths(report) == {"A_local": 2, "B_local": 2, "C_local": 2, "C_sum_local": 1}
    assert sum(size * depths(report)[name] for name, size in sizes(report).items()) == 57_344


@pytest.mark.parametrize(("rounding", "expected"), [("floor", 302), ("nearest_even", 304)])
def test_303_narrows_by_the_rounding_mode(rounding, expected):
    inputs = {"A": np.full((4, 101), 3), "B": np.ones((101, 4))}
    run = checked(matmul(4, 4, 101, out="bf16", rounding=rounding), inputs)
    assert (run.result.outputs["C"] == expected).all()


def test_bfp16_errs_to_one_side_only_with_floor():  # MA 2983
    random = np.random.default_rng(0)
    inputs = {name: random.random((512, 512), np.float32) for name in "AB"}
    errors = {}
    for rounding in ("floor", "nearest_even"):
        schedule = {"device": "npu2", "bfp16": True, "rounding": rounding, "tile": (64, 64, 64)}
        run = checked(matmul(512, 512, 512, **schedule), inputs)
        errors[rounding] = run.result.outputs["C"] - wide(run, "A") @ wide(run, "B")
    assert (errors["floor"] < 0).all()
    assert 0.3 < (errors["nearest_even"] < 0).mean() < 0.7


def test_random_inputs_are_not_uniform():  # MA 1090, 1480
    run = checked(matmul(64, 64, 64, bias=True))
    assert all(len(np.unique(wide(run, name))) > 32 for name in ("A", "B", "bias"))

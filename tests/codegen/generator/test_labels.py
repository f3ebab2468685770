"""What the report says of a stage: names, the loop nest, the schedule and the notes."""

import pytest

from codegen.design.loading import load_design
from tests.codegen.generator.rig import design, matmul, report_of, sizes, timing_of

MNK = {"m": 32, "n": 32, "k": 32}
SMALL = {"cores": (2, 2), "tile": (8, 8, 8)}


def test_a_tensor_keeps_a_name_that_the_generator_would_have_used():
    tensors = "A[m k] bf16", "B[k n] bf16", "C_sum[n] f32", "C[m n] bf16 = A @ B + C_sum"
    report = report_of(design(MNK, *tensors, **SMALL))
    assert report.tensors["C_sum"].role == "epilogue input"
    assert (sizes(report)["C_sum_local"], sizes(report)["C_sum_2_local"]) == (8 * 4, 8 * 8 * 4)


@pytest.mark.parametrize(
    ("schedule", "nest"),
    [
        ({"l2_k": 16}, ["m 2: L3 L3 L3", "n 2: L3 L3 L3", "k 2: L3 L3 L2", "k 2: L2 L2 L2"]),
        ({"dataflow": "resident"}, ["m 2: L3 L2 L3", "n 2: L2 L2 L3", "k 4: L2 L2 L2"]),
        (
            {"dataflow": "b_resident", "loop_order": "nm"},
            ["n 2: L3 L3 L3", "m 2: L3 L2 L3", "k 4: L3 L2 L2"],
        ),
    ],
)
def test_each_loop_names_the_memory_that_serves_it(schedule, nest):
    (stage,) = timing_of(matmul(32, 32, 32, **SMALL, **schedule)).stages
    in_time = (loop for loop in stage.loops if loop.kind == "time")
    assert [f"{e.dim} {e.extent}: {' '.join(map(e.levels.get, 'ABC'))}" for e in in_time] == nest


@pytest.mark.parametrize("on_chip", [True, False])
def test_the_reported_schedules_give_the_same_run_again(on_chip):
    mlp = load_design("mlp", {"workload.dims.m": 64})
    report = timing_of(mlp.with_overrides({"schedule.on_chip": on_chip}))
    stages = {stage.name: stage.schedule for stage in report.stages}
    assert stages["H"]["on_chip"] is on_chip
    assert timing_of(mlp.with_overrides({"schedule.stages": stages})).cycles == report.cycles


def test_a_weight_that_is_used_in_two_orders_is_not_called_prepacked():
    layers = "H[m n] bf16 = X @ W", "Y[m k] f32 = H @ W"
    tied = design(MNK, "X[m k] bf16", "W[k n] bf16", *layers, prepacked=["W"], **SMALL)
    for stage in report_of(tied).stages:
        assert "W is not pre-packed: its uses take it in different orders" in stage.notes


def test_a_depth_for_a_fused_tensor_is_noted():
    tensors = "A[m k] i8", "B[k n] i8", "T[k n] i8 = relu(B)", "C[m n] i32 = A @ T"
    (stage,) = timing_of(design(MNK, *tensors, temporaries="T", buffers={"T": 3}, **SMALL)).stages
    assert stage.notes == ("buffers.T has no effect: T is fused, so no DMA moves it",)


@pytest.mark.parametrize(
    ("key", "value"), [("dataflow", "resident"), ("l2_k", 16), ("l2_depth", 3)]
)
def test_a_key_for_mem_tiles_is_noted_on_a_device_without_them(key, value):
    (stage,) = timing_of(matmul(32, 32, 32, device="vc1902", **SMALL, **{key: value})).stages
    assert stage.notes == (f"{key} has no effect: vc1902 has no mem tiles",)

"""Any dims, any size, any layout and any pair of types."""

from itertools import permutations, product

import numpy as np
import pytest

from aiesim.program.fabric import Task
from codegen.design.loading import load_design
from codegen.pipeline import generate
from tests.codegen.generator.rig import (
    checked,
    design,
    matmul,
    report_of,
    shapes,
    sizes,
    timing_of,
    wide,
)
from tests.codegen.generator.strategies import DTYPES, INVENTED

SIZES = {"a": 6, "b": 4, "m": 8, "n": 32, "j": 4, "k": 16}
# Dims are letters here so that NumPy can state the same contraction: a and m are M, j and k are K.
CONTRACTIONS = {
    "amk,nk->amn": "a=M m=M k=K n=N",
    "abmk,bnk->abmn": "a=M b=Batch m=M k=K n=N",
    "kma,kn->man": "a=M m=M k=K n=N",
    "jmak,kjn->amn": "a=M m=M j=K k=K n=N",
    "majk,nkj->nam": "a=M m=M j=K k=K n=N",
    "amkb,knb->amnb": "a=M b=Batch m=M k=K n=N",
    "amk,kn->bamn": "a=M b=Batch m=M k=K n=N",
}


@pytest.mark.parametrize("dtype", ["i8", "bf16", "f32"])
@pytest.mark.parametrize("formula", CONTRACTIONS)
def test_roles_follow_from_the_dims_and_whole_tiles_need_no_host(formula, dtype):
    a, b, c = (" ".join(dims) for dims in formula.replace("->", ",").split(","))
    dims = {dim: size for dim, size in SIZES.items() if dim in formula}
    tensors = f"A[{a}] {dtype}", f"B[{b}] {dtype}", f"C[{c}] f32 = A @ B"
    run = checked(design(dims, *tensors, tile=(16, 16, 16), cores=(2, 2)))
    summed = formula.replace("->bamn", "->amn")
    expected = np.einsum(summed, wide(run, "A"), wide(run, "B"))
    assert np.allclose(run.result.outputs["C"], expected, atol=1e-4)
    assert run.result.report.roles == dict(e.split("=") for e in CONTRACTIONS[formula].split())
    assert run.result.report.host_steps == ()


@pytest.mark.parametrize("dtype", ["i4", "bf16"])
@pytest.mark.parametrize("orders", list(product(*map(permutations, ("mk", "kn", "mn")))))
def test_a_tile_narrower_than_a_word_is_shuffled_only_when_transposed(orders, dtype):
    a, b, c = (" ".join(order) for order in orders)
    tensors = f"A[{a}] {dtype}", f"B[{b}] {dtype}", f"C[{c}] i32 = A @ B"
    report = report_of(design(dict.fromkeys("mnk", 32), *tensors, tile=(16, 16, 16)))
    assert (report.layout_conversions, report.host_steps) == ((a != "m k") + (b != "k n"), ())


def test_a_shuffle_costs_cycles_and_a_transposing_dma_none_in_the_core():
    def rate(a, dtype):
        tensors = f"A[{a}] {dtype}", f"B[k n] {dtype}", "C[m n] f32 = A @ B"
        report = timing_of(design(dict.fromkeys("mnk", 64), *tensors, tile=(32, 32, 32)))
        return report.kernel_macs_per_cycle

    assert rate("k m", "i8") < rate("m k", "i8")
    assert rate("k m", "f32") == rate("m k", "f32")


@pytest.mark.parametrize(("a", "b"), list(product(DTYPES, DTYPES)))
def test_every_pair_of_types_keeps_its_width_up_to_the_core(a, b):
    bits = {name: int(name.lstrip("iubf")) for name in (a, b)}
    out = "f32" if "f" in a + b else "i32"
    tensors = f"A[m k] {a}", f"B[k n] {b}", f"C[m n] {out} = A @ B"
    report = report_of(design(dict.fromkeys("mnk", 32), *tensors, tile=(16, 16, 16), cores=(1, 1)))
    for name, dtype in (("A", a), ("B", b)):
        tile = 16 * 16 * bits[dtype] // 8
        assert sizes(report)[f"{name}_local"] == sizes(report, "L2")[f"{name}_shared"] == tile
        assert report.tensors[name].k_width == 32 // bits[dtype]
    assert report.traffic.l3_to_l2 == 2 * 32 * 32 * (bits[a] + bits[b]) // 8


def test_each_output_is_stored_at_its_own_width():
    tensors = report_of(load_design("two_outputs")).tensors
    assert (tensors["wide"].vector_width, tensors["wide"].unroll) == (8, 2)
    assert (tensors["narrow"].vector_width, tensors["narrow"].unroll) == (16, 1)
    assert (tensors["wide"].dma_run_bytes, tensors["narrow"].dma_run_bytes) == (256, 128)


@pytest.mark.parametrize("device", ["npu1", "npu2", "vc1902", "ve2802", INVENTED], ids=str)
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 64, 64), (64, 1, 64), (67, 31, 53)])
def test_any_size_runs_on_any_device(device, shape):
    assert report_of(matmul(*shape, bias=True, device=device)).macs == np.prod(shape)


def test_padding_and_idle_cores_are_reported_and_paid_for():
    report = report_of(matmul(13, 19, 17, out="bf16", cores=(4, 3), tile=(8, 16, 8)))
    stage = report.stages[0]
    assert (report.macs, stage.executed_macs) == (13 * 19 * 17, 16 * 32 * 24)
    assert (stage.cores, len(stage.idle_cores)) == (4, 8)
    assert "m is padded from 13 to 16" in stage.notes
    steps = ["unpack and crop C"]  # two of its rows share a word, which no DMA can write in halves
    assert [step.what for step in report.host_steps] == steps
    array_us = report.cycles / report.device.clock_mhz
    host_us = sum(step.time_us for step in report.host_steps)
    assert report.time_us == pytest.approx(report.dispatch_us + array_us + host_us)


def test_tiles_that_do_not_fill_the_array_need_no_host():
    report = report_of(matmul(7 * 16, 5 * 16, 32, bias=True, cores=(4, 3), tile=(16, 16, 16)))
    assert report.host_steps == ()
    assert report.stages[0].executed_macs == 8 * 16 * 6 * 16 * 32


def test_one_row_needs_no_padding_in_dram():
    report = report_of(matmul(1, 256, 128, tile=(4, 64, 64)))
    assert (report.host_steps, report.traffic.l2_to_l3) == ((), 256 * 4)


def test_strided_inputs_are_read_in_place():
    report = report_of(load_design("strided"))
    assert (report.host_steps, report.l3_scratch_bytes) == ((), 0)


def test_strides_beyond_a_descriptors_reach_are_split():
    far = {"workload.dims.m": 8, "workload.inputs.A.strides": [2**21 + 2, 1]}
    run = checked(load_design("strided", far))
    assert run.result.report.host_steps == ()


def test_a_prime_row_count_beyond_a_descriptors_wrap_is_split():
    assert not report_of(matmul(8, 16, 8 * 1031, tile=(4, 8, 8), cores=(2, 2))).host_steps


def test_l2_k_fetches_long_rows_and_changes_no_value():
    short, long = (checked(load_design("long_rows", {"schedule.l2_k": k})) for k in (64, 512))
    np.testing.assert_array_equal(short.result.outputs["C"], long.result.outputs["C"])
    assert [run.result.report.tensors["A"].dma_run_bytes for run in (short, long)] == [64, 512]
    assert shapes(long.result.report)["A_shared"] == "4x8x64x64 i8"
    assert long.result.report.cycles < short.result.report.cycles


def test_an_l2_k_that_does_not_divide_k_is_shortened_and_says_so():
    stage = report_of(matmul(16, 16, 96, tile=(16, 16, 16), l2_k=64)).stages[0]
    assert "l2_k is 48: 64 does not divide K into whole fetches" in stage.notes


@pytest.mark.parametrize("out", ["f32", "bf16"])
def test_nan_and_infinity_propagate_through_padding(out):
    a, b = np.ones((5, 9)), np.ones((9, 6))
    a[1, 8], a[2, 0] = np.nan, np.inf
    result = checked(matmul(5, 6, 9, out=out), {"A": a, "B": b}).result.outputs["C"]
    np.testing.assert_array_equal(result.astype(np.float64), a @ b)


@pytest.mark.parametrize(("saturate", "expected"), [(False, 300 - 256), (True, 127)])
def test_an_integer_output_wraps_or_saturates(saturate, expected):
    inputs = {"A": np.full((4, 100), 3), "B": np.ones((100, 8))}
    run = checked(matmul(4, 8, 100, dtype="i8", out="i8", saturate=saturate), inputs)
    assert (run.result.outputs["C"] == expected).all()


def test_narrow_accumulation_rounds_after_every_k_tile():
    inputs = {"A": np.zeros((4, 32)), "B": np.ones((32, 4))}
    inputs["A"][:, ::8] = [256, 1, 1, 1]  # bf16 has no 257
    results = [
        checked(matmul(4, 4, 32, out="bf16", tile=(4, 4, 8), accumulate=mode), inputs).result
        for mode in ("wide", "output")
    ]
    assert [float(result.outputs["C"][0, 0]) for result in results] == [260, 256]


@pytest.mark.parametrize(("device", "cols"), [("vc1902", 50), ("ve2802", 38)])
def test_a_whole_versal_array_shares_its_channels_by_packets(device, cols):
    types = {"dtype": "i8", "out": "i32", "bias": True}
    run = checked(
        matmul(128, 8 * cols, 16, **types, device=device, cores=(8, cols), tile=(8, 8, 8))
    )
    assert run.result.report.stages[0].cores == 8 * cols
    assert any(flow.packet is not None for flow in run.program.stages[0].flows)


def test_vc1902_feeds_its_cores_from_the_shims_under_binary_locks():
    run = checked(load_design("versal_vc1902"))
    report, stage = run.result.report, run.program.stages[0]
    assert (report.traffic.l3_to_l2, report.traffic.l1_to_l3) == (0, 256 * 256 * 4)
    assert [step.what for step in report.host_steps] == ["pack A", "pack B", "unpack C"]
    assert {link.acquire.action for task in stage.tasks for link in task.chain} == {"acquire"}


def test_an_invented_instruction_shapes_the_tiles():
    assert shapes(report_of(load_design("invented_device")))["A_local"] == "1x1x8x16x8x8 bf16"


@pytest.mark.parametrize("weights", ["B[k n] i4", "B[n k] i8"], ids=["skewed", "transposed"])
def test_words_of_four_or_eight_meet_an_instruction_of_six(weights):
    tensors = "A[m k] bf16", weights, "scale[] i4", "C[m n] f32 = A @ (B * scale)"
    dims = {"m": 1, "k": 9 if "i4" in weights else 12, "n": 10}
    checked(design(dims, *tensors, device=INVENTED, passes={"assign_layouts": False}))


def test_no_queue_ever_holds_more_than_it_can():
    stage = generate(matmul(2048, 2048, 64, cores=(1, 1), tile=(16, 16, 16))).stages[0]
    queued, fullest = {}, 0
    for op in stage.sequence:
        queued[op.channel] = queued.get(op.channel, 0) + (1 if isinstance(op, Task) else -1)
        fullest = max(fullest, queued[op.channel])
    assert fullest == 4


def test_the_host_awaits_no_result_before_it_has_queued_the_operands():
    tensors = "A[b k m] i8", "B[k n] i8", "bias[n] i32", "C[b m n] i32 = A @ B + bias"
    schedule = {"cores": (4, 8), "tile": (8, 8, 8), "buffers": {"B": 1}, "prepacked": ["B"]}
    checked(design({"b": 2, "k": 24, "m": 80, "n": 16}, *tensors, device="vc1902", **schedule))

"""The main design: its buffers, its traffic, its refusals, and every array shape."""

import numpy as np
import pytest

from aiesim.cores.datapath import Datapath
from aiesim.engine.execution import execute
from aiesim.errors import CapacityError, RefusedError
from aiesim.program.model import Await
from codegen.design.loading import load_design
from codegen.pipeline import compile_design, generate
from tests.codegen.generator.rig import (
    checked,
    depths,
    matmul,
    report_of,
    shapes,
    sizes,
    timing_of,
    wide,
)


def refusal(overrides, error=CapacityError):
    with pytest.raises(error) as caught:
        generate(load_design("matmul_bias", overrides))
    return str(caught.value)


def test_the_demo_gives_numpys_values_from_private_packed_tiles():
    run = checked(load_design("matmul_bias"))
    report = run.result.report
    expected = wide(run, "A") @ wide(run, "B") + wide(run, "bias")
    np.testing.assert_allclose(run.result.outputs["C"], expected, atol=1e-4)
    assert shapes(report) == {
        "A_local": "1x1x8x16x4x8 bf16",
        "B_local": "1x1x16x8x8x4 bf16",
        "C_local": "1x1x16x16x4x4 f32",
        "bias_local": "1x16x4 f32",
        "A_shared": "2x1x64x64 bf16",
        "B_shared": "1x2x64x64 bf16",
        "C_shared": "2x2x64x64 f32",
        "bias_shared": "2x64 f32",
    }
    assert sum(sizes(report).values()) == 33_024
    assert depths(report) == {"A_local": 2, "B_local": 2, "C_local": 1, "bias_local": 2}
    # Each of 8 block rows reads the bias twice: once after every 4 of its 8 k tiles.
    assert report.traffic.l3_to_l2 == 16_777_216 + 8 * 2 * 4096
    assert report.traffic.l2_to_l3 == 4_194_304
    assert (report.host_steps, report.l3_scratch_bytes, report.layout_conversions) == ((), 0, 0)


def test_dmas_leave_a_packed_tile_in_each_core():
    run = checked(matmul(32, 8, 16, cores=(2, 1), tile=(16, 8, 16)))
    datapath = Datapath(run.program, run.inputs)
    execute(run.program, datapath)
    for row, tile in enumerate(np.split(run.inputs["A"], 2)):
        packed = tile.reshape(4, 4, 2, 8).transpose(2, 0, 1, 3)  # [k/s, m/r, r, s]
        assert datapath.buffer(f"A_local0_0_{2 + row}").tobytes() == packed.tobytes()


def test_without_privatizing_every_core_holds_the_whole_arrays_c():
    private, shared = (
        checked(matmul(64, 96, 32, bias=True, cores=(2, 3), tile=(16, 16, 16), passes=passes))
        for passes in ({}, {"privatize": False})
    )
    np.testing.assert_array_equal(private.result.outputs["C"], shared.result.outputs["C"])
    assert shapes(shared.result.report)["C_local"] == "2x3x4x4x4x4 f32"
    assert sizes(shared.result.report)["C_local"] == 6 * sizes(private.result.report)["C_local"]
    placed = {e.bytes for e in shared.result.report.buffers if e.allocation == "C_local"}
    assert placed == {6 * 16 * 16 * 4}


def test_the_demo_is_refused_without_privatizing():
    message = refusal({"schedule.passes.privatize": False})
    assert "C_local 2x2x16x16x4x4 f32: 65,536 B" in message
    assert "need 83,200 B" in message
    assert "has 65,536 B" in message
    assert "`passes: {privatize: true}`" in message


def test_the_demo_is_refused_at_depth_two_with_ways_out_that_fit():
    doubled = {f"schedule.buffers.{name}": 2 for name in ("A", "B", "C", "bias")}
    message = refusal(doubled)
    assert "66,048 B and a stack of 1,024 B" in message
    assert "1,536 B short" in message
    assert "`buffers: {A: 2, B: 2, C: 1, bias: 2}`, or `tile: {m: 32, n: 64, k: 64}`" in message
    for way_out in ({"schedule.buffers.C": 1}, {"schedule.tile.m": 32}):
        assert generate(load_design("matmul_bias", doubled | way_out)).stages


@pytest.mark.parametrize(
    ("key", "value", "problem"),
    [
        ("tile.k", 60, "60 is not a multiple of 8: the instruction for C on npu1 is 4x8x4"),
        ("cores.rows", 5, "5 is more than the 4 rows of npu1"),
        ("cores.cols", 8, "8 is more than the 4 columns of npu1"),
        ("l2_k", 96, "96 is not a multiple of tile.k, which is 64"),
        ("stages.D.l2_k", 64, "there is no such stage"),
        ("stages.C.tile.m", 6, "6 is not a multiple of 4"),
    ],
)
def test_a_schedule_that_cannot_be_is_refused_by_key(key, value, problem):
    message = refusal({f"schedule.{key}": value}, RefusedError)
    assert problem in message
    assert f"schedule.{key}".removesuffix(".l2_k") in message


def test_an_overfull_mem_tile_is_refused_with_a_way_out():
    message = refusal({"workload.dims.k": 4096, "schedule.l2_k": 2048})
    assert "in mem tile (0, 1), which has 524,288 B" in message
    assert "`l2_k: 64`" in message


ARRAYS = [("npu1", rows, cols) for rows in range(1, 5) for cols in range(1, 5)]
ARRAYS += [("npu2", rows, cols) for rows in (1, 3, 4) for cols in (1, 5, 8)]


@pytest.mark.parametrize(("device", "rows", "cols"), ARRAYS)
def test_every_array_works_with_a_bias(device, rows, cols):
    types = {"dtype": "i8", "out": "i32"} if (rows + cols) % 2 else {}
    schedule = {"device": device, "cores": (rows, cols), "tile": (16, 16, 16)}
    report = report_of(matmul(32 * rows, 32 * cols, 48, bias=True, **types, **schedule))
    assert (report.stages[0].cores, report.host_steps) == (rows * cols, ())


@pytest.mark.parametrize("cores", [(4, 4), (4, 1)])
@pytest.mark.parametrize("k", [4096, 64 * 67])
def test_a_bias_follows_any_number_of_k_tiles_with_no_help_from_the_host(cores, k):
    run = checked(matmul(512, 256, k, bias=True, cores=cores, tile=(64, 64, 64)))
    assert {op.channel.tile.row for op in run.program.stages[0].sequence} == {0}


def test_double_buffering_overlaps_transfer_with_compute():
    single, double = (
        timing_of(matmul(64, 64, 2048, cores=(1, 1), tile=(64, 64, 64), buffers=buffers)).cycles
        for buffers in ({"A": 1, "B": 1}, {"A": 2, "B": 2})
    )
    tile_transfer = 64 * 64 * 2 // 4
    assert single - double > 0.9 * 31 * tile_transfer


def test_core_code_does_not_grow_with_the_problem_and_host_code_little():
    small, large = (
        generate(matmul(size, size, size, tile=(64, 64, 64))).stages[0] for size in (512, 4096)
    )
    assert repr(small.cores).count("(") == repr(large.cores).count("(")
    tasks = [op for op in large.sequence if not isinstance(op, Await)]
    assert len(tasks) == 4 * 3 * 16  # for each column and tensor, one for a row of blocks


def test_a_problem_beyond_the_limits_is_refused():
    message = refusal({"workload.dims.m": 2**20, "workload.dims.n": 2**20})
    assert "67,108,864 output blocks, and the limit is 1,000,000" in message


def test_every_pass_is_dumped():
    dumps = {}
    compile_design(load_design("matmul_bias"), dump=dumps.__setitem__)
    assert list(dumps) == [
        *("name_operands", "name_slices", "fold_broadcast", "defer_scales", "merge_dims", "fuse"),
        *("assign_layouts", "choose", "tile", "pack", "privatize", "choose_depths", "connect"),
        *("skip_masked_steps", "assign_dma", "allocate_buffers", "route_flows"),
        "share_configurations",
    ]
    assert "M: m; N: n; K: k" in dumps["fuse"]
    assert "A_local 1x1x8x16x4x8 bf16, depth 1" in dumps["pack"]
    assert "A_local 1x1x8x16x4x8 bf16, depth 2" in dumps["choose_depths"]
    assert "A: MM2S 0 of tile (0, 1) with (0, 2) (1, 2)" in dumps["connect"]


def test_an_element_is_located_in_its_tile_and_core():
    locate = compile_design(load_design("matmul_bias")).locate
    assert locate("C", (0, 0)) == ((0, 0), (0, 2))
    assert locate("C", (3 * 64 + 5, 4 * 64)) == ((3, 4), (0, 3))

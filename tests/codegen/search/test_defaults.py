import subprocess
import sys

import pytest

from aiesim import CapacityError, RefusedError, load_device, simulate
from aiesim.verifier import verify
from benchmarks.problems import product
from benchmarks.tuning_problems import mlp
from codegen import generate, load_design, run_design

TILE = {"m": 32, "n": 32, "k": 32}


def predict(design):
    return simulate(generate(load_design(design)), timing_only=True).report


def test_choosing_imports_no_llvm_and_no_simulator():
    code = (
        "import sys, codegen; codegen.generate(codegen.load_design('minilm_ffn'));"
        "print(sorted({'llvmlite', 'aiesim.simulation'} & {*sys.modules}))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "[]"


def test_a_tile_alone_keeps_the_stock_dataflow():
    (stage,) = predict(product("npu1", 256, 256, 128, tile=TILE)).stages
    chosen = {key: stage.schedule[key] for key in ("dataflow", "l2_k", "l2_depth", "cores")}
    cores = {"rows": 4, "cols": 4}
    assert chosen == {"dataflow": "output_stationary", "l2_k": 32, "l2_depth": 2, "cores": cores}


def test_what_a_design_gives_is_not_changed():
    given = {"cores": {"rows": 2, "cols": 3}, "dataflow": "b_resident", "l2_depth": 1}
    (stage,) = predict(product("npu1", 256, 384, 128, **given)).stages
    assert {key: stage.schedule[key] for key in given} == given


def test_the_default_beats_the_stock_design():
    stock = predict(product("ryzen-8700g", 512, 512, 512, tile={"m": 64, "n": 32, "k": 64}))
    assert predict(product("ryzen-8700g", 512, 512, 512)).cycles < stock.cycles / 1.2


@pytest.mark.parametrize("sizes", [(20, 44, 56), (100, 300, 72), (4 * 61, 4 * 67, 8 * 13)])
def test_no_host_step_where_a_tile_needs_no_padding(sizes):
    assert not predict(product("npu1", *sizes)).host_steps


SMALL_MEMORIES = {
    "base": "npu1",
    "core_tile": {"memory": {"bytes": 4096}},
    "mem_tile": {"memory": {"bytes": 8192}},
}
FEW_WIRES = {"base": "npu2", "core_tile": {"ports": {"east": 1, "west": 1}}}


@pytest.mark.parametrize(
    "design",
    [
        product("npu1", 1, 1, 1),
        product("npu2", 3, 1031, 7, "i4 i8"),
        product("npu1", 509, 3, 257, "f32 f32", value="A @ B + bias"),
        product(SMALL_MEMORIES, 128, 128, 128),
        product(FEW_WIRES, 256, 512, 64, "i8 i32"),
        product("vc1902", 300, 700, 64, "f32 f32", cores={"rows": 8, "cols": 50}),
        product("ve2802", 256, 1216, 64, "i8 i32", cores={"rows": 8, "cols": 38}),
    ],
    ids=["one", "prime", "f32", "small memories", "few wires", "vc1902", "ve2802"],
)
def test_there_is_always_a_default(design):
    program = generate(load_design(design))
    verify(program)
    assert program.stages[0].cores


def test_a_device_on_which_nothing_fits_is_refused():
    device = {"base": "npu1", "core_tile": {"memory": {"bytes": 1152}}}
    with pytest.raises(CapacityError, match=r"a core of .* has 1,152 B"):
        generate(load_design(product(device, 64, 64, 64)))


def test_a_tile_that_does_not_fit_is_refused_with_one_that_does():
    with pytest.raises(CapacityError, match=r"This would fit: `tile: \{m: \d+, n: \d+, k: \d+\}`"):
        generate(load_design(product("npu1", 512, 512, 512, tile={"m": 256, "n": 256, "k": 64})))


@pytest.mark.parametrize(("m", "n", "stays"), [(64, 64, True), (16, 32, False)])
def test_an_intermediate_stays_on_the_chip_if_that_is_faster(m, n, stays):
    """With the smaller tile, the host has to write more descriptors than DRAM would cost."""
    chosen, kept, through_dram = (
        predict(mlp("npu1", 4 * m, 128, 256, 128, tile={"m": m, "n": n, "k": 32}, on_chip=wish))
        for wish in (None, True, False)
    )
    assert (chosen.l3_scratch_bytes == 0) == stays
    assert chosen.time_us == min(kept.time_us, through_dram.time_us)


def test_one_stage_may_say_where_its_result_goes():
    design = mlp("npu1", 64, 64, 64, 64, tile=TILE, stages={"H": {"on_chip": False}})
    assert predict(design).l3_scratch_bytes == 64 * 64 * 2
    design["schedule"]["stages"] = {"Y": {"on_chip": True}}
    with pytest.raises(RefusedError, match=r"stages\.Y\.on_chip is true, and Y cannot stay"):
        predict(design)


@pytest.mark.parametrize(
    ("dataflow", "reads_of_a", "reads_of_b"),
    [("output_stationary", 3, 2), ("a_resident", 1, 2), ("b_resident", 3, 1), ("resident", 1, 1)],
)
def test_a_resident_operand_is_read_once(dataflow, reads_of_a, reads_of_b):
    m, n, k = 128, 192, 64
    cores = {"rows": 2, "cols": 2}
    run = run_design(
        load_design(product("npu1", m, n, k, tile=TILE, cores=cores, dataflow=dataflow))
    )
    assert run.result.report.check.passed
    assert run.result.report.traffic.l3_to_l2 == 2 * k * (m * reads_of_a + n * reads_of_b)


def test_prepacked_weights_are_read_faster_and_reported():
    def report(**schedule):
        design = product("ryzen-8700g", 16, 2048, 256, "i8 i32", tile={**TILE, "m": 4}, **schedule)
        return run_design(load_design(design)).result.report

    plain, packed = report(), report(prepacked=["B"])
    assert packed.check.passed
    assert not packed.host_steps
    assert packed.cycles < 0.8 * plain.cycles
    assert any("B" in note and "pack" in note for note in packed.stages[0].notes)


@pytest.mark.parametrize(
    ("device", "types", "b_dims"),
    [
        ("npu1", "bf16 f32", "kn"),
        ("npu1", "i8 i32", "nk"),
        ("ryzen-8700g", "bf16 f32", "nk"),
        ("ryzen-ai-350", "i8 i32", "kn"),
    ],
)
def test_a_matrix_vector_product_runs_near_the_bound_of_its_weights(device, types, b_dims):
    """They come on one stream of each shim, which on npu1 is slower than DRAM."""
    report = predict(product(device, 1, 4096, 4096, types, b_dims=b_dims))
    weight_bytes = 4096 * 4096 * (1 if "i8" in types else 2)
    chip = load_device(device)
    streams = len(chip.shim_dma_columns) * chip.timing.stream.bytes_per_cycle * chip.clock_mhz
    bound_us = weight_bytes / min(chip.timing.dram.gb_per_s * 1000, streams)
    assert bound_us / (report.time_us - report.dispatch_us) >= 0.85

"""Models from end to end: on the simulated array, against onnxruntime, and through the commands."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from aiesim.errors import RefusedError
from codegen import load_design, run_design, run_onnx
from codegen.frontends.onnx.ops import LOWERINGS
from codegen.models.running import run_model
from codegen.reference.operations import REFERENCES
from tests.codegen.frontends.rig import integers, save

HERE = Path(__file__).parent
ONE_CORE = {"schedule.cores": {"rows": 1, "cols": 1}}
PLAIN = ("float[n, 8] a, float[8, 8] b", "float[n, 8] y", "y = MatMul(a, b)")
SIZED = {"shapes": {"a": (4, 8)}}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def checked(path, overrides=ONE_CORE, **options):
    report = run_model(path, overrides=overrides, **options).report
    assert report.check.passed, report.check.failure
    assert report.outputs
    return report


def placement(report):
    return [" ".join(layer.ops) for layer in report.layers], [node.op for node in report.untimed]


def test_a_small_transformer_has_only_its_look_up_on_the_host():
    nodes = """e = Gather(table, ids) n = LayerNormalization(e, g, g)
        p = MatMul(n, w) h = Reshape(p, heads) q = Transpose <perm = [1, 0, 2]> (h)
        k = Transpose <perm = [1, 2, 0]> (h) s = MatMul(q, k) a = Softmax(s) o = MatMul(a, q)
        t = Transpose <perm = [1, 0, 2]> (o) j = Reshape(t, flat) z = MatMul(j, w) y = Add(z, n)"""
    weights = {"table": (5, 16), "g": (16,), "w": (16, 16), "heads": [8, 2, 8], "flat": [8, 16]}
    report = checked(save("int64[8] ids", "float[8, 16] y", nodes, **weights), dtype="bf16")
    layers, on_host = placement(report)
    assert (on_host, len(report.designs)) == (["Gather"], 1)
    assert any("MatMul Softmax MatMul" in layer for layer in layers)
    assert {"attention", "matrix product"} <= {layer.kind for layer in report.layers}
    assert 1e-4 < report.outputs[0].error < 0.02


def test_a_small_cnn_has_nothing_on_the_host():
    nodes = """c = Conv <pads = [1, 1, 1, 1]> (x, w)
        a = Abs(v) n = BatchNormalization(c, v, v, v, a)
        r = Relu(n) m = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (r)
        g = GlobalAveragePool(m) f = Flatten(g) y = Gemm(f, u, v)"""
    path = save("float[1, 3, 8, 8] x", "float[1, 8] y", nodes, w=(8, 3, 3, 3), v=(8,), u=(8, 8))
    layers, on_host = placement(checked(path))
    assert (layers[0], on_host) == ("Conv BatchNormalization Relu", [])


def test_a_product_between_quantisers_is_timed_as_one_of_integers():
    nodes = "d = DequantizeLinear(x, s) v = DequantizeLinear(w, s) y = MatMul(d, v)"
    path = save(
        "int8[64, 64] x", "float[64, 64] y", nodes, w=integers("i1", 64, 64), s=np.float32(1)
    )
    quantised = checked(path).reports[0]
    floats = checked(save("float[64, 64] x", "float[64, 64] y", "y = MatMul(x, w)", w=(64, 64)))
    assert quantised.kernel_macs_per_cycle > 5 * floats.reports[0].kernel_macs_per_cycle


def test_a_network_takes_the_same_time_as_a_model_and_as_a_design():
    given = {"device": "npu2", "schedule.tile": {"m": 16, "n": 64, "k": 64}}
    design = run_design(load_design(HERE / "two_layers.yaml", given), timing_only=True)
    inputs = "float[128, 256] x, float[256, 512] w1, float[512, 256] w2"
    path = save(inputs, "float[128, 256] y", "p = MatMul(x, w1) h = Relu(p) y = MatMul(h, w2)")
    timed = run_model(path, dtype="bf16", overrides=given, timing_only=True)
    report = timed.report.to_dict()
    assert report["time_us"] == design.result.report.time_us
    for parts in ([e["time_us"] for e in report["layers"]], report["time_us_by_kind"].values()):
        assert sum(parts) + report["dispatch_us"] == pytest.approx(report["time_us"])
    assert (timed.outputs, report["check"]) == ({}, None)


@pytest.mark.parametrize(
    ("name", "shape"),
    [("bn11", (8, 8)), ("mp_asym", (2, 4, 7, 7)), ("scalar1", (1,)), ("gelu_near", (8, 8))],
)
def test_old_opsets_and_near_idioms_give_the_values_of_onnxruntime(name, shape):
    run = run_model(HERE / f"{name}.onnxtxt", overrides=ONE_CORE)
    assert (run.report.check.passed, run.outputs["Y"].shape) == (True, shape)
    assert (run.report.outputs[0].error < 1e-5, run.report.untimed) == (True, ())


@pytest.mark.parametrize(
    ("node", "types"),
    [
        ("y = QLinearMatMul(q, s, z, w, s, z, t, z)", ("uint8[4, 32] q", "uint8[4, 32] y")),
        ("y = MatMulInteger(q, w, z, z)", ("uint8[4, 32] q", "int32[4, 32] y")),
        ("y = QLinearConv(q, s, z, k, s, z, t, z)", ("uint8[1, 8, 8] q", "uint8[1, 8, 6] y")),
        (
            "y = com.microsoft.MatMulNBits <K = 32, N = 64, block_size = 32> (x, packed, steps)",
            ("float[4, 32] x", "float[4, 64] y"),
        ),
    ],
)
def test_quantised_operators_run_on_the_array(node, types):
    shapes = {"w": (32, 32), "k": (8, 8, 3), "packed": (64, 1, 16)}
    weights = {name: integers("u1", *shape) for name, shape in shapes.items()}
    numbers = {"s": np.float32(0.01), "t": np.float32(0.1), "z": np.uint8(128)}
    report = checked(save(*types, node, steps=(64,), **weights, **numbers))
    assert (len(report.layers), report.untimed) == (1, ())
    assert report.total("macs") > 0


def test_a_convolution_of_signed_integers_is_compared_with_onnxruntime():
    numbers = {"s": np.float32(0.01), "t": np.float32(0.1), "z": np.int8(0), "u": np.int8(5)}
    node = "y = QLinearConv(q, s, u, k, s, z, t, u)"
    checked(save("int8[1, 8, 8] q", "int8[1, 8, 6] y", node, k=integers("i1", 8, 8, 3), **numbers))


def test_a_pooling_between_convolutions_is_a_layer_of_its_own():
    nodes = "c = Conv(x, w) p = MaxPool <kernel_shape = [2], strides = [2]> (c) y = Conv(p, w)"
    path = save("float[1, 8, 18] x", "float[1, 8, 6] y", nodes, w=(8, 8, 3))
    layers = run_model(path, overrides=ONE_CORE, timing_only=True).report.layers
    assert [(layer.name, layer.kind) for layer in layers][1] == ("p", "pooling")


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Attention <is_causal = 1> (q, q, q, seen)",
        """k = Transpose <perm = [0, 1, 3, 2]> (q) s = MatMul(q, k) m = Where(seen, s, hidden)
        p = Softmax(m) n = IsNaN(p) g = Where(n, zero, p) y = MatMul(g, q)""",
    ],
    ids=["the operator", "PyTorch's export"],
)
def test_attention_gives_0_for_a_row_whose_keys_are_all_masked(nodes):
    numbers = {"hidden": np.float32(-np.inf), "zero": np.float32(0)}
    path = save("float[1, 2, 8, 8] q, bool[8, 8] seen", "float[?] y", nodes, opset=23, **numbers)
    seen = np.ones((8, 8), bool)
    seen[3] = False
    run = run_model(path, {"seen": seen}, overrides=ONE_CORE)
    assert run.report.check.passed, run.report.check.failure
    assert ([layer.kind for layer in run.report.layers], run.report.warnings) == (["attention"], ())
    assert (run.outputs["y"].any(axis=(0, 1, 3)) == seen[:, 0]).all()


def test_each_layer_is_named_after_its_own_product():
    nodes = """q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) v = DequantizeLinear(w, s)
        long = Conv <pads = [1, 1]> (d, v) short = Conv(x, u) y = Add(long, short)"""
    weights = {"w": integers("i1", 8, 8, 3), "u": (8, 8, 1), "s": np.float32(0.01), "z": np.int8(3)}
    layers = checked(save("float[1, 8, 8] x", "float[1, 8, 8] y", nodes, **weights)).layers
    macs = {layer.name: layer.figures.macs for layer in layers if layer.kind == "convolution"}
    assert macs == {"long": 3 * 8**3, "short": 8**3}


def test_a_stage_that_computes_a_part_of_a_node_is_named_after_it():
    path = save("float[2, 20000] x", "float[2, 20000] y", "y = Softmax(x)")
    layers = run_model(path, overrides=ONE_CORE, timing_only=True).report.layers
    assert {(e.name, e.kind) for e in layers} == {("y (part)", "softmax"), ("y", "softmax")}


def test_layers_that_stream_to_each_other_overlap():
    nodes = "first = MatMul(x, w) y = MatMul(first, w)"
    path = save("float[16, 32] x", "float[16, 32] y", nodes, w=(32, 32))
    first, second = checked(path, {**ONE_CORE, "schedule.stream": True}).to_dict()["layers"]
    assert (first["macs"], second["time_us"], second["runs_during"]) == (2**15, 0, "first")
    assert first["check"]["passed"]
    assert second["check"]["passed"]


def test_a_wrong_layer_is_named_and_the_others_pass(monkeypatch):
    monkeypatch.setitem(REFERENCES, "relu", REFERENCES["abs"])
    nodes = "first = MatMul(x, w) r = Relu(first) y = MatMul(r, w)"
    report = run_model(save("float[8, 8] x", "float[8, 8] y", nodes, w=(8, 8))).report
    assert report.check.failure.startswith("layer first, stage r: ")
    assert [layer["check"]["passed"] for layer in report.to_dict()["layers"]] == [False, True]


def test_without_mem_tiles_the_host_takes_what_needs_subscripts():
    nodes = "c = Conv(x, k) p = MatMul(c, w) t = Transpose <perm = [0, 2, 1]> (p) y = MatMul(p, t)"
    path = save("float[1, 8, 10] x", "float[1, 8, 8] y", nodes, k=(8, 8, 3), w=(8, 8))
    report = checked(path, {**ONE_CORE, "device": "vc1902"})
    assert (placement(report)[1], report.total("macs")) == (["Conv"], 2 * 8**3)
    assert report.warnings[0].startswith("the time leaves out Conv")


def test_progress_is_told_of_each_phase():
    told = []
    path = save("float[8, 8] x", "float[8, 8] y", "p = MatMul(x, x) y = MatMul(p, x)")
    run_model(path, overrides=ONE_CORE, progress=lambda phase, _: told.append(phase))
    phases = "Translating Generating Simulating Checking Comparing with onnxruntime"
    assert " ".join(dict.fromkeys(told)) == phases


def test_a_wrong_translation_fails_the_check(monkeypatch):
    monkeypatch.setitem(LOWERINGS, "Relu", LOWERINGS["Tanh"])
    path = save("float[4, 8] x", "float[4, 8] y", "y = Relu(x)")
    failure = run_model(path, overrides=ONE_CORE).report.check.failure
    assert failure.startswith("output y differs from onnxruntime's by ")
    assert failure.endswith("where 0.010% is allowed")


def test_work_on_the_host_parts_a_model_and_is_warned_of():
    report = checked(save("float[4, 8] x", "float[4, 8] y", "r = Relu(x) s = Sin(r) y = Neg(s)"))
    assert placement(report) == (["Relu", "Neg"], ["Sin"])
    assert report.warnings[0].startswith("the time leaves out Sin, which the host runs on 32")
    with pytest.raises(RefusedError, match=r"is several designs, as node s \(Sin\) runs on the"):
        load_design("m.onnx")


@pytest.mark.parametrize(("switch", "loads"), [("fused", 2), ("xclbin", 2), ("context", 1)])
def test_the_designs_of_a_model_do_not_switch_for_free(switch, loads):
    path = save("float[4, 8] x", "float[4, 8] y", "r = Relu(x) s = Sin(r) y = Neg(s)")
    model = run_model(path, overrides={"schedule.switch": switch}, timing_only=True).report
    report, host = model.to_dict(), model.designs[0].device.timing.host
    least = {"fused": host.reset_us, "xclbin": host.xclbin_switch_us}
    switches = [layer["switch_us"] for layer in report["layers"] if layer["switch_us"]]
    assert len(switches) == loads
    assert min(switches) >= least.get(switch, host.reconfiguration_us)
    assert report["time_us"] == pytest.approx(model.total("time_us") + sum(switches))
    assert report["energy_uj"] > model.total("energy_uj")
    assert (report["toolchain"], {each["design"] for each in report["kernels"]}) == ([], {0, 1})


def test_python_runs_a_model_under_its_own_names_and_shapes():
    a = np.arange(8, dtype=np.float32).reshape(1, 8)
    run = run_onnx(save(*PLAIN), {"a": a, "b": np.eye(8)}, overrides=ONE_CORE)
    np.testing.assert_array_equal(run.outputs["y"], a, strict=True)
    for shape in ("4x8", 4, (4.5, 8), (-4, 8)):
        with pytest.raises(RefusedError, match=r"the shape of a is .*; give its sizes"):
            run_onnx("m.onnx", shapes={"a": shape})


def test_a_design_says_what_it_leaves_to_the_host():
    nodes = "e = Gather(table, ids) r = Relu(e) y = Sin(r)"
    design = load_design(save("int64[4] ids", "float[4, 8] y", nodes, table=(2, 8)))
    assert design.warnings == (
        "the design is the array's part of m.onnx, and leaves out what the host runs: e (Gather), "
        "y (Sin). It takes e and gives r",
    )


def test_a_type_that_cannot_hold_an_input_is_warned_of():
    huge = {"a": np.full((4, 8), 1e6)}
    report = run_model(save(*PLAIN), huge, dtype="f16", overrides=ONE_CORE).report
    assert report.warnings[0] == "a has values beyond the range of f16"
    assert report.warnings[-1] == "the model may be too sensitive for f16; try --dtype f32"
    assert not report.check.passed


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (PLAIN, {}, "no size is known for n; give its array, or a shape as in --shape a=1x8"),
        (PLAIN, {"inputs": {"a": np.ones((4, 9))}}, "a has the shape [4, 9], but needs [4, 8]"),
        (PLAIN, {"inputs": {"A": np.ones((4, 8))}}, "the model has no input A; did you mean 'a'?"),
        (PLAIN, {"dtype": "i8"}, "--dtype i8: choose from bf16, f16, f32"),
        (PLAIN, {"overrides": {"workload.dims.m": 2}}, "only keys under device and schedule"),
        (PLAIN, {**SIZED, "overrides": {"schedule.tile.m": 4096}}, "the buffers of y need "),
        ((*PLAIN[:2], "y = Sin(a)"), SIZED, "has no node that the array can run"),
        ((*PLAIN[:2], "y = MatMul(a, a)"), SIZED, "node y (MatMul) cannot run on the array, nor"),
        ((*PLAIN[:2], "y = MatMul(a, c)"), SIZED, "m.onnx: is not a valid ONNX model: "),
        (
            (*PLAIN[:2], "p = MatMul(a, b) y = my.Odd(p)"),
            SIZED,
            "node y (my.Odd) cannot run on the array, nor in onnxruntime",
        ),
        ((*PLAIN[:2], "p = MatMul(a, b) y = Pow(p, b)"), SIZED, "node y (Pow) cannot run on"),
        (
            (PLAIN[0], "int64[2, c] y", "p = MatMul(a, b) y = NonZero(p)"),
            {**SIZED, "timing_only": True},
            "node y (NonZero) has a shape that depends on values",
        ),
        (
            tuple(part.replace("float", "double") for part in PLAIN),
            SIZED,
            "the array cannot compute in float64; choose a type with --dtype",
        ),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(RefusedError) as error:
        run_model(save(*model), **options)
    assert message in str(error.value)


def test_a_tuned_schedule_is_given_back_to_its_model(cli):
    model = save("float[32, 64] x", "float[32, 64] y", "y = MatMul(x, w)", w=(64, 64))
    one_core = ("--set", "schedule.cores={rows: 1, cols: 1}", "--keep", "cores")
    assert "--schedule best" in cli("tune", model, *one_core, "--budget", "2", "-o", "best").err
    given = (model, "--schedule", "best")
    assert cli("compile", *given).out == cli("compile", "best").out != cli("compile", model).out
    report = json.loads(cli("run", *given, "--set", "schedule.cores.cols=2", "--json").out)
    assert report["check"]["passed"]
    assert report["designs"][0]["schedule"]["cores"] == {"rows": 1, "cols": 2}
    assert "give one of them" in cli("run", *given, "--set", "schedule={}").err
    assert "would be lost" in cli("compile", *given, "-o", "best").err
    assert "finished program" in cli("run", "iron_matmul", "--schedule", "best").err


def test_the_commands(cli):
    model = onnx.load(save(*PLAIN))
    model.graph.output[0].name = model.graph.node[0].output[0] = "../[bold]y"
    onnx.save(model, "m.onnx")
    given = ("m.onnx", "--shape", "a=4x8")
    report = json.loads(cli("run", *given, "--json", "--out", "out").out)
    assert report == json.loads(Path("out/report.json").read_text())
    assert [np.load(path).shape for path in Path("out").glob("*.npy")] == [(4, 8)]
    assert (
        json.loads(cli("run", "out/design0/design.yaml", "--json").out)["cycles"]
        == report["cycles"]
    )
    assert cli("compile", *given).out == Path("out/design0/program.mlir").read_text()
    assert "bf16" in cli("compile", *given, "--dtype", "bf16").out
    assert cli("compare", "out", "out").status == 0
    assert cli("compare", "out", "out/design0").status == 0
    given += ("--dtype", "bf16")
    assert cli("tune", *given, "--budget", "2", "-o", "best.yaml").status == 0
    assert "bf16" in Path("best.yaml").read_text()
    varied = ("--vary", "device.clock_mhz=500", "--jobs", "1")
    assert cli("sweep", *given, *varied, "--out", "swept").status == 0
    assert cli("export", *given, "-o", "project").status == 0
    assert "bfloat16" in Path("project/kernels.cc").read_text()
    assert "--dtype is for ONNX models" in cli("compile", "matmul_bias", "--dtype", "bf16").err
    assert "--dtype is for ONNX models" in cli("run", "linalg_mlp", "--dtype", "bf16").err

"""Models from end to end: on the simulated array, against onnxruntime, and through the commands."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from aiesim.errors import RefusedError
from codegen import load_design, run_design
from codegen.frontends.onnx.ops import LOWERINGS
from codegen.models.running import run_model
from tests.codegen.frontends.rig import integers, save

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
    def tensor(dims, dtype="bf16", **value):
        return {"dims": list(dims), "dtype": dtype, **value}

    workload = {
        "dims": {"m": 16, "d": 32, "h": 64, "n": 32},
        "inputs": {"X": tensor("md"), "W1": tensor("dh"), "W2": tensor("hn")},
        "temporaries": {"H": tensor("mh", value="relu(X @ W1)")},
        "outputs": {"Y": tensor("mn", "f32", value="H @ W2")},
    }
    design = load_design({"device": "npu1", "workload": workload}, ONE_CORE)
    inputs = "float[16, 32] x, float[32, 64] w1, float[64, 32] w2"
    path = save(inputs, "float[16, 32] y", "p = MatMul(x, w1) h = Relu(p) y = MatMul(h, w2)")
    timed = run_model(path, dtype="bf16", overrides=ONE_CORE, timing_only=True)
    report = timed.report.to_dict()
    assert report["time_us"] == run_design(design, timing_only=True).result.report.time_us
    layers = sum(layer["time_us"] for layer in report["layers"])
    assert layers + report["dispatch_us"] == pytest.approx(report["time_us"])
    assert (timed.outputs, report["check"]) == ({}, None)


@pytest.mark.parametrize(
    ("inputs", "nodes", "opset", "shape"),
    [
        ("float[4, 8] a", "p = Abs(v) y = BatchNormalization(a, v, v, v, p)", 11, (4, 8)),
        (
            "float[1, 2, 8, 8] a",
            "y = MaxPool <kernel_shape = [3, 3], pads = [0, 0, 1, 1]> (a)",
            12,
            (1, 2, 7, 7),
        ),
        ("float[8] a", "p = MatMul(a, v) y = Add(p, c)", 17, (1,)),
    ],
)
def test_what_onnxs_own_evaluator_gets_wrong(inputs, nodes, opset, shape):
    path = save(inputs, f"float{list(shape)} y", nodes, opset=opset, v=(8,), c=(1,))
    run = run_model(path, overrides=ONE_CORE)
    assert (run.report.check.passed, run.outputs["y"].shape) == (True, shape)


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


def test_a_type_that_cannot_hold_an_input_is_warned_of():
    huge = {"a": np.full((4, 8), 1e6)}
    report = run_model(save(*PLAIN), huge, dtype="f16", overrides=ONE_CORE).report
    assert report.warnings[0] == "a has values beyond the range of f16"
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


@pytest.mark.parametrize("name", ["bad.onnx", "bad.onnxtxt"])
@pytest.mark.parametrize("content", [b"", b"version https://git-lfs"])
def test_a_file_that_is_no_model(cli, name, content):
    Path(name).write_bytes(content)
    status, _, err = cli("run", name)
    assert status == 2
    assert f"{name}: is not a valid ONNX model" in err


def test_weights_beside_the_model():
    model = onnx.load(save(*PLAIN, b=np.eye(8, dtype="f4") * 2))
    Path("folder").mkdir()
    onnx.save(model, "folder/m.onnx", save_as_external_data=True, size_threshold=0, location="w")
    run = run_model("folder/m.onnx", {"a": np.ones((4, 8))}, overrides=ONE_CORE)
    assert (run.outputs["y"] == 2).all()
    Path("folder/w").write_bytes(bytes(100))
    with pytest.raises(
        RefusedError, match="w is cut short: it has 100 bytes, and b ends at byte 256"
    ):
        run_model("folder/m.onnx", **SIZED)


def test_the_commands(cli):
    status, out, _ = cli("run", "onnx_classifier", "--dtype", "bf16")
    assert status == 0
    assert all(text in out for text in ("matrix product", "Slowest layers", "onnxruntime"))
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
    assert cli("tune", *given).status == 0
    assert cli("sweep", *given, "--vary", "device.clock_mhz=500", "--out", "swept").status == 0
    assert "--dtype is for ONNX models" in cli("run", "linalg_mlp", "--dtype", "bf16").err

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from aiesim.errors import RefusedError
from codegen.frontends.onnx import running
from codegen.frontends.onnx.running import run_model

HEADER = '<ir_version: 9, opset_import: ["" : 20, "my" : 1]>\n'


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(inputs, outputs, nodes, constants="", functions=""):
    constants = constants and f"<{constants}>"
    text = f"{HEADER} g ({inputs}) => ({outputs}) {constants} {{ {nodes} }} {functions}"
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    return "m.onnx"


def compare(path, tolerance=1e-5, **options):
    """Runs a model here and in onnxruntime, on the same random inputs."""
    session, random = onnxruntime.InferenceSession(path), np.random.default_rng(0)
    inputs = {}
    for entry in session.get_inputs():
        kind = entry.type.removeprefix("tensor(").rstrip(")").replace("float16", "half")
        if "int" in kind:
            inputs[entry.name] = random.integers(0, 256, entry.shape).astype(kind)
        else:
            inputs[entry.name] = random.uniform(-1, 1, entry.shape).astype(
                kind.replace("float", "f4")
            )
    run = run_model(path, inputs, **options)
    assert run.report.check.passed
    for got, expected in zip(run.outputs.values(), session.run(None, inputs), strict=True):
        np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance, strict=True)
    return run.report


def placement(report):
    return [" ".join(layer.ops) for layer in report.layers], [node.op for node in report.untimed]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((2, 3, 8), (8, 5)),
        ((2, 1, 3, 8), (4, 8, 5)),
        ((8,), (2, 8, 5)),
        ((2, 3, 8), (8,)),
        ((8,), (8,)),
        ((3, 1), (1, 5)),
        ((1, 1, 8), (8, 1)),
    ],
)
def test_matmul_broadcasts_as_numpy_does(a, b):
    shape = list((np.ones(a) @ np.ones(b)).shape)
    result = f"float{shape or ''} y"
    compare(save(f"float{list(a)} a, float{list(b)} b", result, "y = MatMul(a, b)"))


@pytest.mark.parametrize(
    ("options", "c"),
    [("", "[8]"), ("<transA = 1, alpha = 0.5>", "[8, 1]"), ("<transB = 1, beta = 2.0>", "[8, 8]")],
)
def test_gemm(options, c):
    inputs = f"float[8, 8] a, float[8, 8] b, float{c} c"
    compare(save(inputs, "float[8, 8] y", f"y = Gemm {options} (a, b, c)"))


@pytest.mark.parametrize(
    "activation",
    [
        "y = Relu(s)",
        "y = Gelu(s)",
        'y = Gelu <approximate = "tanh"> (s)',
        "y = LeakyRelu <alpha = 0.2> (s)",
        "y = Clip(s, , half)",
        "t = Sigmoid(s) y = Mul(t, s)",
        "t = Div(s, root) u = Erf(t) v = Add(u, one) w = Mul(s, v) y = Mul(w, half)",
    ],
)
def test_bias_and_activation_are_fused(activation):
    inputs = "float[4, 8] a, float[8, 8] b, float[1, 1, 8] bias"
    constants = "float half = {0.5}, float one = {1}, float root = {1.4142135}"
    nodes = f"p = MatMul(a, b) s = Add(bias, p) {activation}"
    report = compare(save(inputs, "float[1, 4, 8] y", nodes, constants))
    assert (len(report.layers), report.untimed) == (1, ())


def test_what_cannot_be_fused_runs_on_the_host():
    inputs, outputs = "float[4, 8] a, float[8, 8] b", "float[4, 8] q, float[4, 8] r, float[4, 8] y"
    nodes = "p = MatMul(a, b) q = Relu(p) r = Tanh(q) s = MatMul(r, b) t = Erf(s) y = Softmax(t)"
    report = compare(save(inputs, outputs, nodes))
    assert placement(report) == (["MatMul Relu", "MatMul"], ["Tanh", "Erf", "Softmax"])


def test_a_gate_waits_for_both_of_its_products():
    inputs = "float[4, 8] x, float[8, 8] g, float[8, 8] u"
    nodes = "p = MatMul(x, g) s = Sigmoid(p) t = Mul(p, s) q = MatMul(x, u) y = Mul(t, q)"
    report = compare(save(inputs, "float[4, 8] y", nodes))
    assert placement(report) == (["MatMul", "MatMul Sigmoid Mul Mul"], [])


def test_functions_are_inlined_and_branches_see_the_graph():
    dense = '<domain: "my", opset_import: ["" : 20]> Dense (x, w) => (y) { y = MatMul(x, w) }'
    branches = (
        "then_branch = t () => (float[4, 8] u) { u = Neg(p) },"
        "else_branch = e () => (float[4, 8] v) { v = Abs(p) }"
    )
    nodes = f"p = my.Dense(a, b) q = Relu(p) r = If <{branches}> (flag) y = Add(q, r)"
    path = save("float[4, 8] a, float[8, 8] b", "float[4, 8] y", nodes, "bool flag = {1}", dense)
    assert placement(compare(path)) == (["MatMul"], ["Relu", "If", "Add"])


@pytest.mark.parametrize("zero_points", ["", ", za", ", za, zb"])
def test_matmul_integer_is_exact(zero_points):
    inputs = "uint8[2, 4, 16] a, uint8[16, 8] b, uint8 za, uint8[8] zb"
    compare(save(inputs, "int32[2, 4, 8] y", f"y = MatMulInteger(a, b{zero_points})"), tolerance=0)


def test_matmul_integer_of_mixed_signs():
    """Against NumPy, as onnxruntime saturates pairs of these products on some processors."""
    inputs = "uint8[4, 16] a, int8[16, 8] b, uint8[4] za"
    run = run_model(save(inputs, "int32[4, 8] y", "y = MatMulInteger(a, b, za)"))
    a, b, zero = (run.runs[0].inputs[name].astype(int) for name in ("A", "B", "A_zero"))
    np.testing.assert_array_equal(run.outputs["y"], (a - zero[:, None]) @ b)


def test_dynamic_quantisation():
    nodes = (
        "q, s, z = DynamicQuantizeLinear(x) p = MatMulInteger(q, w, z) f = Cast <to = 1> (p) "
        "g = Mul(f, s) y = Relu(g)"
    )
    report = compare(save("float[4, 16] x, uint8[16, 8] w", "float[4, 8] y", nodes), 1e-3)
    assert placement(report) == (["MatMulInteger Cast Mul Relu"], ["DynamicQuantizeLinear"])


def test_operators_of_an_old_opset():
    nodes = "w = DequantizeLinear(q, scale) p = MatMul(x, w) y = Softmax(p)"
    inputs = "float[2, 4, 8] x, int8[8, 8] q"
    model = onnx.load(save(inputs, "float[2, 4, 8] y", nodes, "float scale = {0.01}"))
    model.opset_import[0].version = 11
    onnx.save(model, "m.onnx")
    assert placement(compare("m.onnx")) == (["MatMul"], ["DequantizeLinear", "Softmax"])


def test_the_user_chooses_the_type():
    path = save("float[8, 32] a, float[32, 8] b", "float[8, 8] y", "y = MatMul(a, b)")
    report = compare(path, tolerance=0.05, dtype="BFloat16", overrides={"device": "npu2"})
    assert report.designs[0].spec.inputs["A"].dtype == "bf16"
    assert report.to_dict()["device"]["name"] == "npu2"
    with pytest.raises(AssertionError):
        compare(path, dtype="bf16")
    huge = run_model(path, {"a": np.full((8, 32), 1e6)}, dtype="f16")
    assert huge.report.warnings == ("layer y: A has values beyond the range of f16",)


def test_equal_layers_compile_once(monkeypatch):
    compiled, compile_design = [], running.compile_design
    monkeypatch.setattr(
        running, "compile_design", lambda d: compiled.append(d) or compile_design(d)
    )
    nodes = "p = MatMul(x, u) q = MatMul(p, v) r = MatMul(q, u) y = Relu(r)"
    path = save("float[4, 8] x, float[8, 8] u, float[8, 8] v", "float[4, 8] y", nodes)
    report = compare(path).to_dict()
    assert [layer["design"] for layer in report["layers"]] == [0, 0, 1]
    assert len(compiled) == 2
    assert report["macs"] == 3 * 4 * 8 * 8
    assert report["time_us"] == sum(layer["time_us"] for layer in report["layers"])
    timed = run_model(path, timing_only=True)
    assert (timed.outputs, timed.report.check) == ({}, None)
    assert timed.report.to_dict()["cycles"] == report["cycles"]


PLAIN = ("float[n, 8] a, float[8, 8] b", "float[n, 8] y", "y = MatMul(a, b)")
SIZED = {"shapes": {"a": (4, 8)}}


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (PLAIN, {}, "no size is known for n; give its array, or a shape as in --shape a=1x8"),
        (PLAIN, {"inputs": {"a": np.ones((4, 9))}}, "a has the shape [4, 9], but needs [4, 8]"),
        (PLAIN, {"inputs": {"A": np.ones((4, 8))}}, "the model has no input A; did you mean 'a'?"),
        (PLAIN, {"dtype": "i8"}, "--dtype i8: choose from bf16, f16, f32"),
        (PLAIN, {"overrides": {"workload.dims.m": 2}}, "only keys under device and schedule"),
        (PLAIN, {**SIZED, "overrides": {"schedule.tile.m": 4096}}, "layer y (MatMul): "),
        ((*PLAIN[:2], "y = Relu(a)"), SIZED, "has no MatMul, Gemm or MatMulInteger"),
        ((*PLAIN[:2], "y = MatMul(a, a)"), SIZED, "B has the shape [4, 8], but another makes the"),
        ((*PLAIN[:2], "y = MatMul(a, c)"), SIZED, "m.onnx: is not a valid ONNX model: "),
        (
            (*PLAIN[:2], "p = MatMul(a, b) y = my.Odd(p)"),
            SIZED,
            "node y (my.Odd) cannot run: ONNX's",
        ),
        ((*PLAIN[:2], "p = MatMul(a, b) y = Pow(p, b)"), SIZED, "node y (Pow) cannot run: "),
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
        (
            ("int32[4, 4] a", "int32[4, 4] y", "p = MatMul(a, a) y = Div(p, a)"),
            {},
            "its result is divided as an integer",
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
    model = onnx.load(save(*PLAIN))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(8, dtype="f4") * 2, "b"))
    Path("folder").mkdir()
    onnx.save(model, "folder/m.onnx", save_as_external_data=True, size_threshold=0)
    assert (run_model("folder/m.onnx", {"a": np.ones((4, 8))}).outputs["y"] == 2).all()


def test_the_command(cli):
    status, out, _ = cli("run", "onnx_classifier", "--dtype", "bf16")
    assert status == 0
    assert all(text in out for text in ("Gemm Gelu", "MatMul Add", "Total", "1 Softmax"))
    model = onnx.load(save(*PLAIN))
    model.graph.output[0].name = model.graph.node[0].output[0] = "../[bold]y"
    onnx.save(model, "m.onnx")
    report = json.loads(cli("run", "m.onnx", "--shape", "a=4x8", "--json", "--out", "out").out)
    assert report == json.loads(Path("out/report.json").read_text())
    assert [np.load(path).shape for path in Path("out").glob("*.npy")] == [(4, 8)]
    layer = json.loads(cli("run", "out/design0/design.yaml", "--json").out)
    assert layer["cycles"] == report["cycles"]
    assert "only `aiesim run` takes it" in cli("compile", "m.onnx", "-o", "p.mlir").err
    assert "--dtype is for ONNX models" in cli("run", "linalg_mlp", "--dtype", "bf16").err

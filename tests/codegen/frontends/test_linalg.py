import re
from pathlib import Path

import numpy as np
import pytest
from iree import compiler, runtime

from aiesim.errors import RefusedError
from codegen.design.loading import load_design
from codegen.running import run_design

FUNCTIONS = Path(__file__).with_name("functions.mlir")
NAMES = re.findall(r"func (?:public )?@([\w$]+)", FUNCTIONS.read_text())
SHAPES = {"dynamic": {"arg0": (3, 5, 8)}}


@pytest.fixture(scope="module")
def compiled_by_iree():
    flags = ["--iree-llvmcpu-target-cpu=generic", "--iree-llvmcpu-enable-ukernels=none"]
    return compiler.compile_file(str(FUNCTIONS), target_backends=["llvm-cpu"], extra_args=flags)


def signless(array):
    return array.view(np.int8) if array.dtype == np.uint8 else array


@pytest.mark.parametrize("name", NAMES)
def test_values_equal_those_of_iree(compiled_by_iree, name):
    iree = runtime.load_vm_flatbuffer(compiled_by_iree, driver="local-sync")
    design = load_design(FUNCTIONS, {"function": name}).with_shapes(SHAPES.get(name, {}))
    unread = {argument: np.ones((8, 8), np.float32) for argument in design.unread}
    run = run_design(design, unread)
    assert run.result.report.check.passed
    arrays = run.inputs | unread
    expected = iree[name](*(signless(arrays[key]) for key in sorted(arrays) if key[3:].isdigit()))
    expected = expected if isinstance(expected, tuple) else (expected,)
    assert len(expected) == len(run.result.outputs)
    for index, wanted in enumerate(expected):
        got, wanted = run.result.outputs[f"result{index}"], np.asarray(wanted)
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        if got.dtype.kind == "i":
            np.testing.assert_array_equal(got, wanted)
        else:
            np.testing.assert_allclose(got.astype(float), wanted.astype(float), atol=1e-5)


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text, overrides=None):
        Path("f.mlir").write_bytes(text.encode())
        return load_design("f.mlir", overrides)

    return load


def function(*lines, arguments="%a: !t, %b: !t, %c: !t", t="tensor<8x8xf32>"):
    """Its body starts on line 3, and returns %r."""
    body = "\n".join(lines)
    return f"!t = {t}\nfunc.func @f({arguments}) -> !t {{\n{body}\nreturn %r : !t\n}}"


def generic(*body, maps=("i, j", "i, j"), kinds=("parallel", "parallel")):
    """Its body starts on line 4, takes %x and %o, and yields %y."""
    listed = ", ".join(f"affine_map<(i, j) -> ({each})>" for each in maps)
    iterators = ", ".join(f'"{kind}"' for kind in kinds)
    return function(
        f"%r = linalg.generic {{indexing_maps = [{listed}], iterator_types = [{iterators}]}} "
        "ins(%a : !t) outs(%c : !t) { ^bb0(%x: f32, %o: f32):",
        *body,
        "linalg.yield %y : f32 } -> !t",
    )


MATMUL = "%r = linalg.matmul ins(%a, %b : !t, !t) outs(%c : !t) -> !t"


@pytest.mark.parametrize(
    ("op", "shape", "subscripts"),
    [
        ("matmul_transpose_a", "8x8", "km,kn->mn"),
        ("matmul_transpose_b", "8x8", "mk,nk->mn"),
        ("batch_matmul_transpose_a", "4x4x4", "bkm,bkn->bmn"),
        ("batch_matmul_transpose_b", "4x4x4", "bmk,bnk->bmn"),
    ],
)
def test_ops_that_mlir_has_dropped(load, op, shape, subscripts):
    run = run_design(load(function(MATMUL.replace("matmul", op), t=f"tensor<{shape}xi32>")))
    a, b, c = run.inputs.values()
    np.testing.assert_array_equal(run.result.outputs["result0"], np.einsum(subscripts, a, b) + c)


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("linalg.add ins(%a, %b : !t, !t)", "arg0 + arg1"),
        ("linalg.max ins(%a, %b : !t, !t)", "maximum(arg0, arg1)"),
        (
            "linalg.elemwise_binary {fun = #linalg.binary_fn<sub>} ins(%a, %b : !t, !t)",
            "arg0 - arg1",
        ),
        ("linalg.elementwise kind=#linalg.elementwise_kind<tanh> ins(%b : !t)", "tanh(arg1)"),
    ],
)
def test_older_spellings_of_elementwise_ops(load, line, value):
    assert load(function(f"%r = {line} outs(%c : !t) -> !t")).spec.outputs["result0"].value == value


@pytest.mark.parametrize("name", ["bias_along_m_and_relu", "broadcast_and_transpose", "gated"])
def test_the_generic_syntax_gives_the_same_design(load, name):
    context = compiler.ir.Context()
    module = compiler.ir.Module.parse(FUNCTIONS.read_text(), context)
    for generic_form in (False, True):
        text = module.operation.get_asm(print_generic_op_form=generic_form, enable_debug_info=True)
        assert load(text, {"function": name}) == load_design(FUNCTIONS, {"function": name})


def test_a_broadcast_operand_is_folded_or_stored_as_the_schedule_says():
    def scratch(fold):
        changes = {"function": "dynamic", "schedule.passes.fold_broadcast": fold}
        run = run_design(load_design(FUNCTIONS, changes), sizes={"b": 6, "m": 8}, timing_only=True)
        return run.result.report.l3_scratch_bytes

    assert scratch(True) < 6 * 8 * 4 * 2 <= scratch(False)


def test_a_stack_of_self_attention_computes_each_product_once_and_fuses_its_softmax():
    design = load_design(FUNCTIONS, {"function": "self_attention_twice"})
    report = run_design(design, timing_only=True).result.report
    assert (report.macs, len(report.stages)) == (6 * 8**3, 4)


def test_what_a_user_should_know_is_in_the_report():
    def warnings(name, inputs, device="npu1"):
        design = load_design(FUNCTIONS, {"function": name, "device": device})
        return run_design(design, inputs).result.report.warnings

    assert warnings("squared_product", {}) == ()
    (twice,) = warnings("squared_product", {}, "vc1902")
    assert "line 23: this value is read along different dims" in twice
    assert "no result depends on input arg2" in warnings("unit_axes", {"arg2": np.ones((8, 8))})


def test_weights_at_the_end_of_the_file(load):
    weights = np.arange(64, dtype=np.float32).reshape(8, 8)
    blob = f"0x04000000{weights.tobytes().hex()}"
    text = function(
        "%b = arith.constant dense_resource<w> : !t", MATMUL, arguments="%a: !t, %c: !t"
    )
    run = run_design(load(f'{text}\n{{-# dialect_resources: {{ builtin: {{ w: "{blob}" }} }} #-}}'))
    expected = run.inputs["arg0"] @ weights + run.inputs["arg1"]
    np.testing.assert_allclose(run.result.outputs["result0"], expected, atol=1e-4)


def test_a_file_as_windows_saves_it(load):
    text = function(MATMUL)
    assert load("\ufeff" + text.replace("\n", " // a note\r\n")) == load(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (function(MATMUL.replace("matmul", "conv_2d")), "line 3: `linalg.conv_2d`: this operation"),
        (function("%r = tosa.abs %a : (!t) -> !t"), "line 3: `tosa.abs` is not a supported"),
        (function(MATMUL, t="tensor<8x8xf64>"), "the type tensor<8x8xf64> is not supported"),
        (function(MATMUL, t="tensor<8x4xf32>"), "line 3: `linalg.matmul`: its shapes disagree"),
        (function(MATMUL, t="tensor<8xf32>"), "the ranks of its operands do not fit its loops"),
        (function(MATMUL, t="tensor<0x0xf32>"), "tensor<0x0xf32> has no elements"),
        (function(MATMUL)[:-1], "f.mlir, line 5: "),
        (
            "func.func @f(%a: memref<8xf32>) { return }",
            "memref<8xf32> is not supported: use tensors",
        ),
        (
            function("%c = tensor.empty() : !t", MATMUL, arguments="%a: !t, %b: !t"),
            "line 4: `linalg.matmul`: it reads the undefined contents of a `tensor.empty`",
        ),
        (
            function("%r = arith.constant dense_resource<__elided__> : !t"),
            "line 3: `arith.constant`: the file has left out its elements",
        ),
        (function("%r = call @f(%a, %b, %c) : (!t, !t, !t) -> !t"), "calls nest more than 32 deep"),
        (function("%r = call @g(%a) : (!t) -> !t"), "the file has no body for @g"),
        (generic("%y = math.sin %x : f32"), "line 4: `math.sin`: a design has no function for"),
        (
            function(
                "%wide = arith.extsi %a : !t to tensor<8xi64>",
                "%by = arith.constant dense<1> : tensor<8xi64>",
                "%half = arith.shrsi %wide, %by : tensor<8xi64>",
                "%r = arith.trunci %half : tensor<8xi64> to !t",
                t="tensor<8xi32>",
            ),
            "line 6: `arith.trunci`: i64 is supported only where the low 32 bits decide",
        ),
        (
            function("%r = tensor.extract_slice %a[1, 0] [8, 8] [1, 1] : !t to !t"),
            "line 3: `tensor.extract_slice`: it reaches beyond an axis of size 8",
        ),
        (
            function("%r = linalg.softmax dimension(2) ins(%a : !t) outs(%c : !t) -> !t"),
            "line 3: `linalg.softmax`: it takes one tensor, and one of its axes",
        ),
        (
            generic("%i = linalg.index 2 : index", "%y = arith.negf %x : f32"),
            "line 4: `linalg.index`: it must name a loop",
        ),
        (generic("%y = arith.negf %x : f32", maps=("i + j, j", "i, j")), "the index (d0 + d1) is"),
        (generic("%y = arith.negf %x : f32", maps=("i, i", "i, j")), "takes a diagonal"),
        (generic("%y = arith.negf %x : f32", kinds=("parallel", "reduction")), "d1 is reduction"),
        (
            generic("%p = arith.cmpf ord, %x, %o : f32", "%y = arith.select %p, %x, %o : f32"),
            "line 4: `arith.cmpf`: the predicate ord is not supported",
        ),
        (
            function(
                "%r = linalg.reduce { arith.mulf } ins(%a : tensor<8x8xf32>) outs(%c : !t) "
                "dimensions = [1]",
                arguments="%a: tensor<8x8xf32>, %c: !t",
                t="tensor<8xf32>",
            ),
            "a reduction that is not a sum, a maximum or a minimum",
        ),
        ("module {}", "f.mlir: there is no function to run"),
        (FUNCTIONS.read_text(), "choose one with --set function=NAME"),
    ],
    ids=lambda text: text[-40:].replace("\n", " "),
)
def test_refusals_name_the_construct_and_its_line(load, text, message):
    with pytest.raises(RefusedError) as error:
        load(text)
    assert message in str(error.value)


def test_commands_take_a_linalg_file(cli):
    assert cli("run", "linalg_mlp", "--device", "npu2").status == 0
    chosen = (FUNCTIONS, "--set", "function=dynamic")
    assert "no size is known for b, m" in cli("run", *chosen).err
    assert cli("compile", *chosen, "--shape", "arg0=2x3x8", "-o", "p.mlir").status == 0
    np.save("x.npy", np.ones((2, 3, 8), np.float32))
    assert cli("run", *chosen, "--input", "arg0=x.npy", "--out", "out").status == 0
    assert np.load("out/result0.npy").shape == (2, 3, 4)


TORCH = """\
module attributes {torch.debug_module_name = "Scores"} {
  ml_program.global private mutable @global_seed(dense<0> : tensor<i64>) : tensor<i64>
  func.func @forward(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>) -> tensor<?x?xf32> {
    %zero = arith.constant 0.000000e+00 : f32
    %scale = arith.constant 1.000000e-01 : f64
    %six = arith.constant 6 : i64
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %m = tensor.dim %a, %c0 : tensor<?x?xf32>
    %n = tensor.dim %b, %c1 : tensor<?x?xf32>
    %ka = tensor.dim %a, %c1 : tensor<?x?xf32>
    %kb = tensor.dim %b, %c0 : tensor<?x?xf32>
    %left = arith.index_cast %ka : index to i64
    %right = arith.index_cast %kb : index to i64
    %same = arith.cmpi eq, %left, %right : i64
    cf.assert %same, "mismatching contracting dimension"
    %e = tensor.empty(%m, %n) : tensor<?x?xf32>
    %z = linalg.fill ins(%zero : f32) outs(%e : tensor<?x?xf32>) -> tensor<?x?xf32>
    %p = linalg.matmul ins(%a, %b : tensor<?x?xf32>, tensor<?x?xf32>)
        outs(%z : tensor<?x?xf32>) -> tensor<?x?xf32>
    %r = linalg.map ins(%p : tensor<?x?xf32>) outs(%e : tensor<?x?xf32>) (%x: f32) {
      %s = arith.truncf %scale : f64 to f32
      %t = arith.sitofp %six : i64 to f32
      %u = arith.mulf %x, %s : f32
      %y = arith.addf %u, %t : f32
      linalg.yield %y : f32
    }
    return %r : tensor<?x?xf32>
  }
}
"""


@pytest.mark.parametrize("space", [" ", "\N{NO-BREAK SPACE}"])
def test_what_torch_mlir_prints_around_a_product(load, space):
    run = run_design(load(TORCH.replace(" ", space)), sizes={"m": 5, "n": 7, "k": 8})
    a, b = run.inputs.values()
    np.testing.assert_allclose(run.result.outputs["result0"], a @ b * 0.1 + 6, rtol=1e-6)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("index_cast %kb", "index_cast %n", "line 16: `cf.assert`: the function's shapes do not"),
        ("cmpi eq", "cmpi sgt", "line 15: `arith.cmpi`: an index may only give the size"),
        ("constant 6 :", "constant 6000000000 :", "line 23: `arith.sitofp`: i64 is supported only"),
        ("%c0 =", "%q = arith.negf %scale : f64 %c0 =", "line 7: `arith.negf`: an f64 may only be"),
        ("  }\n}\n", "  }\n", "the file ends too early; is a closing brace missing?"),
    ],
)
def test_what_is_refused_of_it(load, old, new, message):
    with pytest.raises(RefusedError, match=re.escape(message)):
        load(TORCH.replace(old, new))


LINEAR = """\
!x = tensor<2x5x8xi32>
!flat = tensor<10x8xi32>
!w = tensor<8x8xi32>
func.func @f(%x: !x, %w: !w, %skip: !x, %other: !flat) -> !x {
  %zero = arith.constant dense<0> : !flat
  %a = tensor.collapse_shape %x [[0, 1], [2]] : !x into !flat
  %p = linalg.matmul ins(%a, %w : !flat, !w) outs(%zero : !flat) -> !flat
  %s = tensor.collapse_shape %skip [[0, 1], [2]] : !x into !flat
  %q = arith.addi %p, %s : !flat
  %r = tensor.expand_shape %q [[0, 1], [2]] output_shape [2, 5, 8] : !flat into !x
  return %r : !x
}
"""


def test_a_linear_layer_on_a_collapsed_batch(load):
    run = run_design(load(LINEAR))
    x, w, skip = run.inputs.values()
    np.testing.assert_array_equal(run.result.outputs["result0"], x @ w + skip)


def test_a_sum_over_collapsed_axes(load):
    text = function(
        "%x = tensor.collapse_shape %a [[0], [1, 2]] : tensor<8x2x3xi32> into tensor<8x6xi32>",
        "%y = tensor.collapse_shape %b [[0, 1], [2]] : tensor<2x3x8xi32> into tensor<6x8xi32>",
        "%r = linalg.matmul ins(%x, %y : tensor<8x6xi32>, tensor<6x8xi32>) outs(%c : !t) -> !t",
        arguments="%a: tensor<8x2x3xi32>, %b: tensor<2x3x8xi32>, %c: !t",
        t="tensor<8x8xi32>",
    )
    run = run_design(load(text))
    a, b, c = run.inputs.values()
    np.testing.assert_array_equal(run.result.outputs["result0"], np.tensordot(a, b) + c)
    with pytest.raises(RefusedError, match=r"line 5: `linalg\.matmul`: its shapes disagree"):
        load(text.replace("<2x3x8x", "<3x2x8x"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("%p, %s", "%p, %other", "line 9: `arith.addi`: operands that share a loop must be"),
        ("%r : !x", "%q : !flat", "line 11: `func.return`: a result has a collapsed axis"),
        (
            "[2, 5, 8] : !flat into !x\n  return %r",
            "[5, 2, 8] : !flat into tensor<5x2x8xi32>\n  return %x",
            "line 10: `tensor.expand_shape`: an axis may be split only into those",
        ),
    ],
)
def test_reshapes_that_a_design_cannot_follow(load, old, new, message):
    with pytest.raises(RefusedError, match=re.escape(message)):
        load(LINEAR.replace(old, new))

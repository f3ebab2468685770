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
    expected = iree[name](*(signless(arrays[key]) for key in sorted(arrays) if "_" not in key))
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


def test_what_a_user_should_know_is_in_the_report():
    def warnings(name, inputs):
        return run_design(load_design(FUNCTIONS, {"function": name}), inputs).result.report.warnings

    assert "line 23: this value is read along different dims" in warnings("squared_product", {})[0]
    assert "no result depends on input arg2" in warnings("unit_axes", {"arg2": np.ones((8, 8))})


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
            function("%r = arith.constant dense<[1, 2]> : !t", t="tensor<2xi32>"),
            "line 3: `arith.constant`: its elements differ",
        ),
        (function("%r = call @f(%a, %b, %c) : (!t, !t, !t) -> !t"), "calls nest more than 32 deep"),
        (function("%r = call @g(%a) : (!t) -> !t"), "the file has no body for @g"),
        (generic("%y = math.sqrt %x : f32"), "line 4: `math.sqrt`: a design has no function for"),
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
        (generic("%y = math.erf %x : f32"), "`math.erf` is supported only within gelu"),
        (generic("%i = linalg.index 0 : index"), "line 4: `linalg.index` is not a supported"),
        (generic("%y = arith.negf %x : f32", maps=("i + j, j", "i, j")), "the index (d0 + d1) is"),
        (generic("%y = arith.negf %x : f32", maps=("i, i", "i, j")), "takes a diagonal"),
        (generic("%y = arith.negf %x : f32", kinds=("parallel", "reduction")), "d1 is reduction"),
        (
            generic("%p = arith.cmpf oeq, %x, %o : f32", "%y = arith.select %p, %x, %o : f32"),
            "line 4: `arith.cmpf`: the predicate oeq is not supported",
        ),
        (
            generic("%p = arith.cmpf ogt, %x, %o : f32", "%y = arith.select %p, %x, %x : f32"),
            "line 5: `arith.select`: it must amount to a maximum, a minimum or a leaky relu",
        ),
        (
            function(
                "%r = linalg.reduce { arith.maximumf } ins(%a : tensor<8x8xf32>) outs(%c : !t) "
                "dimensions = [1]",
                arguments="%a: tensor<8x8xf32>, %c: !t",
                t="tensor<8xf32>",
            ),
            "line 3: `linalg.reduce`: only sums are supported as reductions",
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

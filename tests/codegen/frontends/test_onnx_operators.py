"""Each operator's workload means what onnxruntime computes. The simulator has no part in this."""

import ml_dtypes
import numpy as np
import pytest

from aiesim.dtypes import DType
from tests.codegen.frontends.rig import integers, meaning, save

F4 = np.float32


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def agrees(inputs, nodes, *, result="float", hosted=(), parts=1, tolerance=2e-5, **options):
    """Checks the output y of a model, and returns the model's first workload as a design has it."""
    path = save(inputs, f"{result}[?] y", nodes, **options)
    (ours,), (theirs,), designs, on_host = meaning(path)
    np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=tolerance, strict=True)
    assert (tuple(on_host), len(designs)) == (hosted, parts)
    return designs[0].spec


def values(spec):
    return [entry.value for entry in (spec.temporaries | spec.outputs).values()]


def operand_types(spec):
    """Of the first product, whose operands are the words on each side of an @."""
    entries = {name: entry for _, name, entry in spec.entries()}
    left, right = next(value for value in values(spec) if "@" in value).split(" @ ")[:2]
    names = left.split("[")[0].split("(")[-1], right.split()[0].split("[")[0].rstrip(")")
    return tuple(str(entries[name].dtype) for name in names)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((2, 3, 8), (8, 5)),
        ((2, 1, 3, 8), (4, 8, 5)),
        ((8, 8, 8), (8, 8, 8)),
        ((8,), (2, 8, 5)),
        ((2, 3, 8), (8,)),
        ((8,), (8,)),
        ((3, 1), (1, 5)),
        ((1, 1, 8), (8, 1)),
    ],
)
def test_matmul_broadcasts_as_numpy_does(a, b):
    agrees(f"float{list(a)} a, float{list(b)} b", "y = MatMul(a, b)")


@pytest.mark.parametrize(
    ("options", "c"),
    [("", (8,)), ("<transA = 1, alpha = 0.5>", (8, 1)), ("<transB = 1, beta = 2.0>", (8, 8))],
)
def test_gemm(options, c):
    agrees("float[8, 8] a", f"y = Gemm {options} (a, b, c)", b=(8, 8), c=c)


@pytest.mark.parametrize(
    "nodes",
    [
        *(f"y = {op}(x)" for op in ("Abs", "Ceil", "Elu", "Erf", "Exp", "Floor", "Gelu", "Neg")),
        *(f"y = {op}(x)" for op in ("HardSigmoid", "HardSwish", "Reciprocal", "Softplus", "Tanh")),
        *(f"y = {op}(x)" for op in ("Mish", "Selu", "Selu <alpha = 2.0, gamma = 3.0>", "Softsign")),
        *(f"y = {op}(x, w)" for op in ("Add", "Sub", "Div", "PRelu", "Min")),
        "y = Max(x, w, half)",
        "y = Sum(x, w, x)",
        'y = Gelu <approximate = "tanh"> (x)',
        "y = LeakyRelu <alpha = 0.2> (x)",
        "y = Clip(x, , half)",
        "a = Abs(x) r = Pow(a, half) y = Log(r)",
        "a = Less(x, w) b = Not(a) c = Greater(x, half) d = Or(b, c) y = Where(d, x, w)",
        "a = Div(x, w) b = Cast <to = 6> (a) y = Cast <to = 1> (b)",
        "a = Cast <to = 10> (x) y = Cast <to = 1> (a)",
        "t = Transpose <perm = [2, 0, 1]> (x) y = Relu(t)",
        "t = Transpose <perm = [0, 2, 1]> (x) r = Relu(t) y = MatMul(r, x)",
        "r = Relu(x) t = Transpose <perm = [0, 2, 1]> (r) y = Add(t, r)",
        "r = Relu(x) f = Flatten(r) y = Softmax(f)",
        "r = Relu(x) s = Shape(r) c = Concat <axis = 0> (one, s, last) y = Reshape(r, c)",
        "r = Relu(x) u = Unsqueeze(r, one) e = Expand(u, wide) y = ReduceSum(e, one)",
        "y = Slice(x, last, one, last, back)",
        "p = MatMul(x, w) a, b = Split <axis = 2, num_outputs = 2> (p) y = Mul(a, b)",
        "p = Softmax(x) a, b = Split <axis = 2, num_outputs = 2> (p) y = Concat <axis = 2> (b, a)",
        "a = Gather <axis = 1> (x, last) y = Concat <axis = 1> (a, x, a)",
        "p = Pad(x, pads) y = ReduceMax <keepdims = 0> (p, last)",
        *(f"y = Reduce{op}(x, last)" for op in ("Mean", "Min", "L1", "L2", "SumSquare")),
        "y = ReduceSum <keepdims = 0> (x)",
        "y = LogSoftmax <axis = 1> (x)",
        "y = LayerNormalization <axis = 1> (x, w, w)",
        "y = InstanceNormalization(x, v, v)",
        "a = Abs(v) y = BatchNormalization(x, v, v, v, a)",
        "y = GlobalAveragePool(x)",
    ],
)
def test_operators(nodes):
    steering = {"one": [1], "last": [-1], "back": [-2], "wide": [1, 3, 1, 1], "pads": [0, 1, 2] * 2}
    agrees("float[2, 6, 6] x", nodes, w=(6, 6), v=(6,), half=F4(0.5), **steering)


def test_rms_norm_and_softmax_of_an_old_opset():
    agrees("float[2, 3, 8] x", "y = RMSNormalization(x, w)", w=(8,), opset=23)
    agrees("float[2, 3, 8] x", "y = Softmax(x)", opset=11)


@pytest.mark.parametrize(
    ("nodes", "value"),
    [
        ("t = Sigmoid(s) y = Mul(t, s)", "silu("),
        ("t = Div(s, root) u = Erf(t) v = Add(u, one) w = Mul(s, v) y = Mul(w, half)", "gelu("),
        ("t = Div(s, near) u = Erf(t) v = Add(u, one) w = Mul(s, v) y = Mul(w, half)", "erf("),
        (
            "m = ReduceMean(s, last) d = Sub(s, m) q = Pow(d, two) v = ReduceMean(q, last) "
            "e = Add(v, half) r = Sqrt(e) y = Div(d, r)",
            "layer_norm(s, d8_2, 0.5)",
        ),
        (
            "q = Mul(s, s) v = ReduceMean(q, last) e = Add(v, half) r = Sqrt(e) y = Div(s, r)",
            "rms_norm(s, d8_2, 0.5)",
        ),
    ],
)
def test_what_is_spelt_out_is_recognised(nodes, value):
    numbers = {"half": 0.5, "one": 1, "two": 2, "root": 2**0.5, "near": 1.405}
    constants = {name: F4(number) for name, number in numbers.items()}
    spec = agrees("float[4, 8] a", f"s = MatMul(a, b) {nodes}", b=(8, 8), last=[-1], **constants)
    assert value in values(spec)[-1]


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ("", (5, 4, 3, 3)),
        ("<pads = [1, 1, 1, 1]>", (4, 4, 3, 3)),
        ("<strides = [2, 2]>", (7, 4, 1, 1)),
        ("<strides = [2, 1], dilations = [1, 2], pads = [0, 2, 1, 1]>", (5, 4, 2, 3)),
        ('<auto_pad = "SAME_LOWER", strides = [2, 2]>', (5, 4, 2, 4)),
        ("<group = 2, pads = [1, 0, 1, 0]>", (6, 2, 3, 1)),
        ("<group = 4, pads = [1, 1, 1, 1]>", (4, 1, 3, 3)),
        ("", (5, 4, 7, 7)),
    ],
)
@pytest.mark.parametrize("before", ["r = Identity(x)", "r = Slice(big, one, eight, rows)"])
def test_convolution(options, weights, before):
    inputs = "float[2, 4, 7, 7] x, float[2, 4, 9, 7] big"
    steering = {"one": [1], "eight": [8], "rows": [2]}
    agrees(inputs, f"{before} y = Conv {options} (r, w, b)", w=weights, b=weights[:1], **steering)


def test_batch_normalization_is_folded_into_the_weights():
    nodes = "c = Conv(x, w, v) a = Abs(v) n = BatchNormalization(c, v, v, v, a) y = Relu(n)"
    spec = agrees("float[1, 4, 7] x", nodes, w=(5, 4, 3), v=(5,))
    assert list(spec.inputs) == ["x", "n_weights", "n_shift"]


@pytest.mark.parametrize(
    "op", ["MaxPool <", "AveragePool <", "AveragePool <count_include_pad = 1,"]
)
@pytest.mark.parametrize(
    "options",
    [
        "strides = [2, 2]",
        "pads = [0, 0, 1, 1]",
        "pads = [1, 1, 1, 1], strides = [2, 3], ceil_mode = 1",
    ],
)
def test_pooling(op, options):
    agrees("float[2, 3, 8, 8] x", f"n = Neg(x) y = {op} kernel_shape = [3, 3], {options}> (n)")


@pytest.mark.parametrize(
    ("equation", "is_product"),
    [
        ("bhid, bhjd -> bhij", True),
        ("ibd,jdh->hbji", True),
        ("bdi,idj->jb", True),
        ("i,j->ij", True),
        ("id,di->", True),
        ("bi,ib->ib", True),
        ("bid,dj->bj", False),
        ("ii,ij->j", False),
        ("id,dj", False),
    ],
)
def test_einsum(equation, is_product):
    sizes = {"b": 2, "h": 3, "i": 4, "j": 5, "d": 6}
    terms = equation.replace(" ", "").split("->")[0].split(",")
    a, b = ([sizes[letter] for letter in term] for term in terms)
    nodes = f'e = Einsum <equation = "{equation}"> (a, b) y = Relu(e)'
    agrees(f"float{a} a, float{b} b", nodes, hosted=() if is_product else ("Einsum",))


@pytest.mark.parametrize("size", ["1, 1", "1, 5"])
@pytest.mark.parametrize(
    "nodes",
    [
        "y = Conv <pads = [1, 1, 1, 1]> (x, w)",
        "y = Conv <pads = [4, 2, 0, 2], dilations = [2, 2], strides = [2, 2]> (x, w)",
        "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) v = DequantizeLinear(k, s) "
        "y = Conv <pads = [1, 1, 1, 1]> (d, v)",
        "y = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (x)",
        "y = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1> (x)",
    ],
)
def test_a_padded_window_over_an_axis_of_size_1(nodes, size):
    weights = {"w": (6, 4, 3, 3), "k": integers(np.int8, 6, 4, 3, 3)}
    agrees(f"float[2, 4, {size}] x", nodes, s=F4(0.02), z=np.uint8(100), **weights)


def test_attention_that_is_spelt_out_is_two_values():
    nodes = " ".join(
        f"{name}0 = MatMul(x, w{name}) {name}1 = Reshape({name}0, heads) "
        f"{name} = Transpose <perm = {order}> ({name}1)"
        for name, order in zip("qkv", ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]), strict=True)
    )
    nodes += """ s = MatMul(q, k) d = Div(s, two) p = Softmax(d) o = MatMul(p, v)
        t = Transpose <perm = [0, 2, 1, 3]> (o) j = Reshape(t, flat) z = MatMul(j, wq)
        y = Add(z, x)"""
    weights = dict.fromkeys(("wq", "wk", "wv"), (12, 12))
    spec = agrees(
        "float[2, 5, 12] x", nodes, heads=[2, 5, 3, 4], flat=[2, 5, 12], two=F4(2), **weights
    )
    assert spec.temporaries["p"].value == "softmax(q @ k[d2, d5_2, d3, d4] * 0.5, d5_2)"
    assert spec.temporaries["j"].value == "p @ v[d2, d5_2, d3, d4]"


@pytest.mark.parametrize(
    ("inputs", "node"),
    [
        ("float[2, 4, 5, 8] q, float[2, 2, 5, 8] k", "Attention <is_causal = 1> (q, k, k)"),
        (
            "float[2, 3, 8] q, float[2, 5, 4] k, float[3, 5] m",
            "Attention <q_num_heads = 2, kv_num_heads = 1, scale = 0.3> (q, k, k, m)",
        ),
    ],
)
def test_the_attention_operator(inputs, node):
    agrees(inputs, f"y = {node}", opset=23)


@pytest.mark.parametrize(
    ("zero", "types"),
    [(np.int8(0), ("i8", "i8")), (np.int8(-128), ("u8", "i8")), (np.uint8(100), ("u8", "i8"))],
)
@pytest.mark.parametrize("op", ["MatMul", "Conv", "Conv <pads = [1, 1]>"])
def test_a_product_between_quantisers_is_in_integers(op, zero, types):
    nodes = f"""q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z)
        v = DequantizeLinear <axis = {-1 if op == "MatMul" else 0}> (w, t) y = {op}(d, v)"""
    weights = {"w": integers(np.int8, 4, 4, 4), "t": np.array([1, 2, 3, 4], F4) / 300}
    spec = agrees("float[4, 4, 4] x", nodes, s=F4(0.01), z=zero, **weights)
    is_centred = "pads" in op and zero == 100
    assert operand_types(spec) == (("i16", "i8") if is_centred else types)


def test_a_quantiser_after_a_product_costs_one_multiply():
    nodes = """d = DequantizeLinear(x, s) v = DequantizeLinear(w, t) g = Gemm(d, v, t) r = Relu(g)
        y = QuantizeLinear(r, s)"""
    weights = {"w": integers(np.int8, 4, 4), "t": np.array([1, 2, 3, 4], F4) / 3001}
    spec = agrees("int8[4, 4] x", nodes, result="uint8", tolerance=0, s=F4(0.013), **weights)
    (value,) = values(spec)
    assert (value.count("*"), value.count("/")) == (1, 0)


@pytest.mark.parametrize("zero", [np.int8(-128), np.int8(0), np.uint8(7)])
def test_quantising_again_around_a_move_is_no_step(zero):
    nodes = """q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) t = Transpose(d)
        p = QuantizeLinear(t, s, z) y = DequantizeLinear(p, s, z)"""
    assert list(agrees("float[4, 6] x", nodes, s=F4(0.01), z=zero).temporaries) == ["q"]


def test_the_host_takes_types_that_onnxruntime_has_no_arrays_of():
    table = np.arange(12).reshape(3, 4).astype(ml_dtypes.bfloat16)
    small = np.arange(-4, 4).reshape(2, 4).astype(ml_dtypes.int4)
    nodes = """e = Gather(table, ids) f = Cast <to = 1> (e) d = DequantizeLinear(small, s)
        y = Add(f, d)"""
    agrees("int64[2] ids", nodes, table=table, small=small, s=F4(0.5), hosted=("Gather",))


def test_float64_outside_a_product_is_left_to_the_host():
    nodes = "d = Cast <to = 11> (x) e = Neg(d) f = Cast <to = 1> (e) y = Relu(f)"
    agrees("float[4] x", nodes, hosted=("Cast", "Neg", "Cast"))


def test_a_maximum_of_quantised_values_is_taken_in_integers():
    nodes = "d = DequantizeLinear(x, s, z) y = MaxPool <kernel_shape = [3], pads = [1, 1]> (d)"
    spec = agrees("int8[2, 4, 9] x", nodes, s=F4(0.5), z=np.int8(3))
    assert values(spec) == ["(max(x[d2, d4, d9 + d3 - 1], d3) - 3) * 0.5"]


@pytest.mark.parametrize("op", ["QLinearMatMul", "QLinearConv <pads = [1, 1]>"])
def test_qlinear_operators(op):
    bias = ", b" if "Conv" in op else ""
    nodes = f"y = {op}(x, s, z, w, s, half, t, z{bias})"
    weights = {"w": integers(np.uint8, 4, 4, 4), "b": integers(np.int16, 4).astype(np.int32)}
    numbers = {"s": F4(0.01), "t": F4(0.03), "z": np.uint8(100), "half": np.uint8(128)}
    agrees("uint8[4, 4, 4] x", nodes, result="uint8", tolerance=0, **weights, **numbers)


@pytest.mark.parametrize("zero_points", ["", ", za", ", za, zb"])
@pytest.mark.parametrize("weights", [{}, {"b": integers(np.uint8, 16, 8)}])
def test_matmul_integer_is_exact(zero_points, weights):
    inputs = "uint8[2, 4, 16] a, uint8[16, 8] b, uint8 za, uint8[8] zb"
    agrees(inputs, f"y = MatMulInteger(a, b{zero_points})", result="int32", tolerance=0, **weights)


def test_conv_integer_and_dynamic_quantisation():
    nodes = """q, s, z = DynamicQuantizeLinear(x) p = ConvInteger <pads = [1, 1]> (q, w, z)
        f = Cast <to = 1> (p) y = Mul(f, s)"""
    agrees("float[2, 4, 9] x", nodes, w=integers(np.uint8, 5, 4, 3))


@pytest.mark.parametrize("rest", ["", ", z", ", z, , bias"])
def test_matmul_n_bits(rest):
    node = (
        f"y = com.microsoft.MatMulNBits <K = 48, N = 5, bits = 4, block_size = 16> (x, w, s{rest})"
    )
    weights = {
        "w": integers(np.uint8, 5, 3, 8),
        "z": integers(np.uint8, 10),
        "s": (15,),
        "bias": (5,),
    }
    assert agrees("float[2, 48] x", node, tolerance=1e-4, **weights).inputs["w"].dtype == "u4"


def test_weights_that_are_quantised_in_blocks():
    weights = (integers(np.int8, 8, 6) >> 4).astype(ml_dtypes.int4)
    nodes = "v = DequantizeLinear <axis = 0, block_size = 4> (w, s) y = MatMul(x, v)"
    assert agrees("float[3, 8] x", nodes, w=weights, s=(2, 6)).inputs["w"].dtype == "i4"


def test_look_ups_are_the_hosts_and_masks_are_not():
    nodes = "e = Gather(table, ids) u = Unsqueeze(ids, last) m = Cast <to = 1> (u) y = Mul(e, m)"
    spec = agrees("int64[2, 5] ids", nodes, table=(7, 8), last=[-1], hosted=("Gather",))
    assert values(spec) == ["e * u"]


def test_a_node_of_the_hosts_parts_a_model_only_where_it_must():
    nodes = "a = Relu(x) b = Sin(a) c = Tanh(x) d = Cos(c) y = Add(b, d)"
    agrees("float[2, 6] x", nodes, hosted=("Sin", "Cos"), parts=2)
    nodes = "a = Relu(x) b = Reshape(a, shape) y = Tanh(b)"
    agrees("float[2, 3] x", nodes, shape=[3, 2], parts=2)


def test_functions_are_inlined_and_branches_see_the_graph():
    dense = '<domain: "my", opset_import: ["" : 21]> Dense (x, w) => (y) { y = MatMul(x, w) }'
    branches = (
        "then_branch = t () => (float[4, 8] u) { u = Neg(p) },"
        "else_branch = e () => (float[4, 8] v) { v = Abs(p) }"
    )
    nodes = f"p = my.Dense(a, b) q = Relu(p) r = If <{branches}> (flag) y = Add(q, r)"
    agrees("float[4, 8] a", nodes, functions=dense, b=(8, 8), flag=True, hosted=("If",), parts=2)


def test_the_chosen_type_is_that_of_operands_and_of_what_is_stored():
    nodes = "p = Gemm(x, w, b) r = Relu(p) y = MatMul(r, w)"
    path = save("float[4, 8] x", "float[4, 8] y", nodes, w=(8, 8), b=(8,))
    _, _, (design,), _ = meaning(path, DType.BF16)
    types = {name: entry.dtype for _, name, entry in design.spec.entries()}
    assert types == {"x": "bf16", "w": "bf16", "b": "f32", "r": "bf16", "w_2": "bf16", "y": "f32"}
    assert design.schedule.prepacked == ("w", "b", "w_2")

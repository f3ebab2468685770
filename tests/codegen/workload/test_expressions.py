import math

import pytest

from aiesim.dtypes import DType
from aiesim.errors import RefusedError
from aiesim.ops import OPS
from codegen.workload import parsing, printing
from codegen.workload.model import Affine, Apply, Index, Number, Reduce, Ref, Tensor, walk
from codegen.workload.parsing import MAX_DEPTH, MAX_LENGTH
from codegen.workload.scope import ExprScope

DIMS = {"A": "mk", "B": "kn", "bias": "n", "X": "mn", "relu": "", "lambda": "", "mean": ""}
DIMS |= dict.fromkeys("abcdx", "")
SCOPE = ExprScope(
    dict.fromkeys("mnkr", 4),
    {name: Tensor(name, tuple(dims), DType.BF16) for name, dims in DIMS.items()},
)


def parse_value(text, dims="mn", scope=SCOPE):
    return parsing.parse_value(text, scope, Tensor("Y", tuple(dims), DType.F32))


def show(expr):
    return printing.show(expr, SCOPE, "mn")


def test_a_matmul_binds_tighter_than_its_bias():
    product = Reduce("add", Apply("mul", (Ref("A"), Ref("B"))), ("k",))
    assert parse_value("A@B\n + bias") == Apply("add", (product, Ref("bias")))


@pytest.mark.parametrize(
    ("text", "grouped"),
    [
        ("a + b * c >> d", "(a + (b * c)) >> d"),
        ("a + b <= c >> d", "(a + b) <= (c >> d)"),
        ("A @ B", "sum(A * B, k)"),
        ("mean(X, n) + mean", "sum(X, n) * 0.25 + mean"),
        ("X[m, n]", "X"),
        ("X[-(1 - m) * 2 + r - r, +3]", "X[2*m - 2, 3]"),
        ("a - b - c", "(a - b) - c"),
        ("a * b @ c / d", "((a * b) @ c) / d"),
        ("-a @ b", "(-a) @ b"),
        ("a - -b", "a - (-(+b))"),
        ("clip(x, -1, 1.5)", "minimum(maximum(x, -1), 1.5)"),
    ],
)
def test_precedence(text, grouped):
    assert parse_value(text) == parse_value(grouped)


@pytest.mark.parametrize(
    ("text", "value"),
    [("2", 2), ("2.", 2.0), (".5", 0.5), ("1e3", 1000.0), ("-2147483648", -(2**31)), ("007", 7)],
)
def test_numbers_keep_their_kind(text, value):
    assert parse_value(text) == Number(value)


def test_any_word_can_name_a_tensor():
    assert parse_value("relu(relu) + lambda") == Apply(
        "add", (Apply("relu", (Ref("relu"),)), Ref("lambda"))
    )


@pytest.mark.parametrize(
    "text",
    [
        "a - (b - c)",
        "-(A + b) @ B >> 2",
        "gelu(a / (b * -1.5e-07))",
        "(a < b) == (c != -(2))",
        "softmax(where(index(n) <= index(m), A @ B, -inf), n)",
        "layer_norm(X, n, 1e-05) + rms_norm(A @ B, m, n, a) - mean(X, m)",
        "max(X[2*m + r - 1, -n + 3], r) + sum(X * bias, n)",
        *(f"{op.name}({', '.join('abc'[: op.arity])})" for op in OPS.values() if not op.symbol),
    ],
)
def test_show_writes_what_was_parsed(text):
    assert show(parse_value(text)) == text


def test_subscripts_and_positions():
    rows, columns = Affine((("m", 2), ("r", 1)), -1), Affine((), 3)
    assert parse_value("X[2*m + r - 1, 3] * index(r)").args == (
        Ref("X", (rows, columns)),
        Index("r"),
    )


def test_a_tensor_called_inf_stays_a_tensor():
    assert parse_value("-inf") == Number(-math.inf)
    scope = ExprScope({}, {"inf": Tensor("inf", (), DType.F32)})
    assert parse_value("-inf", "", scope) == Apply("neg", (Ref("inf"),))


def test_a_reduction_keeps_its_dims_from_the_products_in_it():
    assert parse_value("A @ A", "").over == ("m", "k")
    assert parse_value("max(A @ A, m)", "").body.over == ("k",)


def test_nested_expansions_share_their_nodes():
    nested = "layer_norm(" * 10 + "X" + ", n, 1e-5)" * 10
    assert len(list(walk(parse_value(f"{nested} + {nested}")))) < 120


def test_a_mistake_is_pointed_at():
    with pytest.raises(RefusedError) as error:
        parse_value("A @ B.T + bias")
    assert str(error.value) == (
        "expected an operator (@ + - * / >> or a comparison), found '.'; tensors line up by "
        "dim name, so a transpose needs no .T\n"
        "  A @ B.T + bias\n"
        "       ^"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a tensor, a number or a function, found the end"),
        ("(a + b", "expected an operator or ')', found the end"),
        ("a ** 2", "found '**'"),
        ("X = A @ B", "write only the right-hand side"),
        ("ReLU(a)", "unknown function ReLU; did you mean relu?"),
        ("max(a, b)", "did you mean maximum?"),
        ("__import__('os')", "unknown function __import__; there are abs, round,"),
        ("clip(a, 1)", "clip takes 3 arguments, not 2"),
        ("a < b < c", "comparisons do not chain"),
        ("n * 2", "there is no tensor n; for the position along that dim, write index(n)"),
        ("index(N)", "N is not in workload.dims; did you mean 'n'?"),
        ("sum(X)", "sum takes a value and then one or more dims, as in sum(x, d)"),
        ("softmax(X, -1)", "expected the name of a dim; choose from m, n, k, r"),
        ("sum(X, k)", "its first argument has no dim k to reduce; choose from m, n"),
        ("sum(X, n, n)", "the dim n is named twice"),
        ("sum(X, n + 1)", "expected ',' or ')', found '+'"),
        ("rms_norm(X, n)", "one or more dims and an epsilon, as in rms_norm(x, d, 1e-5)"),
        ("X[m]", "X needs a subscript for each of its dims [m, n], and has 1"),
        ("X[m * r, n]", "the subscript is not affine, as it has m * r;"),
        ("X[m / 2, n]", "not affine, as it has m / 2"),
        ("X[0.5 * m, n]", "not affine, as it has 0.5"),
        ("X[m // 2, n]", "to split a dim in two, give the tensor both dims"),
        ("X[:, n]", "expected a dim or a number, found ':'; name a dim of the size"),
        ("(X + 1)[m, n]", "only a tensor's name takes subscripts"),
        ("max(A @ B, k)", "both sides have k, but so has the max around it"),
        ("2147483648", "beyond i32"),
        ("9" * 5000, "beyond i32"),
        ("1e39", "beyond the range of f32"),
        ("a" * (MAX_LENGTH + 1), "the limit is 10,000"),
        ("(" * 4000, f"nests more than {MAX_DEPTH} deep"),
        ("-" * 4000, f"nests more than {MAX_DEPTH} deep"),
        ("relu(" * 1000, f"nests more than {MAX_DEPTH} deep"),
        ("a" + "+a" * 4000, f"nests more than {MAX_DEPTH} deep"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals(text, message):
    with pytest.raises(RefusedError) as error:
        parse_value(text)
    assert message in str(error.value)

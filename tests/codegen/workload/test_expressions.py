import pytest

from aiesim.errors import RefusedError
from codegen.workload.expressions import MAX_DEPTH, MAX_LENGTH, parse_value, show
from codegen.workload.model import Apply, Number, Reduce, Ref


def test_a_matmul_binds_tighter_than_its_bias():
    product = Reduce("add", Apply("mul", (Ref("A"), Ref("B"))), ())
    assert parse_value("A@B\n + bias") == Apply("add", (product, Ref("bias")))


@pytest.mark.parametrize(
    ("text", "grouped"),
    [
        ("a + b * c >> d", "(a + (b * c)) >> d"),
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


@pytest.mark.parametrize("text", ["a - (b - c)", "-(a + b) @ c >> 2", "gelu(a / (b * -1.5e-07))"])
def test_show_writes_what_was_parsed(text):
    assert show(parse_value(text)) == text


def test_a_mistake_is_pointed_at():
    with pytest.raises(RefusedError) as error:
        parse_value("A @ B.T + bias")
    assert str(error.value) == (
        "expected an operator (@ + - * / >>), found '.'; tensors line up by dim name, so a "
        "transpose needs no .T\n"
        "  A @ B.T + bias\n"
        "       ^"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected a tensor, a number or a function, found the end"),
        ("(a + b", "expected an operator or ')', found the end"),
        ("a ** 2", "found '**'"),
        ("C = A @ B", "write only the right-hand side"),
        ("ReLU(a)", "unknown function ReLU; did you mean relu?"),
        ("max(a, b)", "did you mean maximum?"),
        ("__import__('os')", "unknown function __import__; there are relu, gelu,"),
        ("clip(a, 1)", "clip takes 3 arguments, not 2"),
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

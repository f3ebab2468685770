import math

import numpy as np
import pytest
from ml_dtypes import bfloat16

from aiesim.dtypes import DType
from aiesim.engine.arithmetic import decode, encode, evaluate
from aiesim.errors import RefusedError
from aiesim.program.code import Branch, BufferRef, Call, Carried, For, Let, Load, Store, Switch, Var
from aiesim.program.fabric import Buffer
from aiesim.program.kernels import External
from aiesim.program.model import WriteWord
from aiesim.simulation import simulate
from tests.aiesim.engine import rig
from tests.aiesim.engine.rig import CORE, I32

A, B = BufferRef("a"), BufferRef("b")
i, j, x, y, z = map(Var, "ijxyz")


def unsigned(function):
    return lambda a, b: function(a.view(np.uint32), b.view(np.uint32))


def on_pairs(statements, left, right, dtype, engine="compiled"):
    """What the statements leave in z, for x and y from each pair."""
    body = (
        Let(j, "addi", (i, 1)),
        Load(x, A, (i,)),
        Load(y, A, (j,)),
        *statements,
        Store(z, B, (i,)),
        Store(z, B, (j,)),
    )
    program = rig.scalar_program([For(i, 0, 2 * len(left), 2, body)], 2 * len(left), dtype)
    pairs = np.stack([left, right], axis=1).ravel()
    return simulate(program, {"x": pairs}, engine=engine).outputs["y"][::2]


EDGES = np.array([-(2**31) + 1, -7, -2, -1, 1, 2, 4, 7, 31, 2**31 - 1], np.int32)
LEFT, RIGHT = (each.ravel() for each in np.meshgrid(EDGES, EDGES))
INTEGER_OPS = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "divsi": lambda a, b: np.trunc(a / b),
    "floordivsi": np.floor_divide,
    "ceildivsi": lambda a, b: np.ceil(a / b),
    "remsi": np.fmod,
    "divui": unsigned(np.floor_divide),
    "ceildivui": unsigned(lambda a, b: np.ceil(a / b).astype(np.uint32)),
    "remui": unsigned(np.mod),
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "shli": unsigned(np.left_shift),
    "shrui": unsigned(np.right_shift),
    "shrsi": np.right_shift,
    "minsi": np.minimum,
    "maxsi": np.maximum,
    "minui": unsigned(np.minimum),
    "maxui": unsigned(np.maximum),
}
ORDERS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
PREDICATES = {
    "eq": np.equal,
    "ne": np.not_equal,
    **{f"s{name}": compare for name, compare in ORDERS.items()},
    **{f"u{name}": unsigned(compare) for name, compare in ORDERS.items()},
}


@pytest.mark.parametrize("op", INTEGER_OPS)
def test_integer_operations(op):
    got = on_pairs([Let(z, op, (x, y), "i32")], LEFT, RIGHT, I32)
    assert np.array_equal(got, INTEGER_OPS[op](LEFT, RIGHT).astype(np.int32))


@pytest.mark.parametrize("predicate", PREDICATES)
def test_comparisons_and_select(predicate):
    code = (
        Let(Var("c"), f"cmpi {predicate}", (x, y), "i1", "i32"),
        Let(z, "select", (Var("c"), 5, -5), "i32"),
    )
    expected = np.where(PREDICATES[predicate](LEFT, RIGHT), 5, -5)
    assert np.array_equal(on_pairs(code, LEFT, RIGHT, I32), expected)


@pytest.mark.parametrize("engine", ["compiled", "simpy"])
@pytest.mark.parametrize(("dtype", "numpy_type"), [(DType.F32, np.float32), (DType.BF16, bfloat16)])
@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("addf", np.add),
        ("subf", np.subtract),
        ("mulf", np.multiply),
        ("divf", np.divide),
        ("maximumf", np.maximum),
        ("minnumf", np.fmin),
    ],
)
def test_float_operations(op, function, dtype, numpy_type, engine):
    values = np.array([-3.3, 0, 0.1, 1e30, np.inf, np.nan], numpy_type)
    left, right = (each.ravel() for each in np.meshgrid(values, values))
    got = on_pairs([Let(z, op, (x, y), dtype.value)], left, right, dtype, engine)
    with np.errstate(all="ignore"):
        expected = function(left, right).astype(np.float32)
    assert np.array_equal(got.astype(np.float32), expected, equal_nan=True)


@pytest.mark.parametrize(
    ("op", "source", "target", "values", "expected"),
    [
        ("extsi", "i1", "i32", [1], -1),
        ("extui", "i1", "i32", [1], 1),
        ("extui", "i8", "i32", [-1], 255),
        ("trunci", "i32", "i8", [200], -56),
        ("index_castui", "i32", "index", [-1], 2**32 - 1),
        ("sitofp", "i32", "f32", [-3], -3.0),
        ("uitofp", "i8", "bf16", [-1], 255.0),
        ("fptosi", "f32", "i32", [-2.9], -2),
        ("truncf", "f32", "bf16", [303.0], 304.0),
        ("bitcast", "f32", "i32", [1.0], 0x3F800000),
        ("bitcast", "i16", "bf16", [-16384], -2.0),
        ("negf", "f32", "f32", [2.0], -2.0),
        ("cmpf one", "f32", "i1", [math.nan, 1.0], 0),
        ("cmpf ult", "f32", "i1", [math.nan, 1.0], -1),
        ("cmpf oge", "f32", "i1", [2.0, 1.0], -1),
    ],
)
def test_casts_and_float_comparisons(op, source, target, values, expected):
    register = evaluate(Let(z, op, (), target, source), [encode(v, source) for v in values])
    assert decode(register, target) == expected


@pytest.mark.parametrize("engine", ["compiled", "simpy"])
def test_narrow_elements_wrap(engine):
    left = np.array([-128, 100, 3, -1], np.int8)
    wide = [Let(Var(f"w{v.name}"), "extsi", (v,), "i32", "i8") for v in (x, y)]
    product = Let(Var("p"), "muli", (Var("wx"), Var("wy")), "i32")
    code = (*wide, product, Let(z, "trunci", (Var("p"),), "i8", "i32"))
    assert np.array_equal(on_pairs(code, left, left[::-1], DType.I8, engine), left * left[::-1])


def test_carried_values_change_at_once():
    carried = Carried(x, 0, y, Var("first")), Carried(y, 1, z, Var("second"))
    loop = For(i, 0, 10, 1, (Let(z, "addi", (x, y)),), carried)
    never = For(j, 3, 3, 1, (), (Carried(Var("v"), 9, 0, Var("kept")),))
    stores = [Store(Var(name), B, (n,)) for n, name in enumerate(("first", "second", "kept"))]
    assert simulate(rig.scalar_program([loop, never, *stores], 3)).outputs["y"].tolist() == [
        55,
        89,
        9,
    ]


def test_indices_are_row_major():
    table = Buffer("table", CORE, (2, 3), I32, initial=np.arange(6, dtype=np.int32).tobytes())
    body = Load(x, BufferRef("table"), (i, 2)), Store(x, B, (i,))
    program = rig.scalar_program([For(i, 0, 2, 1, body)], 2, buffers=[table])
    assert simulate(program).outputs["y"].tolist() == [2, 5]


def test_a_users_kernel_gets_buffers_and_scalars():
    def scale(source, factor, target, offset):
        target[:] = source * factor + offset

    call = Call("scale", (A, 0.5, B, 1))
    program = rig.scalar_program([call], kernels=[External("scale", scale, 1)])
    assert simulate(program, {"x": [2, 4, 6, 8]}).outputs["y"].tolist() == [2, 3, 4, 5]


def fill_b(stop):
    return For(i, 0, stop, 1, (Store(0, B, (i,)),))


def test_timing_only_refuses_control_flow_that_depends_on_data():
    kept = Buffer("kept", CORE, (1,), I32)
    via_memory = (
        Load(x, A, (0,)),
        Store(x, BufferRef("kept"), (0,)),
        Load(y, BufferRef("kept"), (0,)),
    )
    branch = Switch(y, ((0, Branch()),), line=7)
    program = rig.scalar_program([*via_memory, branch, fill_b(4)], buffers=[kept])
    simulate(program)
    with pytest.raises(RefusedError, match=r"line 7: core \(0, 2\) takes a branch from data"):
        simulate(program, timing_only=True)


def test_timing_only_follows_parameters_and_needs_no_data():
    body = (
        Load(j, BufferRef("count"), (0,)),
        fill_b(j),
        Load(x, A, (0,)),
        Let(y, "divsi", (6, x), "i32"),
        Store(y, B, (y,)),
    )
    program = rig.scalar_program(
        body, buffers=[Buffer("count", CORE, (1,), I32)], sequence=[WriteWord("count", 0, 4)]
    )
    full = simulate(program, {"x": [3, 0, 0, 0]})
    assert full.outputs["y"].tolist() == [0, 0, 2, 0]
    assert simulate(program, timing_only=True).report == full.report


@pytest.mark.parametrize(
    ("let", "fault"),
    [
        (Let(z, "powi", (1, 2)), "has no scalar operation powi of 2 values"),
        (Let(z, "addi", (1,)), "has no scalar operation addi of 1 values"),
        (Let(z, "addf", (1.0, 2.0), "f64"), "computes in f64"),
        (Let(z, "addf", (1, 2), "i32"), "applies addf to values of type i32"),
        (Let(z, "addi", (1, math.inf)), "has the float inf where it needs an integer"),
    ],
)
def test_what_is_not_modelled_is_refused(let, fault):
    with pytest.raises(RefusedError, match=fault):
        simulate(rig.scalar_program([let]))


def test_select_chooses_between_buffers_but_not_between_a_buffer_and_a_number():
    def copying_from(other):
        body = Let(x, "select", (1, A, other)), Load(y, x, (0,)), Store(y, B, (0,))
        return simulate(rig.scalar_program(body, 1), {"x": [5]})

    assert copying_from(B).outputs["y"].tolist() == [5]
    with pytest.raises(RefusedError, match="uses a value that is either a or a number"):
        copying_from(1000)

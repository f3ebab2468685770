"""The table of elementwise operations. docs/architecture.md shows how to add one."""

from __future__ import annotations

import operator
from math import log

from aiesim.ops import functions
from aiesim.ops.functions import Lanes, exp2, in_f64, polynomial
from aiesim.ops.model import Formula, Op


def _comparison(name: str, symbol: str, on_floats: str, on_integers: str) -> Op:
    return Op(
        name,
        2,
        "comparison",
        symbol,
        values=lambda x, y: x.compare(symbol, y),
        mlir=f"arith.cmpf {on_floats},",
        integer_mlir=f"arith.cmpi {on_integers},",
    )


@in_f64
def _tanh(x: Lanes) -> Lanes:
    far = x.like(1) - x.like(2) / (exp2(x * (2 / log(2))) + 1)
    near = x * polynomial(x * x, [1, -1 / 3])  # where `far` would cancel
    return (x.call("fabs") < 2.0**-8).select(near, far)


def _gelu(op: Formula, x: object) -> object:
    erf = op("erf", op("mul", x, 0.5**0.5))
    return op("mul", op("mul", x, 0.5), op("add", erf, 1))


def _one_plus_decay(op: Formula, x: object) -> object:
    return op("add", op("exp", op("neg", x)), 1)


_ARITHMETIC = (
    Op("add", 2, "number", "+", values=operator.add, mlir="arith.addf", integer_mlir="arith.addi"),
    Op("sub", 2, "number", "-", values=operator.sub, mlir="arith.subf", integer_mlir="arith.subi"),
    Op("mul", 2, "number", "*", values=operator.mul, mlir="arith.mulf", integer_mlir="arith.muli"),
    Op("div", 2, "float", "/", values=operator.truediv, mlir="arith.divf"),
    Op(
        "neg",
        1,
        "number",
        "-",
        values=lambda x: x * -1,
        mlir="arith.negf",
        integer_mlir=lambda op, x: op("arith.subi", 0, x),
    ),
    Op(
        "shr",
        2,
        "number",
        ">>",
        values=functions.shift_right,
        mlir=lambda op, x, y: op("math.floor", op("arith.divf", x, op("math.exp2", y))),
        integer_mlir=lambda op, x, y: op(
            "arith.shrsi", x, op("arith.minsi", op("arith.maxsi", y, 0), op.bits - 1)
        ),
    ),
    Op("abs", 1, "number", values=functions.absolute, mlir="math.absf", integer_mlir="math.absi"),
    Op("round", 1, "float", values=lambda x: x.call("rint"), mlir="math.roundeven"),
)

_CHOICES = (
    Op(
        "minimum",
        2,
        "number",
        values=functions.minimum,
        mlir="arith.minimumf",
        integer_mlir="arith.minsi",
    ),
    Op(
        "maximum",
        2,
        "number",
        values=functions.maximum,
        mlir="arith.maximumf",
        integer_mlir="arith.maxsi",
    ),
    Op("relu", 1, "number", expansion=lambda op, x: op("maximum", x, 0)),
    _comparison("less", "<", "olt", "slt"),
    _comparison("less_equal", "<=", "ole", "sle"),
    _comparison("greater", ">", "ogt", "sgt"),
    _comparison("greater_equal", ">=", "oge", "sge"),
    _comparison("equal", "==", "oeq", "eq"),
    _comparison("not_equal", "!=", "une", "ne"),
    Op(
        "where",
        3,
        "selection",
        values=lambda condition, x, y: condition.compare("!=", 0).select(x, y),
        mlir="arith.select",
        integer_mlir="arith.select",
    ),
)

_FUNCTIONS = (
    Op("exp", 1, "float", values=in_f64(lambda x: exp2(x * (1 / log(2)))), mlir="math.exp"),
    Op("log", 1, "float", values=functions.logarithm, mlir="math.log"),
    Op("sqrt", 1, "float", values=lambda x: x.call("sqrt"), mlir="math.sqrt"),
    Op("rsqrt", 1, "float", values=in_f64(lambda x: x.like(1) / x.call("sqrt")), mlir="math.rsqrt"),
    Op("erf", 1, "float", values=functions.error_function, mlir="math.erf"),
    Op("tanh", 1, "float", values=_tanh, mlir="math.tanh"),
    Op(
        "sigmoid",
        1,
        "float",
        expansion=lambda op, x: op("div", 1, _one_plus_decay(op, x)),
        values=in_f64(lambda x: x.like(1) / (exp2(x * (-1 / log(2))) + 1)),
    ),
    Op(
        "silu",
        1,
        "float",
        expansion=lambda op, x: op("div", x, _one_plus_decay(op, x)),
        values=in_f64(lambda x: x / (exp2(x * (-1 / log(2))) + 1)),
    ),
    Op("gelu", 1, "float", expansion=_gelu, values=in_f64(lambda x: x * functions.normal_cdf(x))),
)

OPS = {op.name: op for op in (*_ARITHMETIC, *_CHOICES, *_FUNCTIONS)}

"""The entries for arithmetic, comparisons and choices."""

from __future__ import annotations

import operator
from math import inf

from aiesim.dtypes import DType
from aiesim.ops import functions
from aiesim.ops.formulas import Symbol
from aiesim.ops.functions import BF16_ERROR, in_f64
from aiesim.ops.model import Approximation, Op, Signature, Vector, intrinsic

_WHOLE_FROM = 2.0**23  # every f32 of this magnitude or more is a whole number
_PRODUCT_ERROR = (1 + BF16_ERROR) ** 2 - 1 + 2.0**-20


def _comparison(name: str, symbol: str, on_floats: str, on_integers: str, cpp: str) -> Op:
    return Op(
        name,
        2,
        "comparison",
        symbol,
        values=lambda x, y: x.compare(symbol, y),
        mlir=f"arith.cmpf {on_floats},",
        integer_mlir=f"arith.cmpi {on_integers},",
        vector=Vector(f"aie::{cpp}({{0:any}}, {{1:any}})", ("compare",)),
    )


def _divide(x: Symbol, y: Symbol) -> Symbol:
    """Corrects the product with the inverse by what it leaves over, which rounds it rightly."""
    inverse = y.apply("inverse")
    rough = x * inverse
    left_over = x.apply("multiply_subtract", rough, y)
    return (left_over.apply("abs") < inf).choose(rough + left_over * inverse, rough)


def _round(x: Symbol) -> Symbol:
    size = x.apply("abs")
    whole = size + _WHOLE_FROM - _WHOLE_FROM
    return (size < _WHOLE_FROM).choose((x < 0).choose(-whole, whole), x)


def floor(x: Symbol) -> Symbol:
    nearest = x.apply("round")
    return (nearest > x).choose(nearest - 1, nearest)


def _shift_right(x: Symbol, y: Symbol) -> Symbol:
    places = floor(y.apply("maximum", 0).apply("minimum", 63))
    return floor(x * (places * 0 + 1).apply("times_power_of_two", -places))


ENTRIES = (
    Op(
        "add", 2, "number", "+",
        values=operator.add, mlir="arith.addf", integer_mlir="arith.addi",
        vector=Vector("aie::add({0:any}, {1:any})", ("add",)),
    ),
    Op(
        "sub", 2, "number", "-",
        values=operator.sub, mlir="arith.subf", integer_mlir="arith.subi",
        vector=Vector("aie::sub({0:any}, {1:any})", ("add",)),
    ),
    Op(
        "mul", 2, "number", "*",
        values=operator.mul, mlir="arith.mulf", integer_mlir="arith.muli",
        vector=Vector("aie::mul({0:any}, {1:any}).to_vector<{type}>()", ("multiply",)),
        fast=Approximation(operator.mul, _PRODUCT_ERROR),  # its operands may be rounded to bf16
    ),
    Op(
        "div", 2, "float", "/",
        values=operator.truediv, mlir="arith.divf", routine=_divide,
        fast=Approximation(lambda x, y: x * y.apply("inverse"), _PRODUCT_ERROR),
    ),
    Op(
        "neg", 1, "number", "-",
        values=lambda x: x * -1, mlir="arith.negf",
        integer_mlir=lambda emit, x: emit("arith.subi", 0, x),
        vector=Vector("aie::neg({0})", ("bits",)),
    ),
    Op(
        "shr", 2, "number", ">>",
        values=functions.shift_right,
        mlir=lambda emit, x, y: emit("math.floor", emit("arith.divf", x, emit("math.exp2", y))),
        integer_mlir=lambda emit, x, y: emit(
            "arith.shrsi", x, emit("arith.minsi", emit("arith.maxsi", y, 0), emit.bits - 1)
        ),
        vector=Vector("shift_right({0}, {1:any})", ("bits", "bits")), routine=_shift_right,
    ),
    Op(
        "abs", 1, "number",
        values=functions.absolute, mlir="math.absf", integer_mlir="math.absi",
        vector=Vector("aie::abs({0})", ("bits",)),
    ),
    Op("round", 1, "float", values=lambda x: x.call("rint"), mlir="math.roundeven", routine=_round),
    Op(
        "sqrt", 1, "float",
        values=lambda x: x.call("sqrt"), mlir="math.sqrt",
        vector=Vector("aie::sqrt({0})", ("scalar",)),
    ),
    Op(
        "rsqrt", 1, "float",
        values=in_f64(lambda x: x.like(1) / x.call("sqrt")), mlir="math.rsqrt",
        vector=Vector("aie::invsqrt({0})", ("scalar",)),
    ),
    Op(
        "minimum", 2, "number",
        values=functions.minimum, mlir="arith.minimumf", integer_mlir="arith.minsi",
        vector=Vector("aie::min({0:any}, {1:any})", ("compare",)),
    ),
    Op(
        "maximum", 2, "number",
        values=functions.maximum, mlir="arith.maximumf", integer_mlir="arith.maxsi",
        vector=Vector("aie::max({0:any}, {1:any})", ("compare",)),
    ),
    Op("relu", 1, "number", expansion=lambda x: x.apply("maximum", 0)),
    _comparison("less", "<", "olt", "slt", "lt"),
    _comparison("less_equal", "<=", "ole", "sle", "le"),
    _comparison("greater", ">", "ogt", "sgt", "gt"),
    _comparison("greater_equal", ">=", "oge", "sge", "ge"),
    _comparison("equal", "==", "oeq", "eq", "eq"),
    _comparison("not_equal", "!=", "une", "ne", "neq"),
    Op(
        "where", 3, "selection",
        values=lambda condition, x, y: condition.compare("!=", 0).select(x, y),
        mlir="arith.select", integer_mlir="arith.select",
        vector=Vector("aie::select({2:any}, {1:any}, {0})", ("bits",)),
    ),
)  # fmt: skip

INTRINSICS = (
    intrinsic("inverse", 1, Vector("aie::inv({0})", ("scalar",)), lambda x: x.like(1) / x),
    intrinsic(
        "multiply_add",
        3,
        Vector(
            "aie::mac({0:sums}, {1:any}, {2:any}).to_vector<float>()",
            ("multiply",),
            Signature((DType.F32, DType.BF16, DType.BF16), DType.F32),
        ),
    ),
    intrinsic(
        "multiply_subtract",
        3,
        Vector("aie::msc({0:sums}, {1:any}, {2:any}).to_vector<float>()", ("multiply",)),
    ),
    intrinsic(
        "times_power_of_two",  # where neither the argument nor the result is 0 or subnormal
        2,
        Vector("times_power_of_two({0}, {1})", ("add", "bits", "bits")),
    ),
    intrinsic(
        "nearest_integer",  # below 2^22 in magnitude; beyond that, it only stays beyond
        1,
        Vector(
            "nearest_integer({0})",
            ("add", "bits", "bits"),
            Signature((DType.F32,), DType.I32),
        ),
    ),
)

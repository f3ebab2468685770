"""The scalar ops of `arith` and `math`, as a design's expressions.

A design computes in f32 or i32 and narrows only where a tensor is defined, so each narrowing in
the file becomes a temporary, which the generator fuses away again.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from aiesim.arrays import numpy_dtype
from aiesim.dtypes import DType
from aiesim.ops import OPS
from codegen.frontends import idioms
from codegen.frontends.linalg.tensors import LinalgTensors, LinalgTerm, UnsupportedError, unfinished
from codegen.workload.model import Apply, Expr, Number, Ref, children
from codegen.workload.scope import call

_ABOUT_I64 = (
    "i64 is supported only where the low 32 bits decide the result: in sums, products and "
    "constant shifts that are then truncated to the bits that remain"
)


def _power(x: Expr, exponent: Expr) -> Expr:
    if (result := idioms.power(x, exponent)) is None:
        limit = idioms.HIGHEST_POWER
        raise UnsupportedError(f"the exponent must be a constant of size 0.5, or from 1 to {limit}")
    return result


def _shift_left(x: Expr, count: Expr) -> Expr:
    if not isinstance(count, Number) or count.value not in range(31):
        raise UnsupportedError("a left shift must be by a constant from 0 to 30")
    return call("mul", x, Number(2 ** int(count.value)))


# The ops of the table that are one op of MLIR, by that op's name in arith or math.
_TABLE = {
    spelling.partition(".")[2]: op
    for op in OPS.values()
    for spelling in (op.mlir, op.integer_mlir)
    if isinstance(spelling, str) and op.types in ("float", "number")
}
_OTHER_NAMES = {
    "maximum": "maxnumf max max_signed",
    "minimum": "minnumf min min_signed",
    "shr": "shrsi",
    **{name: name for name in ("add", "sub", "mul", "div", "abs")},
}
_TABLE |= {name: OPS[op] for op, names in _OTHER_NAMES.items() for name in names.split()}

# By a function's name in arith, in math or in linalg: its arity, and what it is.
FUNCTIONS: dict[str, tuple[int, Callable[..., Expr]]] = {
    **{name: (op.arity, partial(call, op.name)) for name, op in _TABLE.items()},
    "shli": (2, _shift_left),
    "powf": (2, _power),
    "fpowi": (2, _power),
    "fma": (3, lambda x, y, z: call("add", call("mul", x, y), z)),
    "exp2": (1, lambda x: call("exp", call("mul", x, Number(math.log(2))))),
    "log2": (1, lambda x: call("mul", call("log", x), Number(1 / math.log(2)))),
    "log10": (1, lambda x: call("mul", call("log", x), Number(1 / math.log(10)))),
    "square": (1, lambda x: call("mul", x, x)),
    "reciprocal": (1, lambda x: call("div", Number(1.0), x)),
    "floor": (1, idioms.floor),
    "round": (1, idioms.rounded_away),
    "ceil": (1, idioms.ceiling),
    "trunc": (1, idioms.truncated),
}
# On i1, whose values are held as 0 and 1.
LOGIC = {"andi": "mul", "ori": "maximum", "xori": "not_equal"}

_RELATIONS = {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"}
_RELATIONS |= {"eq": "equal", "ne": "not_equal"}
_OPPOSITES = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}
_ROUNDS = ("floor", "ceil", "round", "roundeven", "trunc")
_WRAP_LATER = {"add", "addi", "sub", "subi", "mul", "muli"}  # low bits follow from low bits alone
_KEEPS_WHOLE = ("add", "sub", "mul", "neg", "relu", "minimum", "maximum")
_FITS_IN = {
    DType.I4: (DType.I8, DType.I16, DType.I32, DType.BF16, DType.F16),
    DType.I8: (DType.I16, DType.I32, DType.BF16, DType.F16),
    DType.U8: (DType.I16, DType.I32, DType.BF16, DType.F16),
    DType.I16: (DType.I32,),
}


def constant(value: float, dtype: DType) -> LinalgTerm:
    """`value`, rounded or wrapped to `dtype`."""
    with np.errstate(all="ignore"):
        held = np.array(value).astype(numpy_dtype(DType.I32 if dtype is DType.I64 else dtype))
    if not dtype.is_float:
        return LinalgTerm(Number(int(held)), dtype, whole=dtype is DType.I64 and int(held) == value)
    number = float(held)
    if math.isnan(number):
        return LinalgTerm(call("div", Number(0.0), Number(0.0)), dtype)
    return LinalgTerm(Number(number), dtype, whole=number.is_integer())


def _larger_and_smaller(condition: Expr) -> tuple[Expr, Expr] | None:
    """Gives the sides of an ordering, in the order in which they make it true."""
    match condition:
        case Apply("greater" | "greater_equal", (x, y)) | Apply("less" | "less_equal", (y, x)):
            return x, y
        case Apply("equal", (opposite, Number(0))) if sides := _larger_and_smaller(opposite):
            return sides[1], sides[0]
    return None


def _right_bits(name: str, args: Sequence[LinalgTerm]) -> int:
    right = min(arg.right_bits for arg in args)
    if name in _WRAP_LATER or name == "shli":
        return right
    count = args[-1].expr
    if name == "shrsi" and isinstance(count, Number) and 0 <= count.value < right:
        return right - int(count.value)
    raise UnsupportedError(_ABOUT_I64)


class Arithmetic:
    def __init__(self, tensors: LinalgTensors) -> None:
        self.tensors = tensors

    def apply(self, name: str, args: Sequence[LinalgTerm]) -> LinalgTerm:
        """Applies a function to terms. A narrow result stays in f32 or i32 until `rounded`."""
        if name not in FUNCTIONS:
            raise UnsupportedError(f"a design has no function for {name}")
        arity, build = FUNCTIONS[name]
        if len(args) != arity:
            raise UnsupportedError(f"{name} takes {arity} operands, not {len(args)}")
        dtype = args[0].dtype
        if dtype is DType.I64:
            return LinalgTerm(
                build(*self._operands(args)), dtype, right_bits=_right_bits(name, args)
            )
        if name == "div" and not dtype.is_float:
            raise UnsupportedError("a design has no integer division; shift instead")
        if name not in _WRAP_LATER:
            args = [self._wrapped(arg) for arg in args]
        expr = idioms.recognised(build(*self._operands(args)), is_narrow=dtype.bits == 16)
        keeps_whole = isinstance(expr, Apply) and expr.op in _KEEPS_WHOLE
        whole = name in _ROUNDS or (keeps_whole and all(arg.whole for arg in args))
        return LinalgTerm(expr, dtype, whole)

    def centred(self, operand: LinalgTerm, zero_point: LinalgTerm) -> LinalgTerm:
        """Gives a quantised operand less its zero point: in the quicker i16 if that holds it."""
        if idioms.is_number(zero_point.expr, 0):
            return operand
        difference = self.apply("sub", [operand, zero_point])
        is_small = isinstance(zero_point.expr, Number) and abs(zero_point.expr.value) <= 256
        if is_small and self.tensors.type_of(operand.expr).bits <= 8:
            return replace(difference, expr=self.tensors.convert(difference.expr, DType.I16))
        return difference

    def compare(self, predicate: str, x: LinalgTerm, y: LinalgTerm) -> LinalgTerm:
        """Applies a predicate. An unordered one is true where its opposite is not."""
        kind, relation = predicate[:-2], predicate[-2:]
        kinds = ("o", "u") if x.dtype.is_float else ("", "s")
        if kind not in kinds or relation not in _RELATIONS or predicate in ("one", "ueq"):
            raise UnsupportedError(f"the predicate {predicate} is not supported")
        sides = [self._signed(self._wrapped(side)) for side in (x, y)]
        if kind == "u" and relation in _OPPOSITES:
            opposite = call(_RELATIONS[_OPPOSITES[relation]], *sides)
            return LinalgTerm(call("equal", opposite, Number(0)), DType.I32)
        return LinalgTerm(call(_RELATIONS[relation], *sides), DType.I32)

    def select(self, condition: LinalgTerm, if_so: LinalgTerm, otherwise: LinalgTerm) -> LinalgTerm:
        choices = [self._signed(self._wrapped(choice)) for choice in (if_so, otherwise)]
        compared = _larger_and_smaller(condition.expr)
        expr = idioms.selection(*compared, choices[0], choices[1]) if compared else None
        expr = expr or call("where", condition.expr, *choices)
        return LinalgTerm(expr, if_so.dtype, if_so.whole and otherwise.whole)

    def cast(self, term: LinalgTerm, dtype: DType, unsigned: bool = False) -> LinalgTerm:
        if term.dtype is dtype:
            return term
        if term.dtype is DType.I64 and dtype.is_float and term.whole:
            return self.cast(replace(term, dtype=DType.I32), dtype, unsigned)
        if term.dtype is DType.I64 and (dtype.is_float or dtype.bits > term.right_bits):
            raise UnsupportedError(_ABOUT_I64)
        if dtype is DType.I64 and term.dtype.is_float:
            raise UnsupportedError(_ABOUT_I64)
        term = self.rounded(term)
        is_unsigned = unsigned and not term.dtype.is_float
        expr = self._unsigned(term) if is_unsigned else self._signed(term)
        if isinstance(expr, Number):
            return constant(expr.value if dtype.is_float else int(expr.value), dtype)
        if term.dtype.is_float and not dtype.is_float and not term.whole:
            (x,) = self._operands([self.shared(term)])
            expr = idioms.truncated(x)
        return self.rounded(LinalgTerm(expr, dtype, whole=term.whole or not term.dtype.is_float))

    def rounded(self, term: LinalgTerm) -> LinalgTerm:
        """Gives the term with no more range or precision than its type has."""
        held = self.tensors.type_of(term.expr)
        fits = term.dtype in (held, DType.F32, DType.I64, *_FITS_IN.get(held, ()))
        is_pending = isinstance(term.expr, Apply) and not children(term.expr)
        if fits or is_pending or isinstance(term.expr, Number):
            return term
        return replace(term, expr=self.tensors.convert(term.expr, term.dtype))

    def shared(self, term: LinalgTerm) -> LinalgTerm:
        """Gives the term as a temporary, so that several uses compute it once."""
        is_plain = not (self.tensors.dims_of(term.expr) and children(term.expr))
        if is_plain or unfinished(term.expr) or _larger_and_smaller(term.expr):
            return term
        return replace(term, expr=self.tensors.convert(term.expr, self.tensors.type_of(term.expr)))

    def _operands(self, args: Sequence[LinalgTerm]) -> list[Expr]:
        exprs = [self._signed(arg) for arg in args]
        if args[0].dtype.is_float and not any(self.tensors.type_of(e).is_float for e in exprs):
            # These are integers that the file made floats. One float makes the step a float's.
            at = -1 if unfinished(exprs[0]) else 0
            exprs[at] = call("mul", exprs[at], Number(1.0))
        return exprs

    def _wrapped(self, term: LinalgTerm) -> LinalgTerm:
        if term.dtype is DType.I64 and not term.whole:
            raise UnsupportedError(_ABOUT_I64)
        return term if term.dtype.is_float else self.rounded(term)

    def _signed(self, term: LinalgTerm) -> Expr:
        if not isinstance(term.expr, Ref):
            return term.expr
        tensor = self.tensors.stored[term.expr.name]
        tensor.sign_known = True
        is_other_sign = (tensor.dtype, term.dtype) == (DType.U8, DType.I8)
        return self.tensors.convert(term.expr, DType.I8) if is_other_sign else term.expr

    def _unsigned(self, term: LinalgTerm) -> Expr:
        """An i8 argument that is first read this way becomes a u8 input."""
        bits = term.dtype.bits
        if isinstance(term.expr, Number) and bits < DType.I32.bits:
            return Number(int(term.expr.value) % 2**bits)
        if isinstance(term.expr, Ref) and term.dtype is DType.I8:
            tensor = self.tensors.stored[term.expr.name]
            if not tensor.sign_known:
                tensor.dtype, tensor.sign_known = DType.U8, True
            return (
                term.expr if tensor.dtype is DType.U8 else self.tensors.convert(term.expr, DType.U8)
            )
        if bits >= DType.I32.bits:
            raise UnsupportedError("a design has no unsigned 32-bit type")
        sign = call("shr", term.expr, Number(bits - 1))
        return call("sub", term.expr, call("mul", sign, Number(2**bits)))

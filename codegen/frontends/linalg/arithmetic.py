"""The scalar ops of `arith` and `math`, as a design's expressions.

A design computes in f32 or i32 and narrows only where a tensor is defined, so each narrowing in
the file becomes a temporary, which the generator fuses away again.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from aiesim.arrays import numpy_dtype
from aiesim.dtypes import DType
from aiesim.program.kernels import Operation
from codegen.frontends import idioms
from codegen.frontends.idioms import ERF, call
from codegen.frontends.linalg.tensors import (
    GREATER,
    Tensors,
    Term,
    UnsupportedError,
    unfinished,
)
from codegen.workload.model import Apply, Expr, Number, Ref, children

_WHOLE_FROM = 2.0**23  # an f32 this large has no fraction
_HIGHEST_POWER = 4
_JUST_UNDER_HALF = 0.5 - 2.0**-25  # adding a half would round this very number up to 1
_ABOUT_I64 = (
    "i64 is supported only where the low 32 bits decide the result: in sums, products and "
    "constant shifts that are then truncated to the bits that remain"
)


def _operation(op: Operation) -> Callable[..., Expr]:
    return lambda *args: call(op, *args)


def _power(x: Expr, exponent: Expr) -> Expr:
    if not isinstance(exponent, Number) or exponent.value not in range(1, _HIGHEST_POWER + 1):
        raise UnsupportedError(f"the exponent must be a constant from 1 to {_HIGHEST_POWER}")
    return x if exponent.value == 1 else call("mul", _power(x, Number(exponent.value - 1)), x)


def _shift_left(x: Expr, count: Expr) -> Expr:
    if not isinstance(count, Number) or count.value not in range(31):
        raise UnsupportedError("a left shift must be by a constant from 0 to 30")
    return call("mul", x, Number(2 ** int(count.value)))


def _floor(x: Expr) -> Expr:
    return call("shr", x, Number(0))


def _symmetric(x: Expr, of_magnitude: Callable[[Expr], Expr]) -> Expr:
    """A rounding of magnitudes, applied with the sign kept."""
    return call("sub", *(of_magnitude(call("relu", side)) for side in (x, call("neg", x))))


def _round(x: Expr) -> Expr:
    return _symmetric(x, lambda size: _floor(call("add", size, Number(_JUST_UNDER_HALF))))


# By a function's names in arith, in math and in linalg: its arity, and what it is.
_FUNCTIONS: dict[str, tuple[int, Callable[..., Expr]]] = {
    "addf addi add": (2, _operation("add")),
    "subf subi sub": (2, _operation("sub")),
    "mulf muli mul": (2, _operation("mul")),
    "divf div": (2, _operation("div")),
    "maximumf maxnumf maxsi max max_signed": (2, _operation("maximum")),
    "minimumf minnumf minsi min min_signed": (2, _operation("minimum")),
    "shrsi": (2, _operation("shr")),
    "shli": (2, _shift_left),
    "powf fpowi": (2, _power),
    "fma": (3, lambda x, y, z: call("add", call("mul", x, y), z)),
    "negf": (1, _operation("neg")),
    "tanh": (1, _operation("tanh")),
    "erf": (1, _operation(ERF)),
    "exp": (1, idioms.exp),
    "absf absi abs": (1, lambda x: call("maximum", x, call("neg", x))),
    "square": (1, lambda x: call("mul", x, x)),
    "reciprocal": (1, lambda x: call("div", Number(1.0), x)),
    "floor": (1, _floor),
    "round": (1, _round),
    "ceil": (1, lambda x: call("neg", _floor(call("neg", x)))),
}
FUNCTIONS = {name: entry for names, entry in _FUNCTIONS.items() for name in names.split()}

_WRAP_LATER = {"add", "addi", "sub", "subi", "mul", "muli"}  # low bits follow from low bits alone
_KEEPS_WHOLE = ("add", "sub", "mul", "neg", "relu", "minimum", "maximum")
_FITS_IN = {
    DType.I4: (DType.I8, DType.I16, DType.I32, DType.BF16, DType.F16),
    DType.I8: (DType.I16, DType.I32, DType.BF16, DType.F16),
    DType.U8: (DType.I16, DType.I32, DType.BF16, DType.F16),
    DType.I16: (DType.I32,),
}


def constant(value: float, dtype: DType) -> Term:
    """`value`, rounded or wrapped to `dtype`."""
    with np.errstate(all="ignore"):
        held = np.array(value).astype(numpy_dtype(DType.I32 if dtype is DType.I64 else dtype))
    if not dtype.is_float:
        return Term(Number(int(held)), dtype, whole=dtype is DType.I64 and int(held) == value)
    number = float(held)
    if math.isfinite(number):
        return Term(Number(number), dtype, whole=number.is_integer())
    return Term(call("div", Number(float(np.nan_to_num(np.sign(number)))), Number(0.0)), dtype)


def _right_bits(name: str, args: Sequence[Term]) -> int:
    right = min(arg.right_bits for arg in args)
    if name in _WRAP_LATER or name == "shli":
        return right
    count = args[-1].expr
    if name == "shrsi" and isinstance(count, Number) and 0 <= count.value < right:
        return right - int(count.value)
    raise UnsupportedError(_ABOUT_I64)


class Arithmetic:
    def __init__(self, tensors: Tensors) -> None:
        self.tensors = tensors

    def apply(self, name: str, args: Sequence[Term]) -> Term:
        """A function of terms. A narrow result stays in f32 or i32 until it is `rounded`."""
        if name == "roundeven" and len(args) == 1:
            return self._round_to_even(args[0])
        if name not in FUNCTIONS:
            raise UnsupportedError(f"a design has no function for {name}")
        arity, build = FUNCTIONS[name]
        if len(args) != arity:
            raise UnsupportedError(f"{name} takes {arity} operands, not {len(args)}")
        dtype = args[0].dtype
        if dtype is DType.I64:
            return Term(build(*self._operands(args)), dtype, right_bits=_right_bits(name, args))
        if name == "div" and not dtype.is_float:
            raise UnsupportedError("a design has no integer division; shift instead")
        if name not in _WRAP_LATER:
            args = [self._wrapped(arg) for arg in args]
        expr = idioms.recognised(build(*self._operands(args)))
        keeps_whole = isinstance(expr, Apply) and expr.op in _KEEPS_WHOLE
        whole = name in ("floor", "ceil", "round") or (
            keeps_whole and all(arg.whole for arg in args)
        )
        return Term(expr, dtype, whole)

    def centred(self, operand: Term, zero_point: Term) -> Term:
        """A quantised operand less its zero point: in i16, which is quicker, if that holds it."""
        if idioms.is_number(zero_point.expr, 0):
            return operand
        difference = self.apply("sub", [operand, zero_point])
        is_small = isinstance(zero_point.expr, Number) and abs(zero_point.expr.value) <= 256
        if is_small and self.tensors.type_of(operand.expr).bits <= 8:
            return replace(difference, expr=self.tensors.convert(difference.expr, DType.I16))
        return difference

    def greater(self, larger: Term, smaller: Term) -> Term:
        sides = [self._signed(self._wrapped(side)) for side in (larger, smaller)]
        return Term(call(GREATER, *sides), larger.dtype)

    def select(self, condition: Term, if_so: Term, otherwise: Term) -> Term:
        compared = idioms.arguments(condition.expr, GREATER)
        if not compared:
            raise UnsupportedError("the condition of a select must be a comparison")
        choices = [self._signed(self._wrapped(choice)) for choice in (if_so, otherwise)]
        expr = idioms.selection(compared[0], compared[1], choices[0], choices[1])
        if expr is None:
            raise UnsupportedError("it must amount to a maximum, a minimum or a leaky relu")
        return Term(expr, if_so.dtype, if_so.whole and otherwise.whole)

    def cast(self, term: Term, dtype: DType, unsigned: bool = False) -> Term:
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
            expr = _symmetric(x, _floor)
        return self.rounded(Term(expr, dtype, whole=term.whole or not term.dtype.is_float))

    def rounded(self, term: Term) -> Term:
        """The term with no more range or precision than its type has."""
        held = self.tensors.type_of(term.expr)
        fits = term.dtype in (held, DType.F32, DType.I64, *_FITS_IN.get(held, ()))
        is_pending = isinstance(term.expr, Apply) and not children(term.expr)
        if (
            fits
            or is_pending
            or isinstance(term.expr, Number)
            or idioms.arguments(term.expr, GREATER)
        ):
            return term
        return replace(term, expr=self.tensors.convert(term.expr, term.dtype))

    def shared(self, term: Term) -> Term:
        """The term as a temporary, so that several uses compute it once."""
        if not self.tensors.dims_of(term.expr) or not children(term.expr) or unfinished(term.expr):
            return term
        return replace(term, expr=self.tensors.convert(term.expr, self.tensors.type_of(term.expr)))

    def _operands(self, args: Sequence[Term]) -> list[Expr]:
        exprs = [self._signed(arg) for arg in args]
        if args[0].dtype.is_float and not any(self.tensors.type_of(e).is_float for e in exprs):
            # These are integers that the file made floats. One float makes the step a float's.
            at = -1 if unfinished(exprs[0]) else 0
            exprs[at] = call("mul", exprs[at], Number(1.0))
        return exprs

    def _wrapped(self, term: Term) -> Term:
        if term.dtype is DType.I64:
            raise UnsupportedError(_ABOUT_I64)
        return term if term.dtype.is_float else self.rounded(term)

    def _signed(self, term: Term) -> Expr:
        if not isinstance(term.expr, Ref):
            return term.expr
        tensor = self.tensors.stored[term.expr.name]
        tensor.sign_known = True
        is_other_sign = (tensor.dtype, term.dtype) == (DType.U8, DType.I8)
        return self.tensors.convert(term.expr, DType.I8) if is_other_sign else term.expr

    def _unsigned(self, term: Term) -> Expr:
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

    def _round_to_even(self, term: Term) -> Term:
        """Storing as an integer rounds so. What is too large for that is whole already."""
        x = self.shared(term).expr
        near = call("minimum", call("maximum", x, Number(-_WHOLE_FROM)), Number(_WHOLE_FROM))
        near = self.shared(Term(near, DType.F32)).expr
        expr = call("add", self.tensors.convert(near, DType.I32), call("sub", x, near))
        return Term(expr, term.dtype, whole=True)

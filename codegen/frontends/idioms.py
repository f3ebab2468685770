"""Functions that a design spells out, and those of a design's that compilers spell out."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from math import isclose, nan, sqrt

from codegen.workload.model import Apply, Expr, Number
from codegen.workload.scope import call, softmax_of

HIGHEST_POWER = 4

_JUST_UNDER_HALF = 0.5 - 2.0**-25  # adding a half would round this very number up to 1
# How far a constant such as sqrt(2) is from the true one in f32, and in a type of 16 bits.
_F32_PRECISION = 1e-6
_NARROW_PRECISION = 2e-4


def power(x: Expr, exponent: Expr) -> Expr | None:
    """Spells out a power whose exponent is a small whole number or a half, and no other."""
    value = _number(exponent)
    if abs(value) == 0.5:
        return call("sqrt" if value > 0 else "rsqrt", x)
    if abs(value) not in range(1, HIGHEST_POWER + 1):
        return None
    result = reduce(partial(call, "mul"), [x] * int(abs(value)))
    return result if value > 0 else call("div", Number(1.0), result)


def floor(x: Expr) -> Expr:
    return call("shr", x, Number(0))


def ceiling(x: Expr) -> Expr:
    return call("neg", floor(call("neg", x)))


def truncated(x: Expr) -> Expr:
    return _symmetric(x, floor)


def rounded_away(x: Expr) -> Expr:
    """Rounds to the nearest whole number, and from a half away from zero."""
    return _symmetric(x, lambda size: floor(call("add", size, Number(_JUST_UNDER_HALF))))


def _symmetric(x: Expr, of_magnitude: Callable[[Expr], Expr]) -> Expr:
    """Gives a rounding of magnitudes, applied with the sign kept."""
    return call("sub", *(of_magnitude(call("relu", side)) for side in (x, call("neg", x))))


def leaky_relu(x: Expr, slope: Expr) -> Expr:
    return call("add", call("relu", x), call("mul", call("minimum", x, Number(0)), slope))


def is_nan(x: Expr) -> Expr:
    return call("not_equal", x, x)


def nan_to_zero(x: Expr) -> Expr:
    return call("where", is_nan(x), Number(0.0), x)


def guarded_softmax(expr: Expr) -> Expr | None:
    """Gives the softmax, if `expr` only zeroes the NaNs that it has in a wholly masked row."""
    choices = arguments(expr, "where")
    is_guard = choices and softmax_of(choices[2]) and expr == nan_to_zero(choices[2])
    return choices[2] if is_guard else None


def arguments(expr: Expr, op: str) -> tuple[Expr, ...]:
    """Gives the arguments of `expr` if it applies `op`, and otherwise none."""
    return expr.args if isinstance(expr, Apply) and expr.op == op else ()


def is_number(expr: Expr, value: float) -> bool:
    return _number(expr) == value


def recognised(expr: Expr, is_narrow: bool = False) -> Expr:
    """Gives the expression, with relu, sigmoid, silu or gelu in place of what spells it out.

    `is_narrow` says that its constants were rounded to bf16 or f16.
    """
    for x, other in _either_order(expr, "maximum"):
        if is_number(other, 0):
            return call("relu", x)
    if quotient := arguments(expr, "div"):
        for x in (x for decay in _added_to_one(quotient[1]) for x in arguments(decay, "exp")):
            sigmoid = call("sigmoid", *arguments(x, "neg") or [call("neg", x)])
            is_plain = is_number(quotient[0], 1)
            return sigmoid if is_plain else recognised(call("mul", quotient[0], sigmoid))
    for x, other in _either_order(expr, "mul"):
        if other == call("sigmoid", x):
            return call("silu", x)
        if is_number(other, 0.5) and (twice := arguments(x, "mul")) and is_number(twice[1], 2):
            return twice[0]  # a gelu whose half comes last
    return _gelu(expr, _NARROW_PRECISION if is_narrow else _F32_PRECISION) or expr


def selection(larger: Expr, smaller: Expr, if_so: Expr, otherwise: Expr) -> Expr | None:
    """`larger > smaller ? if_so : otherwise`, if it is an extreme, a clip or a leaky relu."""
    if (if_so, otherwise) == (larger, smaller):
        return recognised(call("maximum", larger, smaller))
    if (if_so, otherwise) == (smaller, larger):
        return call("minimum", larger, smaller)
    # The second half of a clip may compare the value as it was before the first half.
    if if_so == smaller and _bound(otherwise, "maximum", larger) <= _number(smaller):
        return call("minimum", otherwise, smaller)
    if if_so == larger and _bound(otherwise, "minimum", smaller) >= _number(larger):
        return call("maximum", otherwise, larger)
    for x, zero, above, below in (
        (larger, smaller, if_so, otherwise),
        (smaller, larger, otherwise, if_so),
    ):
        slopes = [slope for same, slope in _either_order(below, "mul") if same == x]
        if is_number(zero, 0) and above == x and slopes:
            return leaky_relu(x, slopes[0])
    return None


def _bound(expr: Expr, op: str, x: Expr) -> float:
    """Gives the number in `op(x, number)`; NaN if `expr` is not that."""
    if op == "maximum" and expr == call("relu", x):
        return 0
    return next((_number(other) for same, other in _either_order(expr, op) if same == x), nan)


def _number(expr: Expr) -> float:
    return expr.value if isinstance(expr, Number) else nan


def _gelu(expr: Expr, precision: float) -> Expr | None:
    scale, factors = _factors(expr)
    for factor in factors:
        for z in (z for erf in _added_to_one(factor) for z in arguments(erf, "erf")):
            slope, inner = _factors(z)
            is_normal = isclose(slope, sqrt(0.5), rel_tol=precision)
            if is_normal and len(inner) == 1 and inner[0] in factors:
                factors.remove(factor)
                factors.remove(inner[0])
                factors += [] if scale == 0.5 else [Number(2 * scale)]
                return reduce(lambda a, b: call("mul", a, b), factors, call("gelu", inner[0]))
    return None


def _factors(expr: Expr) -> tuple[float, list[Expr]]:
    """Gives a product as a number and its other factors."""
    if isinstance(expr, Number):
        return float(expr.value), []
    if product := arguments(expr, "mul"):
        (left_scale, left), (right_scale, right) = map(_factors, product)
        return left_scale * right_scale, left + right
    quotient = arguments(expr, "div")
    if quotient and isinstance(quotient[1], Number) and quotient[1].value:
        scale, factors = _factors(quotient[0])
        return scale / quotient[1].value, factors
    return 1.0, [expr]


def _added_to_one(expr: Expr) -> list[Expr]:
    return [x for x, other in _either_order(expr, "add") if is_number(other, 1)]


def _either_order(expr: Expr, op: str) -> list[tuple[Expr, ...]]:
    args = arguments(expr, op)
    return [args, args[::-1]] if args else []

"""Functions of f32 vectors. The smooth ones work in f64, to be right to the last place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from math import erfc, exp, factorial, log, sqrt

import numpy as np

from aiesim.cores.native.formats import power_of_two
from aiesim.cores.native.values import F32, F64, I32, Value

_EXP2_SERIES = [log(2) ** power / factorial(power) for power in range(10)]
_TAIL_END = 15.0  # in standard deviations; gelu is 0 in f32 below minus this
_TAIL_DEGREE = 11
_TAIL_SCALE = 0.25


def _in_f64(function: Callable[..., Value]) -> Callable[..., Value]:
    @wraps(function)
    def widened(*arguments: Value) -> Value:
        return function(*(x.cast("fpext", F64) for x in arguments)).cast("fptrunc", F32)

    return widened


def minimum(x: Value, y: Value) -> Value:
    return y.is_nan().select(y, x.minimum(y))


def maximum(x: Value, y: Value) -> Value:
    return y.is_nan().select(y, x.maximum(y))


def shift_right(x: Value, y: Value) -> Value:
    places = y.maximum(0).minimum(63).cast("fptosi", I32)
    scale = (places.like(127) - places << 23).cast("bitcast", F32)
    return y.is_nan().select(y, (x * scale).call("floor"))


@_in_f64
def sigmoid(x: Value) -> Value:
    return x.like(1) / (_exp2(x * (-1 / log(2))) + 1)


@_in_f64
def silu(x: Value) -> Value:
    return x / (_exp2(x * (-1 / log(2))) + 1)


@_in_f64
def tanh(x: Value) -> Value:
    far = x.like(1) - x.like(2) / (_exp2(x * (2 / log(2))) + 1)
    near = x * _polynomial(x * x, [1, -1 / 3])  # where `far` would cancel
    return (x.call("fabs") < 2.0**-8).select(near, far)


@_in_f64
def gelu(x: Value) -> Value:
    """x times the normal distribution function."""
    folded = x.like(1) / (x.call("fabs") * _TAIL_SCALE + 1)
    tail = _exp2(x * x * (-0.5 / log(2))) * _polynomial(folded, _tail_coefficients())
    return x * (x < 0).select(tail, x.like(1) - tail)


def _tail_coefficients() -> list[float]:
    """Fits the normal tail beyond x, over exp(-x^2 / 2), as a polynomial in 1 / (1 + x / 4)."""

    def ratio(folded: float) -> float:
        x = (1 / folded - 1) / _TAIL_SCALE
        return erfc(x / sqrt(2)) / 2 * exp(x * x / 2)

    domain = [1 / (1 + _TAIL_END * _TAIL_SCALE), 1]
    fit = np.polynomial.Chebyshev.interpolate(np.vectorize(ratio), _TAIL_DEGREE, domain)
    return [float(term) for term in fit.convert(kind=np.polynomial.Polynomial).coef]


def _exp2(x: Value) -> Value:
    bounded = x.maximum(-1023).minimum(1024)
    whole = x.is_nan().select(x.like(0), bounded.call("rint"))
    return _polynomial(bounded - whole, _EXP2_SERIES) * power_of_two(whole.cast("fptosi", I32))


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.call("fmuladd", x, coefficient)
    return total

"""The arithmetic behind the table's values. Smooth functions work in f64, to be right in f32."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import erfc, exp, factorial, inf, log, nan, pi, sqrt
from typing import Protocol, Self, TypeVar

BF16_ERROR = 2.0**-8  # the largest share by which rounding to the nearest bf16 moves a number
ROUNDER = 1.5 * 2**23  # an f32 that is added to this loses its fraction, to nearest even

_EXP2_SERIES = [log(2) ** power / factorial(power) for power in range(10)]
_ATANH_SERIES = [1 / (2 * power + 1) for power in range(7)]
ERF_SERIES = [2 / sqrt(pi) * (-1) ** n / (factorial(n) * (2 * n + 1)) for n in range(12)]
_TAIL_END = 15.0  # in standard deviations; beyond it the normal tail is 0 in f32
_TAIL_DEGREE = 11
_TAIL_SCALE = 0.25


class Lanes(Protocol):
    """A vector in the code that the datapath compiles. `cores.native.values` implements it."""

    @property
    def is_float(self) -> bool: ...
    @property
    def bits(self) -> int: ...
    def __add__(self, other: Self | float, /) -> Self: ...
    def __sub__(self, other: Self | float, /) -> Self: ...
    def __mul__(self, other: Self | float, /) -> Self: ...
    def __truediv__(self, other: Self | float, /) -> Self: ...
    def __rshift__(self, other: Self | float, /) -> Self: ...
    def __lt__(self, other: Self | float, /) -> Self: ...
    def compare(self, symbol: str, other: Self | float) -> Self: ...
    def like(self, other: Self | float) -> Self: ...
    def is_nan(self) -> Self: ...
    def select(self, chosen: Self, otherwise: Self | float) -> Self: ...
    def minimum(self, other: Self | float) -> Self: ...
    def maximum(self, other: Self | float) -> Self: ...
    def call(self, intrinsic: str, *others: Self | float) -> Self: ...
    def as_f64(self) -> Self: ...
    def as_f32(self) -> Self: ...
    def power_of_two(self) -> Self: ...
    def exponent(self) -> Self: ...


_Real = TypeVar("_Real", float, Lanes)


def nearest_bf16(x: _Real) -> _Real:
    """Rounds an f64 to 8 significant bits, by Veltkamp's splitting."""
    scaled = x * (2.0**45 + 1)
    return scaled - (scaled - x)


def in_f64(function: Callable[[Lanes], Lanes]) -> Callable[[Lanes], Lanes]:
    return lambda x: function(x.as_f64()).as_f32()


def minimum(x: Lanes, y: Lanes) -> Lanes:
    return y.is_nan().select(y, x.minimum(y)) if x.is_float else x.minimum(y)


def maximum(x: Lanes, y: Lanes) -> Lanes:
    return y.is_nan().select(y, x.maximum(y)) if x.is_float else x.maximum(y)


def absolute(x: Lanes) -> Lanes:
    return x.call("fabs") if x.is_float else x.maximum(x * -1)


def shift_right(x: Lanes, y: Lanes) -> Lanes:
    if not x.is_float:
        return x >> y.maximum(0).minimum(x.bits - 1)
    places = y.maximum(0).minimum(63).call("floor")
    scale = (places * -1).as_f64().power_of_two().as_f32()
    return y.is_nan().select(y, (x * scale).call("floor"))


def exp2(x: Lanes) -> Lanes:
    bounded = x.maximum(-1023).minimum(1024)
    whole = x.is_nan().select(x.like(0), bounded.call("rint"))
    return polynomial(bounded - whole, _EXP2_SERIES) * whole.power_of_two()


@in_f64
def logarithm(x: Lanes) -> Lanes:
    """Splits off a power of two, and sums the series of the rest, which is then close to 1."""
    exponent = (x * sqrt(2)).exponent()
    rest = x * (exponent * -1).power_of_two()
    ratio = (rest - 1) / (rest + 1)
    finite = exponent * log(2) + ratio * 2 * polynomial(ratio * ratio, _ATANH_SERIES)
    not_positive = x.compare("==", 0).select(x.like(-inf), nan)
    return x.compare(">", 0).select((x < inf).select(finite, inf), not_positive)


@in_f64
def error_function(x: Lanes) -> Lanes:
    near = x * polynomial(x * x, ERF_SERIES)  # where the other form would cancel
    return (x.call("fabs") < 1).select(near, normal_cdf(x * sqrt(2)) * 2 - 1)


def normal_cdf(x: Lanes) -> Lanes:
    folded = x.like(1) / (x.call("fabs") * _TAIL_SCALE + 1)
    tail = exp2(x * x * (-0.5 / log(2))) * polynomial(folded, _tail_coefficients())
    return (x < 0).select(tail, x.like(1) - tail)


def polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.call("fmuladd", x, coefficient)
    return total


def _tail_coefficients() -> list[float]:
    """Fits the normal tail beyond x, over exp(-x^2 / 2), as a polynomial in 1 / (1 + x / 4)."""
    import numpy as np

    def ratio(folded: float) -> float:
        x = (1 / folded - 1) / _TAIL_SCALE
        return erfc(x / sqrt(2)) / 2 * exp(x * x / 2)

    domain = [1 / (1 + _TAIL_END * _TAIL_SCALE), 1]
    fit = np.polynomial.Chebyshev.interpolate(np.vectorize(ratio), _TAIL_DEGREE, domain)
    return [float(term) for term in fit.convert(kind=np.polynomial.Polynomial).coef]

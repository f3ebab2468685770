"""The entries for the exponential and the logarithm."""

from __future__ import annotations

from math import exp, factorial, inf, log, nan, sqrt

from aiesim.dtypes import DType
from aiesim.ops import functions
from aiesim.ops.formulas import Symbol
from aiesim.ops.functions import BF16_ERROR, ROUNDER, Lanes, exp2, in_f64, nearest_bf16
from aiesim.ops.model import Approximation, Op, Signature, Vector, intrinsic
from aiesim.ops.tables import declarations

_LARGEST_ARGUMENT = 88.72283  # beyond it the exponential overflows
_LEAST_ARGUMENT = -86.0  # below it the exponential is taken for 0
_TABLE_ENTRIES = 256
_TABLE_REACH = 127


def _exp(x: Lanes) -> Lanes:
    return exp2(x * (1 / log(2)))


def _exp_routine(x: Symbol) -> Symbol:
    """Splits off a power of two. What is left is small, and six terms of the series suffice."""
    power = x * (1 / log(2)) + ROUNDER - ROUNDER
    rest, remainder = x, log(2)
    for _ in range(3):
        piece = nearest_bf16(remainder)
        rest, remainder = rest + power.as_bf16() * -piece, remainder - piece
    series = rest.polynomial([1 / factorial(n) for n in range(7)])
    small = (x < _LEAST_ARGUMENT).choose(0, series.apply("times_power_of_two", power))
    return (x < _LARGEST_ARGUMENT).choose(small, x + inf)


def _fast_exp(x: Symbol) -> Symbol:
    if x.has_instructions:
        return (x * (1 / log(2))).apply("exp2_instruction").as_bf16()
    inside = x.as_bf16().apply("maximum", -_TABLE_REACH).apply("minimum", _TABLE_REACH)
    return inside.apply("exp_tables").as_bf16()


@in_f64
def _from_tables(x: Lanes) -> Lanes:
    """One table has the whole part of the argument, and the other eight bits of its fraction."""
    whole = x.call("floor")
    fraction = ((x - whole) * _TABLE_ENTRIES).call("floor") / _TABLE_ENTRIES
    return nearest_bf16(_exp(whole)) * nearest_bf16(_exp(fraction))


def _tables_in_cpp() -> str:
    half = _TABLE_ENTRIES // 2
    wholes = [exp((index + half) % _TABLE_ENTRIES - half) for index in range(_TABLE_ENTRIES)]
    fractions = [exp(index / _TABLE_ENTRIES) for index in range(_TABLE_ENTRIES)]
    return f"""\
{declarations("exp_whole", wholes, DType.BF16)}
{declarations("exp_fraction", fractions, DType.BF16)}

// The argument becomes a fixed-point number, each of whose bytes finds one factor of the result.
template <unsigned N>
INLINE aie::vector<float, N> exp_tables(const aie::vector<bfloat16, N> &x) {{
  using Table = aie::lut<4, bfloat16, bfloat16>;
  using Lookup = aie::parallel_lookup<uint16, Table, aie::lut_oor_policy::truncate>;
  Table wholes({_TABLE_ENTRIES}, exp_whole_ab, exp_whole_cd);
  Table fractions({_TABLE_ENTRIES}, exp_fraction_ab, exp_fraction_cd);
  Lookup whole(wholes, 8), fraction(fractions, 0);
  aie::vector<float, N> result;
  UNROLLED for (unsigned part = 0; part < N / 16; ++part) {{
    const auto fixed = aie::to_fixed<int16>(x.template extract<16>(part), 8);
    const auto key = fixed.template cast_to<uint16>();
    const auto product = aie::mul(whole.fetch(key), fraction.fetch(key));
    result.insert(part, product.template to_vector<float>());
  }}
  return result;
}}"""


def _log_routine(x: Symbol) -> Symbol:
    power = (x * sqrt(0.5)).apply("exponent") + 1
    rest = x.apply("times_power_of_two", -power)
    ratio = (rest - 1) * (rest + 1).apply("inverse")
    finite = power * log(2) + ratio * (ratio * ratio).polynomial([2 / n for n in (1, 3, 5, 7, 9)])
    return (x > 0).choose((x < inf).choose(finite, inf), x.apply("equal", 0).choose(-inf, nan))


ENTRIES = (
    Op(
        "exp", 1, "float",
        values=in_f64(_exp), mlir="math.exp", routine=_exp_routine,
        fast=Approximation(_fast_exp, 4.1 * BF16_ERROR, 2.0**-119, in_argument=1.5 * BF16_ERROR),
    ),
    Op("log", 1, "float", values=functions.logarithm, mlir="math.log", routine=_log_routine),
)  # fmt: skip

INTRINSICS = (
    intrinsic(
        "exp2_instruction",
        1,
        Vector("aie::exp2<bfloat16>({0})", ("smooth",), Signature((DType.F32,), DType.BF16)),
        in_f64(exp2),
    ),
    intrinsic(
        "exp_tables",
        1,
        Vector(
            "exp_tables({0})",
            ("table", "table", "multiply"),
            Signature((DType.BF16,), DType.F32),
            _tables_in_cpp,
        ),
        _from_tables,
    ),
    intrinsic(
        "exponent",  # of a positive and normal number
        1,
        Vector("exponent({0})", ("bits", "bits", "bits", "add")),
    ),
)

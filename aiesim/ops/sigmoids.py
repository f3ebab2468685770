"""The entries for the S-shaped functions, and for the activations that are made of them."""

from __future__ import annotations

from math import log, pi, sqrt, tanh

from aiesim.dtypes import DType
from aiesim.ops import functions
from aiesim.ops.formulas import Symbol
from aiesim.ops.functions import BF16_ERROR, Lanes, exp2, in_f64, nearest_bf16, polynomial
from aiesim.ops.model import Approximation, Op, Signature, Vector, intrinsic
from aiesim.ops.tables import declarations

_TANH_SERIES = (
    1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835, -1382 / 155925, 21844 / 6081075, -929569 / 638512875,
)  # fmt: skip
# Abramowitz and Stegun's formula 7.1.26, which is within 1.5e-7 of erfc.
_ERFC_SCALE = 0.3275911
_ERFC_SERIES = (0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)
_GELU_CUBIC = 0.044715  # of Hendrycks and Gimpel's approximation by tanh
_TABLE_REACH = 4
_TABLE_STEP = 0.25


def _tanh(x: Lanes) -> Lanes:
    far = x.like(1) - x.like(2) / (exp2(x * (2 / log(2))) + 1)
    near = x * polynomial(x * x, _TANH_SERIES[:2])  # where `far` would cancel
    return (x.call("fabs") < 2.0**-8).select(near, far)


def _tanh_routine(x: Symbol) -> Symbol:
    size = x.apply("abs")
    share = ((size + size).apply("exp") + 1).apply("inverse")
    far = 1 - (share + share)
    return (size < 0.5).choose(x * (x * x).polynomial(_TANH_SERIES), (x < 0).choose(-far, far))


def _fast_tanh(x: Symbol) -> Symbol:
    if x.has_instructions:
        return x.apply("tanh_instruction").as_bf16()
    inside = x.as_bf16().apply("maximum", -_TABLE_REACH).apply("minimum", _TABLE_REACH)
    return inside.apply("tanh_table").as_bf16()


@in_f64
def _from_table(x: Lanes) -> Lanes:
    """Gives the chord over the argument's step of the table, through the end nearer to 0."""
    start = (x / _TABLE_STEP).call("floor").minimum(_TABLE_REACH / _TABLE_STEP - 1) * _TABLE_STEP
    slope = nearest_bf16((_tanh(start + _TABLE_STEP) - _tanh(start)) / _TABLE_STEP)
    inner = (start < 0).select(start + _TABLE_STEP, start)
    return slope * (x - inner) + _tanh(inner)


def _table_in_cpp() -> str:
    steps, lines = round(2 * _TABLE_REACH / _TABLE_STEP), []
    for start in (step * _TABLE_STEP - _TABLE_REACH for step in range(steps)):
        slope = nearest_bf16((tanh(start + _TABLE_STEP) - tanh(start)) / _TABLE_STEP)
        inner = min(start, start + _TABLE_STEP, key=abs)
        lines += [slope, tanh(inner) - slope * inner]
    return f"""\
{declarations("tanh_chords", lines, DType.F32)}

// The table has a slope and an offset for each step of {_TABLE_STEP} in the argument.
template <unsigned N>
INLINE aie::vector<float, N> tanh_table(const aie::vector<bfloat16, N> &x) {{
  using Table = aie::lut<4, float, bfloat16>;
  Table chords({steps}, tanh_chords_ab, tanh_chords_cd);
  aie::linear_approx<bfloat16, Table> approximation(chords, -2, {steps // 2}, 0);
  aie::vector<float, N> result;
  UNROLLED for (unsigned part = 0; part < N / 16; ++part) {{
    const auto line = approximation.compute(x.template extract<16>(part));
    result.insert(part, line.template to_vector<float>());
  }}
  return result;
}}"""


def _erfc(size: Symbol) -> Symbol:
    folded = (size * _ERFC_SCALE + 1).apply("inverse")
    return folded * folded.polynomial(_ERFC_SERIES) * (-(size * size)).apply("exp")


def _erf_routine(x: Symbol) -> Symbol:
    size = x.apply("abs")
    near, far = x * (x * x).polynomial(functions.ERF_SERIES[:11]), 1 - _erfc(size)
    return (size < 1).choose(near, (x < 0).choose(-far, far))


def _gelu(x: Symbol) -> Symbol:
    erf = (x * sqrt(0.5)).apply("erf")
    return x * 0.5 * (erf + 1)


def _gelu_routine(x: Symbol) -> Symbol:
    tail = _erfc(x.apply("abs") * sqrt(0.5)) * 0.5
    return x * (x < 0).choose(tail, 1 - tail)


def _fast_erf(x: Symbol, scale: float) -> Symbol:
    """Gives the error function of x * scale."""
    linear = 2 / sqrt(pi) * scale
    cubic = linear * 2 * scale * scale * _GELU_CUBIC
    return _fast_tanh(x * (x * x * cubic + linear))


def _fast_sigmoid(x: Symbol) -> Symbol:
    return _fast_tanh(x * 0.5) * 0.5 + 0.5


def _one_plus_decay(x: Symbol) -> Symbol:
    return (-x).apply("exp") + 1


ENTRIES = (
    Op(
        "tanh", 1, "float",
        values=in_f64(_tanh), mlir="math.tanh", routine=_tanh_routine,
        fast=Approximation(_fast_tanh, 6 * BF16_ERROR, 2.0**-24),
    ),
    Op(
        "erf", 1, "float",
        values=functions.error_function, mlir="math.erf", routine=_erf_routine,
        fast=Approximation(lambda x: _fast_erf(x, 1), 8 * BF16_ERROR, 2.0**-24),
    ),
    Op(
        "sigmoid", 1, "float",
        expansion=lambda x: 1 / _one_plus_decay(x),
        values=in_f64(lambda x: x.like(1) / (exp2(x * (-1 / log(2))) + 1)),
        routine=lambda x: _one_plus_decay(x).apply("inverse"),
        fast=Approximation(_fast_sigmoid, absolute=1.5 * BF16_ERROR),
    ),
    Op(
        "silu", 1, "float",
        expansion=lambda x: x / _one_plus_decay(x),
        values=in_f64(lambda x: x / (exp2(x * (-1 / log(2))) + 1)),
        routine=lambda x: x * x.apply("sigmoid"),
        fast=Approximation(
            lambda x: x * _fast_sigmoid(x), 2 * BF16_ERROR, 2.0**-119, 1.5 * BF16_ERROR
        ),
    ),
    Op(
        "gelu", 1, "float",
        expansion=_gelu, values=in_f64(lambda x: x * functions.normal_cdf(x)),
        routine=_gelu_routine,
        fast=Approximation(
            lambda x: x * (_fast_erf(x, sqrt(0.5)) * 0.5 + 0.5),
            2 * BF16_ERROR, 2.0**-119, 2 * BF16_ERROR,
        ),
    ),
)  # fmt: skip

INTRINSICS = (
    intrinsic(
        "tanh_instruction",
        1,
        Vector("aie::tanh<bfloat16>({0})", ("smooth",), Signature((DType.F32,), DType.BF16)),
        in_f64(_tanh),
    ),
    intrinsic(
        "tanh_table",
        1,
        Vector(
            "tanh_table({0})",
            ("table", "multiply"),
            Signature((DType.BF16,), DType.F32),
            _table_in_cpp,
        ),
        _from_table,
    ),
)

"""Conversions between number formats, on vectors. A 16-bit float is held as its bits."""

from __future__ import annotations

from collections.abc import Callable
from math import inf

from aiesim.cores.native.values import F32, F64, I16, I32, LlvmValue, Type, bits_of

BFP_BLOCK = 8

_MAGNITUDE = 0x7FFF_FFFF
_INFINITY = 0x7F80_0000
_F16_REBIAS = (127 - 15) << 23
_F16_INFINITY = 0x7C00
_F16_SMALLEST_NORMAL = 0x0400
_F16_DROPPED_BITS = 13
_BFP_BIAS = 133


def from_i4(nibbles: LlvmValue) -> LlvmValue:
    return nibbles.cast("zext", I32) << 28 >> 28


def from_bf16(bits: LlvmValue) -> LlvmValue:
    return (bits.cast("zext", I32) << 16).cast("bitcast", F32)


def to_bf16(x: LlvmValue) -> LlvmValue:
    bits = x.cast("bitcast", I32)
    return x.is_nan().select(bits >> 16 | 0x40, _shift_to_even(bits, 16)).cast("trunc", I16)


def from_f16(bits: LlvmValue) -> LlvmValue:
    """Widens an f16 by integer steps, as not every CPU has an instruction for it."""
    signed = bits.cast("sext", I32)
    magnitude = signed & 0x7FFF
    normal = (magnitude << _F16_DROPPED_BITS) + _F16_REBIAS
    subnormal = (magnitude.cast("sitofp", F32) * 2.0**-24).cast("bitcast", I32)
    finite = (magnitude < _F16_SMALLEST_NORMAL).select(subnormal, normal)
    unsigned = (magnitude < _F16_INFINITY).select(finite, normal | _INFINITY)
    return (unsigned | signed & ~_MAGNITUDE).cast("bitcast", F32)


def to_f16(x: LlvmValue) -> LlvmValue:
    bits = x.cast("bitcast", I32)
    size = x.call("fabs")
    normal = _shift_to_even((bits & _MAGNITUDE) - _F16_REBIAS, _F16_DROPPED_BITS)
    # Adding one half leaves the value in the low bits, rounded to multiples of 2^-24.
    subnormal = (size + 0.5).cast("bitcast", I32) & 0xFFFF
    number = (size < 2.0**-14).select(subnormal, normal.minimum(_F16_INFINITY))
    unsigned = x.is_nan().select(number.like(0x7E00), number)
    return (unsigned | bits >> 16 & 0x8000).cast("trunc", I16)


def floored(
    narrow: Callable[[LlvmValue], LlvmValue], widen: Callable[[LlvmValue], LlvmValue]
) -> Callable[[LlvmValue], LlvmValue]:
    """Turns a conversion to the nearest 16-bit float into one toward minus infinity."""

    def convert(x: LlvmValue) -> LlvmValue:
        nearest = narrow(x)
        below = (nearest < 0).select(nearest + 1, nearest - 1)
        return (widen(nearest) > x).select(below, nearest)

    return convert


def to_integer(whole: LlvmValue, element: Type) -> LlvmValue:
    """Clamps to the integer's range, and takes NaN as 0."""
    limit = 1 << bits_of(element) - 1
    inside = (whole < limit).select(whole.maximum(-limit), 0).cast("fptosi", element)
    return (whole > limit * (1 - 2.0**-24)).select(inside.like(limit - 1), inside)


def through_bfp16(block: LlvmValue, rounding: str) -> LlvmValue:
    """Rounds a block to 8-bit integers under its largest exponent, but for infinity and NaN."""
    exponent = block.cast("bitcast", I32) >> 23 & 0xFF
    exponent = (block.call("fabs") < inf).select(exponent, 0)
    for distance in (4, 2, 1):
        exponent = exponent.maximum(exponent.shuffle([i ^ distance for i in range(BFP_BLOCK)]))
    shift = exponent - _BFP_BIAS
    scaled = block.cast("fpext", F64) * (shift * -1).power_of_two()
    mantissa = scaled.call(rounding).minimum(127)
    rounded = (mantissa * shift.power_of_two()).cast("fptrunc", F32)
    return (block.call("fabs") < inf).select(rounded, block)


def _shift_to_even(bits: LlvmValue, dropped: int) -> LlvmValue:
    return bits + (bits >> dropped & 1) + ((1 << dropped - 1) - 1) >> dropped

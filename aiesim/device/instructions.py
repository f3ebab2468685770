"""The one rule that picks a matrix instruction for a pair of operand types."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from math import prod

from aiesim.device.model import Device, Instruction
from aiesim.dtypes import DType
from aiesim.errors import RefusedError

_SIGNIFICAND_BITS = {DType.BF16: 8, DType.F16: 11, DType.F32: 24}


def select_instruction(device: Device, a: DType, b: DType, bfp16: bool = False) -> Instruction:
    """Picks the fastest instruction with exact products, and counts its emulation's issues.

    An operand that is narrower than the instruction's is widened in registers. A wider one is
    split into pieces, and every pair of pieces is issued. The result keeps the instruction's own
    operand types. `bfp16` changes bf16 x bf16 alone.
    """
    instructions = device.core.instructions
    if bfp16 and not any(each.bfp16 for each in instructions):
        raise RefusedError(
            f"{device.name} has no bfp16 instruction; remove `bfp16: true`, or use npu2"
        )
    blocked = bfp16 and a == b == DType.BF16
    floats = a.is_float or b.is_float
    candidates = [
        each
        for each in instructions
        if each.bfp16 == blocked
        and each.accumulator.is_float == floats
        and _covers_range(a, each.a)
        and _covers_range(b, each.b)
    ]
    if not candidates:
        kind = "floating-point" if floats else "integer"
        raise RefusedError(
            f"{device.name} has no {kind} instruction that can multiply {a} by {b}; "
            "use other types, or add one to `core.instructions`"
        )
    best = min(candidates, key=lambda each: _rank(each, a, b))
    return replace(best, issues=best.issues * pieces(a, best.a) * pieces(b, best.b))


def pieces(dtype: DType, native: DType) -> int:
    """Tells how many values of an instruction's operand type it takes to hold one of `dtype`.

    Integer instructions take either sign. An integer that meets a float is an f32 first.
    """
    if not native.is_float:
        return -(-dtype.bits // native.bits)
    digits = _SIGNIFICAND_BITS.get(dtype, min(dtype.bits, _SIGNIFICAND_BITS[DType.F32]))
    return -(-digits // _SIGNIFICAND_BITS[native])


def macs_per_cycle(instruction: Instruction) -> float:
    return prod(instruction.shape) / instruction.issues


def _covers_range(dtype: DType, native: DType) -> bool:
    """No number of f16 pieces reaches the exponents of the wider types."""
    return native != DType.F16 or dtype not in (DType.I32, DType.BF16, DType.F32)


def _rank(instruction: Instruction, a: DType, b: DType) -> tuple[bool, Fraction, int, int]:
    """Lower is better: a product fits, then cycles per MAC, then least splitting and widening."""
    overflows = not instruction.accumulator.is_float and (
        a.bits + b.bits > instruction.accumulator.bits
    )
    products = pieces(a, instruction.a) * pieces(b, instruction.b)
    cycles = Fraction(instruction.issues * products, prod(instruction.shape))
    return overflows, cycles, products, instruction.a.bits + instruction.b.bits

"""The registers of a vector loop: what each can hold, and how a value gets into another type."""

from __future__ import annotations

import struct
from math import isnan
from typing import NamedTuple

from aiesim.dtypes import DType
from aiesim.ops import OPS, working_type
from aiesim.program.builders import StepBuilder
from aiesim.program.kernels import Step

BF16, F32, I16, I32, I64 = DType.BF16, DType.F32, DType.I16, DType.I32, DType.I64

_EXACT_UP_TO = {BF16: 2**8, DType.F16: 2**11, F32: 2**24}  # as whole numbers


class Term(NamedTuple):
    """A value of the kernel: its type there, and the register or the number that holds it."""

    dtype: DType
    register: int | None
    number: float = 0


def is_mask(step: Step) -> bool:
    return step.op in OPS and OPS[step.op].types == "comparison"


class Registers:
    """The steps that have been selected so far, each of which fills one register."""

    def __init__(self) -> None:
        self.steps = StepBuilder(())
        self.ranges: dict[int, tuple[int, int]] = {}  # of registers that hold integers

    def emit(self, op: str, dtype: DType, *args: int, constant: float = 0) -> Term:
        return Term(dtype, self.steps.add(Step(op, dtype, args, constant)))

    def holds_mask(self, term: Term) -> bool:
        step = self.step_of(term)
        return step is not None and is_mask(step)

    def step_of(self, term: Term) -> Step | None:
        return None if term.register is None else self.steps.step_of(term.register)

    def is_whole(self, term: Term) -> bool:
        """Tells whether a term is known to be a whole number, whatever its type."""
        if term.register is None:
            return float(term.number).is_integer()
        return not self.steps.types[term.register].is_float

    def range(self, term: Term) -> tuple[int, int]:
        if term.register is None:
            return int(term.number), int(term.number)
        return self.ranges.get(term.register) or self.steps.types[term.register].limits

    def fits(self, term: Term, dtype: DType) -> bool:
        """Tells whether a type holds each value that the term can have."""
        if term.register is None and term.dtype.is_float:
            return dtype is F32 or (dtype is BF16 and _is_bf16(term.number))
        held = term.dtype if term.register is None else self.steps.types[term.register]
        if held.is_float:
            return dtype in (held, F32)
        limit = _EXACT_UP_TO.get(dtype)
        return within(self.range(term), (-limit, limit) if limit else dtype.limits)

    def register(self, term: Term, dtype: DType | None = None) -> int:
        """Puts a term in a register of a type, by default its own. An integer may wrap."""
        dtype = dtype or term.dtype
        if term.register is None:
            is_plain = dtype.bits > 4 and dtype is not DType.F16
            own = dtype if is_plain and self.fits(term, dtype) else working_type(term.dtype)
            value = self.steps.constant(term.number, own)
        elif self.holds_mask(term):
            own = dtype if dtype in (BF16, F32, I16, I32) else I16
            ones, zeros = self.steps.constant(1, own), self.steps.constant(0, own)
            value = self.steps.add(Step("where", own, (term.register, ones, zeros)))
        else:
            value = term.register
        while (held := self.steps.types[value]) is not dtype:
            value = self.steps.add(Step("convert", _neighbour(held, dtype), (value,)))
        return value


def _neighbour(source: DType, target: DType) -> DType:
    """Gives the next type on the way. Floats go by f32, and integers of 4 bits by those of 8."""
    if source.bits == 4:
        return DType.U8 if source.is_unsigned else DType.I8
    if target.is_float:
        return target if source is F32 else I16 if source.bits == 8 else F32
    if I64 in (source, target) and I32 not in (source, target):
        return I32
    if target.bits == 4:
        byte = DType.U8 if target.is_unsigned else DType.I8
        return target if source is byte else byte
    return target


def within(span: tuple[int, int], limits: tuple[int, int]) -> bool:
    return limits[0] <= span[0] and span[1] <= limits[1]


def _is_bf16(number: float) -> bool:
    try:
        return isnan(number) or struct.pack(">f", number).endswith(b"\0\0")
    except OverflowError:
        return False

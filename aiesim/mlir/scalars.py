"""The steps of a kernel's expression in the arith and math dialects.

A step is always one op. Where no single op has its meaning, it calls a function such as
`@aiesim.relu_f32`, which is printed in the same file.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from aiesim.dtypes import DType
from aiesim.mlir.spelling import MemRef, constant, element_type
from aiesim.ops import OPS, Op
from aiesim.ops.formulas import expand
from aiesim.program.builders import StepBuilder
from aiesim.program.kernels import Narrowing, Output, Step

HELPER_PREFIX = "aiesim."
CASTS = ("arith.extf", "arith.truncf", "arith.extsi", "arith.trunci", "arith.sitofp")

_STEP_NAMES = dict.fromkeys(CASTS, "convert") | {
    spelled: op.name
    for op in OPS.values()
    for spelled in (op.mlir, op.integer_mlir)
    if isinstance(spelled, str) and op.types in ("float", "number")
}
_HELPER = re.compile(rf"{re.escape(HELPER_PREFIX)}(\w+?)_(?:{'|'.join(DType)})(?:_\w+)?")
_SIGNED = {DType.U4: DType.I4, DType.U8: DType.I8}


@dataclass(frozen=True, slots=True)
class Spelling:
    """A step's op, or the helper that it calls together with that helper's text."""

    name: str
    definition: tuple[str, ...] = ()


def step_name(spelled: str) -> str | None:
    """Gives the step that an MLIR op or a helper stands for."""
    helper = _HELPER.fullmatch(spelled)
    name = helper[1] if helper else _STEP_NAMES.get(spelled)
    return name if name in OPS or name == "convert" else None


def spell(step: Step, sources: Sequence[DType], narrowing: Narrowing) -> Spelling | None:
    """None for a step that has no meaning on arguments of the types `sources`."""
    body = _Body(sources)
    if step.op == "convert":
        body.convert(step.dtype, narrowing)
        only = body.lines[0].split() if len(body.lines) == 1 else []
        if only and only[2] in CASTS and "downward" not in only:
            return Spelling(only[2])
        return body.function(f"convert_{sources[0]}_to_{step.dtype}{body.variant}")
    if OPS[step.op].signature(sources) != (tuple(sources), step.dtype):
        return None
    op = OPS[step.op]
    direct = op.mlir if step.dtype.is_float else op.integer_mlir
    if isinstance(direct, str) and direct in _STEP_NAMES:
        return Spelling(direct)
    body.apply(step.op, *body.parameters)
    return body.function("_".join([step.op, *dict.fromkeys(sources)]))


def cascade_helper(direction: str, type: MemRef) -> Spelling:
    """Declares a function that gets an array from the cascade, or puts one on it."""
    name = f"{HELPER_PREFIX}{direction}_cascade_{type.elements}x{type.element}"
    return Spelling(name, (f"func.func private @{name}({type})",))


def finishing_steps(output: Output, reduced: DType) -> tuple[tuple[Step, ...], int]:
    """Gives the steps that make an output's new value from its old one and a reduction."""
    steps, result = StepBuilder([reduced, output.parameter.dtype]), 0
    if output.accumulates:
        common = output.combining_type(reduced)
        total, held = steps.convert(0, common), steps.convert(1, common)
        result = steps.add(Step(output.combiner or "", common, (held, total)))
    result = steps.convert(result, output.parameter.dtype)
    return steps.steps, result


class _Typed(NamedTuple):
    name: str
    dtype: DType


class _Body:
    """The body of a helper of `%x`, `%y` and `%z`. `value` of type `dtype` is its result so far."""

    def __init__(self, sources: Sequence[DType]) -> None:
        self.parameters = list(map(_Typed, ("%x", "%y", "%z"), sources))
        self.value, self.dtype = self.parameters[0]
        self.lines: list[str] = []
        self.variant = ""

    @property
    def bits(self) -> int:
        return self.dtype.bits

    def function(self, name: str) -> Spelling:
        name, type = HELPER_PREFIX + name, element_type(self.dtype)
        parameters = ", ".join(f"{x}: {element_type(dtype)}" for x, dtype in self.parameters)
        body = (f"  {line}" for line in (*self.lines, f"return {self.value} : {type}"))
        # It is public, or AMD's compiler would fold its callers' constants into its body.
        return Spelling(name, (f"func.func @{name}({parameters}) -> {type} {{", *body, "}"))

    def emit(self, text: str) -> str:
        self.lines.append(f"%{len(self.lines)} = {text}")
        return f"%{len(self.lines) - 1}"

    def __call__(self, name: str, *args: str | float) -> str:
        """Applies an MLIR op of the current type. Numbers become constants."""
        names = [a if isinstance(a, str) else self.emit(constant(a, self.dtype)) for a in args]
        self.value = self.emit(f"{name} {', '.join(names)} : {self.dtype}")
        return self.value

    def cast(self, name: str, target: DType, mode: str = "") -> None:
        types = f"{element_type(self.dtype)} to {element_type(target)}"
        self.value, self.dtype = self.emit(f"{name} {self.value}{mode} : {types}"), target

    def apply(self, name: str, *args: _Typed | float) -> _Typed:
        """Applies an op of the table."""
        op = OPS[name]
        last = [arg for arg in args if isinstance(arg, _Typed)][-1]
        types = op.signature([(a if isinstance(a, _Typed) else last).dtype for a in args]).operands
        if (op.mlir if types[-1].is_float else op.integer_mlir) is None:
            assert op.expansion
            expand(op.expansion, self.apply, *args)
        else:
            self._spelled(op, list(map(self._operand, args, types)), types)
        return _Typed(self.value, self.dtype)

    def _operand(self, arg: _Typed | float, dtype: DType) -> str | float:
        if not isinstance(arg, _Typed):
            return arg
        self.value, self.dtype = arg
        self.convert(dtype, Narrowing())
        return self.value

    def _spelled(self, op: Op, operands: list[str | float], types: Sequence[DType]) -> None:
        if op.types == "selection":
            self.dtype = types[0]
            test = "arith.cmpf une," if self.dtype.is_float else "arith.cmpi ne,"
            operands[0] = self(test, operands[0], 0)
        self.dtype = types[-1]
        spelled = op.mlir if self.dtype.is_float else op.integer_mlir
        if callable(spelled):
            spelled(self, *operands)
        else:
            self(str(spelled), *operands)
        if op.types == "comparison":
            self.value, self.dtype = self.emit(f"arith.extui {self.value} : i1 to i32"), DType.I32

    def convert(self, target: DType, narrowing: Narrowing) -> None:
        if self.dtype is target:
            return
        if self.dtype.is_unsigned:
            self.cast("builtin.unrealized_conversion_cast", _SIGNED[self.dtype])
            self.cast("arith.extui", DType.I32)
        if self.dtype.is_float or target.is_float:
            if self.dtype is not DType.F32:
                self.cast("arith.extf" if self.dtype.is_float else "arith.sitofp", DType.F32)
            if target is not DType.F32:
                self._round(target, narrowing.rounding == "floor")
        if not target.is_float:
            self._resize(target, narrowing.saturate)

    def _round(self, target: DType, floor: bool) -> None:
        """Rounds from f32 to a narrower float, or to i64."""
        self.variant += "_floor" if floor else ""
        if target.is_float:
            self.cast("arith.truncf", target, " downward" if floor else "")
            return
        whole = self("math.floor" if floor else "math.roundeven", self.value)
        too_large = self("arith.cmpf oge,", whole, 2.0**63)
        not_a_number = self("arith.cmpf uno,", whole, whole)
        self("arith.maximumf", whole, -(2.0**63))
        self.cast("arith.fptosi", DType.I64)
        self("arith.select", too_large, 2**63 - 1, self.value)
        self("arith.select", not_a_number, 0, self.value)

    def _resize(self, target: DType, saturate: bool) -> None:
        (low, high), (least, most) = target.limits, self.dtype.limits
        if saturate and (least < low or most > high):
            self.variant += "_saturate"
            if most < high:
                self.cast("arith.extsi", DType.I32)
            self("arith.minsi", self("arith.maxsi", self.value, low), high)
        signless = _SIGNED.get(target, target)
        if signless is not self.dtype:
            self.cast("arith.extsi" if target.bits > self.dtype.bits else "arith.trunci", signless)
        if target.is_unsigned:
            self.cast("builtin.unrealized_conversion_cast", target)

"""The steps of a kernel's expression in the arith and math dialects.

A step is always one op. Where no single op has its meaning, it calls a function such as
`@aiesim.gelu_f32`, which is printed in the same file.
"""

from __future__ import annotations

from dataclasses import dataclass

from aiesim.dtypes import DType
from aiesim.mlir.spelling import constant, element_type
from aiesim.program.kernels import Matmul, Narrowing, Step, arity

HELPER_PREFIX = "aiesim."

FLOAT_OPS = {
    "add": "arith.addf",
    "sub": "arith.subf",
    "mul": "arith.mulf",
    "div": "arith.divf",
    "minimum": "arith.minimumf",
    "maximum": "arith.maximumf",
    "neg": "arith.negf",
    "tanh": "math.tanh",
}
INTEGER_OPS = {
    "add": "arith.addi",
    "sub": "arith.subi",
    "mul": "arith.muli",
    "minimum": "arith.minsi",
    "maximum": "arith.maxsi",
}
CASTS = ("arith.extf", "arith.truncf", "arith.extsi", "arith.trunci", "arith.sitofp")


@dataclass(frozen=True, slots=True)
class Spelling:
    """A step's op, or the helper that it calls together with that helper's text."""

    name: str
    definition: tuple[str, ...] = ()


def spell(step: Step, source: DType, narrowing: Narrowing) -> Spelling | None:
    """None for a step that has no meaning in its type. `source` is its arguments' type."""
    body = _Body(source)
    if step.op == "convert":
        body.convert(step.dtype, narrowing)
        only = body.lines[0].split() if len(body.lines) == 1 else []
        if only and only[2] in CASTS and "downward" not in only:
            return Spelling(only[2])
        return body.function(f"convert_{source}_to_{step.dtype}{body.variant}", 1, step.dtype)
    if step.dtype not in (DType.F32, DType.I32, DType.I64):
        return None
    direct = (FLOAT_OPS if step.dtype.is_float else INTEGER_OPS).get(step.op)
    if direct:
        return Spelling(direct)
    if not (body.float_function(step.op) if source.is_float else body.integer_function(step.op)):
        return None
    return body.function(f"{step.op}_{step.dtype}", arity(step.op), step.dtype)


def product_steps(kernel: Matmul) -> tuple[Step, ...]:
    """sum + a * b, of the values (a, b, sum)."""
    wide = kernel.instruction.accumulator
    steps: list[Step] = []
    a = _converted(steps, 3, 0, kernel.a.dtype, wide)
    b = _converted(steps, 3, 1, kernel.b.dtype, wide)
    return (*steps, Step("mul", wide, (a, b)), Step("add", wide, (2, 3 + len(steps))))


def narrowing_steps(kernel: Matmul) -> tuple[Step, ...]:
    """c + sum in C's type, of the values (sum, c), where that is not the accumulator's type."""
    wide, narrow = kernel.instruction.accumulator, kernel.c.dtype
    common = DType.F32 if wide.is_float or narrow.is_float else wide
    steps: list[Step] = []
    total = _converted(steps, 2, 0, wide, common)
    c = _converted(steps, 2, 1, narrow, common)
    steps.append(Step("add", common, (c, total)))
    _converted(steps, 2, 1 + len(steps), common, narrow)
    return tuple(steps)


def _converted(steps: list[Step], inputs: int, value: int, source: DType, target: DType) -> int:
    if source is target:
        return value
    steps.append(Step("convert", target, (value,)))
    return inputs + len(steps) - 1


class _Body:
    """The body of a helper of `%x` (and `%y`). `value` of type `dtype` is its result so far."""

    def __init__(self, source: DType) -> None:
        self.source = self.dtype = source
        self.value = "%x"
        self.lines: list[str] = []
        self.variant = ""

    def function(self, name: str, arguments: int, result: DType) -> Spelling:
        name, type = HELPER_PREFIX + name, element_type(result)
        parameters = ", ".join(f"%{x}: {element_type(self.source)}" for x in "xy"[:arguments])
        body = (f"  {line}" for line in (*self.lines, f"return {self.value} : {type}"))
        return Spelling(name, (f"func.func private @{name}({parameters}) -> {type} {{", *body, "}"))

    def emit(self, text: str) -> str:
        self.lines.append(f"%{len(self.lines)} = {text}")
        return f"%{len(self.lines) - 1}"

    def op(self, name: str, *args: str | float) -> str:
        """Applies an op of the current type. Numbers become constants."""
        names = [a if isinstance(a, str) else self.emit(constant(a, self.dtype)) for a in args]
        self.value = self.emit(f"{name} {', '.join(names)} : {self.dtype}")
        return self.value

    def cast(self, name: str, target: DType, mode: str = "") -> None:
        types = f"{element_type(self.dtype)} to {element_type(target)}"
        self.value, self.dtype = self.emit(f"{name} {self.value}{mode} : {types}"), target

    def float_function(self, name: str) -> bool:
        op = self.op
        if name == "relu":
            op("arith.maximumf", "%x", 0)
        elif name == "shr":
            op("math.floor", op("arith.divf", "%x", op("math.exp2", "%y")))
        elif name == "gelu":
            erf = op("math.erf", op("arith.mulf", "%x", 0.5**0.5))
            op("arith.mulf", op("arith.mulf", "%x", 0.5), op("arith.addf", erf, 1))
        elif name in ("sigmoid", "silu"):
            denominator = op("arith.addf", op("math.exp", op("arith.negf", "%x")), 1)
            op("arith.divf", "%x" if name == "silu" else 1, denominator)
        return bool(self.lines)

    def integer_function(self, name: str) -> bool:
        op = self.op
        if name == "relu":
            op("arith.maxsi", "%x", 0)
        elif name == "neg":
            op("arith.subi", 0, "%x")
        elif name == "shr":
            shift = op("arith.minsi", op("arith.maxsi", "%y", 0), self.dtype.bits - 1)
            op("arith.shrsi", "%x", shift)
        return bool(self.lines)

    def convert(self, target: DType, narrowing: Narrowing) -> None:
        if self.dtype is target:
            return
        if self.dtype is DType.U8:
            self.cast("builtin.unrealized_conversion_cast", DType.I8)
            self.cast("arith.extui", DType.I32)
        if self.dtype.is_float or target.is_float:
            if self.dtype is not DType.F32:
                self.cast("arith.extf" if self.dtype.is_float else "arith.sitofp", DType.F32)
            if target is not DType.F32:
                self._round(target, narrowing.rounding == "floor")
        if not target.is_float:
            self._resize(target, narrowing.saturate)

    def _round(self, target: DType, floor: bool) -> None:
        """From f32 to a narrower float, or to i64."""
        self.variant += "_floor" if floor else ""
        if target.is_float:
            self.cast("arith.truncf", target, " downward" if floor else "")
            return
        whole = self.op("math.floor" if floor else "math.roundeven", self.value)
        too_large = self.op("arith.cmpf oge,", whole, 2.0**63)
        not_a_number = self.op("arith.cmpf uno,", whole, whole)
        self.op("arith.maximumf", whole, -(2.0**63))
        self.cast("arith.fptosi", DType.I64)
        self.op("arith.select", too_large, 2**63 - 1, self.value)
        self.op("arith.select", not_a_number, 0, self.value)

    def _resize(self, target: DType, saturate: bool) -> None:
        (low, high), (least, most) = target.limits, self.dtype.limits
        if saturate and (least < low or most > high):
            self.variant += "_saturate"
            if most < high:
                self.cast("arith.extsi", DType.I32)
            self.op("arith.minsi", self.op("arith.maxsi", self.value, low), high)
        signless = DType.I8 if target is DType.U8 else target
        if signless is not self.dtype:
            self.cast("arith.extsi" if target.bits > self.dtype.bits else "arith.trunci", signless)
        if target is DType.U8:
            self.cast("builtin.unrealized_conversion_cast", target)

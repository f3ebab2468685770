"""How types, numbers, sums and blocks are written in C++."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from math import isinf, isnan

import numpy as np

from aiesim.dtypes import DType
from aiesim.program.kernels import Step
from aiesim.vector.registers import is_mask

COLUMNS = 100


_ELEMENTS = {
    DType.I4: "int8",
    DType.U4: "uint8",
    DType.I8: "int8",
    DType.U8: "uint8",
    DType.I16: "int16",
    DType.I32: "int32",
    DType.I64: "int64_t",
    DType.BF16: "bfloat16",
    DType.F16: "uint16",
    DType.F32: "float",
}
_LEAST_NIBBLES = 32  # that make a vector; fewer are held a byte each


def element(dtype: DType) -> str:
    """Gives the type that a pointer to such a buffer points at."""
    return _ELEMENTS[dtype]


def pointer(buffer: str) -> str:
    """Names a buffer's pointer. The ending keeps it apart from keywords and AMD's macros."""
    return f"{buffer}_tile"


def scalar_name(number: int) -> str:
    return f"start{number}"


def has_scalars(dtype: DType) -> bool:
    """Tells whether aie_api takes a number of this type in place of a vector."""
    return 8 <= dtype.bits <= 32 and dtype is not DType.F16


def is_packed(dtype: DType, width: int) -> bool:
    return dtype.bits == 4 and width >= _LEAST_NIBBLES


def lane(dtype: DType, width: int) -> str:
    """Gives the type of a vector's lanes."""
    return element(dtype).replace("8", "4") if is_packed(dtype, width) else element(dtype)


def vector(dtype: DType, width: int) -> str:
    return f"Wide<{width}>" if dtype is DType.I64 else f"aie::vector<{lane(dtype, width)}, {width}>"


def register(step: Step, width: int) -> str:
    """Gives the type of a step's result."""
    return f"aie::mask<{width}>" if is_mask(step) else vector(step.dtype, width)


def literal(number: float, dtype: DType) -> str:
    """aie_api wants a scalar of just the type of a vector's lanes."""
    plain = _number(number, dtype)
    return f"{element(dtype)}({plain})" if dtype.bits < 32 else plain


def _number(number: float, dtype: DType) -> str:
    if not dtype.is_float:
        least, _ = dtype.limits
        wrapped = (int(number) - least) % (1 << dtype.bits) + least
        return f"INT{dtype.bits}_MIN" if wrapped == least < -(2**15) else str(wrapped)
    with np.errstate(over="ignore"):
        single = np.float32(number)
    if isnan(single):
        return "not_a_number"
    return f"{'-' * (number < 0)}infinity" if isinf(single) else f"{single!s}f"


def broadcast(value: str, dtype: DType, width: int) -> str:
    if cast := re.fullmatch(rf"{element(dtype)}\(([\w.+-]+)\)", value):
        value = cast[1] if not cast[1].isidentifier() else value
    if dtype is DType.I64:
        return f"wide::broadcast<{width}>({value})"
    if value in ("0", "0.0f"):
        return f"aie::zeros<{lane(dtype, width)}, {width}>()"
    if is_packed(dtype, width):
        return f"aie::broadcast<{element(dtype)}, {width}>({value}).pack()"
    return f"aie::broadcast<{element(dtype)}, {width}>({value})"


def mask(lanes: Iterable[int], width: int) -> str:
    """Gives the mask that has these lanes set."""
    bits = sum(1 << each for each in lanes)
    words = (f"0x{bits >> at & 0xFFFF_FFFF:x}u" for at in range(0, width, 32))
    return f"aie::mask<{width}>::from_uint32({', '.join(words)})"


def linear(terms: Iterable[tuple[int, str]], constant: int = 0) -> str:
    """Gives a sum of multiples, such as `64 * i - 8 * j + 3`."""
    parts = [(factor, _multiple(factor, name)) for factor, name in terms if factor]
    parts += [(constant, str(abs(constant)))] * (bool(constant) or not parts)
    text = "".join(f" {'-' if factor < 0 else '+'} {part}" for factor, part in parts)
    return text.removeprefix(" + ") if text.startswith(" + ") else f"-{text.removeprefix(' - ')}"


def arithmetic(left: str, symbol: str, right: str) -> str:
    """Gives a sum, a difference or a product of two integer expressions."""
    if symbol == "*":
        left, right = sorted((left, right), key=lambda each: not each.isdigit())
        return f"{_factor(left)} * {_factor(right)}"
    if symbol == "+" and "0" in (left, right):
        return right if left == "0" else left
    return f"{left} {symbol} {_factor(right) if symbol == '-' else right}"


def digit(number: str, inside: int, size: int | None) -> str:
    """Gives one digit of a mixed-radix number. The outermost has no size."""
    quotient = number if inside == 1 else f"{_factor(number)} / {inside}"
    return quotient if size is None else f"{quotient if inside > 1 else _factor(number)} % {size}"


def braced(head: str, body: Sequence[str]) -> list[str]:
    return [f"{head} {{".lstrip(), *(f"  {line}" if line else "" for line in body), "}"]


def counted(name: str, stop: int, body: Sequence[str], step: int = 1) -> list[str]:
    advance = f"++{name}" if step == 1 else f"{name} += {step}"
    head = f"for (int {name} = 0; {name} < {stop}; {advance})"
    statements = [line for line in body if not line.startswith(" ")]
    return [head, *braced("", body)[1:-1]] if len(statements) == 1 else braced(head, body)


def unrolled(name: str, stop: int, body: Sequence[str]) -> list[str]:
    head, *rest = counted(name, stop, body)
    return [f"UNROLLED {head}", *rest]


def pipelined(loop: list[str], trips: int) -> list[str]:
    """Gives an innermost loop the hint that lets the compiler overlap its iterations."""
    return [f"PIPELINED({trips})", *loop] if trips > 1 else loop


def _multiple(factor: int, text: str) -> str:
    """Without its sign."""
    if abs(factor) > 1:
        return f"{abs(factor)} * {_factor(text)}"
    return text if factor > 0 else _factor(text)


def _factor(text: str) -> str:
    return text if text.isidentifier() or text.isdigit() else f"({text})"

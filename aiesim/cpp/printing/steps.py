"""One selected step as a C++ expression."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from aiesim.cpp.printing import text
from aiesim.cpp.printing.sites import Site
from aiesim.dtypes import WORD_BITS, DType
from aiesim.ops import OPS, find_op
from aiesim.program.kernels import Kernel, Parameter, Step

_WIDEST_TO_FIXED = 32  # lanes, in AMD's library for AIE2
_TO_FLOATS = ".to_vector<float>()"
_OF_TWO_FLOATS = ("add", "sub", "minimum", "maximum")  # a scalar product would be a library call


@dataclass(frozen=True)
class Code:
    """An expression. It formats as a vector, or as the `Vector` of an op's entry asks for it.

    A "scalar" stands for a vector of equal lanes. So does a "counter", which is a literal or
    integer arithmetic that is not worth a name. "sums" are floats in an accumulator.
    """

    text: str
    dtype: DType
    width: int
    form: Literal["vector", "scalar", "counter", "sums"] = "vector"

    @property
    def is_scalar(self) -> bool:
        return self.form in ("scalar", "counter")

    @property
    def first_lane(self) -> str:
        return self.text if self.is_scalar else f"{self}.get(0)"

    def as_vector(self) -> Code:
        return replace(self, text=f"{self}", form="vector")

    def __format__(self, wanted: str) -> str:
        if wanted == "sums":
            return self.text if self.form == "sums" else f"accumulator({self})"
        if self.is_scalar and not (wanted == "any" and text.has_scalars(self.dtype)):
            return text.broadcast(self.text, self.dtype, self.width)
        return self.text + _TO_FLOATS * (self.form == "sums")


def position(kernel: Kernel, index: Step) -> Parameter:
    """Gives the parameter whose elements' offsets are the values of an "index" step."""
    strides = (int(at == index.constant) for at in range(len(kernel.loops)))
    return Parameter(index.dtype, tuple(strides))


def expression(kernel: Kernel, step: Step, args: Sequence[Code], site: Site, uniform: bool) -> Code:
    """Writes any step but an access or a reduction. `uniform` is of its last argument."""
    dtype, width = step.dtype, site.width
    if step.op == "constant":
        return Code(text.literal(step.constant, dtype), dtype, width, "counter")
    if step.op == "scalar":
        return Code(text.scalar_name(int(step.constant)), dtype, width, "counter")
    if step.op == "index":
        return _index(position(kernel, step), site, uniform)
    if step.op == "convert":
        return _conversion(args[0], dtype, kernel.narrowing.rounding == "floor")
    spelling = find_op(step.op).vector
    assert spelling
    if spelling.cost == ("scalar",) and uniform:
        return Code(spelling.cpp.format(args[0].first_lane), dtype, width, "scalar")
    if spelling.cost == ("scalar",):
        function = f"[](float x) {{ return {spelling.cpp.format('x')}; }}"
        return Code(f"each_lane({args[0]}, {function})", dtype, width)
    if step.op == "shr" and uniform:
        library = "wide::" * (dtype is DType.I64)
        return Code(f"{library}shift_right({args[0]}, {args[1].first_lane})", dtype, width)
    if step.op == "shr":
        args = [each.as_vector() for each in args]
    return applied(step.op, dtype, *args)


def applied(op: str, dtype: DType, *args: Code) -> Code:
    """Writes an op of the table, whose result is of this type."""
    spelling, source, width = find_op(op).vector, args[-1].dtype, args[-1].width
    assert spelling
    counts = all(each.form == "counter" and each.dtype is DType.I32 for each in args)
    if counts and op in ("add", "sub", "mul") and dtype is DType.I32:
        found = text.arithmetic(args[0].text, OPS[op].symbol, args[1].text)
        return Code(found, dtype, width, "counter")
    form, operands = spelling.cpp, list(args)
    if len(args) > 1 and args[-1].is_scalar and args[-2].is_scalar and op != "where":
        if op in _OF_TWO_FLOATS and source is DType.F32:
            return Code(form.format(*args), dtype, width, "scalar")
        operands[-2] = args[-2].as_vector()
    if DType.I64 in (source, dtype):
        operands = [each.as_vector() for each in args]
        form = f"wide::{form.removeprefix('aie::')}"
        if op == "mul":
            form = f"wide::{'mul' if source is DType.I64 else 'product'}({{0}}, {{1}})"
    found = form.format(*operands, type=text.element(dtype))
    if found.endswith(_TO_FLOATS):
        return Code(found.removesuffix(_TO_FLOATS), dtype, width, "sums")
    return Code(found, dtype, width)


def _index(counter: Parameter, site: Site, uniform: bool) -> Code:
    start = Code(text.linear(site.terms(counter)), DType.I32, site.width, "counter")
    if uniform and not site.guard:
        return start
    lanes = site.lane_digit(counter)
    if lanes is None:
        return Code(site.by_lanes(DType.I32, site.of_lane(counter)), DType.I32, site.width)
    digit = Code(lanes, DType.I32, site.width)
    return digit if start.text == "0" else applied("add", DType.I32, digit, start)


def _conversion(value: Code, target: DType, floor: bool) -> Code:
    source, width = value.dtype, value.width
    is_plain = (text.has_scalars(source) or source.bits == 4) and text.has_scalars(target)
    if value.form == "scalar" and is_plain and source.is_float == target.is_float:
        is_same = text.element(source) == text.element(target)
        cast = value.text if is_same else f"{text.element(target)}({value.text})"
        return Code(cast, target, width, "scalar")
    if value.form == "sums" and target is DType.BF16:
        return Code(f"{value.text}.to_vector<bfloat16>()", target, width)
    return Code(_converted(f"{value}", source, target, width, floor), target, width)


def _converted(value: str, source: DType, target: DType, width: int, floor: bool) -> str:
    held, wanted = text.lane(source, width), text.lane(target, width)
    if source is DType.I64:
        return f"wide::to_float({value})" if target.is_float else f"{value}.low"
    if target is DType.I64:
        return f"wide::extend({value})"
    if source is DType.F16:
        return f"from_f16({value})"
    if target is DType.F16:
        return f"to_f16({value}, /*floor=*/{str(floor).lower()})"
    if source.is_float and not target.is_float and width > _WIDEST_TO_FIXED:
        return f"halves_to_fixed({value})"
    if source.is_float != target.is_float:
        return f"aie::to_{'float' if target.is_float else 'fixed'}<{wanted}>({value})"
    if held == wanted:
        return value
    if source.bits == target.bits:
        return f"{value}.cast_to<{wanted}>()"
    if WORD_BITS in (source.bits, target.bits):
        return f"convert<{wanted}>({value})"
    resized = f"{value}.{'unpack' if source.bits < target.bits else 'pack'}()"
    return resized if source.is_unsigned == target.is_unsigned else f"{resized}.cast_to<{wanted}>()"

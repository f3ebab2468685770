"""One selected step as a C++ expression."""

from __future__ import annotations

from collections.abc import Sequence

from aiesim.cpp.printing import text
from aiesim.cpp.printing.access import Site
from aiesim.dtypes import WORD_BITS, DType
from aiesim.ops import find_op
from aiesim.program.kernels import Kernel, Parameter, Step

_WIDE_PRODUCT = "wide::{}({{0}}, {{1}})"


def parameter_names(kernel: Kernel) -> list[str]:
    if kernel.instruction and len(kernel.inputs) == 2:
        return ["a", "b", "c"]
    inputs = [f"in{number}" for number in range(len(kernel.inputs))]
    return inputs + [f"out{number}" for number in range(len(kernel.outputs))]


def position(kernel: Kernel, index: Step) -> Parameter:
    """The parameter whose elements' offsets are the values of an "index" step."""
    strides = (int(at == index.constant) for at in range(len(kernel.loops)))
    return Parameter(index.dtype, tuple(strides))


def expression(
    kernel: Kernel,
    steps: Sequence[Step],
    step: Step,
    args: Sequence[str],
    site: Site,
    uniform: bool,
) -> str:
    """Any step but a load, a store or a part of a reduction. `uniform` is of its last argument."""
    dtype, width = step.dtype, site.width
    if step.op == "constant":
        return text.broadcast(text.literal(step.constant, dtype), dtype, width)
    if step.op == "scalar":
        return text.broadcast(f"n{int(step.constant)}", dtype, width)
    if step.op == "index":
        counter = position(kernel, step)
        if uniform and not site.guard:
            return text.broadcast(text.linear(site.terms(counter)), dtype, width)
        return site.by_lanes(dtype, site.of_lane(counter))
    last = steps[step.args[-1]]
    if step.op == "convert":
        return _conversion(args[0], last.dtype, dtype, width, kernel.narrowing.rounding == "floor")
    spelling = find_op(step.op).vector
    assert spelling
    if uniform and spelling.cost == ("scalar",):
        return text.broadcast(spelling.cpp.format(f"{args[0]}.get(0)"), dtype, width)
    if uniform and step.op == "shr":
        args = args[0], str(int(last.constant)) if last.op == "constant" else f"{args[1]}.get(0)"
    return applied(step.op, last.dtype, dtype, *args)


def applied(op: str, source: DType, result: DType, *args: str) -> str:
    spelling = find_op(op).vector
    assert spelling
    form = spelling.cpp
    if DType.I64 in (source, result):
        form = f"wide::{form.removeprefix('aie::')}"
        if op == "mul":
            form = _WIDE_PRODUCT.format("mul" if source is DType.I64 else "product")
    return form.format(*args, type=text.element(result))


def _conversion(value: str, source: DType, target: DType, width: int, floor: bool) -> str:
    held, wanted = text.lane(source, width), text.lane(target, width)
    if source is DType.I64:
        return f"wide::to_float({value})" if target.is_float else f"{value}.low"
    if target is DType.I64:
        return f"wide::extend({value})"
    if DType.F16 in (source, target):
        return (
            f"from_f16({value})"
            if source is DType.F16
            else f"to_f16({value}, {str(floor).lower()})"
        )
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

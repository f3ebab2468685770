"""A whole file of kernels: its helpers and tables, and a function for each."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from importlib.resources import files

from aiesim.cost import chosen_loop, kernel_cost
from aiesim.cpp.printing import text
from aiesim.cpp.printing.loops import loop_lines, streams
from aiesim.cpp.printing.products import product_lines
from aiesim.cpp.printing.steps import parameter_names
from aiesim.device.model import Device
from aiesim.ops.table import INTRINSICS
from aiesim.program.kernels import Kernel
from aiesim.vector.loop import VectorLoop, vector_loop, without_instruction
from aiesim.vector.matrix import MatrixLoop
from aiesim.vector.patterns import CASCADE_BITS

_COLUMNS = 100
_HEAD = """\
// The kernels of a design, written by aiesim for the cores of {device}.

#include <aie_api/aie.hpp>
#include <array>
#include <stdint.h>

#define INLINE __attribute__((always_inline)) inline
#ifdef __AIECC__
#define PRAGMA(text) _Pragma(#text)
#define UNROLLED PRAGMA(clang loop unroll(full))
#define PIPELINED(trips) PRAGMA(clang loop min_iteration_count(trips))
#else
#define UNROLLED
#define PIPELINED(trips)
#endif"""


def print_kernels(device: Device, kernels: Mapping[str, Kernel]) -> str:
    """One `extern "C"` function for each kernel, by the C name that it is to have.

    A function takes a pointer for each parameter that is not on the cascade, and then the scalars.
    """
    lines = [
        line for name, each in kernels.items() for line in (*_function(device, name, each), "")
    ]
    functions = "\n".join(piece for line in lines for piece in _wrapped(line))
    helpers = "\n\n".join(_needed_helpers(functions))
    private = [f"namespace {{\n\n{helpers}\n\n}}  // namespace"] if helpers else []
    public = f'extern "C" {{\n\n{functions}\n}}  // extern "C"\n'
    return "\n\n".join([_HEAD.format(device=device.mlir_name), *private, public])


def _function(device: Device, name: str, kernel: Kernel) -> list[str]:
    names, loops = parameter_names(kernel), _loops(device, kernel)
    rounding = "floor" if kernel.narrowing.rounding == "floor" else "conv_even"
    body = [
        f"aie::set_rounding(aie::rounding_mode::{rounding});",
        "aie::set_saturation(aie::saturation_mode::none);",
    ]
    declarations, ending = [], []
    for number, (own, parameter) in enumerate(zip(names, kernel.parameters, strict=True)):
        is_input, (first, _), *others = number < len(kernel.inputs), *loops
        if not parameter.cascade:
            written = [output.parameter for output in kernel.outputs]
            may_overlap = parameter in written and parameter in kernel.inputs
            pointer = f"{text.element(parameter.dtype)} *{'__restrict ' * (not may_overlap)}{own}"
            declarations.append("const " * is_input + pointer)
        elif others or not (isinstance(first, VectorLoop) and streams(first, number)):
            declaration, transfer = _staged(kernel, number, own)
            body += [declaration, *transfer * is_input]
            ending += transfer * (not is_input)
    declarations += [f"int32 n{number}" for number in range(kernel.scalars)]
    for loop, outputs in loops:
        if isinstance(loop, MatrixLoop):
            lines = product_lines(loop, names, device.core.vector_bits)
        else:
            lines = loop_lines(loop, names[: len(kernel.inputs)] + outputs, device.core.vector_bits)
        body += text.braced("", lines) if len(loops) > 1 else lines
    sizes = " x ".join(f"{loop.size}{(loop.role or '').lower()}" for loop in kernel.loops)
    cycles = kernel_cost(device, kernel).cycles
    return [
        f"// Loops of {sizes or 1}. A call is predicted to take {cycles:,} cycles.",
        *text.braced(f"void {name}({', '.join(declarations)})", body + ending),
    ]


def _loops(device: Device, kernel: Kernel) -> list[tuple[VectorLoop | MatrixLoop, list[str]]]:
    """The priced loop, or those that stand in for it, each with the names of its outputs."""
    loop, outputs = chosen_loop(device, kernel), parameter_names(kernel)[len(kernel.inputs) :]
    if isinstance(loop, MatrixLoop):
        # AMD's library multiplies integers of two pieces only in other shapes than the device's.
        if max(loop.pieces) > 1 and not loop.instruction.accumulator.is_float:
            return [(vector_loop(without_instruction(loop.kernel), device.core), outputs)]
    elif not loop.is_nested:
        buffered = [replace(each, cascade=False) for each in loop.kernel.parameters]
        whole = replace(loop.kernel, inputs=tuple(buffered[: len(kernel.inputs)]))
        alone = (
            replace(whole, outputs=(replace(output, parameter=parameter),))
            for output, parameter in zip(whole.outputs, buffered[len(kernel.inputs) :], strict=True)
        )
        return [
            (vector_loop(one, device.core), [name])
            for one, name in zip(alone, outputs, strict=True)
        ]
    return [(loop, outputs)]


def _staged(kernel: Kernel, number: int, name: str) -> tuple[str, list[str]]:
    """An array on the stack for a parameter on the cascade, and the loop that fills or sends it."""
    parameter = kernel.parameters[number]
    words = -(-kernel.extent(kernel.moving(parameter)) * parameter.dtype.bits // CASCADE_BITS)
    elements = words * CASCADE_BITS // max(8, parameter.dtype.bits)
    declaration = f"alignas(64) {text.element(parameter.dtype)} {name}[{elements}] = {{}};"
    word = f"(int32 *){name} + 16 * word"
    if number < len(kernel.inputs):
        return declaration, text.counted(
            "word", words, [f"aie::store_v({word}, from_cascade<int32, 16>());"]
        )
    return declaration, text.counted("word", words, [f"to_cascade(aie::load_v<16>({word}));"])


@cache
def _helpers() -> list[tuple[list[str], str]]:
    """Each helper's text with the names that call for it, and after those that it uses."""
    source = files(__package__).joinpath("helpers.hpp").read_text(encoding="utf-8")
    sections = (each.partition("\n") for each in source.split("\n// Needed by: ")[1:])
    helpers = [(names.split(), code.strip()) for names, _, code in sections]
    for op in INTRINSICS.values():
        if op.vector and op.vector.support:
            helpers.append(([f"{op.name}("], op.vector.support()))
    return helpers


def _needed_helpers(code: str) -> list[str]:
    needed: list[str] = []
    for names, helper in reversed(_helpers()):
        if any(name in code for name in names):
            needed.insert(0, helper)
            code += helper
    return needed


def _wrapped(line: str, hanging: int = 4) -> Iterator[str]:
    """Breaks a long line where it is least deep in brackets."""
    if len(line) <= _COLUMNS or line.lstrip().startswith("//"):
        yield line
        return
    indent, breaks = len(line) - len(line.lstrip()), []
    for match in re.finditer(r"(, | = |\{ | \? | && )", line[:_COLUMNS]):
        before = line[: match.end()]
        depth = before.count("(") - before.count(")") + 9 * len(re.findall(r"\w<[^>(]*$", before))
        breaks.append((depth - (match.end() > _COLUMNS // 2), -match.end()))
    if not breaks:
        yield line
        return
    at = -min(breaks)[1]
    yield line[:at].rstrip()
    yield from _wrapped(" " * (indent + hanging) + line[at:], 0)

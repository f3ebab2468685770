"""A whole file of kernels: its helpers and tables, and a function for each."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files

from aiesim.cost import chosen_loop, kernel_cost
from aiesim.cpp.printing import text
from aiesim.cpp.printing.headings import heading, routine
from aiesim.cpp.printing.loops import loop_lines, streams
from aiesim.cpp.printing.products import product_lines
from aiesim.cpp.printing.values import Function, Identifiers, Routine
from aiesim.device.model import Device
from aiesim.ops.table import INTRINSICS
from aiesim.program.kernels import Kernel
from aiesim.vector.approximation import approximated, origins
from aiesim.vector.loop import VectorLoop, vector_loop, without_instruction
from aiesim.vector.matrix import MatrixLoop
from aiesim.vector.patterns import CASCADE_BITS

_HEAD = """\
// The kernels of a design, written by aiesim for the cores of {device}.

#include <aie_api/aie.hpp>
#include <array>
#include <stdint.h>

#define INLINE __attribute__((always_inline)) inline

// Peano unrolls the loops over a block of registers, and overlaps the trips of an innermost loop.
#ifdef __AIECC__
#define PRAGMA(text) _Pragma(#text)
#define UNROLLED PRAGMA(clang loop unroll(full))
#define PIPELINED(trips) PRAGMA(clang loop min_iteration_count(trips))
#else
#define UNROLLED
#define PIPELINED(trips)
#endif"""


def print_kernels(
    device: Device,
    kernels: Mapping[str, Kernel],
    buffers: Mapping[str, Sequence[str]] | None = None,
) -> str:
    """Writes an `extern "C"` function for each kernel, by the C name that it is to have.

    A function takes a pointer for each parameter that is not on the cascade, and then the scalars.
    `buffers` may give a C name for each of those pointers. Parameters of one name then have one
    pointer, and those of different names must not overlap.
    """
    file = Identifiers()
    functions = "\n\n".join(
        _text(_function(device, name, kernel, (buffers or {}).get(name), file))
        for name, kernel in kernels.items()
    )
    routines = [
        _text(str(code).split("\n")).replace("@", name) for code, name in file.names.items()
    ]
    helpers = "\n\n".join([*_needed_helpers("".join([*routines, functions])), *routines])
    private = [f"namespace {{\n\n{helpers}\n\n}}  // namespace"] if helpers else []
    public = f'extern "C" {{\n\n{functions}\n\n}}  // extern "C"\n'
    return "\n\n".join([_HEAD.format(device=device.mlir_name), *private, public])


def _function(
    device: Device, name: str, kernel: Kernel, given: Sequence[str] | None, file: Identifiers
) -> list[str]:
    buffers, loops = _buffer_names(kernel, given), printed_loops(device, kernel)
    body, ending, inputs = _modes(kernel, loops[0][0]), [], buffers[: len(kernel.inputs)]
    for number, parameter in enumerate(kernel.parameters):
        (first, _), *others = loops
        is_streamed = not others and isinstance(first, VectorLoop) and streams(first, number)
        if parameter.cascade and not is_streamed:
            declaration, transfer = _staged(kernel, number, text.pointer(buffers[number]))
            body += [declaration, *transfer * (number < len(inputs))]
            ending += transfer * (number >= len(inputs))
    for loop, outputs in loops:
        own = inputs + [buffers[len(inputs) + number] for number in outputs]
        function = Function(own, _routines(device, kernel, loop), file, device.core.vector_bits)
        if isinstance(loop, MatrixLoop):
            lines = product_lines(loop, function)
        else:
            lines = loop_lines(loop, function)
        body += text.braced("", lines) if len(loops) > 1 else lines
    parameters = ", ".join(_declarations(kernel, buffers, are_apart=given is not None))
    return [
        *heading(kernel, buffers, kernel_cost(device, kernel).cycles),
        *text.braced(f"void {name}({parameters})", body + ending),
    ]


def _buffer_names(kernel: Kernel, given: Sequence[str] | None) -> list[str]:
    inputs, names, scope = len(kernel.inputs), iter(given or ()), Identifiers()
    found = []
    for number, parameter in enumerate(kernel.parameters):
        if parameter.cascade:
            found.append(scope.name(number, "cascade_in" if number < inputs else "cascade_out"))
        else:
            own = next(names, f"in{number}" if number < inputs else f"out{number - inputs}")
            found.append(scope.name(own, own))
    return found


def _declarations(kernel: Kernel, buffers: Sequence[str], are_apart: bool) -> list[str]:
    """Unless the buffers are known to be apart, an output may be an input that is like it."""
    written, found = [output.parameter for output in kernel.outputs], {}
    for name, parameter in zip(buffers, kernel.parameters, strict=True):
        if not parameter.cascade:
            may_overlap = not are_apart and parameter in written and parameter in kernel.inputs
            constant = "const " * (name not in buffers[len(kernel.inputs) :])
            pointer = "__restrict " * (not may_overlap) + text.pointer(name)
            found[name] = f"{constant}{text.element(parameter.dtype)} *{pointer}"
    return [*found.values(), *(f"int32 {text.scalar_name(at)}" for at in range(kernel.scalars))]


def _modes(kernel: Kernel, loop: VectorLoop | MatrixLoop) -> list[str]:
    """A core keeps its modes from call to call, so a kernel that may round sets its own."""
    if not kernel.instruction and {step.op for step in loop.steps} <= {"constant", "load", "store"}:
        return []
    rounding = "floor" if kernel.narrowing.rounding == "floor" else "conv_even"
    return [
        f"aie::set_rounding(aie::rounding_mode::{rounding});",
        "aie::set_saturation(aie::saturation_mode::none);",
    ]


def printed_loops(
    device: Device, kernel: Kernel
) -> list[tuple[VectorLoop | MatrixLoop, Sequence[int]]]:
    """Gives the priced loop, or those that stand in for it, each with its outputs' numbers."""
    loop, outputs = chosen_loop(device, kernel), range(len(kernel.outputs))
    if isinstance(loop, MatrixLoop):
        if max(loop.pieces) > 2 and not loop.instruction.accumulator.is_float:
            return [(vector_loop(without_instruction(loop.kernel), device.core), outputs)]
    elif not loop.is_nested:
        buffered = [replace(each, cascade=False) for each in loop.kernel.parameters]
        whole = replace(loop.kernel, inputs=tuple(buffered[: len(kernel.inputs)]))
        alone = (
            replace(whole, outputs=(replace(output, parameter=parameter),))
            for output, parameter in zip(whole.outputs, buffered[len(kernel.inputs) :], strict=True)
        )
        return [(vector_loop(one, device.core), [at]) for at, one in enumerate(alone)]
    return [(loop, outputs)]


def _routines(
    device: Device, kernel: Kernel, loop: VectorLoop | MatrixLoop
) -> list[Routine | None]:
    """Gives, for each of a loop's steps, the step of the kernel that it is a part of."""
    written, came_from = kernel, origins(kernel, device.core)
    if loop.kernel.steps != approximated(kernel, device.core).steps:
        written, came_from = loop.kernel, range(len(loop.kernel.types))
    return [routine(written, came_from[value]) if value >= 0 else None for value in loop.origins]


def _staged(kernel: Kernel, number: int, name: str) -> tuple[str, list[str]]:
    """Declares an array for a parameter on the cascade, and writes the loop that moves it."""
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
    """Gives each helper's text with the names that call for it, and after those that it uses."""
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


def _text(lines: Sequence[str]) -> str:
    return "\n".join(piece for line in lines for piece in _wrapped(line))


def _wrapped(line: str, hanging: int = 4) -> Iterator[str]:
    """Breaks a long line where it is least deep in brackets."""
    if len(line) <= text.COLUMNS or line.lstrip().startswith("//"):
        yield line
        return
    indent, breaks = len(line) - len(line.lstrip()), []
    for match in re.finditer(r"(, | = |\{ | \? | && | \+ )", line[: text.COLUMNS]):
        before = line[: match.end()]
        depth = before.count("(") - before.count(")") + 9 * len(re.findall(r"\w<[^>(]*$", before))
        depth += 2 * (match[0] == " + ")
        breaks.append((depth - (match.end() > text.COLUMNS // 2), -match.end()))
    if not breaks:
        yield line
        return
    at = -min(breaks)[1]
    yield line[:at].rstrip()
    yield from _wrapped(" " * (indent + hanging) + line[at:], 0)

"""The comments that say what a kernel and its routines compute."""

from __future__ import annotations

from collections.abc import Sequence
from textwrap import wrap

import numpy as np

from aiesim.cpp.printing import text
from aiesim.cpp.printing.values import Routine
from aiesim.ops import OPS
from aiesim.program.kernels import Kernel, Parameter, Step

_LONGEST_FORMULA = 300  # characters; a value that is used twice is written twice
_BINDING = {"*": 3, "/": 3, "+": 2, "-": 2, ">>": 1}  # a comparison has 0
_ATOM = 4
_REDUCTIONS = {"add": "sum", "maximum": "max", "minimum": "min"}


def heading(kernel: Kernel, buffers: Sequence[str], cycles: int) -> list[str]:
    """Writes a comment with a kernel's assignments, its sizes and its price."""
    formulas, lines = [(name, _ATOM) for name in buffers[: len(kernel.inputs)]], []
    for step in kernel.steps:
        found = _formula(step, [formulas[arg] for arg in step.args])
        formulas.append(found if len(found[0]) <= _LONGEST_FORMULA else ("...", _ATOM))
    for output, name in zip(kernel.outputs, buffers[len(kernel.inputs) :], strict=True):
        value, sign = formulas[output.value][0], "="
        if kernel.instruction:
            value = " @ ".join(_operand(formulas[arg], _ATOM) for arg in kernel.steps[-1].args)
        elif output.combiner:
            value = f"{_REDUCTIONS[output.combiner]}({value})"
        if output.accumulates and output.combiner == "add":
            sign = "+="
        elif output.accumulates:
            value = f"{output.combiner}({name}, {value})"
        lines.append(f"{name} {sign} {value}")
    sizes = " x ".join(str(loop.size) for loop in kernel.loops) + " elements"
    if kernel.instruction:
        layouts = (
            name + _layout(kernel, parameter)
            for name, parameter in zip(buffers, kernel.parameters, strict=True)
        )
        lines.append(f"In memory: {', '.join(layouts)}.")
        sizes = " x ".join(str(kernel.extent(kernel.loops_of(role))) for role in ("M", "K", "N"))
        sizes += " (m x k x n)"
    lines.append(f"A call covers {sizes}, in a predicted {cycles:,} cycles.")
    return [
        f"// {piece}"
        for line in lines
        for piece in wrap(line, text.COLUMNS - 3, subsequent_indent="    ")
    ]


def routine(kernel: Kernel, value: int) -> Routine | None:
    """Names and describes a kernel's value, should it take enough steps to be a function."""
    if value < len(kernel.inputs):
        return None
    step = kernel.steps[value - len(kernel.inputs)]
    if step.op == "convert":
        edge = "saturates" if kernel.narrowing.saturate else "wraps"
        return Routine(value, f"to_{step.dtype}", f"Rounds a float and {edge} it. NaN gives 0.")
    if kernel.fast and step.op == "mul":
        return Routine(value, "scale", "An f32 times a bf16 in two products, right to 16 bits.")
    is_rough = kernel.fast and step.op in OPS and OPS[step.op].fast
    quality = "as fast math approximates it" if is_rough else "right to the last digits of an f32"
    return Routine(value, step.op, f"{step.op}, {quality}.")


def _formula(step: Step, args: Sequence[tuple[str, int]]) -> tuple[str, int]:
    """Writes a step in the syntax of a design, and tells how tightly that binds."""
    if step.op == "convert":
        return args[0]
    if step.op == "constant":
        with np.errstate(over="ignore"):
            return str(
                np.float32(step.constant) if step.dtype.is_float else int(step.constant)
            ), _ATOM
    if step.op == "scalar":
        return text.scalar_name(int(step.constant)), _ATOM
    if step.op == "index":
        return f"index({int(step.constant)})", _ATOM
    symbol = OPS[step.op].symbol if step.op in OPS else ""
    if not symbol:
        return f"{step.op}({', '.join(formula for formula, _ in args)})", _ATOM
    if len(args) == 1:
        return symbol + _operand(args[0], _ATOM), _ATOM
    binding = _BINDING.get(symbol, 0)
    return f"{_operand(args[0], binding)} {symbol} {_operand(args[1], binding + 1)}", binding


def _operand(formula: tuple[str, int], binding: int) -> str:
    return formula[0] if formula[1] >= binding else f"({formula[0]})"


def _layout(kernel: Kernel, parameter: Parameter) -> str:
    """Gives the loops that walk a buffer, from the largest stride to the least."""
    loops = (at for at in kernel.memory_order(parameter) if at in kernel.moving(parameter))
    digits = (f"{kernel.loops[at].size}{(kernel.loops[at].role or '').lower()}" for at in loops)
    return f"[{', '.join(digits)}]"

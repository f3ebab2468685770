"""Kernels by themselves: their views agree, and their expressions are well formed."""

from __future__ import annotations

from typing import get_args

from aiesim.dtypes import DType
from aiesim.program.kernels import Elementwise, Kernel, Matmul, Operation, Step, View, arity
from aiesim.verifier.scope import Scope, refusal

_ONLY_IN_F32 = {"div", "gelu", "silu", "sigmoid", "tanh"}


def check_kernels(scope: Scope) -> None:
    for kernel in scope.stage.kernels:
        if isinstance(kernel, Matmul):
            _check_views(kernel)
            _check_matmul(kernel)
        elif isinstance(kernel, Elementwise):
            _check_views(kernel)
            _check_elementwise(kernel)
        else:
            _require(kernel, kernel.cycles >= 0, "needs a cost of 0 cycles or more")


def _check_views(kernel: Matmul | Elementwise) -> None:
    digits = [digit for view in kernel.views for axis in view.axes for digit in axis]
    _require(
        kernel,
        all(size >= 1 and stride >= 0 for size, stride in digits),
        "needs layouts with positive sizes and no negative stride",
    )


def _check_matmul(kernel: Matmul) -> None:
    a, b, c = ([[digit.size for digit in axis] for axis in v.axes] for v in kernel.views)
    _require(
        kernel,
        len(a) == len(b) == len(c) == 3
        and a[0] == b[0] == c[0]
        and (a[1], a[2], b[2]) == (c[1], b[1], c[2]),
        f"multiplies A {a} by B {b} into C {c}; as (batch, m, k), (batch, k, n) and "
        "(batch, m, n) they must agree",
    )
    _check_distinct(kernel, "C", kernel.c)


def _check_distinct(kernel: Kernel, name: str, view: View) -> None:
    """Each element that a kernel writes needs a place of its own."""
    span = 1
    for stride, size in sorted((stride, size) for axis in view.axes for size, stride in axis):
        _require(
            kernel,
            size == 1 or stride >= span,
            f"has a layout of {name} that overlaps itself: it has a stride of {stride}, and needs "
            f"at least {span} there",
        )
        span += (size - 1) * stride


def _check_elementwise(kernel: Elementwise) -> None:
    shapes = [list(view.shape) for view in kernel.views]
    _require(kernel, bool(kernel.outputs), "has no output")
    _require(kernel, shapes.count(shapes[0]) == len(shapes), f"maps over unequal shapes {shapes}")
    for view in kernel.outputs:
        _check_distinct(kernel, "an output", view)

    types = [view.dtype for view in kernel.inputs]
    for step in kernel.steps:
        count = arity(step.op)
        _require(
            kernel,
            len(step.args) == count and all(0 <= arg < len(types) for arg in step.args),
            f"has a step '{step.op}' that needs {count} earlier values, and has {list(step.args)}",
        )
        _require(
            kernel,
            step.op == "convert" or all(types[arg] == step.dtype for arg in step.args),
            f"has a step '{step.op}' in {step.dtype} with an argument of another type; convert it",
        )
        _require(
            kernel,
            _exists(step),
            f"has a step '{step.op}' in {step.dtype}, which cores lack; convert to f32 first",
        )
        types.append(step.dtype)
    results = [types[result] if 0 <= result < len(types) else None for result in kernel.results]
    _require(
        kernel,
        results == [view.dtype for view in kernel.outputs],
        "must give each output one value of that output's type",
    )


def _exists(step: Step) -> bool:
    if step.op not in get_args(Operation):
        return step.op in ("constant", "convert")
    wide_integer = step.dtype in (DType.I32, DType.I64)
    return step.dtype is DType.F32 or (wide_integer and step.op not in _ONLY_IN_F32)


def _require(kernel: Kernel, condition: bool, fault: str) -> None:
    if not condition:
        raise refusal(kernel, f"kernel {kernel.name} {fault}")

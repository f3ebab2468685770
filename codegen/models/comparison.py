"""Compares a model's outputs with onnxruntime's."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from aiesim.arrays import Array
from aiesim.dtypes import DType
from codegen.design.model import Design
from codegen.frontends.onnx.host import run_whole
from codegen.frontends.onnx.model import Model, first_lines, operator
from codegen.frontends.onnx.tensors import is_float

# As a share of an output's root mean square. 5% is a cosine of 0.999, which is what rounding to 8
# significant bits is commonly held to: that of bf16, or of a quantised value that lands on the
# other side of a step.
_ALLOWED_BY_BITS = {24: 1e-4, 11: 1e-2, 8: 5e-2}
_QUANTISERS = ("QuantizeLinear", "DynamicQuantizeLinear", "QLinearMatMul", "QLinearConv")


@dataclass(frozen=True)
class OutputComparison:
    """`error` is the root mean square of the differences, over that of onnxruntime's output.

    For truth values and wide integers, such as indices, it is the share of elements that differ.
    """

    name: str
    error: float | None  # None if the shapes differ, or the places of NaN and infinity
    allowed: float
    max_abs_error: float

    @property
    def failure(self) -> str | None:
        if self.error is None:
            return f"output {self.name} has another shape than onnxruntime's, or other NaNs"
        if self.error <= self.allowed:
            return None
        return (
            f"output {self.name} differs from onnxruntime's by {self.error:.3%}, "
            f"where {self.allowed:.3%} is allowed"
        )


def compare_outputs(
    model: Model,
    designs: Iterable[Design],
    inputs: Mapping[str, Array],
    outputs: Mapping[str, Array],
) -> tuple[tuple[OutputComparison, ...], tuple[str, ...]]:
    """Gives the comparisons or, if onnxruntime cannot run the model, a warning."""
    kinds = {operator(node) for node in model.nodes}
    try:
        theirs = dict(zip(model.outputs, run_whole(model, inputs), strict=True))
    except MemoryError:
        raise
    except Exception as error:  # onnxruntime's errors share no base class
        return (), (f"the outputs are not compared, as onnxruntime fails: {first_lines(error)}",)
    bits = min(map(_significant_bits, designs)) if kinds.isdisjoint(_QUANTISERS) else 8
    return tuple(_compared(e, outputs[e], theirs[e], _ALLOWED_BY_BITS[bits]) for e in outputs), ()


def _significant_bits(design: Design) -> int:
    types = {entry.dtype for _, _, entry in design.spec.entries()}
    if DType.BF16 in types or design.schedule.math == "fast":
        return 8
    return 11 if DType.F16 in types else 24


def _compared(name: str, ours: Array, theirs: Array, allowed: float) -> OutputComparison:
    if ours.shape != theirs.shape:
        return OutputComparison(name, None, allowed, 0.0)
    got, wanted = ours.astype(np.float64).ravel(), theirs.astype(np.float64).ravel()
    finite = np.isfinite(wanted)
    if not (np.array_equal(got[~finite], wanted[~finite], True) and np.isfinite(got[finite]).all()):
        return OutputComparison(name, None, allowed, 0.0)
    differences = got[finite] - wanted[finite]
    largest = float(np.abs(differences).max(initial=0))
    if is_float(ours.dtype) or ours.dtype.name not in ("bool", "int32", "int64"):
        error = np.linalg.norm(differences) / (np.linalg.norm(wanted[finite]) or 1)
    else:
        error = np.count_nonzero(differences) / max(differences.size, 1)
    return OutputComparison(name, float(error), allowed, largest)

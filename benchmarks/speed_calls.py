"""The rows of the speed table that time calls in a warm process."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import aiesim
import codegen
from aiesim.program.model import Program
from benchmarks import kernels
from benchmarks.measuring import Row, best_seconds, numpy_matmul
from benchmarks.problems import DEMO, DEMO_SHAPE, gemm, random_inputs


def call_rows(rounds: int) -> Iterator[Row]:
    _, ours, numpy = kernels.measure(4 * rounds)
    yield Row("Kernels alone, demo design, one thread", ours, numpy, "NumPy", kernels.TARGET)
    yield from _with_values("demo design", DEMO, DEMO_SHAPE, 4, 4 * rounds)
    cube = (2048, 2048, 2048)
    for dtype in ("bf16", "i8"):
        yield from _with_values(f"2048 cubed, {dtype}", gemm(*cube, dtype), cube, 2.5, rounds)
    yield _softmax(rounds)
    yield from _without_values(rounds)


def _with_values(
    case: str, design: Any, shape: tuple[int, int, int], target: float, rounds: int
) -> Iterator[Row]:
    program = _generate(design)
    simulate = partial(aiesim.simulate, program, random_inputs(program))
    calls = [simulate, partial(simulate, threads=1), numpy_matmul(*shape)]
    shared, alone, numpy = best_seconds(calls, rounds)
    yield Row(f"Values and timing, {case}", shared, numpy, "NumPy", target)
    yield Row("  on one thread", alone, numpy, "NumPy")


def _softmax(rounds: int, side: int = 2048) -> Row:
    tensor = {"dims": ["m", "n"], "dtype": "f32"}
    workload = {
        "dims": {"m": side, "n": side},
        "inputs": {"X": tensor},
        "outputs": {"Y": {**tensor, "value": "softmax(X, n)"}},
    }
    program = _generate({"device": "npu2", "workload": workload})
    inputs = random_inputs(program)

    def by_numpy() -> object:
        weights = np.exp(inputs["X"] - inputs["X"].max(axis=1, keepdims=True))
        return weights / weights.sum(axis=1, keepdims=True)

    ours, numpy = best_seconds([partial(aiesim.simulate, program, inputs), by_numpy], rounds)
    return Row(f"Values and timing, softmax of {side}x{side}", ours, numpy, "NumPy", 5)


def _without_values(rounds: int) -> Iterator[Row]:
    design = codegen.load_design(gemm(4096, 4096, 4096))
    programs = [codegen.generate(design), *(_generate(gemm(m, 2048, 2048)) for m in (2048, 20480))]
    calls = [partial(aiesim.simulate, program, timing_only=True) for program in programs]
    large, once, tenfold, generate, numpy = best_seconds(
        [*calls, partial(codegen.generate, design), numpy_matmul(4096, 4096, 4096)], rounds
    )
    yield Row("Timing only, 4096 cubed", large, numpy, "NumPy", 0.2)
    yield Row("Timing only, ten times the calls", tenfold, once, "2048 cubed", 11)
    yield Row("codegen.generate, 4096 cubed", generate, numpy, "NumPy", 0.1)


def _generate(design: Any) -> Program:
    return codegen.generate(codegen.load_design(design))

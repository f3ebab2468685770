"""The designs that the benchmarks run."""

from __future__ import annotations

from typing import Any

from aiesim.arrays import Array, random_array
from aiesim.program.model import Program

DEMO = "matmul_bias"
DEMO_SHAPE = (1024, 1024, 512)


def gemm(m: int, n: int, k: int, dtype: str = "bf16") -> dict[str, Any]:
    """A product on npu1's 4x4 cores, in tiles of 64 cubed."""
    result = "i32" if dtype == "i8" else "f32"
    return {
        "device": "npu1",
        "workload": {
            "dims": {"m": m, "n": n, "k": k},
            "inputs": {
                "A": {"dims": ["m", "k"], "dtype": dtype},
                "B": {"dims": ["k", "n"], "dtype": dtype},
            },
            "outputs": {"C": {"dims": ["m", "n"], "dtype": result, "value": "A @ B"}},
        },
        "schedule": {"cores": {"rows": 4, "cols": 4}, "tile": {"m": 64, "n": 64, "k": 64}},
    }


def random_inputs(program: Program) -> dict[str, Array]:
    return {
        tensor.name: random_array(tensor.name, tensor.shape, tensor.view.dtype)
        for tensor in program.tensors
        if tensor.kind == "input"
    }

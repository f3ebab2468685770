"""The designs that the benchmarks run."""

from __future__ import annotations

from typing import Any

from aiesim.arrays import Array, random_array
from aiesim.program.model import Program

DEMO = "matmul_bias"
DEMO_SHAPE = (1024, 1024, 512)

Design = dict[str, Any]


def product(
    device: str,
    m: int,
    n: int,
    k: int,
    types: str = "bf16 f32",
    *,
    value: str = "A @ B",
    b_dims: str = "kn",
    batch: int = 1,
    **schedule: object,
) -> Design:
    """C[m, n] from A[m, k], B and, if `value` names it, a bias along n."""
    operands, result = types.split()
    outer = ["b"] * (batch > 1)
    inputs = {
        "A": {"dims": [*outer, "m", "k"], "dtype": operands},
        "B": {"dims": [*outer, *b_dims], "dtype": operands},
    }
    if "bias" in value:
        inputs["bias"] = {"dims": ["n"], "dtype": "f32" if "f" in operands else "i32"}
    return {
        "device": device,
        "workload": {
            "dims": {**dict.fromkeys(outer, batch), "m": m, "n": n, "k": k},
            "inputs": inputs,
            "outputs": {"C": {"dims": [*outer, "m", "n"], "dtype": result, "value": value}},
        },
        "schedule": schedule,
    }


def gemm(m: int, n: int, k: int, dtype: str = "bf16") -> Design:
    """A product on npu1's 4x4 cores, in tiles of 64 cubed."""
    types = f"{dtype} {'i32' if dtype == 'i8' else 'f32'}"
    cores, tile = {"rows": 4, "cols": 4}, {"m": 64, "n": 64, "k": 64}
    return product("npu1", m, n, k, types, cores=cores, tile=tile)


def random_inputs(program: Program) -> dict[str, Array]:
    return {
        tensor.name: random_array(tensor.name, tensor.shape, tensor.view.dtype)
        for tensor in program.tensors
        if tensor.kind == "input"
    }

"""The speed targets for programs of many equal layers.

python -m benchmarks.speed_layers
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import aiesim
import codegen
from benchmarks.measuring import Row, best_seconds

_FEW, _MANY, _MOST = 4, 40, 60


def layers(count: int) -> dict[str, Any]:
    """Makes a design of so many products of 256x512x512 in bf16, each with a ReLU."""

    def tensor(*dims: str) -> dict[str, Any]:
        return {"dims": [*dims], "dtype": "bf16"}

    sides = ["de"[at % 2] for at in range(count + 1)]
    weights = {f"W{at}": tensor(sides[at], sides[at + 1]) for at in range(count)}
    results = {
        f"H{at + 1}": tensor("m", sides[at + 1]) | {"value": f"relu(H{at} @ W{at})"}
        for at in range(count)
    }
    workload = {
        "dims": {"m": 256, "d": 512, "e": 512},
        "inputs": {"H0": tensor("m", "d"), **weights},
        "outputs": dict([results.popitem()]),
        "temporaries": results,
    }
    return {"device": "npu2", "workload": workload}


def _generate_and_time(count: int) -> None:
    aiesim.simulate(codegen.generate(codegen.load_design(layers(count))), timing_only=True)


def layer_rows(rounds: int) -> Iterator[Row]:
    calls = lambda: _generate_and_time(_MANY), lambda: _generate_and_time(_FEW)
    many, few = best_seconds(calls, rounds)
    yield Row(f"{_MANY} equal layers: generate and time", many, few, f"{_FEW} layers", 2)
    text = aiesim.print_program(codegen.generate(codegen.load_design(layers(_MOST))))
    calls = lambda: aiesim.parse_program(text), lambda: _generate_and_time(_MOST)
    reading, running = best_seconds(calls, rounds)
    yield Row(f"{_MOST} equal layers: read their MLIR", reading, running, "generate and time", 3)


if __name__ == "__main__":
    for row in layer_rows(rounds=3):
        print(f"{row.case}: {row.ours:.2f} s, {row.ours / row.baseline:.2f}x {row.baseline_name}")

"""Prints predicted times of a SwiGLU beside those measured on an npu2, for each way to switch.

python -m benchmarks.switches

The measurements are from programming_examples/reconfiguration/benchmark_results.csv in
andrej/mlir-aie at 8ab01102f, which does not name its machine. That program is five operators on
eight columns, in four configurations: two equal products, SiLU, a multiply and a third product.
"""

from __future__ import annotations

from typing import Any

import aiesim
import codegen

_EMBEDDING, _HIDDEN = 2048, 8192
# The fused time is the one that resets only what changed, which is the fastest that resets at all.
_MEASURED_US = {"fused": 2376, "xclbin": 5174}
_MACHINES = ("npu2", "ryzen-ai-350", "ryzen-ai-max-395", "krackan-iron", "strix-air")


def _tensor(dims: str, value: str | None = None) -> dict[str, Any]:
    return {"dims": dims.split(), "dtype": "bf16"} | ({"value": value} if value else {})


def _as_measured(switch: str) -> dict[str, Any]:
    """Each operator has dims and inputs of its own, since the generator would fuse them."""
    dims = {f"e{at}": _EMBEDDING for at in range(3)} | {f"h{at}": _HIDDEN for at in range(5)}
    inputs = {
        **{f"x{at}": _tensor(f"e{at}") for at in range(2)},
        **{f"W{at}": _tensor(f"h{at} e{at}") for at in range(2)},
        **{"s": _tensor("h2"), "a": _tensor("h3"), "b": _tensor("h3")},
        **{"z": _tensor("h4"), "W2": _tensor("e2 h4")},
    }
    outputs = {
        "gate": _tensor("h0", "x0 @ W0"),
        "up": _tensor("h1", "x1 @ W1"),
        "activated": _tensor("h2", "silu(s)"),
        "gated": _tensor("h3", "a * b"),
        "down": _tensor("e2", "z @ W2"),
    }
    cores, block = {"rows": 1, "cols": 8}, {"h2": _HIDDEN // 8, "h3": _HIDDEN // 8}
    schedule = {"switch": switch, "math": "fast", "cores": cores, "block": block}
    return {"workload": {"dims": dims, "inputs": inputs, "outputs": outputs}, "schedule": schedule}


def _as_written() -> dict[str, Any]:
    weights = {"W0": _tensor("h e"), "W1": _tensor("h e"), "W2": _tensor("o h")}
    workload = {
        "dims": {"e": _EMBEDDING, "h": _HIDDEN, "o": _EMBEDDING},
        "inputs": {"x": _tensor("e"), **weights},
        "temporaries": {"z": _tensor("h", "silu(x @ W0) * (x @ W1)")},
        "outputs": {"y": _tensor("o", "z @ W2")},
    }
    return {"workload": workload, "schedule": {"math": "fast"}}


def _predicted(design: dict[str, Any], device: str) -> tuple[float, int]:
    """Gives the time in microseconds, and the number of configurations."""
    program = codegen.generate(codegen.load_design(design | {"device": device}))
    loads = sum(not stage.continues for stage in program.stages)
    return aiesim.simulate(program, timing_only=True).report.time_us, loads


def main() -> None:
    measured = [f"{switch}, {time_us:,} us measured" for switch, time_us in _MEASURED_US.items()]
    print("| Device |", " | ".join(measured), "| The generator's own fusion |")
    print("|---" * (len(measured) + 2) + "|")
    for device in _MACHINES:
        cells = []
        for switch, measured_us in _MEASURED_US.items():
            time_us, loads = _predicted(_as_measured(switch), device)
            cells.append(f"{time_us:,.0f} us ({time_us / measured_us - 1:+.0%}), {loads} loads")
        time_us, loads = _predicted(_as_written(), device)
        print(f"| {device} |", " | ".join(cells), f"| {time_us:,.0f} us, {loads} loads |")


if __name__ == "__main__":
    main()

"""Refits and cross-validates the built-in machines: `python -m benchmarks.calibration [NAME]...`.

It rewrites each machine's device file and its folds, and prints the rows of docs/timing-model.md.
"""

import json
import sys
from typing import Any

from aiesim.device.loading import BUILTIN, load_device
from codegen.calibration.fitting import Fitter, Fold
from codegen.calibration.machine_file import builtin_text
from codegen.calibration.measurements import (
    DATA,
    GEMMS,
    KERNEL_CALLS,
    OPERATORS,
    AnyMeasurement,
    KernelCall,
    Operator,
    read_any,
    read_measurements,
)
from codegen.calibration.scores import mean_error_percent
from codegen.calibration.validation import compare, modelled

FOLDS = DATA / "folds.json"
SHAPE_FOLDS = 4

_STOCK = {"block_cycles": 20, "step_cycles": 1}  # The stock i8 kernel's loop runs at 89% of peak.
_PLAIN_LOOPS = {"unpipelined_share": 1, "lanes_share": 0.5}  # 16 lanes, and no pipelining
_NEUTRAL_DRAM = {
    "request_ns": 10,
    "page_switch_ns": 5,
    "page_open_ns": 5,
    "sibling_share": 0.5,
    "load_share": 0.25,
    # Fitted to either stock machine alone, this comes out within 3% of 3 KB. So each takes it from
    # the other, and its own rows, most of which have one of two strides, need not tell it.
    "page_bytes": 3072,
}

# Where each fit starts: what the machine's own sources state, and round numbers for the rest.
STARTS: dict[str, dict[str, Any]] = {
    "ryzen-7940hs": {
        "base": "npu1",
        "description": "Ryzen 9 7940HS (npu1) at 1.0 GHz, tuned kernels",
        "timing": {"dram": {"gb_per_s": 15}},
    },
    "ryzen-ai-350": {
        "base": "npu2",
        "description": "Ryzen AI 7 350 (npu2) at 1.8 GHz, tuned kernels",
        "timing": {"dram": {"gb_per_s": 50}},
    },
    "ryzen-8700g": {
        "base": "npu1",
        "description": "Ryzen 7 8700G (npu1) at 1.8 GHz, stock kernels",
        "clock_mhz": 1800,
        "timing": {"dram": {"gb_per_s": 27, **_NEUTRAL_DRAM}, "kernel": _STOCK},
    },
    "ryzen-ai-max-395": {
        "base": "npu2",
        "description": "Ryzen AI Max+ 395 (npu2), taken to be at 1.8 GHz, stock kernels",
        "timing": {"dram": {"gb_per_s": 56, **_NEUTRAL_DRAM}, "kernel": _STOCK},
    },
    "strix-air": {
        "base": "npu2",
        "description": "Strix (npu2), taken to be at 1.8 GHz, mlir-air's kernels",
        "timing": {"host": {"dispatch_us": 82}, "kernel": _PLAIN_LOOPS},
    },
    "krackan-iron": {
        "base": "npu2",
        "description": "Krackan (npu2), taken to be at 1.8 GHz, IRON's kernels and runtime",
        # IRON's smallest operators take 170 us with two channels, and 194 and 229 with 16 and 32.
        "timing": {"host": {"dispatch_us": 163, "channel_dispatch_us": 1.8}},
    },
}

# A plain chip's kernel constants are not fitted. To estimate their error on a kernel that was not
# traced, its traces are cross-validated from these: one cycle, or a count of partial products.
_NEUTRAL_KERNEL = {
    "issue": {"multiply_f32_cycles": 9, "smooth_cycles": 1},
    "latency": {"simple_cycles": 2, "scalar_function_cycles": 50},
    "table_unpipelined_share": 0.5,
    "float_load_cycles": 1,
}
CHIPS = {chip: {"base": chip, "timing": {"kernel": _NEUTRAL_KERNEL}} for chip in ("npu1", "npu2")}


def rows_of(name: str) -> list[AnyMeasurement]:
    """A machine's rows or, of a plain chip, its traces of elementwise kernels and reductions."""
    if name in CHIPS:
        calls = read_measurements(KERNEL_CALLS, KernelCall)
        return [c for c in calls if c.chip == name and not c.machine and c.kernel != "mv"]
    files = GEMMS, OPERATORS, KERNEL_CALLS
    return [row for path in files for row in read_any(path) if row.machine == name]


def refit(name: str) -> str:
    start = load_device({**(STARTS | CHIPS)[name], "name": name})
    rows = modelled(rows_of(name), start, {})
    fitter = Fitter(rows, start)
    folds = {"groups": fitter.folds()}
    if isinstance(rows[0], Operator):
        folds["shapes"] = fitter.folds(_operator_and_shape, SHAPE_FOLDS)
    if name in CHIPS:
        device = load_device(name)
    else:
        device = fitter.calibrated(folds["groups"])
        (BUILTIN / f"{name}.yaml").write_text(builtin_text(device))
    _store(name, folds)
    held_out = ([each for fold in way for each in fold.comparisons] for way in folds.values())
    errors = map(mean_error_percent, (compare(fitter.scored, device), *held_out))
    return f"| {name} | {len(fitter.scored)} | {' | '.join(f'{each:.1f}%' for each in errors)} |"


def _operator_and_shape(row: AnyMeasurement) -> tuple[object, object]:
    return row.group, getattr(row, "shape", None)


def _store(name: str, folds: dict[str, list[Fold]]) -> None:
    """The rows that each fold left out are numbered as in `rows_of`."""
    rows = rows_of(name)
    stored = json.loads(FOLDS.read_text()) if FOLDS.exists() else {}
    stored[name] = {
        way: [
            {"constants": fold.constants, "rows": [rows.index(c.row) for c in fold.comparisons]}
            for fold in folds[way]
        ]
        for way in folds
    }
    text = json.dumps(stored, sort_keys=True)
    FOLDS.write_text(text.replace(' {"constants', '\n{"constants') + "\n")


if __name__ == "__main__":
    for each in sys.argv[1:] or STARTS | CHIPS:
        print(refit(each), flush=True)

"""Refits and cross-validates the built-in machines: `python -m benchmarks.calibration [NAME]...`.

It rewrites each machine's device file and its folds, and prints the rows of docs/calibration.md.
"""

import json
import sys
from dataclasses import replace
from typing import Any

from aiesim.device.loading import BUILTIN, load_device
from codegen.calibration.fitting import Fitter, Fold, is_timed
from codegen.calibration.machine_file import builtin_text
from codegen.calibration.measurements import (
    DATA,
    GEMMS,
    KERNEL_CALLS,
    OPERATORS,
    AnyMeasurement,
    Operator,
    read_any,
)
from codegen.calibration.scores import mean_error_percent
from codegen.calibration.validation import modelled

FOLDS = DATA / "folds.json"
SHAPE_FOLDS = 4

_STOCK = {"block_cycles": 20, "step_cycles": 1}  # The stock i8 kernel's loop runs at 89% of peak.
_NEUTRAL_DRAM = {
    "request_ns": 10,
    "page_switch_ns": 5,
    "page_open_ns": 5,
    "sibling_share": 0.5,
    "load_share": 0.25,
    "turnaround_share": 1,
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
        "timing": {"host": {"dispatch_us": 82}},
    },
    "krackan-iron": {
        "base": "npu2",
        "description": "Krackan (npu2), taken to be at 1.8 GHz, IRON's kernels and runtime",
        "timing": {"host": {"dispatch_us": 170}},
    },
}


def rows_of(machine: str) -> list[AnyMeasurement]:
    files = GEMMS, OPERATORS, KERNEL_CALLS
    return [row for path in files for row in read_any(path) if row.machine == machine]


def refit(machine: str) -> str:
    start = load_device({**STARTS[machine], "name": machine})
    left_out: dict[Any, str] = {}
    rows = modelled(rows_of(machine), start, left_out)
    fitter = Fitter(rows, start)
    folds = {"groups": fitter.folds()}
    if any(isinstance(row, Operator) for row in rows):
        folds["shapes"] = fitter.folds(_operator_and_shape, SHAPE_FOLDS)
    fitted = fitter.calibrated(folds["groups"])
    (BUILTIN / f"{machine}.yaml").write_text(builtin_text(replace(fitted, name=machine)))
    stored = json.loads(FOLDS.read_text()) if FOLDS.exists() else {}
    timed = [row for row in rows_of(machine) if is_timed(row)]
    stored[machine] = {way: [_stored(fold, timed) for fold in folds[way]] for way in folds}
    FOLDS.write_text(
        json.dumps(stored, sort_keys=True).replace('{"constants', '\n{"constants') + "\n"
    )
    assert fitted.calibration is not None
    errors = [
        mean_error_percent([c for fold in way for c in fold.comparisons]) for way in folds.values()
    ]
    cells = (f"{error:.1f}%" for error in (fitted.calibration.mean_error_percent, *errors))
    note = f" ({len(left_out)} rows are not modelled)" if left_out else ""
    return f"| {machine} | {fitted.calibration.measurements}{note} | {' | '.join(cells)} |"


def _operator_and_shape(row: AnyMeasurement) -> tuple[object, object]:
    return row.group, getattr(row, "shape", None)


def _stored(fold: Fold, timed: list[AnyMeasurement]) -> dict[str, object]:
    """The rows that were left out are numbered among their machine's timed rows."""
    return {"constants": fold.constants, "rows": [timed.index(c.row) for c in fold.comparisons]}


if __name__ == "__main__":
    for name in sys.argv[1:] or STARTS:
        print(refit(name), flush=True)

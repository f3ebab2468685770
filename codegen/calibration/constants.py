"""The constants that calibration may fit, and how to read and set them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from math import exp, log
from typing import Any, NamedTuple

from aiesim.device.loading import chip_of, load_device
from aiesim.device.model import Device
from codegen.calibration.measurements import Gemm, Measurement, Operator, TimedDesign

SPARE_MEASUREMENTS = 2  # beyond one for each constant


class Constant(NamedTuple):
    key: str  # in a device file
    spread: float  # how far a machine is expected to lie from the start, in natural logarithms
    least: float
    most: float
    offset: float = 0  # added before the logarithm is taken, for a constant that may be 0

    def coordinate(self, value: float) -> float:
        return log(min(max(value, self.least), self.most) + self.offset)

    def value(self, coordinate: float) -> float:
        return min(max(exp(coordinate) - self.offset, self.least), self.most)


CLOCK = Constant("clock_mhz", 0.5, 100, 10_000)
_BANDWIDTH = Constant("timing.dram.gb_per_s", 0.2, 0.1, 100_000)
_BLOCK = Constant("timing.kernel.block_cycles", 1, 0.1, 10_000)
_DISPATCH = Constant("timing.host.dispatch_us", 0.2, 0.1, 1_000_000)

# What each kind of row can tell, in the order in which it is taken up as the rows grow in number.
_OF_MATMULS = (
    CLOCK,
    _BANDWIDTH,
    _BLOCK,
    _DISPATCH,
    Constant("timing.dram.request_ns", 1.3, 0.01, 10_000),
    Constant("timing.dram.page_switch_ns", 1.3, 0.01, 10_000),
    Constant("timing.dram.page_open_ns", 1.3, 0.01, 10_000),
    Constant("timing.dram.sibling_share", 1.3, 0.001, 1),
    Constant("timing.dram.load_share", 1.3, 0.001, 1),
    Constant("timing.dram.partial_line_share", 1.3, 0, 1, offset=0.1),
)
_UNPIPELINED = Constant("timing.kernel.unpipelined_share", 2, 0, 1, offset=0.1)
_LANES = Constant("timing.kernel.lanes_share", 1, 0.01, 1)
_SMOOTH = Constant("timing.kernel.issue.smooth_cycles", 1.3, 0.1, 1000)
_LATENCY = Constant("timing.kernel.latency.simple_cycles", 0.5, 1, 100)
_ROOT = Constant("timing.kernel.latency.scalar_function_cycles", 1, 1, 10_000)
_OF_OPERATORS = (
    _DISPATCH,
    _BANDWIDTH,
    Constant("timing.dram.duplex_share", 0.5, 0, 1, offset=0.5),
    _UNPIPELINED,
    _LANES,
    _SMOOTH,
    _LATENCY,
    _ROOT,
)
_OF_MATMUL_TRACES = (_BLOCK,)
_OF_VECTOR_TRACES = (
    _UNPIPELINED,
    _SMOOTH,
    _LATENCY,
    _ROOT,
    Constant("timing.kernel.issue.multiply_f32_cycles", 1, 1, 1000),
    Constant("timing.kernel.float_load_cycles", 1.3, 0, 100, offset=0.5),
    Constant("timing.kernel.table_unpipelined_share", 2, 0, 1, offset=0.1),
)

CONSTANTS = tuple(
    dict.fromkeys((*_OF_MATMULS, *_OF_OPERATORS, *_OF_MATMUL_TRACES, *_OF_VECTOR_TRACES))
)


# Under tuned kernels most operators wait for DRAM, and no small step shows that slow ones would
# fit better. So a search also considers setting out from these.
OTHER_STARTS = (
    {_UNPIPELINED.key: 0.5},
    {_UNPIPELINED.key: 1.0},
    {_UNPIPELINED.key: 1.0, _LANES.key: 0.5},
)


def constants_to_fit(device: Device, rows: Sequence[Measurement]) -> tuple[Constant, ...]:
    """Chooses as many constants as each kind of row can bear, and the clock if it is unstated."""
    if device.calibration is not None:
        clock_unknown = any(each.key == CLOCK.key for each in device.calibration.fitted)
    else:
        chip = chip_of(device.mlir_name)
        clock_unknown = chip is not None and device == load_device(chip)
    chosen: list[Constant] = []
    for constants, count in Counter(map(_told_by, rows)).items():
        candidates = [each for each in constants if clock_unknown or each != CLOCK]
        chosen += candidates[: max(0, count - SPARE_MEASUREMENTS)]
    return tuple(each for each in CONSTANTS if each in chosen)


def _told_by(row: Measurement) -> tuple[Constant, ...]:
    if isinstance(row, Gemm | TimedDesign):
        return _OF_MATMULS
    if isinstance(row, Operator):
        return _OF_OPERATORS
    return _OF_MATMUL_TRACES if row.is_matmul else _OF_VECTOR_TRACES


def before_calibration(device: Device) -> Device:
    """Restores the device that a calibration started from, so that a refit is repeatable."""
    fitted = device.calibration.fitted if device.calibration else ()
    keys = {constant.key for constant in CONSTANTS}
    return with_values(device, {each.key: each.start for each in fitted if each.key in keys})


def value_of(device: Device, key: str) -> float:
    value: Any = reduce(getattr, key.split("."), device)
    return float(value)


def with_values(device: Device, values: Mapping[str, float]) -> Device:
    for key, value in values.items():
        device = _with_value(device, key.split("."), value)
    return replace(device, calibration=None)


def _with_value(part: Any, keys: list[str], value: float) -> Any:
    first, *rest = keys
    return replace(
        part, **{first: _with_value(getattr(part, first), rest, value) if rest else value}
    )

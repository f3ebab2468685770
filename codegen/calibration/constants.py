"""The constants that calibration may fit, and how to read and set them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

from aiesim.device.loading import chip_of, load_device
from aiesim.device.model import Device

MOST_CONSTANTS = 10
SPARE_MEASUREMENTS = 2  # beyond one for each constant


class Constant(NamedTuple):
    key: str  # in a device file
    spread: float  # how far a machine is expected to lie from the start, in natural logarithms
    least: float
    most: float


CLOCK = Constant("clock_mhz", 0.5, 100, 10_000)

# In the order in which they are taken up as the measurements grow in number.
CONSTANTS = (
    CLOCK,
    Constant("timing.dram.gb_per_s", 0.2, 0.1, 100_000),
    Constant("timing.kernel.block_cycles", 1, 0.1, 10_000),
    Constant("timing.host.dispatch_us", 0.2, 0.1, 1_000_000),
    Constant("timing.dram.request_ns", 1.3, 0.01, 10_000),
    Constant("timing.dram.page_switch_ns", 1.3, 0.01, 10_000),
    Constant("timing.dram.page_open_ns", 1.3, 0.01, 10_000),
    Constant("timing.dram.sibling_share", 1.3, 0.001, 1),
    Constant("timing.dram.load_share", 1.3, 0.001, 1),
    Constant("timing.dram.turnaround_share", 0.2, 0.001, 1),
)


def constants_to_fit(device: Device, measurements: int) -> tuple[Constant, ...]:
    """As many as the measurements can bear. The clock is one if nobody has stated it."""
    if device.calibration is not None:
        clock_unknown = any(each.key == CLOCK.key for each in device.calibration.fitted)
    else:
        chip = chip_of(device.mlir_name)
        clock_unknown = chip is not None and device == load_device(chip)
    candidates = [each for each in CONSTANTS if clock_unknown or each != CLOCK]
    return tuple(candidates[: max(0, min(MOST_CONSTANTS, measurements - SPARE_MEASUREMENTS))])


def before_calibration(device: Device) -> Device:
    """The device that a calibration started from, so that repeating one gives the same result."""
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

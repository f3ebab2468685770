"""A calibrated device as a short file: its chip, and what differs from it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import yaml

from aiesim.device.claims import checksum
from aiesim.device.loading import VERSION, chip_of, device_to_dict
from aiesim.device.model import Device

_HEADING = """\
# Written by `aiesim calibrate`. `calibration.fitted` lists the constants that were fitted, each
# with the value that it started from. Changing any number drops the claim of accuracy.
"""


def machine_text(device: Device) -> str:
    return _text(device_to_dict(device, base=chip_of(device.mlir_name)))


def builtin_text(device: Device) -> str:
    """Writes a built-in machine, which follows its chip in all that was not fitted."""
    changes = device_to_dict(replace(device, calibration=None), base=chip_of(device.mlir_name))
    claim = device_to_dict(device)["calibration"] | {"checksum": checksum(changes)}
    return _text(changes | {"calibration": claim})


def _text(description: dict[str, Any]) -> str:
    data = {"version": VERSION, **description}
    return _HEADING + yaml.safe_dump(data, sort_keys=False, default_flow_style=None, width=100)

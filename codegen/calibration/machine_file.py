"""A calibrated device as a short file: its chip, and what differs from it."""

from __future__ import annotations

import yaml

from aiesim.device.loading import VERSION, chip_of, device_to_dict
from aiesim.device.model import Device

_HEADING = """\
# Written by `aiesim calibrate`. `calibration.fitted` lists the constants that were fitted, each
# with the value that it started from. Changing any number drops the claim of accuracy.
"""


def machine_text(device: Device) -> str:
    data = {"version": VERSION, **device_to_dict(device, base=chip_of(device.mlir_name))}
    return _HEADING + yaml.safe_dump(data, sort_keys=False, default_flow_style=None, width=100)

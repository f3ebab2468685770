"""What every front end returns, and what it needs to know of the device."""

from __future__ import annotations

from dataclasses import dataclass, field

from aiesim.arrays import Array
from aiesim.device.model import Device
from codegen.workload.builder import Builder


@dataclass(frozen=True)
class Translation:
    builder: Builder
    places: dict[str, str]  # for each tensor, where in the file it comes from
    constants: dict[str, Array] = field(default_factory=dict)  # inputs that the file itself holds
    unread: tuple[str, ...] = ()  # arguments whose elements no result depends on
    warnings: tuple[str, ...] = ()


def follows_subscripts(device: Device) -> bool:
    """Subscripts take mem tiles. Without them a front end must find another way."""
    return device.mem_rows > 0

"""`aiesim devices`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from aiesim_cli.console import show_table

if TYPE_CHECKING:
    from aiesim.device.model import Device


def devices(
    device: Annotated[
        str | None,
        typer.Argument(metavar="[DEVICE]", help="Print this device's whole description, as YAML."),
    ] = None,
) -> None:
    """List the built-in devices, or describe one."""
    import yaml

    from aiesim.device.loading import builtin_names, device_to_dict, load_device

    if device is None:
        header = "Device", "Cores", "MHz", "Mean error", "Description"
        show_table(header, [_row(load_device(name)) for name in builtin_names()])
    else:
        description = device_to_dict(load_device(device))
        print(yaml.safe_dump(description, sort_keys=False, default_flow_style=None), end="")


def _row(device: Device) -> tuple[str, ...]:
    calibration = device.calibration
    return (
        device.name,
        f"{device.core_rows}x{device.columns}",
        f"{device.clock_mhz:g}",
        f"{calibration.mean_error_percent:.1f}%" if calibration else "uncalibrated",
        device.description,
    )

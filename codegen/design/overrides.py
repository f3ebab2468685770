"""Changes to a design by dotted key, as `--set schedule.tile.m=32` and sweeps give them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from aiesim.device.loading import builtin_names
from aiesim.documents.model import Document, KeyPath
from aiesim.errors import RefusedError
from codegen.schedule import Schedule

_PLACE = "override"
_MAX_KEYS = 16


def apply_overrides(document: Document, overrides: Mapping[str, object]) -> Document:
    """Each value replaces all that was under its key. Shorter keys go first."""
    if not isinstance(document.data, Mapping):
        return document  # refused by whoever reads it
    for dotted in sorted(overrides, key=lambda dotted: dotted.count(".")):
        keys = _keys(dotted, document.data)
        value = overrides[dotted]
        data = document.data
        if keys in (("device",), ("device", "base")):
            value = _from_working_folder(value)
        if len(keys) > 1 and keys[0] == "device" and isinstance(data.get("device"), str | Path):
            data = {**data, "device": {"base": data["device"]}}
        places = {key: place for key, place in document.places.items() if key[: len(keys)] != keys}
        new = [keys[:length] for length in range(1, len(keys)) if not _has(data, keys[:length])]
        places |= dict.fromkeys([*new, keys], _PLACE)
        document = replace(document, data=_with(data, keys, value, dotted), places=places)
    return document


def _keys(dotted: str, design: Mapping[str, Any]) -> tuple[str, ...]:
    of_dim = dotted.startswith("workload.dims.")  # a dim's name may hold a dot
    keys = tuple(key.strip() for key in dotted.split(".", 2 if of_dim else -1))
    if not all(keys) or len(keys) > _MAX_KEYS:
        raise RefusedError(f"{_PLACE}: {dotted!r} is not a key such as schedule.tile.m")
    sections = {
        "schedule": keys[0] in {entry.name for entry in fields(Schedule)},
        "workload": _has(design, ("workload", keys[0])),
        "workload.dims": _has(design, ("workload", "dims", dotted)),
    }
    for section, has_key in sections.items():
        if has_key and keys[0] not in ("device", "workload", "schedule", "version"):
            raise RefusedError(f"{_PLACE}: {dotted}: unknown key; did you mean {section}.{dotted}?")
    return keys


def _from_working_folder(device: object) -> object:
    """A device file in a design is relative to the design, but one in an override is not."""
    if isinstance(device, Mapping) and "base" in device:
        return {**device, "base": _from_working_folder(device["base"])}
    if not isinstance(device, str | Path) or device in builtin_names():
        return device
    is_file = os.path.isfile(device)  # noqa: PTH113 - Path's raises on a name that is too long
    return str(Path(device).absolute()) if is_file or Path(device).suffix else device


def _has(data: Any, keys: KeyPath) -> bool:
    return not keys or (
        isinstance(data, Mapping) and keys[0] in data and _has(data[keys[0]], keys[1:])
    )


def _with(data: Any, keys: tuple[str, ...], value: object, dotted: str) -> Any:
    if not keys:
        return value
    key, rest = keys[0], keys[1:]
    if isinstance(data, list | tuple):
        items = {str(index): item for index, item in enumerate(data)}
        if key not in items:
            raise RefusedError(f"{_PLACE}: {dotted}: {key} is not an index below {len(data)}")
        return list(_with(items, keys, value, dotted).values())
    if not isinstance(data, Mapping | None):
        raise RefusedError(f"{_PLACE}: {dotted}: {data!r} is a plain value, with no key {key}")
    data = data or {}
    return {**data, key: _with(data.get(key), rest, value, dotted)}

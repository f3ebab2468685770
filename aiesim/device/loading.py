"""Device files: built-in names, inheritance through `base`, and the way back to plain data."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

from aiesim.device.checks import MAX_COLUMNS, check_device
from aiesim.device.model import Device
from aiesim.documents.model import Document, suggestion
from aiesim.documents.reading import read_document
from aiesim.documents.validation import validate
from aiesim.errors import RefusedError

VERSION = 1
BUILTIN = Path(__file__).parent / "builtin"

_MAX_BASES = 16


@cache
def builtin_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in BUILTIN.glob("*.yaml")))


def load_device(
    source: str | Path | Mapping[str, Any] | Document, relative_to: Path | None = None
) -> Device:
    """Load a built-in name, a device file, or a description such as `{base: npu1, columns: 2}`.

    Relative paths start from the folder `relative_to`. A Document holds any of the three, and
    lends its file and lines to errors.
    """
    if not isinstance(source, Document):
        source = Document(source, "device" if isinstance(source, Mapping) else "")
    name = _builtin_name(source.data)
    return _builtin_device(name) if name else _build(_resolve(source, relative_to or Path(), 0))


def device_to_dict(device: Device, base: str | None = None) -> dict[str, Any]:
    """A description in JSON's types, which `load_device` turns into an equal Device.

    It is complete or, given a built-in `base`, holds only what differs from that.
    """
    data: dict[str, Any] = {"version": VERSION, **json.loads(json.dumps(asdict(device)))}
    if device.shim_dma_columns == tuple(range(device.columns)):
        data["shim_dma_columns"] = None  # so that it follows a change of `columns`
    if base is None:
        return data
    return {"base": base, **_changes(device_to_dict(load_device(base)), data)}


def fingerprint(device: Device) -> str:
    """A digest of everything that can change a prediction."""
    data = asdict(replace(device, name="", description="", calibration=None))
    return "sha256-" + hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def _changes(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return {key: _changes(old[key], new[key]) for key in new if old[key] != new[key]}


def _builtin_name(reference: object) -> str | None:
    name = reference.strip().lower() if isinstance(reference, str) else None
    return name if name in builtin_names() else None


@cache
def _builtin_document(name: str) -> Document:
    return _resolve(read_document(BUILTIN / f"{name}.yaml"), BUILTIN, 0)


@cache
def _builtin_device(name: str) -> Device:
    return _build(_builtin_document(name))


def _resolve(document: Document, folder: Path, depth: int) -> Document:
    """The description that a document gives or names, laid over those of its bases."""
    if depth > _MAX_BASES:
        raise document.error((), f"has over {_MAX_BASES} bases; does a file name itself as one?")
    if isinstance(document.data, str | Path):
        name = _builtin_name(document.data)
        return _builtin_document(name) if name else _resolve_file(document, folder, depth)
    if not isinstance(document.data, Mapping):
        raise document.error((), "must be a device's name, its file, or its keys and values")
    document.check_version("version", VERSION)
    keys = {key: value for key, value in document.data.items() if key not in ("version", "base")}
    own = replace(document, data=keys)
    if "base" not in document.data:
        return own
    return _resolve(document.part("base"), folder, depth + 1).merged(own)


def _resolve_file(reference: Document, folder: Path, depth: int) -> Document:
    path = folder / reference.data
    try:
        document = read_document(path)
    except RefusedError:
        if path.suffix.lower() in (".yaml", ".yml", ".json") or os.path.isfile(path):  # noqa: PTH113
            raise
        hint = suggestion(reference.data, builtin_names())
        raise reference.error(
            (), f"{str(reference.data)!r} is neither a built-in device nor a file; {hint}"
        ) from None
    if not isinstance(document.data, Mapping):
        raise document.error((), "must hold a device's keys and values, such as `base: npu1`")
    named = replace(document, data={"name": path.stem, **document.data})
    return _resolve(named, path.parent, depth)


def _build(document: Document) -> Device:
    data = {"description": "", **document.data}
    everywhere = data.get("shim_dma_columns") is None
    if everywhere:
        data["shim_dma_columns"] = []
    device = validate(replace(document, data=data), Device)
    if everywhere:
        device = replace(device, shim_dma_columns=tuple(range(min(device.columns, MAX_COLUMNS))))
    if not device.mem_rows:
        device = replace(device, mem_tile=None)
    check_device(device, document)
    if device.calibration and device.calibration.fingerprint != fingerprint(device):
        return replace(device, calibration=None)
    return device

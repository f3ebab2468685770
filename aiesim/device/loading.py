"""Device files: built-in names, inheritance through `base`, and the way back to plain data."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache, reduce
from pathlib import Path
from typing import Any, NamedTuple

from aiesim.device.checks import MAX_COLUMNS, check_device
from aiesim.device.claims import checksum, digest, first_release_fingerprint
from aiesim.device.migration import (
    first_release,
    first_release_claim,
    with_added_keys,
    without_retired_keys,
)
from aiesim.device.model import Device
from aiesim.documents.model import Document, suggestion
from aiesim.documents.reading import read_document
from aiesim.documents.validation import validate
from aiesim.errors import RefusedError

VERSION = 1
BUILTIN = Path(__file__).parent / "builtin"

_MAX_BASES = 16
_FITTED_KEYS = ("clock_mhz", "timing")


@cache
def builtin_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in BUILTIN.glob("*.yaml")))


DeviceSource = Device | str | Path | Mapping[str, Any]


def load_device(source: DeviceSource | Document, relative_to: Path | None = None) -> Device:
    """Load a built-in name, a device file, or a description such as `{base: npu1, columns: 2}`.

    Relative paths start from the folder `relative_to`. A Document holds any of the three, and
    lends its file and lines to errors. A Device is returned as it is.
    """
    if isinstance(source, Device):
        return source
    if not isinstance(source, Document):
        source = Document(source, "device" if isinstance(source, Mapping) else "")
    builtin, layers = _resolve(source, relative_to or Path(), 0)
    return _build(_merged(builtin, layers)) if layers else _builtin_device(builtin)


def chip_of(mlir_name: object) -> str | None:
    """Gives the built-in chip that `aie.device` calls by this name, and not one of its machines."""
    return _builtin_name(str(mlir_name).removeprefix("xc"))


def machines_of(chip: str) -> tuple[Device, ...]:
    """Gives the built-in machines that were calibrated from the built-in chip of this name."""
    if chip_of(chip) != chip:
        return ()
    # Every run on a plain chip asks, so only the devices of this chip are built.
    names = (name for name in builtin_names() if _builtin_document(name).data["mlir_name"] == chip)
    return tuple(each for each in map(_builtin_device, names) if each.calibration)


def device_to_dict(device: Device, base: str | None = None) -> dict[str, Any]:
    """Gives a description in JSON's types, which `load_device` turns into an equal Device.

    It is complete or, given a built-in `base`, holds only what differs from that. With a
    calibration of its own it states all the timing, so that the fit outlives changes to the base.
    """
    data: dict[str, Any] = {"version": VERSION, **json.loads(json.dumps(asdict(device)))}
    if device.shim_dma_columns == tuple(range(device.columns)):
        data["shim_dma_columns"] = None  # so that it follows a change of `columns`
    if base is not None:
        data = {"base": base, **_changes(device_to_dict(load_device(base)), data)}
        if device.calibration == load_device(base).calibration:
            data.pop("calibration", None)
        elif device.calibration:
            whole = device_to_dict(device)
            data |= {key: whole[key] for key in (*_FITTED_KEYS, "calibration")}
    if data.get("calibration"):
        data["calibration"] = {**data["calibration"], "checksum": checksum(data)}
    return data


def fingerprint(device: Device) -> str:
    """Gives a digest of everything that can change a prediction."""
    return digest(asdict(replace(device, name="", description="", calibration=None)))


def _changes(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return {key: _changes(old.get(key), new[key]) for key in new if old.get(key) != new[key]}


def _builtin_name(reference: object) -> str | None:
    name = reference.strip().lower() if isinstance(reference, str) else None
    return name if name in builtin_names() else None


@cache
def _builtin_document(name: str) -> Document:
    builtin, layers = _resolve(read_document(BUILTIN / f"{name}.yaml"), BUILTIN, 0)
    document = _over(_builtin_document(builtin) if builtin else None, layers)
    return _with_claim(document, document.data.get("calibration"))


@cache
def _builtin_device(name: str) -> Device:
    return _build(_builtin_document(name))


class _Lineage(NamedTuple):
    builtin: str  # on which the layers lie; empty if the first of them is a whole description
    layers: tuple[Document, ...]


def _resolve(document: Document, folder: Path, depth: int) -> _Lineage:
    """Gives the description that a document gives or names, after those of its bases."""
    if depth > _MAX_BASES:
        raise document.error((), f"has over {_MAX_BASES} bases; does a file name itself as one?")
    if isinstance(document.data, str | Path):
        name = _builtin_name(document.data)
        return _Lineage(name, ()) if name else _resolve_file(document, folder, depth)
    if not isinstance(document.data, Mapping):
        raise document.error((), "must be a device's name, its file, or its keys and values")
    document.check_version("version", VERSION)
    keys = {key: value for key, value in document.data.items() if key not in ("version", "base")}
    own = replace(document, data=keys)
    if "base" not in document.data:
        return _Lineage("", (own,))
    builtin, layers = _resolve(document.part("base"), folder, depth + 1)
    return _Lineage(builtin, (*layers, own))


def _resolve_file(reference: Document, folder: Path, depth: int) -> _Lineage:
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


def _over(base: Document | None, layers: Sequence[Document]) -> Document:
    return (
        reduce(Document.merged, layers) if base is None else reduce(Document.merged, layers, base)
    )


def _merged(builtin: str, layers: Sequence[Document]) -> Document:
    """Merges layers into today's keys, and drops a calibration if a number changed after it."""
    claimed = max((i + 1 for i, each in enumerate(layers) if "calibration" in each.data), default=0)
    measured = _as_measured(builtin, layers[:claimed])
    document = _over(measured, layers[claimed:])
    if measured is not None and checksum(document.data) != checksum(measured.data):
        document = _with_claim(document, None)
    chip = chip_of(document.data.get("mlir_name")) or "npu1"
    released = first_release().get(chip, first_release()["npu1"])
    if not builtin:
        filled = with_added_keys(document.data, _builtin_document(chip).data, released)
        document = replace(document, data=filled)
    return without_retired_keys(document, released)


def _as_measured(builtin: str, layers: Sequence[Document]) -> Document | None:
    """Merges the layers up to one that states a calibration, which stays only if it holds."""
    base = _builtin_document(builtin) if builtin else None
    if not layers:
        return base
    document, stated = _over(base, layers), _over(None, layers).data
    if not isinstance(claim := stated["calibration"], Mapping):
        return document
    if "checksum" in claim:
        holds = claim["checksum"] == checksum({**stated, "base": builtin} if builtin else stated)
        return _with_claim(document, claim if holds else None)
    if builtin and builtin not in first_release():
        return _with_claim(document, None)
    # The first release wrote no checksum, and left out the constants that it had not fitted.
    then = _over(Document(first_release()[builtin], builtin) if builtin else None, layers).data
    if then["calibration"].get("fingerprint") != first_release_fingerprint(then):
        return _with_claim(document, None)
    if base is not None:
        constants = {key: first_release()[builtin][key] for key in _FITTED_KEYS}
        document = _over(base, [Document(constants, builtin), *layers])
    return _with_claim(document, first_release_claim(then["calibration"]))


def _with_claim(document: Document, claim: Mapping[str, Any] | None) -> Document:
    kept = claim and {key: value for key, value in claim.items() if key != "checksum"}
    return replace(document, data={**document.data, "calibration": kept})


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
    return device

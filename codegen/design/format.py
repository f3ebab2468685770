"""The keys of a design file, and the checks that need no device or size."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from typing import Any

from pydantic import ConfigDict

from aiesim.documents.model import Document, KeyPath, suggestion
from aiesim.documents.validation import validate
from codegen.schedule import Schedule
from codegen.workload.sizes import MAX_SIZE
from codegen.workload.spec import WorkloadSpec

VERSION = 1
DEFAULT_DEVICE = "npu1"  # for linalg and ONNX files, which name none

_OPTIONAL_SECTIONS = {"schedule", "temporaries", *(entry.name for entry in fields(Schedule))}


@dataclass(frozen=True, kw_only=True)
class WrittenDesign:
    """A design for aiesim: a workload, a device to run it on, and how."""

    # A dim may be called 1. The title is that of the published schema.
    __pydantic_config__ = ConfigDict(coerce_numbers_to_str=True, title="DesignFile")

    version: int = VERSION
    device: Any
    workload: WorkloadSpec
    schedule: Schedule = field(default_factory=Schedule)


def read_design_file(document: Document) -> WrittenDesign:
    if not isinstance(document.data, Mapping):
        problem = "is empty" if document.data is None else "is not a design"
        raise document.error((), f"{problem}; a design has the keys device, workload and schedule")
    document.check_version("version", VERSION)
    design = validate(replace(document, data=_without_empty_sections(document.data)), WrittenDesign)
    for keys, number in _leaves(asdict(design.schedule), ("schedule",)):
        if type(number) is int and not 1 <= number <= MAX_SIZE:
            raise document.error(keys, f"must be from 1 to {MAX_SIZE:,}, not {number}")
    _check_names(document, design)
    return design


def to_plain(value: Any) -> Any:
    """Dataclasses as dicts and lists, without the keys that have their default."""
    if is_dataclass(value):
        given = ((entry, getattr(value, entry.name)) for entry in fields(value))
        return {
            entry.name: to_plain(item)
            for entry, item in given
            if item != entry.default and not (item == {} and entry.default_factory is dict)
        }
    if isinstance(value, dict):
        return {key: to_plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [to_plain(item) for item in value]
    return str(value) if isinstance(value, str) else value


def _without_empty_sections(data: Mapping[str, Any], depth: int = 0) -> dict[str, Any]:
    """A section whose lines are all commented out reads as null, and means its default."""
    nested = ("workload", "schedule") if depth == 0 else ()
    return {
        key: _without_empty_sections(item, 1)
        if key in nested and isinstance(item, Mapping)
        else item
        for key, item in data.items()
        if item is not None or key not in _OPTIONAL_SECTIONS
    }


def _leaves(data: object, keys: KeyPath) -> Iterator[tuple[KeyPath, object]]:
    if isinstance(data, Mapping):
        for key, item in data.items():
            yield from _leaves(item, (*keys, key))
    else:
        yield keys, data


def _check_names(document: Document, design: WrittenDesign) -> None:
    tensors = [name for _, name, _ in design.workload.entries()]
    for name in design.schedule.buffers:
        if name not in tensors:
            problem = f"there is no tensor {name}; {suggestion(name, tensors)}"
            raise document.error(("schedule", "buffers", name), problem)
    for index, name in enumerate(design.schedule.prepacked):
        if name not in design.workload.inputs:
            problem = f"there is no input {name}; {suggestion(name, design.workload.inputs)}"
            raise document.error(("schedule", "prepacked", index), problem)

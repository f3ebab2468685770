"""How a description that an earlier release wrote becomes one of today's.

- To add a key, give it a value in `builtin/`. A description without a `base` takes it from there.
- To retire a key, list it in `RETIRED`.
- After a change to the rules that turn constants into times, raise `timing.RULES`.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from aiesim.documents.model import Document

Data = Mapping[str, Any]

# Takes a retired key's value as a multiple of the first release's, and the description without
# the key. Returns the dotted keys and values that say the same today.
Successor = Callable[[float, Data], dict[str, Any]]


def scaling(*keys: str) -> Successor:
    """Gives the successor of a key whose work is now done by these, which change in proportion."""
    return lambda ratio, data: {key: ratio * value_at(data, key) for key in keys}


# By dotted key. A value that its user left as it was released needs no successor, and is dropped.
RETIRED: dict[str, Successor] = {
    f"timing.kernel.ops.{old}": scaling(*(f"timing.kernel.issue.{each}_cycles" for each in new))
    for old, new in {
        "simple": ["simple"],
        "integer_multiply": ["multiply_i32"],
        "float_multiply": ["multiply_f32"],
        "divide": ["scalar_function"],
        "smooth": ["smooth", "lookup"],
    }.items()
}


@cache
def first_release() -> dict[str, Data]:
    """Reads the first release's built-in devices, on which its users' files build."""
    text = Path(__file__).with_name("first_release.json").read_text(encoding="utf-8")
    devices: dict[str, Data] = json.loads(text)
    return devices


def first_release_claim(calibration: Data) -> Data:
    """Updates a claim of the first release, which fitted only matmuls and recorded no types."""
    count = calibration.get("measurements")
    matmuls = {"work": "matmul", "dtypes": ["i8", "bf16"], "measurements": count}
    return {**calibration, "rules": 1, "coverage": [matmuls]}


def with_added_keys(data: Data, today: Data, released: Data) -> dict[str, Any]:
    """Fills a whole description with its chip's values for keys added since the first release."""
    filled = {key: value for key, value in today.items() if key not in released} | dict(data)
    for key, value in data.items():
        if isinstance(value, Mapping) and isinstance(today.get(key), Mapping):
            filled[key] = with_added_keys(value, today[key], released.get(key) or {})
    return filled


def without_retired_keys(document: Document, released: Data) -> Document:
    for key, successor in RETIRED.items():
        old, usual = value_at(document.data, key), value_at(released, key)
        if old is None:
            continue
        document = replace(document, data=_without(document.data, key.split(".")))
        try:
            ratio = float(old) / usual
        except (TypeError, ValueError):
            raise document.error(tuple(key.split(".")), f"must be a number, not {old!r}") from None
        for new_key, value in (successor(ratio, document.data) if ratio != 1 else {}).items():
            for part in reversed(new_key.split(".")):
                value = {part: value}
            document = document.merged(Document(value, document.source))
    return document


def value_at(data: Any, dotted: str) -> Any:
    """Gives the value under a dotted key, or None."""
    for key in dotted.split("."):
        data = data.get(key) if isinstance(data, Mapping) else None
    return data


def _without(data: Data, keys: list[str]) -> dict[str, Any]:
    first, *rest = keys
    if rest and (kept := _without(data[first], rest)):
        return {**data, first: kept}
    return {key: value for key, value in data.items() if key != first}

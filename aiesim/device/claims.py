"""Whether a file's claim of accuracy is still about the numbers beside it.

A checksum covers what the file itself states, so no change to the built-in devices can break it.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from aiesim.device.migration import Data, first_release

_LABELS = ("version", "name", "description", "calibration")


def digest(data: object) -> str:
    text = json.dumps(data, sort_keys=True, default=str)
    return "sha256-" + hashlib.sha256(text.encode()).hexdigest()[:16]


def checksum(description: Data) -> str:
    """Gives a digest of the keys that can change a prediction, in which 16 and 16.0 are alike."""
    return digest(_as_text({k: v for k, v in description.items() if k not in _LABELS}))


def first_release_fingerprint(description: Data) -> str:
    """Gives the digest that the first release gave to a whole description."""
    data = _typed_like(description, first_release()["npu1"])
    if data.get("shim_dma_columns") is None and isinstance(data.get("columns"), int):
        data["shim_dma_columns"] = list(range(min(data["columns"], 1024)))
    return digest({**data, "name": "", "description": "", "calibration": None})


def _as_text(data: Any) -> Any:
    if isinstance(data, Mapping):
        return {str(key): _as_text(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_as_text(item) for item in data]
    return str(data).removesuffix(".0")


def _typed_like(data: Any, model: Any) -> Any:
    if isinstance(data, Mapping) and isinstance(model, Mapping):
        return {str(key): _typed_like(value, model.get(key)) for key, value in data.items()}
    is_whole = isinstance(data, int) and abs(data) < 1 << 53
    return float(data) if is_whole and isinstance(model, float) else data

"""The lanes of a cascade word, as scalar code puts and gets them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from aiesim.arrays import Array
from aiesim.engine.rules.cores import CASCADE_WORD_BYTES

# Floats travel as their bits. A register holds a bf16 as the upper half of an f32.
LANE_TYPES: dict[str, Any] = {
    "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64, "index": np.int64,
    "bf16": np.uint16, "f32": np.uint32,
}  # fmt: skip


def lanes_in_a_word(lane_type: str) -> int:
    return int(CASCADE_WORD_BYTES // np.dtype(LANE_TYPES[lane_type]).itemsize)


def pack(word: Array, registers: Sequence[int], lane_type: str) -> None:
    word[:] = 0
    lanes = np.array(registers, np.int64) >> _shift(lane_type)
    word.view(LANE_TYPES[lane_type])[: len(lanes)] = lanes


def unpack(word: Array, lane_type: str) -> list[int]:
    return [int(lane) << _shift(lane_type) for lane in word.view(LANE_TYPES[lane_type])]


def _shift(lane_type: str) -> int:
    return 16 if lane_type == "bf16" else 0

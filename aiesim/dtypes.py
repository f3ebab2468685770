"""Element types."""

from __future__ import annotations

from enum import StrEnum
from typing import Literal

WORD_BITS = 32

Rounding = Literal["nearest_even", "floor"]


class DType(StrEnum):
    """An element type. Two i4 share a byte, the first in the low nibble."""

    I4 = "i4"
    I8 = "i8"
    U8 = "u8"
    I16 = "i16"
    I32 = "i32"
    I64 = "i64"  # accumulators only: a design cannot name it
    BF16 = "bf16"
    F16 = "f16"
    F32 = "f32"

    @property
    def bits(self) -> int:
        return _BITS[self]

    @property
    def is_float(self) -> bool:
        return self in (DType.BF16, DType.F16, DType.F32)

    @property
    def per_word(self) -> int:
        """Elements in the 32-bit word that a DMA cannot split."""
        return max(1, WORD_BITS // self.bits)

    def bytes_of(self, elements: int) -> int:
        return -(-elements * self.bits // 8)


_BITS = {dtype: int(dtype.lstrip("iubf")) for dtype in DType}

TENSOR_DTYPES = tuple(dtype for dtype in DType if dtype is not DType.I64)

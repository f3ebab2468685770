"""Element types."""

from __future__ import annotations

from enum import StrEnum
from typing import Literal

WORD_BITS = 32

Rounding = Literal["nearest_even", "floor"]


class DType(StrEnum):
    """An element type. Two 4-bit elements share a byte, the first in the low nibble."""

    I4 = "i4"
    U4 = "u4"
    I8 = "i8"
    U8 = "u8"
    I16 = "i16"
    I32 = "i32"
    I64 = "i64"  # accumulators only: a design cannot name it
    BF16 = "bf16"
    F16 = "f16"
    F32 = "f32"

    def __init__(self, name: str) -> None:
        self.bits = int(name.lstrip("iubf"))

    @classmethod
    def _missing_(cls, value: object) -> DType | None:
        """`DType("FP32")` and `DType("bfloat16")` work: the usual spellings, in any letter case."""
        return _SPELLINGS.get(str(value).strip().lower())

    @property
    def is_float(self) -> bool:
        return self in (DType.BF16, DType.F16, DType.F32)

    @property
    def is_unsigned(self) -> bool:
        return self in (DType.U4, DType.U8)

    @property
    def limits(self) -> tuple[int, int]:
        """Gives the least and the greatest value of an integer type."""
        least = 0 if self.is_unsigned else -(2 ** (self.bits - 1))
        return least, least + 2**self.bits - 1

    @property
    def per_word(self) -> int:
        """Elements in the 32-bit word that a DMA cannot split."""
        return max(1, WORD_BITS // self.bits)

    def bytes_of(self, elements: int) -> int:
        return -(-elements * self.bits // 8)


_PREFIXES = {
    "i": ("i", "int", "s", "si"),
    "u": ("u", "uint", "ui"),
    "bf": ("bf", "bfloat"),
    "f": ("f", "fp", "float"),
}
_SPELLINGS = {
    f"{prefix}{dtype.bits}{suffix}": dtype
    for dtype in DType
    for prefix in _PREFIXES[dtype.rstrip("0123456789")]
    for suffix in ("", "_t")
} | {"half": DType.F16, "float": DType.F32}

TENSOR_DTYPES = tuple(dtype for dtype in DType if dtype is not DType.I64)

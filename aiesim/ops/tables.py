"""Look-up tables in C++, laid out for four loads at a time."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from textwrap import fill

from aiesim.dtypes import DType
from aiesim.ops.functions import nearest_bf16

_LINE_BYTES = 16  # aie::lut wants each line twice in a row, and two copies of the whole
_LARGEST_F32 = 3.4e38


def declarations(name: str, entries: Sequence[float], dtype: DType) -> str:
    """Gives the arrays `name_ab` and `name_cd`, which hold the entries' bits."""
    numbers = [nearest_bf16(each) if dtype is DType.BF16 else each for each in entries]
    packed = (struct.pack(">f", x if x < _LARGEST_F32 else float("inf")) for x in numbers)
    words = [f"0x{each[: dtype.bits // 8].hex()}" for each in packed]
    count = _LINE_BYTES * 8 // dtype.bits
    doubled = [word for at in range(0, len(words), count) for word in words[at : at + count] * 2]
    body = fill(", ".join(doubled), 98, initial_indent="  ", subsequent_indent="  ")
    macro = name.upper()
    arrays = (
        f"alignas(aie::vector_decl_align) uint{dtype.bits}_t {name}_{copy}[] = {{{macro}}};"
        for copy in ("ab", "cd")
    )
    return "\n".join([f"#define {macro}\n{body}".replace("\n", " \\\n"), *arrays])

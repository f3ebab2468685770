"""A run's report and output tensors, as files in a folder."""

from __future__ import annotations

import io
import json
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

import numpy as np

from aiesim.arrays import Array, numpy_dtype
from aiesim.documents.files import write_atomically
from aiesim.dtypes import DType

# The .npy format has no name for these types, so they are stored in wider ones, exactly.
_STORED_AS = {
    numpy_dtype(DType.BF16): np.float32,
    numpy_dtype(DType.I4): np.int8,
    numpy_dtype(DType.U4): np.uint8,
}


def save_report(folder: Path, report: Mapping[str, object]) -> None:
    write_atomically(folder / "report.json", json.dumps(report, indent=2) + "\n")


def save_outputs(folder: Path, outputs: Mapping[str, Array]) -> None:
    spellings = Counter(name.casefold() for name in outputs)
    for name, array in outputs.items():
        content = io.BytesIO()
        stored = array.astype(_STORED_AS.get(array.dtype, array.dtype), copy=False)
        np.save(content, stored, allow_pickle=False)
        stem = "".join(_escaped(each, spellings[name.casefold()] > 1) for each in name)
        write_atomically(folder / f"{stem}.npy", content.getvalue())


def _escaped(character: str, capitals_too: bool) -> str:
    """Percent-encodes all that could mean something in a path: `a/b` becomes `a%2Fb`.

    Some file systems take `Y` and `y` for one name, so such a pair is saved as `%59` and `y`.
    """
    if capitals_too and character != character.casefold():
        return "".join(f"%{byte:02X}" for byte in character.encode())
    if re.fullmatch(r"[\w.$-]", character):
        return character
    return quote(character, safe="", errors="replace")

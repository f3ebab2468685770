"""How types, names and attributes are written. The printer and the parser share it."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass

from aiesim.dtypes import DType

RELEASE = "1.4.1"  # of mlir-aie, whose syntax we emit
FORMAT_VERSION = 1  # of the aiesim.* attributes

LOCK_ACTIONS = {"acquire_ge": "AcquireGreaterEqual", "acquire": "Acquire", "release": "Release"}
DMA_OPS = {"shim": "aie.shim_dma", "mem": "aie.memtile_dma", "core": "aie.mem"}
FLOAT_TYPES = ("bf16", "f16", "f32", "f64")

_BARE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.]*")


@dataclass(frozen=True, slots=True)
class MemRef:
    """A memref type. `layout` has its strides, and is None where they are row-major."""

    shape: tuple[int, ...]
    element: str
    layout: tuple[int, ...] | None = None

    @staticmethod
    def of(shape: Sequence[int], dtype: DType) -> MemRef:
        return MemRef(tuple(shape), element_type(dtype))

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def strides(self) -> tuple[int, ...]:
        return row_major(self.shape) if self.layout is None else self.layout

    def __str__(self) -> str:
        layout = "" if self.layout is None else f", strided<{list(self.layout)}>"
        return f"memref<{''.join(f'{size}x' for size in self.shape)}{self.element}{layout}>"


Type = str | MemRef


def row_major(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def strided(shape: Sequence[int], element: str, strides: Sequence[int], offset: int = 0) -> str:
    """Gives the type of a view that starts `offset` elements into its buffer."""
    plain = tuple(strides) == row_major(shape) and not offset
    text = str(MemRef(tuple(shape), element, None if plain else tuple(strides)))
    return f"{text.removesuffix('>>')}, offset: {offset}>>" if offset else text


def block_type(shape: Sequence[int], element: str, strides: Sequence[int]) -> str:
    """Gives the type of a view whose start moves with a loop."""
    sizes = "".join(f"{size}x" for size in shape)
    return f"memref<{sizes}{element}, strided<{list(strides)}, offset: ?>>"


def element_type(dtype: DType) -> str:
    return f"ui{dtype.bits}" if dtype.is_unsigned else dtype.value


DTYPES = {element_type(dtype): dtype for dtype in DType}


def quoted(text: str) -> str:
    def escape(match: re.Match[str]) -> str:
        return "".join(f"\\{byte:02X}" for byte in match[0].encode())

    return '"' + re.sub(r"[^ !#-\[\]-~]", escape, text) + '"'


def bare_or_quoted(name: str) -> str:
    return name if _BARE_NAME.fullmatch(name) else quoted(name)


def symbol(name: str) -> str:
    return "@" + bare_or_quoted(name)


def ssa_name(name: str) -> str:
    """`name` after a `%`. SSA names cannot be quoted, so other bytes are written `$XX`."""

    def escape(match: re.Match[str]) -> str:
        return "".join(f"${byte:02X}" for byte in match[0].encode())

    if name.isascii() and name.isdigit():
        return f"%{name}"
    return "%" + re.sub(r"^[0-9]|[^A-Za-z0-9_.]", escape, name)


def from_ssa_name(text: str) -> str:
    def unescape(match: re.Match[str]) -> str:
        return bytes.fromhex(match[0].replace("$", "")).decode(errors="replace")

    return re.sub(r"(\$[0-9A-F]{2})+", unescape, text)


class Names:
    """Hands out names that differ from each other and from those that are taken."""

    def __init__(self, taken: set[str] | None = None) -> None:
        self.taken = set(taken or ())
        self._suffixes: dict[str, int] = {}

    def fresh(self, hint: str) -> str:
        name = hint
        while name in self.taken:
            self._suffixes[hint] = self._suffixes.get(hint, 0) + 1
            name = f"{hint}_{self._suffixes[hint]}"
        self.taken.add(name)
        return name


def literal(value: float, type: str) -> str:
    """Gives a number as MLIR writes it for a type: floats need a point, and infinities are bits."""
    if type not in FLOAT_TYPES:
        return str(int(value))
    if math.isfinite(value):
        mantissa, e, exponent = repr(float(value)).partition("e")
        return mantissa + ("" if "." in mantissa else ".0") + e + exponent
    bits = struct.pack({"f16": ">e", "f64": ">d"}.get(type, ">f"), value)
    return "0x" + bits[: 2 if type == "bf16" else None].hex().upper()


def constant(value: float, type: str) -> str:
    if type == "i1":
        return f"arith.constant {'true' if value else 'false'}"
    return f"arith.constant {literal(value, type)} : {type}"


class Verbatim(str):
    """An attribute that is already written."""


def i32(value: int) -> Verbatim:
    return Verbatim(f"{value} : i32")


def attribute(value: object) -> str:
    """Plain data, or a dataclass of it, as a builtin attribute."""
    match value:
        case Verbatim():
            return value
        case str():
            return quoted(value)
        case None:
            return "none"
        case bool():
            return "true" if value else "false"
        case float():
            return literal(value, "f64") + ("" if math.isfinite(value) else " : f64")
        case Mapping():
            entries = (f"{bare_or_quoted(key)} = {attribute(item)}" for key, item in value.items())
            return "{" + ", ".join(entries) + "}"
        case list() | tuple():
            return "[" + ", ".join(map(attribute, value)) + "]"
        case _ if is_dataclass(value):
            return attribute({f.name: getattr(value, f.name) for f in fields(value) if f.compare})
    return str(value)


def attributes(entries: Mapping[str, object]) -> str:
    """Gives an op's attribute dictionary after a space, without the entries that are None."""
    given = {key: value for key, value in entries.items() if value is not None}
    return " " + attribute(given) if given else ""

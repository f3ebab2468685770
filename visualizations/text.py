"""Numbers and names as people read them."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

from aiesim.device.model import Tile


def printable(text: str) -> str:
    """Spells out control characters, so that a name cannot drive a terminal or break a font."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shorten(text: str, length: int) -> str:
    text = printable(text)
    return text if len(text) <= length else text[: length - 3] + "..."


def figure(value: float) -> str:
    """Three significant digits, but every digit before the point."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"


def size(nbytes: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if nbytes < 1024:
            return f"{figure(nbytes)} {unit}"
        nbytes /= 1024
    return f"{figure(nbytes)} TiB"


def time_unit(microseconds: float) -> tuple[str, float]:
    """Gives the unit that suits a time, and how many microseconds it has."""
    if microseconds < 1e3:
        return "us", 1
    return ("ms", 1e3) if microseconds < 1e6 else ("s", 1e6)


def duration(microseconds: float) -> str:
    unit, scale = time_unit(microseconds)
    return f"{microseconds / scale:.4g} {unit}"


def energy(microjoules: float) -> str:
    unit, scale = time_unit(microjoules)
    return f"{figure(microjoules / scale)} {unit.replace('s', 'J')}"


def whole_percent(share: float) -> str:
    """Rounds a share of a unit's time, as the page's script does."""
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tile_set(tiles: Iterable[Tile]) -> str:
    """Tiles as blocks of (columns, rows): `(0-3, 2-5), (4, 2)`."""
    rows_by_column = {
        col: _ranges(tile.row for tile in column)
        for col, column in groupby(sorted(tiles), key=lambda tile: tile.col)
    }
    columns_by_rows: dict[str, list[int]] = {}
    for col, rows in rows_by_column.items():
        columns_by_rows.setdefault(rows, []).append(col)
    return ", ".join(f"({_ranges(cols)}, {rows})" for rows, cols in columns_by_rows.items())


def _ranges(ascending: Iterable[int]) -> str:
    runs = groupby(enumerate(ascending), key=lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    return " ".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)


def settings(tree: Mapping[str, Any]) -> dict[str, str]:
    """Spells each key of a schedule that has a value as a design would."""
    return {key: _flow(value) for key, value in tree.items() if value not in (None, {}, [], ())}


def _flow(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {text}" for key, text in settings(value).items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_flow, value)) + "]"
    return str(value).lower() if isinstance(value, bool) else str(value)

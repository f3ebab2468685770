"""CSV as spreadsheets save it, to a Document for each row."""

from __future__ import annotations

import csv
import difflib
import io
import re
from collections.abc import Collection, Sequence
from math import inf
from pathlib import Path

from aiesim.documents.files import read_text
from aiesim.documents.model import Document
from aiesim.errors import RefusedError

MAX_BYTES = 1 << 20

_DELIMITERS = ",;\t|"
_GROUPING = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"

_Lines = list[tuple[int, list[str]]]


def read_rows(
    path: Path, required: Collection[str], optional: Collection[str], numeric: Collection[str]
) -> list[Document]:
    """Reads the named columns of each row below the header, with numbers in Python's spelling.

    Empty cells are left out. Titles, empty rows, comments and other columns are passed over.
    """
    text = read_text(path, MAX_BYTES)
    delimiter, (header_line, header), lines = _table(text, path, required)
    columns = _columns(header, f"{path}:{header_line}", required, optional)
    rows = []
    for line, cells in lines:
        if any(cells[len(header) :]):
            raise RefusedError(
                f"{path}:{line}: has more cells than the header's {len(header)}; "
                f"put quotes around a cell that holds {delimiter!r}"
            )
        data = {name: cell for name, cell in zip(columns, cells, strict=False) if name and cell}
        if cells != header:
            rows.append(Document(data, f"{path}:{line}"))
    if not rows:
        raise RefusedError(f"{path}: has no rows below its header")
    _respell_numbers(rows, numeric, delimiter)
    return rows


def best_header(path: Path, choices: Sequence[Collection[str]]) -> int:
    """Tells which of these lists of columns is best named on one line."""
    text = read_text(path, MAX_BYTES)
    lines = (cells for delimiter in _DELIMITERS for _, cells in _split(text, delimiter, path))
    headers = [set(map(_column_name, cells)) for cells in lines]
    found = [max((len(h.intersection(names)) for h in headers), default=0) for names in choices]
    # A name that is missing counts against a list, so that a short one can win.
    scores = [
        2 * count - len(names) if count else -inf
        for count, names in zip(found, choices, strict=True)
    ]
    return scores.index(max(scores))


def _table(
    text: str, path: Path, required: Collection[str]
) -> tuple[str, tuple[int, list[str]], _Lines]:
    """Finds the header: the line that, split by one of the delimiters, names the most columns."""
    tables = {delimiter: _split(text, delimiter, path) for delimiter in _DELIMITERS}
    found = {
        (delimiter, index): len(set(map(_column_name, cells)).intersection(required))
        for delimiter, lines in tables.items()
        for index, (_, cells) in enumerate(lines)
    }
    if not any(found.values()):
        raise RefusedError(f"{path}: is not a CSV file with the columns {', '.join(required)}")
    delimiter, index = max(found, key=found.__getitem__)
    return delimiter, tables[delimiter][index], tables[delimiter][index + 1 :]


def _split(text: str, delimiter: str, path: Path) -> _Lines:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise RefusedError(f"{path}:{reader.line_num}: is not CSV: {error}") from None
    return [(line, cells) for line, cells in lines if any(cells) and not cells[0].startswith("#")]


def _column_name(heading: str) -> str:
    """`Time (µs)` and `timeUs` are `time_us`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).replace("\N{MICRO SIGN}", "u")
    return "_".join(re.findall(r"[a-z0-9]+", spaced.lower()))


def _columns(
    header: list[str], place: str, required: Collection[str], optional: Collection[str]
) -> list[str | None]:
    """Gives, for each heading, its column's name, or None if it is not wanted."""
    names = [_column_name(heading) for heading in header]
    wanted = (*required, *optional)
    others = [name for name in names if name not in wanted]
    for name in wanted:
        if names.count(name) > 1:
            raise RefusedError(f"{place}: the column {name} is given twice")
        close = difflib.get_close_matches(name, others, n=1, cutoff=0.75)
        if name not in names and (close or name in required):
            hint = f"; is {header[names.index(close[0])]!r} meant to be it?" if close else ""
            raise RefusedError(f"{place}: has no column {name}{hint}")
    return [name if name in wanted else None for name in names]


def _respell_numbers(rows: list[Document], numeric: Collection[str], delimiter: str) -> None:
    """Reads all numbers with one decimal mark, which a cell such as 273,2 gives away."""
    cells = [(row, name) for row in rows for name in numeric if name in row.data]
    readings = {mark: [_number(row.data[name], mark) for row, name in cells] for mark in ".,"}
    misread = {mark: numbers.count(None) for mark, numbers in readings.items()}
    if misread["."] == misread[","] and delimiter != ",":
        for (row, name), point, comma in zip(cells, readings["."], readings[","], strict=True):
            if point and comma and point != comma:
                raise row.error(
                    (name,),
                    f"{row.data[name]} may be {point} or {comma}; save the file without "
                    "thousands separators, and with other than three decimals",
                )
    likelier = min(misread, key=misread.__getitem__)
    for (row, name), number in zip(cells, readings[likelier], strict=True):
        if number is None:
            raise row.error((name,), f"must be a number like the others, not {row.data[name]!r}")
        row.data[name] = number


def _number(cell: str, mark: str) -> str | None:
    grouping = re.escape(_GROUPING + ("," if mark == "." else "."))
    whole = rf"[1-9][0-9]{{0,2}}(?:[{grouping}][0-9]{{3}})+|[0-9]+"
    match = re.fullmatch(rf"([-+]?(?:{whole}))(?:[{mark}]([0-9]*))?([eE][-+]?[0-9]+)?", cell)
    if match is None:
        return None
    value = float(f"{re.sub(f'[{grouping}]', '', match[1])}.{match[2] or 0}{match[3] or ''}")
    return repr(value).removesuffix(".0")

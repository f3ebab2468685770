"""results.csv. It is a stored format: add columns at the end, and version any other change."""

import csv
import io
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from operator import itemgetter, le
from typing import Any

from aiesim.documents.model import suggestion
from aiesim.errors import RefusedError
from codegen.sweep.outcome import Outcome

VERSION = 1
DEFAULT_AXES = "time_us", "memory_bytes"

# How a formula, a number or a date may begin in a spreadsheet.
_NOT_PLAIN_TEXT = re.compile(r"[=+\-@.'\s\d]")

_MEASURES = [field.name for field in fields(Outcome)]
_FIRST_ADDED = _MEASURES.index("energy_uj")  # The first release had `pareto` here, as its last.
_TEXTS = ("status", "reason", "bound", "warnings", "chosen_schedule")
_MORE_IS_BETTER = ("utilization",)


@dataclass(frozen=True)
class Row:
    point: int
    values: dict[str, object]
    outcome: Outcome

    def cell(self, column: str) -> Any:
        return self.values[column] if column in self.values else getattr(self.outcome, column)


def check_axes(axes: Sequence[str], vary: Mapping[str, Sequence[object]]) -> None:
    """Refuses an axis that is neither a measure nor a key that is varied over numbers."""
    numeric = [key for key in vary if all(type(value) in (int, float) for value in vary[key])]
    columns = [*(name for name in _MEASURES if name not in _TEXTS), *numeric]
    for axis in axes:
        if axis not in columns:
            raise RefusedError(
                f"--pareto: {axis!r} is not a column of numbers; {suggestion(axis, columns)}"
            )
    if len(axes) < 2 or len(set(axes)) < len(axes):
        raise RefusedError("--pareto needs two or more different columns, as in time_us,energy_uj")


def pareto_front(rows: Sequence[Row], axes: Sequence[str] = DEFAULT_AXES) -> list[Row]:
    """Finds the rows that no other beats, with the best on the first axis last.

    A row that has no value on some axis is not on the front.
    """
    ran = (row for row in rows if row.outcome.status == "ok")
    costs = [
        (
            tuple(-row.cell(axis) if axis in _MORE_IS_BETTER else row.cell(axis) for axis in axes),
            row,
        )
        for row in ran
        if all(row.cell(axis) is not None for axis in axes)
    ]
    front: dict[tuple[float, ...], list[Row]] = {}
    for cost, row in sorted(costs, key=itemgetter(0)):
        if cost in front or not any(all(map(le, better, cost)) for better in reversed(front)):
            front.setdefault(cost, []).append(row)
    return [row for alike in reversed(front.values()) for row in alike]


def results_csv(keys: Sequence[str], rows: Sequence[Row], axes: Sequence[str]) -> str:
    front = {row.point for row in pareto_front(rows, axes)}
    first, added = _MEASURES[:_FIRST_ADDED], _MEASURES[_FIRST_ADDED:]
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    header = "format_version", "point", *keys, *first, "pareto", "pareto_axes", *added
    writer.writerow(map(_cell, header))
    for row in rows:
        cells = VERSION, row.point, *map(spelled, row.values.values()), *map(row.cell, first)
        on_front = int(row.point in front), ",".join(axes)
        writer.writerow(map(_cell, (*cells, *on_front, *map(row.cell, added))))
    return text.getvalue()


def spelled(value: object) -> object:
    """Spells a varied value as a number, or as the text that `--set` takes."""
    return value if type(value) in (int, float, str) else json.dumps(value, ensure_ascii=False)


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    line = re.sub(r"[\r\n]\s*", " | ", value)  # so that a row is also a line
    return f"'{line}" if _NOT_PLAIN_TEXT.match(line) else line

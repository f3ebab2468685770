"""results.csv. It is a stored format: add columns at the end, and version any other change."""

import csv
import io
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from math import inf

from codegen.sweep.outcome import Outcome

VERSION = 1

# How a formula, a number or a date may begin in a spreadsheet.
_NOT_PLAIN_TEXT = re.compile(r"[=+\-@.'\s\d]")


@dataclass(frozen=True)
class Row:
    point: int
    values: dict[str, object]
    outcome: Outcome


def pareto_front(rows: Sequence[Row]) -> list[Row]:
    """The rows that no other beats in both time and memory, smallest and slowest first."""
    costs = {row.point: (row.outcome.memory_bytes or 0, row.outcome.time_us or 0) for row in rows}
    ran = [row for row in rows if row.outcome.status == "ok"]
    front, best = [], (inf, inf)
    for row in sorted(ran, key=lambda row: costs[row.point]):
        cost = costs[row.point]
        if cost[1] < best[1] or cost == best:
            front.append(row)
            best = cost
    return front


def results_csv(keys: Sequence[str], rows: Sequence[Row]) -> str:
    front = {row.point for row in pareto_front(rows)}
    measures = [field.name for field in fields(Outcome)]
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_cell, ["format_version", "point", *keys, *measures, "pareto"]))
    for row in rows:
        outcome = [getattr(row.outcome, name) for name in measures]
        cells = [VERSION, row.point, *map(spelled, row.values.values()), *outcome]
        writer.writerow(map(_cell, [*cells, int(row.point in front)]))
    return text.getvalue()


def spelled(value: object) -> object:
    """A varied value as a number, or as the text that `--set` takes."""
    return value if type(value) in (int, float, str) else json.dumps(value, ensure_ascii=False)


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    line = re.sub(r"[\r\n]\s*", " | ", value)  # so that a row is also a line
    return f"'{line}" if _NOT_PLAIN_TEXT.match(line) else line

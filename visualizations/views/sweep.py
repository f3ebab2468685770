"""A sweep's points, read from its results.csv."""

import csv
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from aiesim.documents.files import read_text
from aiesim.errors import RefusedError
from visualizations.text import duration, energy, figure, percent, size

VERSION = 1
MAX_BYTES = 1 << 28
_FIRST_RELEASES_AXES = "time_us,memory_bytes"


class Axis(NamedTuple):
    """How a column of numbers reads."""

    name: str
    heading: str
    spell: Callable[[float], str]


_AXES = {
    "time_us": Axis("time", "Predicted time", duration),
    "memory_bytes": Axis("memory", "Memory", size),
    "energy_uj": Axis("energy", "Estimated energy", energy),
    "utilization": Axis("utilization", "Utilization", percent),
    "device_cores": Axis("cores built", "Cores built", figure),
    "device_memory_bytes": Axis("memory built", "Memory built", size),
    "device_gb_per_s": Axis("DRAM bandwidth", "DRAM, GB/s", figure),
}


def axis_of(column: str) -> Axis:
    return _AXES.get(column, Axis(column, column, size if column.endswith("bytes") else figure))


@dataclass(frozen=True)
class SweepPoint:
    values: dict[str, str]  # by varied key
    time_us: float
    costs: tuple[float, ...]  # on the axes of the front; empty if it lacks one
    pareto: bool


@dataclass(frozen=True)
class SweepResults:
    values: dict[str, list[str]]  # of each varied key, in the order given
    ran: list[SweepPoint]
    total: int  # with the points that were refused or failed
    axes: list[Axis]

    @property
    def coverage(self) -> str:
        return f"{len(self.ran):,} of {self.total:,} points ran. Times are predictions."


def read_results(path: Path) -> SweepResults:
    """Reads a results.csv, or the one in a folder."""
    file = path / "results.csv" if path.is_dir() else path
    reader = csv.DictReader(io.StringIO(read_text(file, MAX_BYTES), newline=""), restval="")
    try:
        rows = list(reader)
        newest = max((int(row["format_version"]) for row in rows), default=VERSION)
        if newest > VERSION:
            raise RefusedError(
                f"{file}: has format {newest}, and this aiesim reads up to {VERSION}; upgrade it"
            )
        header = list(reader.fieldnames or ())
        keys = header[header.index("point") + 1 : header.index("status")]
        values = {key: list(dict.fromkeys(_text(row[key]) for row in rows)) for key in keys}
        axes = (rows[0].get("pareto_axes") if rows else "") or _FIRST_RELEASES_AXES
        ran = [_point(row, keys, axes.split(",")) for row in rows if row["status"] == "ok"]
    except (KeyError, ValueError, csv.Error) as error:
        raise RefusedError(f"{file}: is not the results of a sweep: {error}") from None
    return SweepResults(values, ran, len(rows), [*map(axis_of, axes.split(","))])


def _point(row: dict[str, str], keys: list[str], axes: list[str]) -> SweepPoint:
    values = {key: _text(row[key]) for key in keys}
    costs = tuple(float(row[axis]) for axis in axes) if all(row[axis] for axis in axes) else ()
    return SweepPoint(values, float(row["time_us"]), costs, row["pareto"] == "1")


def _text(cell: str) -> str:
    """Without the apostrophe that keeps it text in a spreadsheet."""
    return cell.removeprefix("'")

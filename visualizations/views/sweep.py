"""A sweep's points, read from its results.csv."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path

from aiesim.documents.files import read_text
from aiesim.errors import RefusedError

VERSION = 1
MAX_BYTES = 1 << 28


@dataclass(frozen=True)
class SweepPoint:
    values: dict[str, str]  # by varied key
    time_us: float
    memory_bytes: int
    pareto: bool


@dataclass(frozen=True)
class SweepResults:
    values: dict[str, list[str]]  # of each varied key, in the order given
    ran: list[SweepPoint]
    total: int  # with the points that were refused or failed

    @property
    def coverage(self) -> str:
        return f"{len(self.ran):,} of {self.total:,} points ran. Times are predictions."


def read_results(path: Path) -> SweepResults:
    """From a results.csv, or from the folder that holds one."""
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
        ran = [_point(row, keys) for row in rows if row["status"] == "ok"]
    except (KeyError, ValueError, csv.Error) as error:
        raise RefusedError(f"{file}: is not the results of a sweep: {error}") from None
    return SweepResults(values, ran, len(rows))


def _point(row: dict[str, str], keys: list[str]) -> SweepPoint:
    values = {key: _text(row[key]) for key in keys}
    return SweepPoint(values, float(row["time_us"]), int(row["memory_bytes"]), row["pareto"] == "1")


def _text(cell: str) -> str:
    """Without the apostrophe that keeps it text in a spreadsheet."""
    return cell.removeprefix("'")

"""points.jsonl: a line for each finished point, from which a sweep resumes."""

import json
import os
from dataclasses import asdict
from pathlib import Path

from aiesim.documents.files import file_errors
from aiesim.errors import RefusedError
from codegen.sweep.outcome import Outcome

VERSION = 1


def read_journal(path: Path, keys: set[str]) -> dict[str, Outcome]:
    """Gives the saved outcomes of the points with these keys."""
    outcomes = {}
    with file_errors(path, "read"):
        lines = path.read_bytes().splitlines() if path.exists() else []
    for line in lines:
        try:
            entry = json.loads(line)
            if entry["version"] > VERSION:
                raise RefusedError(
                    f"{path}: has format {entry['version']}, and this aiesim reads up to "
                    f"{VERSION}; upgrade aiesim, or give another folder"
                )
            if entry["key"] in keys:
                outcomes[entry["key"]] = Outcome(**entry["outcome"])
        except (ValueError, TypeError, KeyError):
            continue  # cut short by a kill or a full disk, so its point runs again
    return outcomes


def append(path: Path, key: str, outcome: Outcome) -> None:
    line = json.dumps({"version": VERSION, "key": key, "outcome": asdict(outcome)})
    with file_errors(path, "written"), path.open("ab") as file:
        file.write(f"\n{line}".encode())  # the break comes first, to end a line that was cut short
        file.flush()
        os.fsync(file.fileno())

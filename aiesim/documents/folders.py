"""An output folder that holds the files of one run, and whatever the user has put there."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from aiesim.documents.files import recording_writes, remove, remove_partial_files, write_atomically

MANIFEST = ".aiesim-files.json"  # the digest of each file that aiesim wrote, by its relative path


@contextmanager
def replacing_last_run(folder: Path, inputs: Iterable[str | Path] = ()) -> Iterator[None]:
    """Removes what the last run wrote in `folder`, once the files written inside have replaced it.

    A file stays if it has been changed since, or if it is among this run's `inputs`.
    """
    ours = _read_manifest(folder)
    stale = set(ours)
    with recording_writes() as written:
        try:
            yield
            stale -= {os.path.relpath(path, folder) for path in written}
            kept = {os.path.realpath(path) for path in inputs}
            for name in sorted(stale):
                if os.path.realpath(folder / name) not in kept:
                    _remove_if_unchanged(folder, name, ours.pop(name))
            for each in {folder, *(path.parent for path in written)}:
                remove_partial_files(each)
        finally:
            ours |= {os.path.relpath(path, folder): _digest(path) for path in written}
            if written:
                write_atomically(folder / MANIFEST, json.dumps(ours, indent=2) + "\n")


def _read_manifest(folder: Path) -> dict[str, str | None]:
    """Names that lead out of the folder are not ours, whatever the file says."""
    try:
        entries = dict(json.loads((folder / MANIFEST).read_bytes()))
        inside = folder.resolve()
        return {n: d for n, d in entries.items() if (folder / n).resolve().is_relative_to(inside)}
    except (OSError, ValueError, TypeError, RecursionError):
        return {}


def _remove_if_unchanged(folder: Path, name: str, digest: str | None) -> None:
    if digest is not None and _digest(folder / name) == digest:
        remove(folder / name)
    for parent in Path(name).parents[:-1]:
        remove_partial_files(folder / parent)
        with suppress(OSError):  # it holds something else
            (folder / parent).rmdir()


def _digest(path: Path) -> str | None:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None

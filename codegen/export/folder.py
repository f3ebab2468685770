"""Writes an export's files, without losing what the user did to an earlier one's."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from pathlib import Path

from aiesim.documents.files import write_atomically
from aiesim.errors import RefusedError

# The hash of each file as it was exported, in the format of sha256sum.
RECORD = ".exported"


def write_project(folder: Path, files: Mapping[str, bytes], force: bool) -> None:
    """Writes all the files or none. One that does not change keeps its date, for Make."""
    if folder.exists() and not folder.is_dir():
        raise RefusedError(f"{folder} is a file; give a folder")
    record = (_read(folder / RECORD) or b"").decode(errors="replace").splitlines()
    present = {name: _read(folder / name) for name in files}
    changing = [name for name, content in files.items() if present[name] != content]
    edited = [
        name for name in changing if (old := present[name]) and _entry(name, old) not in record
    ]
    if edited and not force:
        raise RefusedError(
            f"{folder} has your own version of {', '.join(edited)}, so nothing was written; "
            "export to another folder, or overwrite with --force"
        )
    entries = [_entry(name, content) for name, content in files.items()]
    # Until the last file is written, the record vouches for the old versions as well.
    write_atomically(folder / RECORD, "\n".join([*record, *entries, ""]))
    for name in changing:
        write_atomically(folder / name, files[name])
    write_atomically(folder / RECORD, "\n".join([*entries, ""]))


def _entry(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}  {name}"


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise RefusedError(f"{path}: cannot be read: {error.strerror}") from None

"""Reading a user's text file, and writing a file without ever leaving half of it."""

from __future__ import annotations

import os
import secrets
from pathlib import Path

from aiesim.errors import RefusedError


def read_text(path: Path, max_bytes: int) -> str:
    """The text of a UTF-8 file, with or without a byte-order mark."""
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except (OSError, ValueError) as error:
        raise RefusedError(f"{path}: cannot be read: {_reason(error)}") from None
    if len(content) > max_bytes:
        raise RefusedError(f"{path}: is larger than the limit of {max_bytes:,} bytes")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise RefusedError(f"{path}:{line}: is not UTF-8 text; save it as UTF-8") from None


def write_atomically(path: Path | str, content: str | bytes) -> None:
    """Replace a file in one step, so that an interruption or a full disk keeps the old one."""
    data = content.encode() if isinstance(content, str) else content
    try:
        if Path(path).exists() and not Path(path).is_file():
            Path(path).write_bytes(data)  # a pipe or a device must not be replaced by a file
        else:
            _replace(Path(path), data)
    except (OSError, ValueError) as error:
        raise RefusedError(f"{path}: cannot be written: {_reason(error)}") from None


def _replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)

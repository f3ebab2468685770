"""Reading a user's text file, and writing a file without ever leaving half of it."""

from __future__ import annotations

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from yaml.reader import Reader, ReaderError

from aiesim.errors import RefusedError

_PARTIAL_FILES = f".{'[0-9a-f]' * 16}.partial"
_written: ContextVar[list[Path] | None] = ContextVar("written", default=None)


class _TextDecoder(Reader):
    """PyYAML's reader decodes UTF-8 and, by its byte-order mark, PowerShell's UTF-16."""

    def check_printable(self, data: str) -> None:
        """Each format has its own rule for control characters."""


@contextmanager
def file_errors(path: Path | str, action: str) -> Iterator[None]:
    """Turns the system's error into a refusal, such as `x: cannot be written: Disk full`."""
    try:
        yield
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise RefusedError(f"{path}: cannot be {action}: {reason}") from None


def read_text(path: Path, max_bytes: int) -> str:
    with file_errors(path, "read"), path.open("rb") as file:
        content = file.read(max_bytes + 1)
    if len(content) > max_bytes:
        raise RefusedError(f"{path}: is larger than the limit of {max_bytes:,} bytes")
    try:
        text: str = _TextDecoder(content).prefix(len(content) + 1)
    except ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise RefusedError(f"{path}:{line}: is not UTF-8 text; save it as UTF-8") from None
    return text.removeprefix("\ufeff")[:-1]  # the reader ends it with a NUL


def write_atomically(path: Path | str, content: str | bytes) -> None:
    """Replace a file in one step, so that an interruption or a full disk keeps the old one."""
    data = content.encode() if isinstance(content, str) else content
    with file_errors(path, "written"):
        if Path(path).exists() and not Path(path).is_file():
            Path(path).write_bytes(data)  # a pipe or a device must not be replaced by a file
        else:
            replace_file(Path(path), data)
    if (written := _written.get()) is not None:
        written.append(Path(path))


@contextmanager
def recording_writes() -> Iterator[list[Path]]:
    """Yields a list that gains the path of each file that `write_atomically` writes."""
    written: list[Path] = []
    token = _written.set(written)
    try:
        yield written
    finally:
        _written.reset(token)


def remove(path: Path) -> None:
    with file_errors(path, "removed"):
        path.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Removes the halves of files that a killed process has left."""
    for path in folder.glob(_PARTIAL_FILES):
        remove(path)


def cache_folder(name: str) -> Path:
    """Gives the folder of one kind of build. Anything in it may be deleted between runs."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(os.environ.get("AIESIM_CACHE_DIR") or Path(home, "aiesim"), name).absolute()


def replace_file(path: Path, data: bytes) -> None:
    """Puts a whole file in place in one step, or raises the system's error."""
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

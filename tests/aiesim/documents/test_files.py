import errno
import os

import pytest

from aiesim.documents.files import write_atomically
from aiesim.errors import RefusedError


def test_text_and_bytes_are_written_into_new_folders(tmp_path):
    write_atomically(tmp_path / "new" / "a", "µ\n")
    write_atomically(tmp_path / "new" / "b", b"\xff")
    written = {path.name: path.read_bytes() for path in (tmp_path / "new").iterdir()}
    assert written == {"a": "µ\n".encode(), "b": b"\xff"}


@pytest.mark.parametrize(
    ("fault", "raised"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), RefusedError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch, fault, raised):
    def fail(_):
        raise fault

    (tmp_path / "a").write_text("good")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        write_atomically(tmp_path / "a", "new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "good")]


def test_a_folder_is_not_overwritten(tmp_path):
    with pytest.raises(RefusedError, match="cannot be written: Is a directory"):
        write_atomically(tmp_path, "new")

"""Files that cannot be read or written, files in UTF-16, and what an --out folder holds."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from aiesim.documents.files import write_atomically
from aiesim.documents.folders import MANIFEST, replacing_last_run
from aiesim.errors import RefusedError
from codegen.sweep import journal
from codegen.sweep.outcome import Outcome
from tests.aiesim.mlir.rig import DOUBLER, VALUES

FULL = Path("/dev/full")
needs_a_full_disk = pytest.mark.skipif(not FULL.exists(), reason="needs /dev/full")


@pytest.fixture
def doubler(cli, monkeypatch):
    monkeypatch.setattr("visualizations.output.write_views", lambda *_, **__: [])
    Path("double.mlir").write_text(DOUBLER)
    return lambda *options: cli("run", "double.mlir", *options)


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir() if path.name != MANIFEST)


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"(64,)", b"((64,"), (b"'<i4'", b"[3,4]"), (b"{", b"\x00"), (b"False", b"{[]:1")],
)
def test_a_corrupt_npy_header(doubler, old, new):
    np.save("x.npy", VALUES)
    Path("x.npy").write_bytes(Path("x.npy").read_bytes().replace(old, new, 1))
    status, _, err = doubler("--input", "arg0=x.npy")
    assert (status, "x.npy: not a .npy file" in err) == (2, True)


@needs_a_full_disk
@pytest.mark.parametrize("command", [["--help"], ["examples", "matmul_bias"], ["--version"]])
def test_standard_output_on_a_full_disk(command):
    with FULL.open("w") as full:
        ended = subprocess.run(
            [sys.executable, "-m", "aiesim_cli", *command], stdout=full, stderr=subprocess.PIPE
        )
    assert ended.returncode == 2
    assert ended.stderr == b"error: standard output: cannot be written: No space left on device\n"


@needs_a_full_disk
def test_a_sweeps_journal_on_a_full_disk():
    with pytest.raises(RefusedError, match="/dev/full: cannot be written: No space left"):
        journal.append(FULL, "key", Outcome("refused", "no"))


def test_a_sweeps_journal_that_cannot_be_read(tmp_path):
    with pytest.raises(RefusedError, match="cannot be read: Is a directory"):
        journal.read_journal(tmp_path, set())


def test_what_powershell_redirects_into_a_file(cli, doubler):
    report = doubler("--timing-only", "--json").out
    for name, text in (("double.mlir", DOUBLER), ("report.json", report)):
        Path(name).write_text(text, "utf-16", newline="\r\n")
    assert doubler("--timing-only", "--json").out == report
    assert cli("compare", "report.json", "report.json").status == 0


def test_a_folder_holds_one_run_and_the_users_own_files(doubler):
    doubler("--out", "out")
    assert "arg1.npy" in names("out")
    for name in ("mine.npy", "mine.partial", ".0123456789abcdef.partial"):
        Path("out", name).touch()
    doubler("--out", "out", "--timing-only")
    assert names("out") == ["mine.npy", "mine.partial", "program.mlir", "report.json"]


def test_an_output_stays_if_the_user_changed_it_or_the_run_reads_it(doubler):
    doubler("--out", "out")
    doubler("--out", "out", "--timing-only", "--input", "arg0=out/arg1.npy")
    assert "arg1.npy" in names("out")
    np.save("out/arg1.npy", VALUES)
    doubler("--out", "out", "--timing-only")
    assert "arg1.npy" in names("out")


def save(folder, *files, fault=None):
    with replacing_last_run(folder):
        for name in files:
            write_atomically(folder / name, name)
        if fault:
            raise fault


def test_the_folders_of_a_models_designs_go_too(tmp_path):
    save(tmp_path, "design0/report.json", "design1/report.json")
    save(tmp_path, "design0/report.json")
    assert names(tmp_path) == ["design0"]


def test_a_failed_run_removes_nothing_and_is_cleared_by_the_next(tmp_path):
    save(tmp_path, "a")
    with pytest.raises(KeyboardInterrupt):
        save(tmp_path, "b", fault=KeyboardInterrupt)
    assert names(tmp_path) == ["a", "b"]
    save(tmp_path, "c")
    assert names(tmp_path) == ["c"]


def test_nothing_outside_the_folder_is_removed(tmp_path):
    save(tmp_path / "out", "a")
    (digest,) = json.loads((tmp_path / "out" / MANIFEST).read_text()).values()
    (tmp_path / "a").write_text("a")
    (tmp_path / "out" / MANIFEST).write_text(json.dumps({"../a": digest}))
    save(tmp_path / "out", "b")
    assert names(tmp_path) == ["a", "out"]


def test_a_refusal_of_the_systems_that_names_no_file(cli, monkeypatch):
    def no_room(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("codegen.sweep.workers.ProcessPoolExecutor", no_room)
    status, _, err = cli("sweep", "matmul_bias", "--vary", "device=npu1", "--out", "out")
    assert status == 2
    assert "a process that the command needs: No space left on device" in err

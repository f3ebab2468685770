"""Sweeps in real processes and on a real Dask cluster, with kills."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from distributed import Client

from tests.codegen.sweep.rig import AIESIM, DESIGN, rows, saved, wait_until

POINTS = 36
SWEEP = [
    "sweep",
    "design.yaml",
    "--vary=schedule.tile.m=16,32,64,256",
    "--vary=schedule.tile.n=16,32,256",
    "--vary=device.clock_mhz=800,1000,1200",
]
LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """The results.csv of a local sweep."""
    folder = tmp_path_factory.mktemp("undisturbed")
    (folder / "design.yaml").write_text(DESIGN)
    subprocess.run([*AIESIM, *SWEEP, "--out=.", "--jobs=2"], cwd=folder, check=True)
    assert len(rows(folder)) == POINTS
    assert {row["status"] for row in rows(folder)} == {"ok", "refused"}
    return (folder / "results.csv").read_text()


@pytest.fixture
def start(cli):
    """Starts a process that ends with the test."""
    Path("design.yaml").write_text(DESIGN)
    with ExitStack() as cleanup:

        def start_process(*command, **options):
            process = cleanup.enter_context(subprocess.Popen(command, text=True, **options))
            cleanup.callback(process.kill)
            return process

        yield start_process


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_a_stopped_sweep_resumes_losing_and_repeating_no_point(start, cli, undisturbed, stop):
    sweep = start(*AIESIM, *SWEEP, "--out=out", "--jobs=1", stderr=subprocess.PIPE)
    wait_until(lambda: len(saved("out")) >= 3)
    sweep.send_signal(stop)
    _, messages = sweep.communicate(timeout=300)  # the pipe closes once the workers are gone too
    before = saved("out")
    assert "Traceback" not in messages
    assert 1 <= len(rows("out")) <= len(before) < POINTS

    status, _, err = cli(*SWEEP, "--out=out", "--jobs=1")

    assert status == 0
    assert f"with {POINTS - len(before)} still to simulate" in err
    assert saved("out")[: len(before)] == before
    assert len(saved("out")) == POINTS
    assert Path("out/results.csv").read_text() == undisturbed


def test_a_cluster_that_loses_a_worker_gives_the_rows_of_a_local_run(start, undisturbed, tmp_path):
    elsewhere = tmp_path / "cluster"  # where the design's file is not
    elsewhere.mkdir()
    contact = elsewhere / "scheduler.json"

    def dask(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        return start(*command, f"--scheduler-file={contact}", cwd=elsewhere)

    dask("scheduler", "--port=0")
    victim, _ = (dask("worker", "--no-nanny", "--nthreads=1", f"--name={name}") for name in "ab")
    wait_until(lambda: contact.exists() and contact.read_text().endswith("}"))
    address = json.loads(contact.read_text())["address"]
    with Client(address, set_as_default=False) as observer:
        observer.wait_for_workers(2, timeout=300)
        victim.send_signal(signal.SIGSTOP)  # so that it is sure to hold points when it is killed
        sweep = start(*AIESIM, *SWEEP, "--out=out", f"--scheduler={address}")
        wait_until(lambda: len(saved("out")) >= 5)
        assert any(observer.processing("a").values())
        victim.kill()

    assert sweep.wait(timeout=300) == 0
    assert len(saved("out")) == POINTS
    assert Path("out/results.csv").read_text() == undisturbed


def test_a_scheduler_that_does_not_answer_is_refused(start, cli, monkeypatch):
    monkeypatch.setattr("codegen.sweep.workers.CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        status, _, err = cli(*SWEEP, "--out=out", f"--scheduler={address}")
    assert status == 2
    assert f"no Dask scheduler answers at {address}" in err
    assert not Path("out").exists()


def test_without_the_extra_a_cluster_is_refused(start, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    status, _, err = cli(*SWEEP, "--out=out", "--scheduler=tcp://127.0.0.1")
    assert status == 2
    assert "pip install 'aiesim[cluster]'" in err

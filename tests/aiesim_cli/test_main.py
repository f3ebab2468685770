import signal
import subprocess
import sys
from importlib.metadata import version

import pytest
import yaml

import aiesim
from aiesim.device.loading import builtin_names
from aiesim_cli import console
from codegen.design.examples import examples

LIST_IMPORTS = """
import atexit, sys
atexit.register(lambda: print("imported:", *sys.modules))
from aiesim_cli.main import main
main()
"""

ANNOUNCE_PROGRESS = """
import contextlib
from aiesim_cli import console, main
console.progress_bar = lambda _: contextlib.nullcontext(lambda _: print("running", flush=True))
main.main()
"""


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("--help", 0),
        ("run matmul_bias --set schedule.tiel.m=8", 2),
        ("run matmul_bias --set schedule.passes.privatize=false", 2),
    ],
)
def test_help_and_refusals_import_nothing_heavy(command, status):
    arguments = [sys.executable, "-c", LIST_IMPORTS, *command.split()]
    finished = subprocess.run(arguments, capture_output=True, text=True)
    imported = set(finished.stdout.partition("imported:")[2].split())
    assert finished.returncode == status
    assert "typer" in imported
    assert not imported & {"llvmlite", "xdsl", "matplotlib"}


def test_ctrl_c_ends_a_long_run_quietly(tmp_path):
    sizes = [f"--set=workload.dims.{dim}=8192" for dim in "mnk"]
    command = ["run", "matmul_bias", *sizes, "--timing-only", "--out", tmp_path / "out"]
    with subprocess.Popen(
        [sys.executable, "-c", ANNOUNCE_PROGRESS, *command],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        assert process.stdout.readline() == "running\n"
        process.send_signal(signal.SIGINT)
        _, err = process.communicate()
    assert (process.returncode, "Traceback" in err) == (130, False)
    assert not list(tmp_path.iterdir())


def test_version(cli):
    assert cli("--version").out == f"aiesim {version('aiesim')}\n"


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (aiesim.RunError("deadlock \x1b[2J"), 1, r"error: deadlock \x1b[2J"),
        (aiesim.CapacityError("too big"), 2, "error: too big"),
        (MemoryError(), 2, "--timing-only"),
        (KeyError("x"), 70, "this is a bug in aiesim: KeyError: 'x'"),
    ],
)
def test_errors_become_statuses(cli, monkeypatch, error, status, message):
    def fail():
        raise error

    monkeypatch.delenv("AIESIM_TRACEBACK")
    monkeypatch.setattr("aiesim.device.loading.builtin_names", fail)
    finished = cli("devices")
    assert finished.status == status
    assert message in finished.err


def test_devices_are_listed_and_described(cli):
    listed = [line.split()[0] for line in cli("devices").out.splitlines()]
    assert set(builtin_names()) <= set(listed)
    described = yaml.safe_load(cli("devices", "npu2").out)
    assert aiesim.load_device(described) == aiesim.load_device("npu2")


def test_every_example_is_listed_with_what_it_shows(cli):
    rows = dict(line.partition(" ")[::2] for line in cli("examples").out.splitlines())
    assert [name for name in examples() if not rows[name].strip()] == []


@pytest.mark.parametrize("terminal", [True, False])
def test_a_progress_bar_is_only_for_a_terminal(capsys, monkeypatch, terminal):
    monkeypatch.setattr(console, "_SECONDS_BEFORE_A_BAR", -1)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    with console.progress_bar("Working") as progress:
        progress(0.5)
    out, err = capsys.readouterr()
    assert (out, "50%" in err) == ("", terminal)


@pytest.mark.parametrize(
    ("command", "way_out"),
    [
        ("run mm.cc", "--kernel FILE"),
        ("run net.pt", "export the model to ONNX"),
        ("run llama", "use `aiesim llm`"),
        ("compare llama llama", "llama/prefill or llama/decode"),
    ],
)
def test_a_file_that_is_for_another_command_is_sent_there(
    cli, tmp_path, monkeypatch, command, way_out
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "llama").mkdir()
    for name in ("mm.cc", "net.pt", "llama/config.json", "llama/report.json"):
        (tmp_path / name).write_text('{"kind": "llm"}')
    refused = cli(*command.split())
    assert (refused.status, way_out in refused.err) == (2, True)

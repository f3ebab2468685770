"""Settings and fixtures for every test."""

import signal
from typing import NamedTuple

import pytest
from hypothesis import settings

from aiesim_cli.main import main

# The same draws on every run, and no deadline, since a first call may compile.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A runner started in the background ignores SIGINT, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


class Finished(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs `aiesim` in this process, from an empty folder: `cli("run", "matmul_bias").status`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AIESIM_TRACEBACK", "1")
    monkeypatch.setenv("COLUMNS", "200")

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Finished(ended.value.code, *capsys.readouterr())

    return run

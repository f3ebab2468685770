"""The rows of the speed table that measure whole processes."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from benchmarks.measuring import Process, Row, run_process
from benchmarks.peers.environments import install_peer
from benchmarks.problems import DEMO, gemm

AIESIM = Path(sys.executable).with_name("aiesim")
_HEAVY = re.compile(r"\| +(llvmlite|numba|xdsl|matplotlib)$", re.MULTILINE)
_MIB = 2**20

# Numba imports SciPy where it finds it, which would make the floor easier to meet.
_FLOOR = """
import sys
sys.modules["scipy"] = None
import numba

@numba.njit(cache=True)
def increment(x):
    return x + 1

increment(1)
"""
_SIMULATE = """
import sys
import aiesim, codegen
from benchmarks.problems import random_inputs

program = codegen.generate(codegen.load_design(sys.argv[1]))
aiesim.simulate(program, random_inputs(program))
"""
_REFUSE = """
import subprocess, sys
sys.exit(subprocess.run(sys.argv[1:]).returncode != 2)
"""


class Sandbox:
    """An empty folder, with caches of its own for bytecode and for compiled code."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.environment = os.environ | {
            "PYTHONPATH": str(Path(__file__).parents[1]),
            "PYTHONPYCACHEPREFIX": str(folder / "bytecode"),
            "PYTHONDONTWRITEBYTECODE": "",
            "NUMBA_CACHE_DIR": str(folder / "jit"),
        }

    def write(self, name: str, text: str) -> Path:
        (self.folder / name).write_text(text)
        return self.folder / name

    def floor(self) -> tuple[str | Path, ...]:
        """The command whose time is the floor, and whose peak memory is that of an idle process."""
        return sys.executable, self.write("floor.py", _FLOOR)

    def gemm(self, m: int, n: int, k: int) -> Path:
        return self.write(f"{m}x{n}x{k}.yaml", yaml.safe_dump(gemm(m, n, k)))

    def run(self, *command: str | Path, **variables: str) -> Process:
        return run_process(command, self.folder, self.environment | variables)


def process_rows(sandbox: Sandbox, rounds: int, peers: Sequence[str]) -> Iterator[Row]:
    commands = [(AIESIM, "run", DEMO), sandbox.floor()]
    runs = [[sandbox.run(*command) for command in commands] for _ in range(1 + rounds)]
    demo, floor = (min(column) for column in zip(*runs[1:], strict=True))
    yield Row(f"Whole process, aiesim run {DEMO}", demo.seconds, floor.seconds, "the floor", 2)
    for name in peers:
        command, repeats = install_peer(name, sandbox.folder)
        peer = min(sandbox.run(*command) for _ in range(repeats))
        yield Row(f"  against {name}", demo.seconds, peer.seconds, name, 1)

    first = sandbox.run(*commands[0], NUMBA_CACHE_DIR=str(sandbox.folder / "empty"))
    if "compiling" not in first.stderr:
        raise SystemExit("the first run did not say why it is slow")
    yield Row("First run, empty JIT cache", first.seconds, floor.seconds, "the floor", 20)
    yield from _memory_rows(sandbox, idle=floor.peak_bytes)


def _memory_rows(sandbox: Sandbox, idle: int) -> Iterator[Row]:
    once, tenfold = (
        sandbox.run(AIESIM, "run", sandbox.gemm(m, 2048, 2048), "--timing-only").peak_bytes / _MIB
        for m in (2048, 20480)
    )
    yield Row("Memory, timing only, ten times the calls", tenfold, once, "2048 cubed", 1.2, "MiB")
    design, tensors = sandbox.gemm(4096, 4096, 4096), 3 * 4096**2 * 4 / _MIB
    for case, command in {
        "Memory above idle, values, 4096 cubed": (sys.executable, "-c", _SIMULATE, design),
        "  with the check, in aiesim run": (AIESIM, "run", design),
    }.items():
        used = (sandbox.run(*command).peak_bytes - idle) / _MIB
        yield Row(case, used, tensors, "tensors as f32", 3, "MiB")


def heavy_imports(sandbox: Sandbox) -> dict[str, set[str]]:
    """Tells which heavy modules are imported by each command that should be instant."""
    too_large = (AIESIM, "run", DEMO, "--set", "schedule.tile.m=1024")
    commands = {
        "aiesim --help": (AIESIM, "--help"),
        "A refused design": (sys.executable, "-c", _REFUSE, *too_large),
    }
    return {
        case: set(_HEAVY.findall(sandbox.run(*command, PYTHONPROFILEIMPORTTIME="1").stderr))
        for case, command in commands.items()
    }

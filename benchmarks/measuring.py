"""How the benchmarks time calls and processes."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

# A child's peak memory starts at its parent's, so a small process stands in between.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024
LINE = "| {:<42} | {:>9} | {:<24} | {:>8} | {:>6} | {:<3} |"
_HEADINGS = ("Case", "aiesim", "Baseline", "Measured", "Target", "Met")


class Row(NamedTuple):
    """A measurement beside its baseline. `target` is the most that their ratio should be."""

    case: str
    ours: float
    baseline: float
    baseline_name: str
    target: float | None = None
    unit: str = "s"


class Process(NamedTuple):
    seconds: float
    peak_bytes: int
    stderr: str


def print_headings() -> None:
    print(LINE.format(*_HEADINGS))
    print(LINE.format(*["-"] * len(_HEADINGS)).replace(" ", "-"))


def print_row(row: Row) -> None:
    ratio = row.ours / row.baseline
    verdict = (f"{row.target}x", "yes" if ratio <= row.target else "no") if row.target else ("", "")
    baseline = f"{row.baseline_name}, {row.baseline:.3g} {row.unit}"
    ours = f"{row.ours:.3g} {row.unit}"
    print(LINE.format(row.case, ours, baseline, f"{ratio:.3g}x", *verdict), flush=True)


def best_seconds(calls: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """Each call's least time. They take turns after a warm-up, with BLAS on one thread."""
    with threadpool_limits(1):
        times = [[_seconds(call) for call in calls] for _ in range(1 + rounds)]
    return [min(column) for column in zip(*times[1:], strict=True)]


def _seconds(call: Callable[[], object]) -> float:
    start = perf_counter()
    call()
    return perf_counter() - start


def numpy_matmul(m: int, n: int, k: int) -> Callable[[], object]:
    generator = np.random.default_rng(0)
    a, b = generator.random((m, k), np.float32), generator.random((k, n), np.float32)
    return lambda: np.matmul(a, b)


def run_process(
    command: Sequence[str | Path], folder: Path, environment: Mapping[str, str]
) -> Process:
    launch = [sys.executable, "-c", _LAUNCHER, *command]
    done = subprocess.run(launch, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    seconds, peak = done.stdout.split()
    return Process(float(seconds), int(peak) * _MAXRSS_BYTES, done.stderr)

"""A small design, and ways to read what a sweep of it writes."""

import csv
import sys
import time
from pathlib import Path

DESIGN = """\
device: npu1
workload:
  dims: {m: 256, n: 256, k: 256}
  inputs:
    A: {dims: [m, k], dtype: bf16}
    B: {dims: [k, n], dtype: bf16}
  outputs:
    C: {dims: [m, n], dtype: f32, value: A @ B}
schedule:
  cores: {rows: 2, cols: 2}
  tile: {m: 32, n: 32, k: 32}
"""
AIESIM = [sys.executable, "-m", "aiesim_cli"]


def rows(folder):
    with (Path(folder) / "results.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def saved(folder):
    """The journal's lines: one for each simulation that has finished."""
    journal = Path(folder) / "points.jsonl"
    return journal.read_text().splitlines()[1:] if journal.exists() else []


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)

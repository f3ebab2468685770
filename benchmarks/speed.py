"""Prints every speed target beside its measured ratio.

python -m benchmarks.speed [--rounds N] [--peer Stream] [--peer SCALE-Sim]
"""

from __future__ import annotations

import argparse
import os
import platform
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numba
import numpy as np
from threadpoolctl import threadpool_info

from benchmarks.measuring import LINE, print_headings, print_row
from benchmarks.peers.environments import PEERS
from benchmarks.speed_calls import call_rows
from benchmarks.speed_layers import layer_rows
from benchmarks.speed_processes import Sandbox, heavy_imports, process_rows


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure aiesim's speed against its targets.")
    parser.add_argument("--rounds", type=int, default=5, help="timed rounds; the best one counts")
    parser.add_argument(
        "--peer", action="append", default=[], choices=PEERS, help="install and time this tool too"
    )
    options = parser.parse_args()
    print(_machine(), end="\n\n")
    print_headings()
    for row in chain(call_rows(options.rounds), layer_rows(options.rounds)):
        print_row(row)
    with TemporaryDirectory() as folder:
        sandbox = Sandbox(Path(folder))
        for row in process_rows(sandbox, options.rounds, options.peer):
            print_row(row)
        for case, modules in heavy_imports(sandbox).items():
            found, met = ", ".join(sorted(modules)) or "none", "no" if modules else "yes"
            print(LINE.format(f"{case}: heavy imports", "", "", found, "none", met))


def _machine() -> str:
    blas = [
        f"{pool['internal_api']} {pool.get('architecture', '')}".strip()
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    ]
    return (
        f"{os.cpu_count()} CPUs ({platform.machine()}), Python {platform.python_version()}, "
        f"Numba {numba.__version__}, NumPy {np.__version__} ({', '.join(blas) or 'unknown BLAS'})"
    )


if __name__ == "__main__":
    main()

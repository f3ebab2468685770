"""Every kernel call of the demo design against `numpy.matmul`, each on one thread.

python -m benchmarks.kernels
"""

from __future__ import annotations

from unittest.mock import patch

import numpy as np

import aiesim
import codegen
from aiesim.cores import work
from aiesim.cores.datapath import Datapath
from benchmarks.measuring import best_seconds, numpy_matmul
from benchmarks.problems import DEMO, DEMO_SHAPE, random_inputs

TARGET = 2.5


def recorded_calls() -> tuple[Datapath, work.Table]:
    """The datapath after a run of the demo, and the calls that the run logged."""
    program = codegen.generate(codegen.load_design(DEMO))
    logs = []
    run = Datapath.run

    def record(datapath: Datapath, log: work.Table) -> None:
        logs.append(log[np.isin(log[:, 0], (work.CALL, work.ARGUMENTS))])
        run(datapath, log)

    with patch.object(Datapath, "run", autospec=True, side_effect=record) as spy:
        aiesim.simulate(program, random_inputs(program), threads=1)
    return spy.call_args.args[0], np.concatenate(logs)


def measure(rounds: int) -> tuple[int, float, float]:
    """How many calls there are, their seconds, and NumPy's."""
    datapath, calls = recorded_calls()
    kernels, numpy = best_seconds([lambda: datapath.run(calls), numpy_matmul(*DEMO_SHAPE)], rounds)
    return int(np.count_nonzero(calls[:, 0] == work.CALL)), kernels, numpy


def main() -> None:
    calls, kernels, numpy = measure(rounds=20)
    print(f"{calls:,} kernel calls of {DEMO}: {kernels * 1e3:.1f} ms")
    print(f"numpy.matmul on f32: {numpy * 1e3:.1f} ms")
    print(f"ratio: {kernels / numpy:.2f}x (target: at most {TARGET}x)")


if __name__ == "__main__":
    main()

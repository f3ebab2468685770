import numpy as np

from aiesim.cores import work
from benchmarks.kernels import recorded_calls


def test_the_benchmark_replays_the_whole_problem_and_no_copy():
    _, calls = recorded_calls()
    assert (calls[:, 0] == work.CALL).all()
    assert np.bincount(calls[:, 1]).max() == 1024 * 1024 * 512 // 64**3

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from aiesim.engine import limits
from aiesim.errors import RefusedError
from aiesim.mlir.parsing import parse_program
from aiesim.mlir.printing import print_program
from aiesim.simulation import simulate
from tests.aiesim.engine import rig


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"inputs": {"z": [1]}}, "no input named z; its inputs are x"),
        ({"inputs": {"y": [1]}}, "no input named y"),
        ({"inputs": {"x": np.zeros((8, 4))}}, r"shape \[8, 4\], and the program needs \[64\]"),
        ({"engine": "fast"}, "no engine 'fast'; use compiled or simpy"),
        ({"threads": 0}, "at least 1 thread"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(RefusedError, match=message):
        simulate(rig.relay(64), **arguments)


def test_the_program_is_verified():
    with pytest.raises(RefusedError, match="lock held_empty, which is not defined"):
        simulate(rig.with_stage(rig.relay(), locks=()))


def test_only_a_lossy_conversion_warns():
    assert not simulate(rig.relay(2), {"x": np.array([1, 2], ">f8")}).report.warnings
    result = simulate(rig.relay(2), {"x": [1.25, 2]})
    assert result.outputs["y"].tolist() == [1, 2]
    assert len(result.report.warnings) == 1


def test_missing_inputs_are_seeded_random_values():
    first, second = (simulate(rig.relay()).outputs["y"] for _ in range(2))
    assert np.array_equal(first, second) and len(set(first)) > 32
    assert not np.array_equal(simulate(rig.relay(), seed=1).outputs["y"], first)


def test_an_inout_that_is_only_written_starts_as_zeros():
    tensors = rig.tensor("x", "inout", 64), rig.tensor("y", "inout", 80)
    outputs = simulate(replace(rig.relay(64), tensors=tensors)).outputs
    assert list(outputs) == ["y"]
    assert outputs["y"][:64].any() and not outputs["y"][64:].any()


def test_a_run_too_large_for_memory_suggests_timing_only():
    program = rig.relay()
    program = replace(program, tensors=(*program.tensors, rig.tensor("vast", "scratch", 2**44)))
    with pytest.raises(RefusedError, match=r"needs 81,920\.0 GiB of memory.*use --timing-only"):
        simulate(program)
    assert simulate(program, timing_only=True).report.l3_scratch_bytes == 2**46


def test_timing_only_takes_no_more_memory_for_more_calls():
    def peak(tiles):
        program = rig.pipeline(tiles)
        tracemalloc.start()
        assert simulate(program, timing_only=True).outputs == {}
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(10)
    assert peak(200_000) < 1.2 * peak(20_000)


def test_too_many_events_are_refused_long_before_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_EVENTS_WITHOUT_PROGRESS", 1000)
    monkeypatch.setattr(limits, "MAX_EVENTS", 10**8)
    with pytest.raises(RefusedError, match=r"needs about \S+ simulated events.*limit is 1e\+08"):
        simulate(rig.pipeline(tiles=60_000_000), timing_only=True)


def test_progress_rises_to_one():
    shares = []
    simulate(rig.pipeline(tiles=500_000), timing_only=True, progress=shares.append)
    assert len(shares) > 2 and shares == sorted(set(shares)) and shares[-1] == 1


def test_only_a_foreign_program_takes_a_matrix_for_a_flat_argument():
    matrix = np.arange(64).reshape(8, 8)
    with pytest.raises(RefusedError, match=r"shape \[8, 8\], and the program needs \[64\]"):
        simulate(rig.relay(64), {"x": matrix})
    saved = print_program(replace(rig.relay(64), foreign=True))
    assert np.array_equal(simulate(parse_program(saved), {"x": matrix}).outputs["y"], range(64))

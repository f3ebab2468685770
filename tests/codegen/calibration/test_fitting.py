"""Fits to times that a known device gave, so that the right answer is known."""

from dataclasses import replace
from functools import cache

import pytest

from aiesim.device.loading import load_device
from aiesim.documents.reading import parse_document
from aiesim.dtypes import DType
from aiesim.errors import RefusedError
from codegen.calibration.constants import constants_to_fit, value_of, with_values
from codegen.calibration.designs import array_timer, prediction, program_of, undispatched
from codegen.calibration.fitting import calibrate, cross_validate
from codegen.calibration.machine_file import machine_text
from codegen.calibration.measurements import Gemm
from codegen.calibration.scores import Comparison, pair_order

START = load_device({"base": "npu1", "clock_mhz": 1500, "timing": {"dram": {"gb_per_s": 3}}})
TRUTH = {
    "timing.dram.gb_per_s": 4,
    "timing.kernel.block_cycles": 15,
    "timing.host.dispatch_us": 120,
}


def gemm(size, tile, dtype):
    m, k, n = tile
    sizes = {"m": size, "k": size, "n": size, "tile_m": m, "tile_k": k, "tile_n": n}
    return Gemm(rows=1, cols=1, in_dtype=dtype, out_dtype=dtype, time_us=1, **sizes)


@cache
def measurements():
    truth = with_values(START, TRUTH)
    rows = [
        gemm(64, (16, 64, 16), DType.BF16),
        gemm(512, (16, 128, 64), DType.BF16),
        gemm(256, (16, 128, 64), DType.BF16),
        gemm(512, (64, 8, 128), DType.BF16),
        gemm(256, (64, 8, 128), DType.BF16),
    ]
    return [replace(row, time_us=prediction(row, program_of(row, truth), truth)) for row in rows]


@cache
def calibrated():
    return calibrate(measurements(), START)


def test_a_fit_finds_the_constants_behind_the_times():
    found = {key: value_of(calibrated(), key) for key in TRUTH}
    assert found == pytest.approx(TRUTH, rel=0.15)
    assert calibrated().calibration.mean_error_percent < 2


def test_calibrating_a_calibrated_device_reproduces_it():
    assert calibrate(measurements(), calibrated()) == calibrated()


def test_its_file_loads_back_with_its_claim():
    assert load_device(parse_document(machine_text(calibrated()), "machine.yaml")) == calibrated()


def test_cross_validation_never_sees_the_times_that_it_predicts():
    def predictions(rows):
        return {each.row.tile: each.predicted for each in cross_validate(rows, START)}

    first, *others = measurements()
    honest = predictions([first, *others])
    misled = predictions([replace(first, time_us=first.time_us * 1.5), *others])
    assert misled[first.tile] == honest[first.tile]
    assert misled != honest


@pytest.mark.parametrize(
    ("device", "rows", "constants", "clock"),
    [
        ("npu1", 40, 10, True),
        ("npu1", 5, 3, True),
        ({"base": "npu1", "clock_mhz": 1800}, 40, 9, False),
        ("ryzen-7940hs", 40, 9, False),
    ],
)
def test_few_rows_fit_few_constants_and_a_stated_clock_stays(device, rows, constants, clock):
    keys = [each.key for each in constants_to_fit(load_device(device), measurements()[:1] * rows)]
    assert (len(keys), "clock_mhz" in keys) == (constants, clock)


def test_too_little_data_is_refused():
    with pytest.raises(RefusedError, match="more than 2 measurements, not 2"):
        calibrate(measurements()[:2], START)
    with pytest.raises(RefusedError, match="at least two tile shapes"):
        cross_validate(measurements()[1:3] * 2, START)


def test_only_clearly_different_designs_for_one_problem_are_pairs():
    row, other_problem = gemm(64, (16, 16, 16), DType.I8), gemm(128, (16, 16, 16), DType.I8)
    times = [(row, 100, 100), (row, 105, 130), (row, 120, 120), (other_problem, 500, 1)]
    assert pair_order([Comparison(*each) for each in times]) == (1, 2)


def test_a_loaded_program_is_timed_again_as_a_fresh_one_would_be():
    row = measurements()[2]
    program = program_of(row, START)
    array_us = array_timer(program)
    for device in undispatched(with_values(START, TRUTH)), undispatched(START):
        assert array_us(device) == pytest.approx(prediction(row, program, device), rel=0.01)

"""The shipped measurements, through the ordinary generator and simulator."""

from functools import cache

import pytest

from aiesim.device.loading import load_device
from codegen.calibration.designs import predicted_us, program_of
from codegen.calibration.measurements import GEMMS, KERNELS, Gemm, KernelRate, read_measurements
from codegen.calibration.scores import Comparison, by_machine, mean_error_percent, pair_order
from codegen.calibration.validation import compare

TARGETS = {"ryzen-7940hs": 5, "ryzen-ai-350": 5, "ryzen-8700g": 5, "ryzen-ai-max-395": 9}
DRIFT = 0.1  # percentage points by which a claim may be off before it must be measured again


@cache
def programs():
    gemms = read_measurements(GEMMS, Gemm)
    return {gemm: program_of(gemm, load_device(gemm.machine)) for gemm in gemms}


@cache
def comparisons():
    return [
        Comparison(gemm, gemm.time_us, predicted_us(program, program.device))
        for gemm, program in programs().items()
    ]


@pytest.mark.parametrize("machine", TARGETS)
def test_a_machine_is_as_accurate_as_it_claims(machine):
    claim = load_device(machine).calibration
    assert claim is not None, "its constants or its chip's have changed; calibrate it again"
    rows = by_machine(comparisons())[machine]
    assert len(rows) == claim.measurements
    assert mean_error_percent(rows) == pytest.approx(claim.mean_error_percent, abs=DRIFT)
    assert claim.mean_error_percent <= TARGETS[machine]
    assert len(claim.fitted) <= 10


def test_the_overall_error_has_not_grown():
    assert len(comparisons()) == 79
    assert mean_error_percent(comparisons()) <= 4.1


def test_designs_are_ranked_as_measured():
    right, pairs = pair_order(comparisons())
    assert pairs == 331
    assert right >= 0.98 * pairs


def test_the_error_of_kernel_rates_has_not_grown():
    rates = compare(read_measurements(KERNELS, KernelRate))
    assert len(rates) == 18
    assert mean_error_percent(rates) <= 3.0


def test_no_measured_design_needs_a_host_step():
    for gemm, program in programs().items():
        assert program.steps == program.stages, gemm.place


@pytest.mark.parametrize("chip", ["npu1", "npu2", "vc1902", "ve2802"])
def test_a_plain_chip_claims_nothing(chip):
    assert load_device(chip).calibration is None

"""The shipped measurements, through the ordinary generator and simulator."""

import json
from functools import cache

import pytest

import codegen
from aiesim.cost.kernels import chosen_loop, kernel_cost
from aiesim.device.loading import load_device
from benchmarks.calibration import FOLDS, rows_of
from codegen.calibration.constants import with_values
from codegen.calibration.designs import prediction, program_of
from codegen.calibration.measurements import KERNELS, KernelRate, read_measurements
from codegen.calibration.scores import Comparison, mean_error_percent, pair_order
from codegen.calibration.validation import compare

MATMUL_MACHINES = "ryzen-7940hs", "ryzen-ai-350", "ryzen-8700g", "ryzen-ai-max-395"
OPERATOR_TARGETS = {"strix-air": 8, "krackan-iron": 10}
DRIFT = 0.1  # percentage points by which a claim may be off before it must be measured again
STALE = "the rules or the generator have changed; run `python -m benchmarks.calibration`"


@cache
def program(row, machine):
    return program_of(row, load_device(machine))


@cache
def held_out(machine):
    """Each row under the stored constants of the fit that left out its tile, operator or kernel."""
    rows, found = rows_of(machine), []
    for fold in json.loads(FOLDS.read_text())[machine]["groups"]:
        device = with_values(load_device(machine), fold["constants"])
        for row in (rows[at] for at in fold["rows"]):
            predicted = prediction(row, program(row, machine), device)
            found.append(Comparison(row, row.measured, predicted))
    return found


def held_out_matmuls():
    return [each for machine in MATMUL_MACHINES for each in held_out(machine)]


def test_matmuls_are_predicted_within_5_percent():
    assert len(held_out_matmuls()) == 79
    assert mean_error_percent(held_out_matmuls()) <= 5


def test_designs_are_ranked_as_measured():
    right, pairs = pair_order(held_out_matmuls())
    assert pairs == 331
    assert right >= 0.98 * pairs


@pytest.mark.parametrize(("machine", "target"), OPERATOR_TARGETS.items())
def test_operators_are_predicted_within_their_target(machine, target):
    assert len(held_out(machine)) == len(rows_of(machine))
    assert mean_error_percent(held_out(machine)) <= target


@pytest.mark.parametrize(("chip", "calls"), [("npu1", 28), ("npu2", 25)])
def test_kernel_calls_are_predicted_within_25_percent(chip, calls):
    assert len(held_out(chip)) == calls
    assert mean_error_percent(held_out(chip)) <= 25


@pytest.mark.parametrize("machine", [*MATMUL_MACHINES, *OPERATOR_TARGETS])
def test_a_machine_is_as_accurate_as_it_claims(machine):
    claim = load_device(machine).calibration
    assert claim is not None, STALE
    (coverage,) = claim.coverage
    assert len(held_out(machine)) == coverage.measurements
    error = mean_error_percent(held_out(machine))
    assert error == pytest.approx(coverage.held_out_error_percent, abs=DRIFT), STALE
    assert len(claim.fitted) <= 10


def test_the_error_of_kernel_rates_has_not_grown():
    rates = compare(read_measurements(KERNELS, KernelRate))
    assert len(rates) == 18
    assert mean_error_percent(rates) <= 3.0


def test_no_measured_design_needs_a_host_step():
    for row, _, _ in held_out_matmuls():
        assert program(row, row.machine).steps == program(row, row.machine).stages, row.place


@pytest.mark.parametrize("chip", ["npu1", "npu2", "vc1902", "ve2802"])
def test_a_plain_chip_claims_nothing(chip):
    assert load_device(chip).calibration is None


def test_no_matrix_instruction_saves_a_gemv_from_a_poor_compiler():
    tensors = {"W": ["m", "k"], "x": ["k"]}
    workload = {
        "dims": {"m": 256, "k": 512},
        "inputs": {name: {"dims": dims, "dtype": "bf16"} for name, dims in tensors.items()},
        "outputs": {"y": {"dims": ["m"], "dtype": "bf16", "value": "W @ x"}},
    }
    schedule = {"cores": {"rows": 1, "cols": 8}, "block": {"m": 32, "k": 256}, "math": "fast"}
    design = codegen.load_design(
        {"device": "strix-air", "workload": workload, "schedule": schedule}
    )
    (product,) = (k for k in codegen.generate(design).stages[0].kernels if k.instruction)
    poor, tuned = design.device, load_device("npu2")
    assert chosen_loop(poor, product) == chosen_loop(tuned, product)
    assert kernel_cost(poor, product).cycles > 5 * kernel_cost(tuned, product).cycles

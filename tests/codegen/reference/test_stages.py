"""Each stage is checked on the inputs that it really got, however long the chain is."""

from dataclasses import replace

import numpy as np
import pytest

from aiesim.arrays import random_array
from aiesim.simulation import simulate_runs
from codegen.design.loading import load_design
from codegen.pipeline import compile_design
from codegen.reference.check import check_results
from codegen.running import Temporaries, run_design


def chain(products, m, k, nested=False, **schedule):
    def tensor(*dims, **value):
        return {"dims": dims, "dtype": "bf16", **value}

    steps = range(1, products + 1)
    defined = {f"T{i}": tensor("m", f"d{i}", value=f"T{i - 1} @ W{i}") for i in steps}
    outputs = {f"T{products}": defined.pop(f"T{products}")}
    if nested:
        defined, outputs[f"T{products}"]["value"] = {}, "T0" + "".join(f" @ W{i}" for i in steps)
    workload = {
        "dims": {"m": m} | {f"d{i}": k for i in range(products + 1)},
        "inputs": {"T0": tensor("m", "d0")}
        | {f"W{i}": tensor(f"d{i - 1}", f"d{i}") for i in steps},
        "temporaries": defined,
        "outputs": outputs,
    }
    return load_design({"device": "npu1", "workload": workload, "schedule": schedule})


class Chain:
    def __init__(self, design):
        self.design, self.workload = design, design.workload()
        self.compiled = compile_design(design)
        self.inputs = {
            tensor.name: random_array(tensor.name, self.workload.shape(tensor), tensor.dtype)
            for tensor in self.workload.inputs
        }

    def results(self, **changed_inputs):
        temporaries, inputs = Temporaries(self.compiled), self.inputs | changed_inputs
        (run,) = simulate_runs(
            self.compiled.program, lambda _: inputs, after_stage=temporaries.read
        )
        return temporaries.arrays | run.outputs

    def check(self, results):
        schedule = self.design.schedule
        check, _, warnings = check_results(
            self.workload, self.compiled, schedule, self.inputs, results
        )
        assert warnings == ()
        return check


@pytest.mark.parametrize("nested", [False, True])
def test_zeros_fail_after_four_products_at_k_1024(nested):
    schedule = {"tile": {"m": 16, "n": 32, "k": 64}, "cores": {"rows": 1, "cols": 2}}
    case = Chain(chain(4, 16, 1024, nested, on_chip=False, **schedule))
    results = case.results()
    check = case.check(results)
    assert check.passed
    assert check.max_abs_error <= check.allowed_error < np.abs(results["T4"]).max() / 100
    assert case.check(results | {"T4": results["T4"] * 0}).failure.startswith("stage T4: 16,3")


@pytest.mark.parametrize("on_chip", [False, True])
def test_an_error_of_2_percent_in_any_of_20_stages_fails_and_is_named(on_chip):
    schedule = {"tile": {"m": 8, "n": 32, "k": 32}, "cores": {"rows": 1, "cols": 2}}
    case = Chain(chain(20, 16, 32, on_chip=on_chip, **schedule))
    results = case.results()
    assert case.check(results).passed
    for stage in range(1, 21):
        right = results[f"T{stage}"]
        failure = case.check(results | {f"T{stage}": (right * 1.02).astype(right.dtype)}).failure
        assert failure.startswith(f"stage T{stage}: ")
        assert "is allowed" in failure
    # Here the array really computes the error, and the stages after it are right for their inputs.
    weights = case.inputs["W13"]
    wrong = case.results(W13=(weights * 1.02).astype(weights.dtype))
    assert case.check(wrong).failure.startswith("stage T13: ")


def test_a_temporary_that_cannot_be_read_back_is_checked_through_what_follows():
    case = Chain(chain(2, 16, 32))
    case.compiled = replace(case.compiled, results=())
    results = case.results()
    assert case.check(results).passed
    assert not case.check({"T2": results["T2"] * 0}).passed


def test_a_result_that_is_mostly_nan_is_not_passed_in_silence():
    report = run_design(chain(1, 8, 8), {"T0": np.full((8, 8), np.nan)}).result.report
    assert "the check of T1 says little: 64 of its 64 elements are NaN" in report.warnings[0]

"""Each stage is checked on the inputs that it really got, however long the chain is."""

import re
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from aiesim.arrays import random_array
from aiesim.simulation import simulate_runs
from codegen.design.loading import load_design
from codegen.pipeline import compile_design
from codegen.running import Temporaries, check_run, run_compiled, run_design
from tests.codegen.generator.rig import design


def chain(products, m, k, **schedule):
    def tensor(*dims, **value):
        return {"dims": dims, "dtype": "bf16", **value}

    steps = range(1, products + 1)
    defined = {f"T{i}": tensor("m", f"d{i}", value=f"T{i - 1} @ W{i}") for i in steps}
    outputs = {f"T{products}": defined.pop(f"T{products}")}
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

    def findings(self, results):
        return check_run(self.design, self.compiled, self.inputs, results)

    def check(self, results):
        check, _, warnings = self.findings(results)
        assert warnings == ()
        return check


@pytest.mark.parametrize("nested", [False, True])
def test_zeros_fail_after_four_products_at_k_1024(nested):
    written = load_design(Path(__file__).with_name("chain4_k1024.yaml"))
    one_value = {"workload.temporaries": {}, "workload.outputs.T4.value": "T0 @ W1 @ W2 @ W3 @ W4"}
    case = Chain(written.with_overrides(one_value if nested else {}))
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


def test_stages_that_stream_to_each_other_are_checked_one_by_one(monkeypatch):
    schedule = {"stream": True, "tile": {"m": 16, "n": 64, "k": 64}, "cores": {"cols": 1}}
    case = Chain(chain(4, 16, 256, **schedule))
    results = case.results()
    assert [*results] == ["T4"]
    assert case.check(results).passed
    assert fails_in("T4", case.findings(scaled(results, "T4", 1.02)))
    # An error on the way of a stream shows where the pipeline ends.
    assert fails_in("T4", case.findings(case.results(**scaled(case.inputs, "W2", 1.02))))

    def with_a_faulty_second_stage(program, inputs_of, **options):
        return simulate_runs(program, lambda run: scaled(inputs_of(run), "W2", 1.02), **options)

    monkeypatch.setattr("codegen.running.simulate_runs", with_a_faulty_second_stage)
    assert run_compiled(case.design, case.compiled, {}).result.report.check.failure.startswith(
        "stage T2: "
    )


def block(math):
    """A convolution, both norms, attention and a gated product, each in a stage of its own."""
    return design(
        {"t": 32, "s": 32, "r": 3, "c": 16, "d": 64, "e": 64, "h": 32},
        *("X[t c] bf16", "F[r c d] bf16", "g[d] f32", "K[s d] bf16", "V[s e] bf16", "W[e h] bf16"),
        "Conv[t d] bf16 = X[t + r - 1, c] @ F",
        "Norm[t d] bf16 = layer_norm(Conv[31 - t, d], d, 1e-5) * g",
        "Heads[t e] bf16 = softmax(where(index(s) <= index(t), (Norm @ K) * 0.125, -inf), s) @ V",
        "Rms[t e] bf16 = rms_norm(Heads[31 - t, e], e, 1e-5)",
        "Gelu[t h] bf16 = gelu(Rms[31 - t, e] @ W)",
        "Soft[t h] f32 = softmax(Gelu[31 - t, h], h)",
        temporaries=("Conv", "Heads", "Gelu", "Rms"),
        cores=(1, 1),
        math=math,
    )


def scaled(results, name, factor):
    return results | {name: (results[name].astype(np.float32) * factor).astype(results[name].dtype)}


def fails_in(name, findings):
    pattern = rf"stage {name}: .* off by \S+, where \S+ is allowed"
    return bool(re.match(pattern, findings.check.failure or ""))


def test_an_error_of_2_percent_fails_in_every_kind_of_stage():
    case = Chain(block("exact"))
    results = case.results()
    assert {*results} == {"Conv", "Norm", "Heads", "Rms", "Gelu", "Soft"}
    assert case.check(results).passed
    for name, factor in product(results, (1.02, 0.98, 0)):
        assert fails_in(name, case.findings(scaled(results, name, factor))), (name, factor)


def test_fast_math_hides_no_more_than_the_error_of_its_exponential():
    case = Chain(block("fast"))
    results = case.results()
    right = case.findings(results)
    assert right.check.passed
    for name in results:
        has_softmax = name in ("Heads", "Soft")
        for factor in (1.1, 0.9, 0) if has_softmax else (1.02, 0.98, 0):
            assert fails_in(name, case.findings(scaled(results, name, factor))), (name, factor)
    # What the bounds must let pass still shows in the warning.
    found = (right, case.findings(scaled(results, "Heads", 1.02)))
    pattern = r"the check of Heads is weak: .* they are off by (.*)%"
    before, after = (float(re.fullmatch(pattern, each.warnings[0])[1]) for each in found)
    assert before < 1
    assert 1.8 < after < 2.4


def test_the_allowed_error_is_shown_beside_the_one_found(cli):
    given = ("run", "matmul_bias", "--set", "workload.dims={m: 16, n: 16, k: 64}")
    assert re.search(r"Check +passed, largest error \S+, where \S+ is allowed", cli(*given).out)


def test_a_temporary_that_cannot_be_read_back_is_checked_through_what_follows():
    case = Chain(chain(2, 16, 32))
    case.compiled = replace(case.compiled, results=())
    results = case.results()
    assert case.check(results).passed
    assert not case.check({"T2": results["T2"] * 0}).passed


def test_a_result_that_is_mostly_nan_is_not_passed_in_silence():
    report = run_design(chain(1, 8, 8), {"T0": np.full((8, 8), np.nan)}).result.report
    assert "the check of T1 says little: 64 of its 64 elements are NaN" in report.warnings[0]

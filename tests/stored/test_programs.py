"""A design of two stages, and the program that the first release made of it."""

from pathlib import Path

import numpy as np

import aiesim
import codegen

CHAIN = Path(__file__).with_name("version_1") / "chain"


def test_a_program_with_no_driver_runs_and_says_what_the_compiler_would_refuse():
    program = aiesim.parse_program(CHAIN.with_suffix(".mlir").read_text())
    rng = np.random.default_rng(0)
    given = {t.name: rng.integers(-2, 2, t.shape) for t in program.tensors if t.kind == "input"}
    result = aiesim.simulate(program, given)
    hidden = (given["X"] @ given["W1"]).astype(np.int8).astype(np.int64)
    np.testing.assert_array_equal(result.outputs["Y"], hidden @ given["W2"] + given["bias"])
    assert [stage.reconfiguration_us for stage in result.report.stages] == [0, 3400]
    assert any("holds i4" in finding for finding in result.report.toolchain)


def test_its_design_now_gives_a_program_that_the_compiler_takes():
    report = codegen.run_design(codegen.load_design(CHAIN.with_suffix(".yaml"))).result.report
    assert report.check.passed
    assert report.toolchain == ()

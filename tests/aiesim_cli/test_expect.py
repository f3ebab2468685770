"""`aiesim run` with --expect, --arg and --sequence."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from aiesim.errors import RefusedError
from aiesim.expectations import Expectation
from tests.aiesim.mlir.rig import DOUBLER, VALUES, edited

RUN = "run", "double.mlir", "--input", "arg0=x.npy"


@pytest.fixture
def doubler(cli):
    Path("double.mlir").write_text(DOUBLER)
    np.save("x.npy", VALUES)
    np.save("y.npy", 2 * VALUES.reshape(8, 8))
    return cli


def test_right_values_fill_the_check(doubler):
    status, out, _ = doubler(*RUN, "--expect", "arg1=y.npy", "--json")
    check = json.loads(out)["check"]
    assert (status, check["passed"], check["max_abs_error"]) == (0, True, 0)


def test_an_integer_that_is_off_by_one_fails_whatever_the_tolerance(doubler):
    np.save("y.npy", 2 * VALUES + (np.arange(64) == 9))
    status, _, err = doubler(*RUN, "--expect", "arg1=y.npy", "--atol", "5")
    assert status == 1
    assert (
        "1 of the 64 values of arg1 are not those expected, first arg1[9]: -1838 for -1837" in err
    )


def test_a_design_must_match_what_is_expected_as_well_as_its_reference(cli):
    np.save("zeros.npy", np.zeros((16, 16), np.int32))
    Path("copy.yaml").write_text(
        "device: npu1\nworkload:\n  dims: {m: 16, n: 16}\n"
        "  inputs: {A: {dims: [m, n], dtype: i32}}\n"
        "  outputs: {C: {dims: [m, n], dtype: i32, value: A + A}}\n"
    )
    assert cli("run", "copy.yaml", "--expect", "C=zeros.npy", "--input", "A=zeros.npy").status == 0
    assert cli("run", "copy.yaml", "--expect", "C=zeros.npy").status == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--expect", "C=y.npy"], "there is no such output; the run has arg1"),
        (["--expect", "arg1=y.npy", "--timing-only"], "--timing-only computes none"),
        (["--expect", "arg1=y.npy", "--rtol", "nan"], "give a finite number from 0 up"),
        (["--atol", "1"], "--atol is a tolerance for --expect"),
        (["--expect", "arg1=none.npy"], "none.npy: no such file"),
        (["--arg", "n=many"], "give a number, true, false or a .npy file"),
        (["--sequence", "other"], "there is no sequence other; the file has main:sequence"),
    ],
)
def test_mistakes(doubler, options, message):
    status, _, err = doubler(*RUN, *options)
    assert (status, message in err) == (2, True)


def test_a_scalar_argument(doubler):
    text = edited(DOUBLER, "%y: memref<64xi32>", "%y: memref<64xi32>, %n: i64")
    Path("double.mlir").write_text(text.replace("1, 64]", "1, %n]"))
    assert doubler(*RUN, "--arg", "n=0x40", "--expect", "arg1=y.npy").status == 0
    assert doubler(*RUN, "--arg", "n=8", "--expect", "arg1=y.npy").status == 1


def test_an_iron_design_gets_the_way_to_its_mlir(cli):
    Path("design.py").write_text("import aie.iron\n")
    status, _, err = cli("run", "design.py")
    assert (status, "as_mlir" in err) == (2, True)


def bf16(*values):
    return np.array(values, ml_dtypes.bfloat16)


@pytest.mark.parametrize(
    ("got", "want", "tolerances", "passed"),
    [
        (bf16(101), [100], {}, True),
        (bf16(102), [100], {}, False),
        (bf16(102), [100], {"rtol": 0.02}, True),
        (bf16(101), [100], {"rtol": 0, "atol": 0.5}, False),
        (np.float32([100.001]), [100], {}, False),
        (bf16(np.nan, np.inf), [np.nan, np.inf], {}, True),
        (bf16(np.nan), [0], {"atol": 1e30}, False),
        (np.int8([127]), [300], {}, False),
        (np.int8([2]), [2.5], {}, False),
        (np.int8([-1]), np.uint8([255]), {}, False),
    ],
)
def test_tolerances(got, want, tolerances, passed):
    check = Expectation({"y": np.array(want)}, **tolerances).check({"y": got})
    assert check.passed is passed
    json.dumps(check.max_abs_error, allow_nan=False)


def test_only_a_foreign_program_leaves_signs_and_shapes_open():
    expectation, outputs = (
        Expectation({"y": np.full((2, 2), 255, np.uint8)}),
        {"y": np.int8([-1] * 4)},
    )
    assert expectation.check(outputs, foreign=True).passed
    with pytest.raises(RefusedError, match=r"has the shape \[2, 2\], and the output has \[4\]"):
        expectation.check(outputs)

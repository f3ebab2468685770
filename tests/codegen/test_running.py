import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aiesim.arrays import numpy_dtype, random_array
from aiesim.dtypes import TENSOR_DTYPES
from aiesim.errors import RefusedError
from codegen.design.loading import load_design
from codegen.pipeline import compile_design
from codegen.running import run_compiled, run_design

DESIGN = {
    "device": "npu1",
    "workload": {
        "dims": {"m": None, "n": 16, "k": 16},
        "inputs": {
            "A": {"dims": ["m", "k"], "dtype": "bf16"},
            "B": {"dims": ["k", "n"], "dtype": "bf16"},
        },
        "outputs": {"C": {"dims": ["m", "n"], "dtype": "f32", "value": "A @ B"}},
    },
    "schedule": {"cores": {"rows": 2, "cols": 2}, "tile": {"m": 8, "n": 8, "k": 8}},
}


def test_given_arrays_set_sizes_and_the_rest_are_seeded():
    a = np.asfortranarray(np.arange(48.0).reshape(3, 16)).astype(">f8")
    run = run_design(load_design(DESIGN), {"A": a})
    assert run.result.report.check.passed
    assert run.result.report.warnings == ()
    np.testing.assert_allclose(
        run.result.outputs["C"], a @ run.inputs["B"].astype(float), atol=1e-4
    )
    again, other = (run_design(load_design(DESIGN), {"A": a}, seed=seed) for seed in (0, 1))
    assert (again.inputs["B"] == run.inputs["B"]).all()
    assert (other.inputs["B"] != run.inputs["B"]).any()


def test_a_lossy_conversion_is_reported():
    report = run_design(load_design(DESIGN), {"A": [[0.1] * 16]}).result.report
    assert report.warnings == ("input A: converting float64 to bf16 changed 16 of its 16 values",)


def test_timing_only_has_the_same_cycles_and_no_values():
    full, timed = (
        run_design(load_design(DESIGN), sizes={"m": 16}, timing_only=only) for only in (False, True)
    )
    assert timed.result.report.cycles == full.result.report.cycles
    assert (timed.inputs, timed.result.report.check) == ({}, None)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"A": np.ones((4, 8))}, r"input A has the shape 4x8, but needs \?x16"),
        ({"A": [[1, 2], [3]]}, "input A: its rows differ in length"),
        ({"A": [["x"] * 16]}, "input A: needs real numbers"),
        ({}, "no size is known for m"),
    ],
)
def test_refusals(inputs, message):
    with pytest.raises(RefusedError, match=message):
        run_design(load_design(DESIGN), inputs)


def test_an_input_may_be_the_same_array_as_another():
    other = {"dims": ["n", "k"], "dtype": "bf16", "same_as": "A"}
    design = load_design(DESIGN, {"workload.inputs.B": other, "workload.dims.n": None})
    a = np.arange(80.0).reshape(5, 16)
    np.testing.assert_array_equal(run_design(design, {"A": a}).result.outputs["C"], a @ a.T)
    with pytest.raises(RefusedError, match="input B is the same as A; give only that"):
        run_design(design, {"B": a})
    with pytest.raises(RefusedError, match="n is 3 and m is 5; they must be equal"):
        run_design(design, {"A": a}, sizes={"n": 3})
    with pytest.raises(RefusedError, match="B must have the type of A"):
        design.with_overrides({"workload.inputs.B.dtype": "f32"})
    with pytest.raises(RefusedError, match="B is not an input with its own array"):
        design.with_overrides({"workload.inputs.B.same_as": "B"})


def test_a_program_that_computes_something_else_fails_with_its_tile_and_core():
    design = load_design(DESIGN, {"workload.dims.m": 16})
    wrong = compile_design(design.with_overrides({"workload.outputs.C.value": "relu(A @ B)"}))
    b = np.ones((16, 16))
    b[:, 9] = -1
    compiled = replace(compile_design(design), program=wrong.program)
    check = run_compiled(design, compiled, {"A": np.ones((16, 16)), "B": b}).result.report.check
    assert (check.passed, check.max_abs_error) == (False, 16)
    assert check.failure.startswith("16 of the 256 elements of C are wrong. The first, C[0, 9], is")
    assert check.failure.endswith("It is in tile (0, 1), from core (1, 2)")


def test_a_refused_design_imports_no_llvm():
    code = (
        "import sys, pytest, aiesim, codegen\n"
        "design = codegen.load_design('matmul_bias', {'schedule.tile.m': 1024})\n"
        "pytest.raises(aiesim.Error, codegen.run_design, design)\n"
        "sys.exit('llvmlite' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def expressions(*leaves):
    def grown(inner):
        unary = st.sampled_from(["-", "relu", "gelu", "silu", "sigmoid", "tanh"])
        forms = ["({} + {})", "({} - {})", "({} * {})", "({} / {})", "({} >> {})"]
        binary = st.sampled_from([*forms, "minimum({}, {})", "maximum({}, {})"])
        return st.builds("{}({})".format, unary, inner) | st.builds(
            str.format, binary, inner, inner
        )

    return st.recursive(st.sampled_from([*leaves, "0", "3", "-2.5", "1e30"]), grown, max_leaves=4)


@settings(max_examples=60)
@given(st.data())
def test_the_check_accepts_the_cores_on_extreme_values(data):
    types = {name: data.draw(st.sampled_from(TENSOR_DTYPES), name) for name in "ABWsHY"}
    dims = {"A": "mk", "B": "kh", "W": "hn", "s": "m", "H": "mh", "Y": "mn"}
    tensors = {name: {"dims": list(dims[name]), "dtype": types[name]} for name in dims}
    for name, product in (("H", "(A @ B)"), ("Y", "(H @ W)")):
        value = data.draw(expressions("s", product, product).filter(lambda text: "@" in text))
        tensors[name]["value"] = f"{value} - s" if name == "Y" else value
    workload = {
        "dims": {"m": 8, "k": 40, "h": 24, "n": 8},
        "inputs": {name: tensors[name] for name in "ABWs"},
        "temporaries": {"H": tensors["H"]},
        "outputs": {"Y": tensors["Y"]},
    }
    schedule = {
        "cores": {"rows": 1, "cols": 1},
        "tile": {"k": 16},
        "accumulate": data.draw(st.sampled_from(["wide", "output"])),
        "rounding": data.draw(st.sampled_from(["nearest_even", "floor"])),
        "saturate": data.draw(st.booleans()),
        "bfp16": types["A"] == types["B"] == "bf16" and data.draw(st.booleans()),
    }
    design = load_design({"device": "npu2", "workload": workload, "schedule": schedule})
    inputs, sizes = {}, workload["dims"]
    for name in "ABWs":
        array = random_array(name, [sizes[dim] for dim in dims[name]], types[name])
        extremes = [np.nan, np.inf, -np.inf, 3e38, 1e-40, 0] if types[name].is_float else [0]
        with np.errstate(all="ignore"):
            for value in data.draw(st.lists(st.sampled_from(extremes), max_size=2), label=name):
                at = data.draw(st.integers(0, array.size - 1))
                array.flat[at] = np.array(value).astype(numpy_dtype(types[name]))
        inputs[name] = array
    assert run_design(design, inputs).result.report.check.failure is None

"""Short ways to write a design, run it and read its report."""

import re

import numpy as np

from aiesim.simulation import simulate
from codegen.design.loading import load_design
from codegen.pipeline import generate
from codegen.running import run_design


def design(dims, *tensors, device="npu1", temporaries=(), **schedule):
    """Tensors are written `A[m k] bf16`, and those with a value `C[m n] f32 = A @ B`."""
    workload = {"dims": dims, "inputs": {}, "temporaries": {}, "outputs": {}}
    for text in tensors:
        name, own, dtype, value = re.fullmatch(r"(\w+)\[(.*?)] (\w+)(?: = (.*))?", text).groups()
        section = "inputs" if not value else "temporaries" if name in temporaries else "outputs"
        entry = {"dims": own.split(), "dtype": dtype}
        workload[section][name] = {**entry, "value": value} if value else entry
    if "cores" in schedule:
        schedule["cores"] = dict(zip(("rows", "cols"), schedule["cores"], strict=True))
    if "tile" in schedule:
        schedule["tile"] = dict(zip("mnk", schedule["tile"], strict=True))
    return load_design({"device": device, "workload": workload, "schedule": schedule})


def matmul(m, n, k, dtype="bf16", out="f32", bias=False, **schedule):
    inputs = [f"A[m k] {dtype}", f"B[k n] {dtype}", *([f"bias[n] {out}"] if bias else [])]
    output = f"C[m n] {out} = A @ B" + " + bias" * bias
    return design({"m": m, "n": n, "k": k}, *inputs, output, **schedule)


def checked(design, inputs=None, **options):
    """A run whose every element agrees with the reference."""
    run = run_design(design, inputs, **options)
    assert run.result.report.check.passed, run.result.report.check.failure
    return run


def report_of(design):
    return checked(design).result.report


def timing_of(design, sizes=None):
    return simulate(generate(design, sizes), timing_only=True).report


def wide(run, name):
    """An input as it was simulated, in a type that NumPy multiplies without loss."""
    return np.asarray(run.inputs[name]).astype(np.float64)


def shapes(report):
    return {e.name: f"{'x'.join(map(str, e.shape))} {e.dtype}" for e in report.allocations}


def sizes(report, level="L1"):
    return {each.name: each.bytes for each in report.allocations if each.level == level}


def depths(report, level="L1"):
    return {each.name: each.depth for each in report.allocations if each.level == level}

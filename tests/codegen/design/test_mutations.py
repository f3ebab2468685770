"""However a design is damaged, it ends in a checked result or in an aiesim error."""

import copy
import re
from contextlib import suppress
from pathlib import Path

import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from aiesim.errors import RefusedError
from codegen.design.loading import load_design
from codegen.running import run_design

TEXT = """\
version: 1
device: {base: npu1, clock_mhz: 1000}
workload:
  dims: {m: 8, n: 16, k: 16}
  inputs:
    A: &operand {dims: [m, k], dtype: bf16, strides: [16, 1]}
    B: {<<: *operand, dims: [k, n]}
    bias: {dims: [n], dtype: f32}
  temporaries:
    H: {dims: [m, n], dtype: f32, value: A @ B + bias}
  outputs:
    C:
      dims: [n, m]
      dtype: i8
      value: clip(H * 2.5, -8, 7) >> 1
schedule:
  cores: {rows: 1, cols: 2}
  tile: {m: 8, n: 8, k: 8}
  buffers: {A: 1}
  l2_k: 16
  accumulate: wide
  prepacked: [B]
  passes: {privatize: true}
  stages: {C: {l2_depth: 1}}
"""
DATA = yaml.safe_load(TEXT)
LINALG = (Path(__file__).parents[1] / "frontends" / "functions.mlir").read_text()
ODD_VALUES = [
    *(None, True, 0, -1, 1, 3, 2**31, 2**70, 1.5, float("nan"), float("inf")),
    *("", " ", "m", "k", "A", "H", "C", "i4", "u8", "f16", "npu2", "A @ A", "2", "\0", "x" * 300),
    *([], [[]], ["m"], ["n", "k"], [1, 2], {}, {"m": 1}, {1: 2}, {"dims": [], "dtype": "i8"}),
]
PIECES = [*"{}[](),:#&*!|>'\"@-\t\n 0", "", "null", "*operand", "!!python/name:os.system", "é"]


def paths(data, path=()):
    items = (
        data.items() if isinstance(data, dict) else enumerate(data) if type(data) is list else ()
    )
    return [each for key, item in items for each in [(*path, key), *paths(item, (*path, key))]]


def ends_well(source, overrides=None):
    with suppress(RefusedError):
        design = load_design(source, overrides)
        assert load_design(design.to_dict()) == design
        assert run_design(design).result.report.check.passed


def test_the_undamaged_design_runs():
    assert run_design(load_design(DATA)).result.report.check.passed


@settings(max_examples=200)
@given(st.sampled_from(paths(DATA)), st.sampled_from(ODD_VALUES), st.integers(0, 3))
def test_damaged_data(path, value, how):
    data = parent = copy.deepcopy(DATA)
    if how == 0:
        return ends_well(data, {".".join(map(str, path)): value})
    for key in path[:-1]:
        parent = parent[key]
    if how == 1 or isinstance(value, list | dict):
        parent[path[-1]] = value
    else:
        removed = parent.pop(path[-1])
        if how == 2 and isinstance(parent, dict):
            parent[value] = removed
    return ends_well(data)


@settings(max_examples=200)
@given(st.integers(0, len(TEXT)), st.integers(0, 5), st.sampled_from(PIECES))
def test_damaged_text(tmp_path_factory, start, length, piece):
    path = tmp_path_factory.getbasetemp() / "damaged.yaml"
    path.write_text(TEXT[:start] + piece + TEXT[start + length :], encoding="utf-8")
    ends_well(path)


@settings(max_examples=100)
@given(st.randoms(use_true_random=False))
def test_damaged_linalg(tmp_path_factory, random):
    """One word of a function gives way to another of its kind, so that most of them parse."""
    aliases, helper, *functions = LINALG.split("\n\n")
    function = random.choice(functions)
    kinds = [
        r"%\w+",
        r"![a-z]",
        r"#[a-z]+\b",
        r"\b\d",
        r"(?:arith|math)\.\w+",
        r"linalg\.\w+",
        r".+",
    ]
    kind = random.choice([kind for kind in kinds if re.search(kind, function)])
    word = random.choice(list(re.finditer(kind, function)))
    other = random.choice(re.findall(kind, function if "%" in kind else LINALG))
    path = tmp_path_factory.getbasetemp() / "damaged.mlir"
    path.write_text(aliases + helper + function[: word.start()] + other + function[word.end() :])
    ends_well(path)

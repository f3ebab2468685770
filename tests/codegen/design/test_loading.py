import json
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

from aiesim.dtypes import DType
from aiesim.errors import RefusedError
from codegen.design.examples import examples
from codegen.design.loading import load_design
from codegen.running import run_design
from codegen.schedule import Schedule, TileSizes

CLEAN = """\
device: npu1
workload:
  dims: {m: 32, n: 64, k: 16}
  inputs:
    A: {dims: [m, k], dtype: bf16}
    B: {dims: [k, n], dtype: bf16}
    bias: {dims: [n], dtype: f32}
  outputs:
    C: {dims: [m, n], dtype: f32, value: A @ B + bias}
schedule:
  cores: {rows: 2, cols: 2}
  tile: {m: 8, n: 16, k: 8}
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(text=CLEAN, overrides=None):
    Path("d.yaml").write_bytes(text.encode())
    return load_design("d.yaml", overrides)


def refusal(text=CLEAN, overrides=None):
    with pytest.raises(RefusedError) as error:
        load(text, overrides).workload()
    return str(error.value)


@pytest.mark.parametrize(
    "text",
    [
        examples()["iron_matmul"].read_text(),
        examples()["linalg_mlp"].read_text(),
        "module {\n}\n",  # which is valid YAML too
        '"builtin.module"() ({\n}) : () -> ()\n',
    ],
    ids=["MLIR-AIE", "linalg", "empty", "generic"],
)
def test_mlir_under_another_name_is_told_to_end_in_mlir(text):
    assert refusal(text) == (
        "d.yaml: looks like MLIR, but was read as a YAML design; give it a name that ends in .mlir"
    )


def test_a_design():
    design = load()
    assert design.device.name == "npu1"
    assert design.schedule.tile == TileSizes(8, 16, 8)
    assert design.workload().tensors["A"].dtype is DType.BF16
    assert design == load_design(yaml.safe_load(CLEAN)) == pickle.loads(pickle.dumps(design))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "  # a note\r\n"),
        "---\nversion: 1\n" + CLEAN.replace(" 32", " '32'").replace("m: 8", 'm: "8"'),
        CLEAN.replace("npu1", "NPU1").replace("bf16", "BFloat16").replace("f32", "FP32"),
        CLEAN.replace("A: {", "A: &a {").replace("[k, n], dtype: bf16", "[k, n], <<: *a"),
        CLEAN.replace("  outputs:", "  temporaries:\n  outputs:") + "  passes:\n  buffers:\n",
        CLEAN.replace(" ", "\N{NO-BREAK SPACE}"),
        CLEAN.replace("cols: 2}", "cols: 2}  # \N{SNOWMAN}\n  passes : ").replace("\n", "\r"),
        json.dumps(yaml.safe_load(CLEAN)),
    ],
)
def test_files_as_people_type_them(text):
    assert load(text) == load()


@pytest.mark.parametrize("name", ["y", "on", "no", "off", "1", "in channels", "a.b"])
def test_a_dim_may_have_any_name(name):
    text = CLEAN.replace("{m: 32", f"{{{name}: 32").replace("[m,", f"[{name},")
    workload = load(text, {f"workload.dims.{name}": 8}).workload()
    assert workload.sizes[name] == 8
    assert workload.tensors["C"].dims == (name, "n")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tile:", "tiles:", "d.yaml:12: schedule.tiles: unknown key; did you mean 'tile'?"),
        ("m: 8", "m: 0", "d.yaml:12: schedule.tile.m: must be from 1 to 2,147,483,647, not 0"),
        ("m: 8", "m: big", "d.yaml:12: schedule.tile.m: must be a whole number, not 'big'"),
        ("m: 8", "m:8", "d.yaml:12: m:8: write `key: value`, with a colon and a space"),
        ("m: 32", "m = 32", "d.yaml:3: m = 32: write `key: value`"),
        ("m: 32", "m: 1,024", "d.yaml:3: `024` stands alone, as a comma ends a value"),
        ("[k, n]", "k, n", "d.yaml:6: `n` stands alone"),
        ("A @ B + bias", "clip(A @ B, 0, 0)", "d.yaml:9: `0` stands alone"),
        ("m: 32", "m: -1", "d.yaml:3: workload.dims.m: the size of m is -1"),
        ("m: 32", "m: null", "d.yaml:3: workload.dims.m: no size is known for m"),
        ("[n], dtype: f32", "[n], dtype: f23", "d.yaml:7: workload.inputs.bias.dtype: cannot be"),
        ("[n], dtype: f32", "[n]", "d.yaml:7: workload.inputs.bias.dtype: is missing"),
        ("[k, n]", "[K, n]", "d.yaml:6: workload.inputs.B.dims.0: K is not in workload.dims; did"),
        ("+ bias", "+ bais", "d.yaml:9: workload.outputs.C.value: there is no tensor bais; did"),
        ("    B:", "    A:", "d.yaml:6: A: is given twice, first on line 5"),
        ("npu1", "npu", "d.yaml:1: device: 'npu' is neither a built-in device nor a file; did"),
        ("cores: {rows: 2, cols: 2}", "buffers: {a: 1}", "d.yaml:11: schedule.buffers.a: there is"),
        ("cores: {rows: 2, cols: 2}", "prepacked: [C]", "schedule.prepacked.0: there is no input"),
        ("device", "version: 2\ndevice", "d.yaml:1: version: this release reads formats up to 1"),
        ("A @ B + bias", "relu(A @ B, bias)", 'other text in quotes, as in "clip(x, 0, 6)"'),
        (CLEAN, "# nothing", "d.yaml: is empty"),
        (CLEAN, "[1, 2]", "d.yaml: is not a design"),
    ],
    ids=lambda text: text[:24],
)
def test_a_mistake_gets_file_line_and_key(old, new, message):
    assert message in refusal(CLEAN.replace(old, new))


def test_a_design_of_the_first_release_still_opens():
    """The file is version 1 of the format, has every key, and is never changed."""
    design = load_design(Path(__file__).with_name("version_1.yaml"))
    assert (design.device.name, design.device.clock_mhz) == ("npu2", 1500)
    assert design.schedule.tile == TileSizes(16, 16, 16)
    run = run_design(design, sizes={"m": 32})
    assert run.result.report.check.passed
    x, w, bias = (run.inputs[name].astype(float) for name in ("X", "W", "bias"))
    hidden = np.clip(x @ w.T + bias, 0, 6)
    np.testing.assert_allclose(run.result.outputs["Y"], hidden @ w, atol=0.5)


def test_overrides():
    changes = {
        "device.clock_mhz": 1234,
        "device": "npu2",
        "schedule.tile": {"m": np.int64(16)},
        "schedule.passes.privatize": "false",
        "workload.inputs.A.dims.0": "n",
    }
    for design in (load(overrides=changes), load().with_overrides(changes)):
        assert (design.device.name, design.device.clock_mhz) == ("npu2", 1234)
        assert design.schedule.tile == TileSizes(m=16)
        assert not design.schedule.passes.privatize
        assert design.workload().tensors["A"].dims == ("n", "k")


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("schedule.tile.m", "x", "override: schedule.tile.m: must be a whole number"),
        ("schedul.tile.m", 8, "override: schedul: unknown key; did you mean 'schedule'?"),
        ("tile.m", 8, "did you mean schedule.tile.m?"),
        ("m", 8, "did you mean workload.dims.m?"),
        ("workload.dims.M", 8, "override: workload.dims.M: no tensor has the dim M; did you mean"),
        ("device.clock", 8, "override: device.clock: unknown key; did you mean 'clock_mhz'?"),
        ("schedule.tile.m.x", 8, "8 is a plain value, with no key x"),
        ("workload.inputs.A.dims.2", "m", "2 is not an index below 2"),
        ("schedule..m", 8, "is not a key such as schedule.tile.m"),
    ],
)
def test_mistakes_in_overrides(key, value, message):
    assert message in refusal(overrides={key: value})


def test_a_device_file_is_found_from_where_it_is_named():
    Path("designs").mkdir()
    Path("designs/mine.yaml").write_text("base: npu1\nclock_mhz: 111")
    Path("mine.yaml").write_text("base: npu1\nclock_mhz: 222")
    Path("designs/d.yaml").write_text(CLEAN.replace("npu1", "mine.yaml"))
    assert load_design("designs/d.yaml", {"device.columns": 2}).device.clock_mhz == 111
    assert load_design("designs/d.yaml", {"device": "mine.yaml"}).device.clock_mhz == 222
    design = load_design("designs/d.yaml")
    Path("designs/mine.yaml").unlink()
    assert load_design(design.to_dict()) == design


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"device.columns": 2, "device.core_tile.memory.bytes": 32768},
        {"workload.dims.m": None, "workload.outputs.C.strides": [128, 1]},
        {
            "schedule": {
                "stages": {"C": {"buffers": {"A": 1}}},
                "prepacked": ["B"],
                "on_chip": False,
            }
        },
    ],
)
def test_plain_data_loads_back(changes):
    design = load(overrides=changes)
    assert load(yaml.safe_dump(design.to_dict(), sort_keys=False)) == design


def test_a_replaced_schedule_survives_overrides():
    design = replace(load(), schedule=Schedule(saturate=True)).with_overrides({"schedule.l2_k": 8})
    assert design.schedule == Schedule(saturate=True, l2_k=8)


def test_examples_by_name():
    assert load_design("matmul_bias") == load_design(examples()["matmul_bias"])
    with pytest.raises(RefusedError, match="no such file or example; did you mean 'matmul_bias'"):
        load_design("matmul_bais")
    with pytest.raises(RefusedError, match=r"missing\.yaml: no such file"):
        load_design("missing.yaml")


def test_loading_imports_nothing_heavy():
    load()
    code = (
        "import sys; from codegen.design.loading import load_design; load_design('d.yaml');"
        "print(*{'llvmlite', 'xdsl', 'matplotlib', 'onnx'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_the_published_schema_is_current(cli):
    published = Path(__file__).parents[3] / "docs" / "design.schema.json"
    assert published.read_text() == cli("schema").out, f"aiesim schema > {published}"


@pytest.mark.parametrize(
    ("value", "spread", "place", "way_out"),
    [
        ("A[m * m, k]", "{}", "5: workload.outputs.C.value", "as in 2*h + r - 1"),
        ("A + sum(A, n)", "{}", "5: workload.outputs.C.value", "choose from m, k"),
        ("A", "{rows: [q]}", "6: schedule.spread.rows.0", "choose from m, k"),
    ],
)
def test_bad_input_is_refused_with_its_place_and_a_way_out(cli, value, spread, place, way_out):
    Path("d.yaml").write_text(
        "device: npu1\nworkload:\n  dims: {m: 8, k: 8, n: 8}\n"
        "  inputs: {A: {dims: [m, k], dtype: f32}}\n"
        f"  outputs: {{C: {{dims: [m, k], dtype: f32, value: '{value}'}}}}\n"
        f"schedule: {{spread: {spread}}}\n"
    )
    status, _, err = cli("compile", "d.yaml")
    assert (status, f"d.yaml:{place}: " in err, way_out in err) == (2, True, True), err

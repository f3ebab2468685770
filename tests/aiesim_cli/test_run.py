import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from safetensors.numpy import save_file

import codegen.running
from codegen.design.examples import examples

DESIGN = {
    "device": "npu1",
    "workload": {
        "dims": {"m": 16, "n": 32, "k": 24},
        "inputs": {
            "A": {"dims": ["m", "k"], "dtype": "i8"},
            "B": {"dims": ["k", "n"], "dtype": "i8"},
        },
        "outputs": {"C": {"dims": ["m", "n"], "dtype": "i32", "value": "A @ B"}},
    },
    "schedule": {"cores": {"rows": 1, "cols": 2}, "tile": {"m": 16, "n": 16, "k": 8}},
}
A, B = (np.random.default_rng(0).integers(-99, 99, s, np.int8) for s in [(16, 24), (24, 32)])
GIVEN = "--input", "A=a.npy", "--input", "B=b.safetensors:weight"


@pytest.fixture(autouse=True)
def files(cli):
    Path("design.yaml").write_text(yaml.safe_dump(DESIGN))
    np.save("a.npy", A)
    save_file({"weight": B}, "b.safetensors")


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr("visualizations.output.write_views", lambda *_, **__: [])


def report(cli, *arguments):
    status, out, err = cli("run", *arguments, "--json")
    assert status == 0, err
    return json.loads(out)


def test_out_gets_every_file_and_json_is_the_report_alone(cli):
    printed = report(cli, "design.yaml", *GIVEN, "--out", "deep/out")
    assert sorted(path.name for path in Path("deep/out").iterdir()) == [
        *(".aiesim-files.json", "C.npy", "memory.png", "program.mlir", "report.html"),
        *("report.json", "trace.json", "traffic.png"),
    ]
    assert json.loads(Path("deep/out/report.json").read_text()) == printed
    assert printed["check"]["passed"]
    np.testing.assert_array_equal(np.load("deep/out/C.npy"), A.astype(int) @ B)


def test_the_saved_program_keeps_the_machine_that_it_ran_on(cli, no_pictures):
    plain = report(cli, "design.yaml", "--timing-only")
    first = report(cli, "design.yaml", "--timing-only", "--device", "ryzen-8700g", "--out", "D")
    again = report(cli, "D/program.mlir", "--timing-only")
    assert again["time_us"] == first["time_us"] != plain["time_us"]


def test_the_verifier_names_the_file_and_the_line(cli):
    text = cli("compile", "design.yaml").out
    before, after = text.split("stack_size = ", 1)
    Path("edited.mlir").write_text(f"{before}stack_size = -{after}")
    line = 1 + before[: before.rindex("aie.core(")].count("\n")
    status, _, err = cli("run", "edited.mlir")
    assert status == 2
    assert f"edited.mlir, line {line}: core (0, 2) has a stack of -" in err


def test_the_summary_gives_the_cycles(cli):
    assert f" {report(cli, 'design.yaml')['cycles']:,} " in cli("run", "design.yaml").out


@pytest.mark.parametrize("flags", [["--timing-only"], ["--engine", "simpy"], ["--threads", "1"]])
def test_how_it_is_simulated_changes_no_cycle(cli, flags):
    changed = report(cli, "design.yaml", *flags)
    assert changed["cycles"] == report(cli, "design.yaml")["cycles"]
    assert (changed["check"] is None) == (flags == ["--timing-only"])


def test_set_shape_and_device_change_the_design(cli):
    changes = "--set", "workload.dims.m=null", "--shape", "A=48x24", "--device", "NPU2"
    changed = report(cli, "design.yaml", *changes, "--timing-only")
    assert (changed["macs"], changed["device"]["name"]) == (48 * 32 * 24, "npu2")


@pytest.mark.usefixtures("no_pictures")
def test_a_compiled_program_gives_the_same_values_and_cycles(cli):
    assert cli("compile", "design.yaml", "-o", "text.mlir") == (0, "", "")
    from_design = report(cli, "design.yaml", "--seed", 1, "--out", "design")
    from_text = report(cli, "text.mlir", "--seed", 1, "--out", "text")
    report(cli, "text.mlir", "--seed", 2, "--out", "reseeded")
    assert (from_text["cycles"], from_text["check"]) == (from_design["cycles"], None)
    np.testing.assert_array_equal(np.load("text/C.npy"), np.load("design/C.npy"))
    assert not np.array_equal(np.load("text/C.npy"), np.load("reseeded/C.npy"))


@pytest.mark.usefixtures("no_pictures")
def test_a_program_edited_in_the_out_folder_is_kept(cli):
    edited = "// my note\n" + cli("compile", "design.yaml").out
    Path("program.mlir").write_text(edited)
    report(cli, "program.mlir", "--out", ".")
    assert Path("program.mlir").read_text() == edited


def test_dump_passes_prints_each_pass(cli):
    out = cli("compile", "design.yaml", "--dump-passes", "-o", "text.mlir").out
    assert out.count("// ----- after ") > 3
    assert "aie.device" in Path("text.mlir").read_text()


def test_an_example_runs_by_name_and_from_its_printed_file(cli):
    Path("mine.yaml").write_text(cli("examples", "matmul_bias").out)
    assert report(cli, "mine.yaml", "--timing-only") == report(cli, "matmul_bias", "--timing-only")


def test_a_file_needs_no_usual_suffix(cli):
    shutil.copy(examples()["matmul_bias"], "design")
    assert report(cli, "design", "--timing-only")["macs"] == 1024 * 1024 * 512


def test_wrong_values_exit_with_1_and_still_give_the_report(cli, monkeypatch):
    simulate_runs = codegen.running.simulate_runs

    def off_by_one(*arguments, **options):
        for result in simulate_runs(*arguments, **options):
            yield replace(result, outputs={"C": result.outputs["C"] + 1})

    monkeypatch.setattr(codegen.running, "simulate_runs", off_by_one)
    status, out, err = cli("run", "design.yaml", "--json")
    assert (status, json.loads(out)["check"]["passed"]) == (1, False)
    assert err.startswith("error: the values are wrong")


def test_a_full_disk_keeps_the_old_report(cli, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    Path("out").mkdir()
    Path("out/report.json").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    status, _, err = cli("run", "design.yaml", "--out", "out")
    assert (status, "No space left on device" in err) == (2, True)
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == {"report.json": "old"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run matmul_bais", "did you mean 'matmul_bias'?"),
        ("run [/red]:smile:.yaml", "[/red]:smile:.yaml: no such file"),
        ("run design.yaml --input a.npy", "--input a.npy: write a name and a value, as in A=a.npy"),
        ("run design.yaml --input A=a.npy --input A=b.npy", "--input A is given twice"),
        ("run design.yaml --input B=a.npy", "has the shape 16x24, but needs 24x32"),
        ("run design.yaml --input X=a.npy", "there is no input X"),
        ("run design.yaml --shape A=big", "write sizes with x between"),
        ("run design.yaml --set schedule.tiel.m=8", "did you mean 'tile'?"),
        ("run design.yaml --set device=npu1 --device npu2", "both name the device"),
        ("run design.yaml --out a.npy", "--out a.npy: is a file"),
        ("run design.yaml --threads 0", "--threads"),
        ("compile design.yaml -o ./design.yaml", "is the input, and would be lost"),
        ("examples nothing", "there is no example nothing"),
        ("devices npu3", "neither a built-in device nor a file"),
    ],
)
def test_bad_input_exits_with_2(cli, command, message):
    status, out, err = cli(*command.split())
    assert (status, out) == (2, "")
    assert message in err


@pytest.mark.usefixtures("no_pictures")
def test_a_foreign_program_takes_a_matrix_as_flat_and_stock_settings(cli):
    text = examples()["iron_matmul"].read_text()
    Path("flat.mlir").write_text(text.replace("memref<128x128xi16>", "memref<16384xi16>"))
    a, b = (np.random.default_rng(1).integers(-9, 9, (rows, 128), np.int16) for rows in (256, 128))
    np.save("a.npy", a)
    np.save("b.npy", b)
    given = "--input", "arg0=a.npy", "--input", "arg1=b.npy"
    report(cli, "flat.mlir", *given, "--out", "row")
    report(cli, "flat.mlir", *given, "--out", "column", "--set", "stock.b_order=column")
    np.testing.assert_array_equal(np.load("row/arg2.npy"), a.astype(int) @ b)
    assert not np.array_equal(np.load("column/arg2.npy"), np.load("row/arg2.npy"))


def test_a_finished_program_cannot_be_changed_or_compiled(cli):
    cli("compile", "design.yaml", "-o", "text.mlir")
    assert "is a finished program" in cli("run", "text.mlir", "--set", "schedule.l2_k=8").err
    assert cli("compile", "text.mlir").status == 2

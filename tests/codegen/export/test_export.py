import io
import json
import re
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

import codegen
from aiesim import RefusedError, Report
from aiesim.dtypes import DType
from aiesim.program.fabric import Buffer
from codegen.export.dispatch import obstacle_to_fusing
from codegen.export.host_files import host_check
from codegen.export.linkage import identifier
from codegen.export.margins import NoRoomError, with_room_for_kernels
from codegen.export.project import make_project
from codegen.pipeline import compile_design
from codegen.reference.check import expected_outputs
from tests.codegen.export.stand_ins import pyxrt
from visualizations.views.facts import headline

STAND_INS = Path(pyxrt.__file__).parent


def tensor(dims, dtype, **more):
    return {"dims": list(dims), "dtype": dtype, **more}


def design(device, inputs, outputs, temporaries=None, **schedule):
    workload = {"dims": {"m": 16, "k": 32, "n": 16}, "inputs": inputs, "outputs": outputs}
    small = {"cores": {"rows": 1, "cols": 1}, "tile": {"m": 16, "k": 16, "n": 16}}
    return {
        "device": device,
        "workload": workload | {"temporaries": temporaries or {}},
        "schedule": small | schedule,
    }


MATMUL = design(
    "npu1",
    {"A": tensor("mk", "i8"), "W": tensor("kn", "i4"), "bias": tensor("n", "i32")},
    {"C": tensor("mn", "i32", value="A @ W + bias")},
    prepacked=["W"],
)


def chain(device):
    """Its names are a C++ keyword, a name of AMD's, one that is not ASCII, and a Make target."""
    return design(
        device,
        {"int": tensor("mk", "bf16"), "größe": tensor("kn", "bf16"), "W": tensor("nk", "bf16")},
        {"all": tensor("mk", "bf16", value="main @ W")},
        {"main": tensor("mn", "bf16", value="relu(int @ größe)")},
    )


@pytest.fixture
def exported(cli):
    def export(data, *options):
        Path("my design.yaml").write_text(yaml.safe_dump(data))
        return cli("export", "my design.yaml", "-o", "my project", *options)

    return export


@pytest.fixture
def run_on_stand_ins(monkeypatch, capsys):
    """Runs the project's own Makefile and then its run.py. Returns what that printed."""
    monkeypatch.setitem(sys.modules, "pyxrt", pyxrt)
    monkeypatch.setattr(pyxrt, "DISPATCHES", [])

    def run(*arguments):
        tools = f"AIECC={STAND_INS}/bin/aiecc", f"PEANO_INSTALL_DIR={STAND_INS}", "MLIR_AIE_DIR=."
        subprocess.run(["make", "--silent", "-C", "my project", *tools], check=True)
        monkeypatch.setattr(sys, "argv", ["run.py", "--runs=1", "--machine=mine", *arguments])
        runpy.run_path("my project/run.py", run_name="__main__")
        return capsys.readouterr().out

    return run


def run_exported(cli):
    return cli(
        "run",
        "my project/design.mlir",
        "--kernel",
        "my project/kernels.cc -DAIESIM_STRICT",
        "--json",
    )


@pytest.mark.parametrize(
    ("data", "dispatches"),
    [(MATMUL, 1), (chain("npu1"), 2), (chain("npu2"), 1)],
    ids=["matmul", "apart", "fused"],
)
def test_an_export_is_right_in_the_simulator_and_through_its_own_host(
    cli, exported, run_on_stand_ins, data, dispatches
):
    assert exported(data).status == 0
    text = Path("my project/design.mlir").read_text()
    functions = re.findall(r"func\.func.*", text)
    assert functions and all(f.endswith('attributes {link_with = "kernels.o"}') for f in functions)

    assert all(
        name.isascii() and name.isidentifier()
        for name in re.findall(r'aie.buffer.*sym_name = "(.*?)"', text)
    )

    report = json.loads(run_exported(cli).out)
    own = json.loads(cli("run", "my project/design.yaml", "--timing-only", "--json").out)
    assert report["check"]["passed"] and not report["toolchain"]
    assert "busy time" in headline(Report.from_dict(report))
    busy = [sum(k["calls"] * k["cycles"] for k in each["kernels"]) for each in (report, own)]
    assert busy[0] == pytest.approx(busy[1], rel=0.15)

    printed = run_on_stand_ins()
    assert "The values are right" in printed and re.search(
        rf"Predicted +{own['time_us']:.1f} us", printed
    )
    assert len(pyxrt.DISPATCHES) == 2 * dispatches
    assert cli("validate", "my project/measured.csv", "--device", data["device"]).status == 0


def test_an_edit_that_breaks_a_kernel_fails_both_checks(cli, exported, run_on_stand_ins):
    exported(MATMUL)
    source = Path("my project/kernels.cc")
    source.write_text(source.read_text().replace(".mac(", ".mul("))
    finished = run_exported(cli)
    assert finished.status == 1 and "elements of C are wrong" in finished.err
    with pytest.raises(SystemExit, match="elements of C are wrong"):
        run_on_stand_ins()
    assert not Path("my project/measured.csv").exists()


def test_the_host_takes_the_users_inputs_and_saves_outputs(exported, run_on_stand_ins, monkeypatch):
    exported(MATMUL)
    rng = np.random.default_rng(0)
    a, w, bias = (rng.integers(-8, 8, shape) for shape in [(16, 32), (32, 16), 16])
    for name, array in {"A": a, "W": w, "bias": bias, "big": 9 * w}.items():
        np.save(name, array)
    run_on_stand_ins(
        *(f"--input={name}={name}.npy" for name in ("A", "W", "bias")), "--save=out.npz"
    )
    assert (np.load("out.npz")["C"] == a @ w + bias).all()
    for option, message in [
        ("W=big.npy", "cannot hold"),
        ("A=W.npy", "shape"),
        ("B=A.npy", "one of"),
    ]:
        with pytest.raises(SystemExit, match=message):
            run_on_stand_ins(f"--input={option}")
    monkeypatch.setattr(pyxrt, "NAME", "NPU Strix")
    with pytest.raises(SystemExit, match="export it with --device npu2"):
        run_on_stand_ins()


def test_the_hosts_check_of_a_long_chain_tells_right_values_from_wrong_ones():
    layers = {
        f"T{at}": tensor(dims, "bf16", value=f"tanh(T{at - 1} @ {weights})")
        for at, (dims, weights) in enumerate([("mn", "U"), ("mk", "V")] * 4, 1)
    }
    inputs = {"T0": tensor("mk", "bf16"), "U": tensor("kn", "bf16"), "V": tensor("nk", "bf16")}
    data = design("npu2", inputs, dict([layers.popitem()]), layers, math="fast")
    for entry in (*data["workload"]["outputs"].values(), *layers.values()):
        entry["value"] = entry["value"].replace(")", " * 0.25)")
    deep = codegen.load_design(data)
    compiled, run = compile_design(deep), codegen.run_design(deep)
    right = run.result.outputs["T8"].astype(float)
    wrong = np.roll(right, 1, axis=0)

    worst_case = expected_outputs(deep.workload(), compiled, deep.schedule, run.inputs)["T8"]
    assert ((worst_case.low <= wrong) & (wrong <= worst_case.high)).all()
    check = host_check(deep, compiled)
    arrays = np.load(io.BytesIO(check.content))
    [low], [high] = ([arrays[n] for n in arrays if n.startswith(end)] for end in ("low", "high"))
    assert ((low <= right) & (right <= high)).all() and not check.weak
    assert ((low <= wrong) & (wrong <= high)).mean() < 0.2


def test_a_check_that_says_little_is_called_weak():
    inputs = {"A": tensor("mk", "bf16")}
    outputs = {"B": tensor("mk", "i8", value="exp(A + 12)")}  # it wraps many times over
    project = make_project(
        codegen.load_design(design("npu2", inputs, outputs, tile={}, math="fast"))
    )
    assert json.loads(project.files["host.json"])["weakly_checked"] == ["B"]
    assert "check of B is weak" in project.files["README.md"].decode()


def test_a_model_is_exported_with_its_weights(cli, run_on_stand_ins):
    weights = np.arange(32).reshape(8, 4) % 5
    Path("model.onnxtxt").write_text(
        f"""<ir_version: 9, opset_import: ["" : 20]>
        layer (float[4, 8] x) => (float[4, 4] file)
        <float[8, 4] w = {{{", ".join(map(str, weights.ravel()))}}}> {{ file = MatMul(x, w) }}"""
    )
    assert cli("export", "model.onnxtxt", "--dtype", "bf16", "-o", "my project").status == 0
    np.save("x.npy", x := np.arange(32.0).reshape(4, 8))
    run_on_stand_ins("--input=x=x.npy", "--save=out.npz")
    assert (np.load("out.npz")["file"] == x @ weights).all()


def test_kernels_are_named_and_described_in_the_designs_own_words():
    source = make_project(codegen.load_design(MATMUL)).files["kernels.cc"].decode()
    assert "// C += A @ W\n" in source and "// C = C + bias\n" in source
    assert "(const int32 *__restrict bias_tile, int32 *__restrict C_tile)" in source
    assert max(map(len, source.splitlines())) <= 100


def test_an_edited_file_is_overwritten_only_with_force(exported):
    def contents():
        return {path.name: path.read_bytes() for path in Path("my project").iterdir()}

    exported(MATMUL)
    first = contents()
    assert exported(MATMUL, "--device", "npu2").status == 0 and contents() != first
    Path("my project/kernels.cc").write_text("// mine")
    edited, refused = contents(), exported(MATMUL)
    assert refused.status == 2 and "your own version of kernels.cc" in refused.err
    assert contents() == edited
    assert exported(MATMUL, "--force").status == 0 and contents() == first


def test_a_file_that_no_export_wrote_is_kept(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(RefusedError, match=r"README\.md, so nothing was written"):
        codegen.export_design(codegen.load_design(MATMUL), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["README.md"]


def test_an_export_without_its_design_is_not_run_unchecked_in_silence(cli, exported):
    exported(MATMUL)
    Path("my project/design.yaml").unlink()
    assert "delete the first line" in run_exported(cli).err


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"device": "ve2802"}, "is not a Ryzen AI device"),
        ({"device.columns": 9}, "differs from the real npu1 in columns"),
        ({"device.core_tile.memory.bytes": 131072}, "differs from the real npu1 in core_tile"),
    ],
)
def test_a_chip_that_no_laptop_has_is_refused(changes, reason):
    with pytest.raises(RefusedError, match=reason):
        make_project(codegen.load_design(MATMUL, changes))


def test_a_small_stack_is_enlarged_to_the_margin():
    add = design(
        "npu1", {"A": tensor("m", "f32")}, {"B": tensor("m", "f32", value="A + 1")}, tile={}
    )
    files = make_project(codegen.load_design(add, {"device.core.stack_bytes": 64})).files
    need, room = map(
        int, re.search(r"Stack \| (\d+) B \| (\d+) B", files["README.md"].decode()).groups()
    )
    assert room == 2 * need and f"stack_size = {room}" in files["design.mlir"].decode()


def test_the_tables_of_fast_math_get_a_gap_between_the_buffers():
    inputs, outputs = {"A": tensor("mk", "bf16")}, {"B": tensor("mk", "bf16", value="exp(A)")}
    program = codegen.generate(
        codegen.load_design(design("npu1", inputs, outputs, tile={}, math="fast"))
    )
    [stage], [core] = program.stages, program.stages[0].cores
    filler = Buffer("filler", core.tile, (56_000,), DType.U8)
    assert with_room_for_kernels(replace(program, steps=(replace(stage, buffers=(filler,)),)))
    filler = replace(filler, shape=(62_000,))
    with pytest.raises(NoRoomError, match=r"needs [45],\d+ B of each core"):
        with_room_for_kernels(replace(program, steps=(replace(stage, buffers=(filler,)),)))


def test_stages_with_too_many_buffers_are_dispatched_apart():
    program = codegen.generate(codegen.load_design(chain("npu2")))
    assert obstacle_to_fusing(program) is None
    assert "a dispatch takes 16" in obstacle_to_fusing(
        replace(program, tensors=program.tensors * 9)
    )


@pytest.mark.parametrize("name", ["", "0", "$(rm x)", "a b\n*/", "größe", "__x", "x" * 999])
def test_any_name_becomes_an_identifier(name):
    assert re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9]){0,60}", identifier(name))

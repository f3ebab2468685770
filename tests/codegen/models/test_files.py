"""Model files as they come: large, in several parts, cut short, or no model at all."""

import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest

from aiesim.errors import RefusedError
from codegen import load_design
from codegen.frontends.onnx.model import load_model
from codegen.models.running import run_model
from tests.codegen.frontends.rig import save

ONE_CORE = {"schedule.cores": {"rows": 1, "cols": 1}}
DOUBLING = np.eye(64, dtype="f4") * 2


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def doubling():
    return save("float[4, 64] a", "float[4, 64] y", "y = MatMul(a, b)", b=DOUBLING)


def with_weights_apart():
    Path("folder").mkdir()
    onnx.save(onnx.load(doubling()), "folder/m.onnx", save_as_external_data=True, location="w")
    return "folder/m.onnx"


def doubles(path):
    run = run_model(path, {"a": np.ones((4, 64))}, overrides=ONE_CORE)
    return (run.outputs["y"] == 2).all() and run.report.outputs[0].error == 0


def test_weights_are_mapped_and_never_copied_on_the_way_to_a_design():
    weights = np.ones((2048, 1024), "f4")
    path = save("float[4, 1024] a", "float[4, 2048] y", "y = Gemm <transB = 1> (a, b)", b=weights)
    load_design(path)  # for its imports
    tracemalloc.start()
    design = load_design(path, {"dtype": "bf16"})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < weights.nbytes / 8
    assert design.constants["b"].sum() == weights.size
    assert load_model(Path(path)).proto.ByteSize() < 1000


def test_weights_beside_the_model():
    path = with_weights_apart()
    assert doubles(path)
    Path("folder/w").rename("blob")
    with pytest.raises(RefusedError, match="folder/w: cannot be read: No such file"):
        run_model(path)
    Path("folder/w").symlink_to("../blob")  # as in Hugging Face's cache
    assert doubles(path)
    Path("blob").write_bytes(bytes(100))
    with pytest.raises(RefusedError, match="w is cut short: it has 100 bytes, and b ends at byte"):
        run_model(path)


def test_weights_outside_the_models_folder_are_refused():
    model = onnx.load(path := with_weights_apart(), load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../m.onnx"
    Path(path).write_bytes(model.SerializeToString())
    with pytest.raises(RefusedError, match=r"b lies in \.\./m\.onnx, which is outside the model's"):
        run_model(path)


def test_a_file_that_ends_anywhere_too_soon_is_refused():
    whole = Path(doubling()).read_bytes()
    for length in (*range(200), *range(len(whole) - 200, len(whole) - 40)):
        Path("cut.onnx").write_bytes(whole[:length])
        with pytest.raises(RefusedError, match=r"cut\.onnx: is not a valid ONNX model: ") as error:
            load_model(Path("cut.onnx"))
        assert length < 200 or "it is cut short, by at least" in str(error.value)


def test_weights_that_do_not_fill_their_shape_are_refused():
    model = onnx.load(doubling())
    model.graph.initializer[0].dims[0] = 2**40
    onnx.save(model, "m.onnx")
    with pytest.raises(RefusedError, match="b has 16,384 bytes, and its shape needs 281,"):
        run_model("m.onnx")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("bad.onnx", b"", "it is empty"),
        ("bad.onnx", b"version https://git-lfs.", "it is a Git LFS pointer; `git lfs pull` gets"),
        ("bad.onnx", b"PK\3\4\0\0\0\0", "it is not in protobuf's format"),
        ("bad.onnxtxt", b"", ""),
        ("bad.onnxtxt", b"device: npu1", ""),
    ],
)
def test_a_file_that_is_no_model(cli, name, content, cause):
    Path(name).write_bytes(content)
    status, _, err = cli("run", name)
    assert status == 2
    assert f"{name}: is not a valid ONNX model: {cause}" in err


def test_a_huge_file_is_refused_without_being_read(cli):
    with Path("huge.onnx").open("wb") as file:
        file.truncate(2**36)
    assert "huge.onnx: is not a valid ONNX model" in cli("run", "huge.onnx").err


@pytest.mark.parametrize(
    ("inputs", "nodes", "message"),
    [
        ("float[1000000, 1000000] a", "y = Relu(a)", "a random input may have at most"),
        ("float[1] a", "c = ConstantOfShape(huge) y = Add(a, c)", "node c (ConstantOfShape)"),
        ("float[1] a", "y = Expand(a, huge)", "elements"),
    ],
)
def test_a_huge_tensor_is_refused(cli, inputs, nodes, message):
    status, _, err = cli("run", save(inputs, "float[m, n] y", nodes, huge=[10**7, 10**7]))
    assert (status, message in err) == (2, True), err

from urllib.parse import unquote

import ml_dtypes
import numpy as np

from aiesim.saving import save_outputs


def test_no_name_leaves_the_folder_or_meets_another(tmp_path):
    names = ["../up", str(tmp_path / "absolute"), "..", "a/b", "a%2Fb", "a\\b", "C:x", "größe"]
    save_outputs(tmp_path / "out", {name: np.array([i]) for i, name in enumerate(names)})
    files = list(tmp_path.rglob("*.npy"))
    assert {file.parent for file in files} == {tmp_path / "out"}
    assert sorted(np.load(file)[0] for file in files) == list(range(len(names)))
    assert {"a%2Fb.npy", "größe.npy"} <= {file.name for file in files}


def test_names_that_differ_only_in_case_get_files_that_differ_in_more(tmp_path):
    names = ["Y", "y", "Ab", "aB", "Ä", "ä", "ß", "ss", "%59", "Alone"]
    save_outputs(tmp_path, {name: np.array([i]) for i, name in enumerate(names)})
    files = list(tmp_path.iterdir())
    assert len({file.name.casefold() for file in files}) == len(names)
    assert all(names[np.load(file)[0]] == unquote(file.stem) for file in files)
    assert {"%59.npy", "y.npy", "Alone.npy"} <= {file.name for file in files}


def test_types_that_npy_lacks_are_widened(tmp_path):
    outputs = {"x": np.array([1.5], ml_dtypes.bfloat16), "y": np.array([-8], ml_dtypes.int4)}
    save_outputs(tmp_path, outputs)
    x, y = np.load(tmp_path / "x.npy"), np.load(tmp_path / "y.npy")
    assert (x.dtype, x[0], y.dtype, y[0]) == (np.float32, 1.5, np.int8, -8)

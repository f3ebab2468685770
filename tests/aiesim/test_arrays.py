import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from aiesim.arrays import convert_array, load_array, numpy_dtype, random_array
from aiesim.dtypes import TENSOR_DTYPES, DType
from aiesim.errors import RefusedError

VALUES = np.arange(6.0).reshape(2, 3) - 2


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_file(
        {"layer.0:weight": VALUES.astype(ml_dtypes.bfloat16), "bias": VALUES}, "m.safetensors"
    )
    return tmp_path


@pytest.mark.parametrize(
    "saved",
    [
        VALUES,
        np.asfortranarray(VALUES),
        VALUES.astype(">f4"),
        VALUES.astype(">i2"),
        VALUES.astype(np.int64),
        VALUES.astype(ml_dtypes.bfloat16),
    ],
)
@pytest.mark.parametrize("dtype", [DType.F32, DType.BF16, DType.I16, DType.I4])
def test_any_way_of_saving_gives_the_same_values(folder, saved, dtype):
    np.save("x.npy", saved)
    array, warning = convert_array("x", load_array("x.npy"), dtype)
    assert (array.dtype, warning) == (numpy_dtype(dtype), None)
    assert np.array_equal(array.astype(np.float32), VALUES)


def test_a_tensor_of_a_safetensors_file(folder):
    array = load_array("m.safetensors:layer.0:weight")
    assert array.dtype == ml_dtypes.bfloat16
    assert np.array_equal(array, VALUES)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("none.npy", "none.npy: no such file"),
        ("none.safetensors:bias", "none.safetensors: no such file"),
        (".", "cannot be read: Is a directory"),
        ("objects.npy", "objects.npy: not a .npy file of numbers"),
        ("cut.npy", "cut.npy: not a .npy file of numbers"),
        ("several.npz", "Write one with numpy.save"),
        ("text.safetensors:bias", "text.safetensors: cannot be read as safetensors"),
        ("m.safetensors", "name a tensor, as in m.safetensors:KEY. Its 2 tensors include: bias"),
        ("m.safetensors:bais", "no tensor is named 'bais'. Its 2 tensors include: bias$"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused(folder, source, message):
    np.save("objects.npy", np.array([{}]), allow_pickle=True)
    np.savez("several.npz", VALUES)
    np.save("cut.npy", VALUES)
    (folder / "cut.npy").write_bytes((folder / "cut.npy").read_bytes()[:-9])
    (folder / "text.safetensors").write_text("version 1\noid sha256:0\n")
    with pytest.raises(RefusedError, match=message):
        load_array(source)


@pytest.mark.parametrize(
    ("given", "dtype", "expected", "changed"),
    [
        ([1.0, 257.0, np.nan, np.inf], DType.BF16, [1, 256, np.nan, np.inf], 1),
        ([0.1, 1e300], DType.F32, [np.float32(0.1), np.inf], 2),
        ([2.5, -300.0, np.nan, np.inf, 7.0], DType.I8, [2, -128, 0, 127, 7], 4),
        ([-1, 255, 256], DType.U8, [0, 255, 255], 2),
        ([2**24 + 1, 2**24], DType.F32, [2**24, 2**24], 1),
        ([8, -8], DType.I4, [7, -8], 1),
    ],
)
def test_a_lossy_conversion_warns(given, dtype, expected, changed):
    array, warning = convert_array("x", given, dtype)
    np.testing.assert_array_equal(array.astype(np.float32), expected)
    source = np.asarray(given).dtype
    assert warning == (
        f"input x: converting {source} to {dtype} changed {changed} of its {len(given)} values"
    )


def test_a_number_and_booleans_convert():
    assert convert_array("x", 3, DType.I8) == (np.int8(3), None)
    assert convert_array("x", 3, DType.I8)[0].shape == ()
    assert list(convert_array("x", [True, False], DType.BF16)[0]) == [1, 0]


@pytest.mark.parametrize("given", [["a"], [1j], [None], [[1], [1, 2]]])
def test_what_is_not_real_numbers_is_refused(given):
    with pytest.raises(RefusedError, match=r"input x: .*numbers"):
        convert_array("x", given, DType.F32)


@pytest.mark.parametrize("dtype", TENSOR_DTYPES)
def test_random_values_vary_and_follow_the_name_and_the_seed(dtype):
    array = random_array("A", (31, 33), dtype, 7)
    assert (array.shape, array.dtype) == ((31, 33), numpy_dtype(dtype))
    assert len(np.unique(array.astype(np.float32))) >= min(2**dtype.bits, 200)
    assert np.array_equal(array, random_array("A", (31, 33), dtype, 7))
    assert not np.array_equal(array, random_array("B", (31, 33), dtype, 7))
    assert not np.array_equal(array, random_array("A", (31, 33), dtype, 8))

import math
from itertools import product

import numpy as np
import pytest

from aiesim.arrays import numpy_dtype
from aiesim.dtypes import DType
from aiesim.program import builders
from aiesim.program.kernels import Narrowing, Step
from tests.aiesim.cores.rig import assert_same, call, converted, draw, row_major, view

F32, I32, I64 = DType.F32, DType.I32, DType.I64
NARROWINGS = [Narrowing(*mode) for mode in product(["nearest_even", "floor"], [False, True])]
EDGES = [
    0, 0.5, 1.5, 2.5, 7.5, 127.5, 255.5, 303, 2049, 32767.5, 65504, 65519.996, 65520, 2.0**31 - 128,
    2.0**31, 2.0**32 + 512, 2.0**63, 3.4e38, 2.0**-14, 2.0**-24, 2.0**-25, 3 * 2.0**-25, 1e-40,
    np.inf, np.nan,
]  # fmt: skip


def awkward(dtype, seed=0):
    """Values of every size, the ends of each range, and ties."""
    generator = np.random.default_rng(seed)
    if dtype.is_float:
        spread = generator.normal(0, 1, 251) * 2.0 ** generator.integers(-28, 36, 251)
        with np.errstate(over="ignore"):
            values = np.concatenate([EDGES, np.negative(EDGES), spread]).astype(numpy_dtype(dtype))
    else:
        values = draw(dtype, 301, seed).astype(np.int64) >> generator.integers(0, dtype.bits, 301)
        values[:2] = 2 ** (dtype.bits - 1) - 1, -(2 ** (dtype.bits - 1))
    return generator.permutation(values.astype(numpy_dtype(dtype)))


def step(op, dtype, arrays, given=None, narrowing=NARROWINGS[0]):
    inputs = tuple(row_major(given or dtype, len(array)) for array in arrays)
    output = row_major(dtype, len(arrays[0]))
    steps = (Step(op, dtype, tuple(range(len(arrays)))),)
    kernel = builders.elementwise("map", inputs, (output,), steps, (len(arrays),), narrowing)
    return call(kernel, (*inputs, output), [*arrays, draw(dtype, output.shape)])[-1]


@pytest.mark.parametrize(("source", "target"), list(product(DType, repeat=2)))
def test_every_conversion(source, target):
    values = awkward(source)
    for narrowing in NARROWINGS:
        actual = step("convert", target, [values], source, narrowing)
        assert_same(actual, converted(values, target, narrowing))


@pytest.mark.parametrize("dtype", [DType.F16, DType.BF16])
def test_every_16_bit_float_widens_and_narrows_back(dtype):
    values = np.arange(2**16, dtype=np.uint16).view(numpy_dtype(dtype))
    wide = step("convert", F32, [values], dtype)
    assert_same(wide, converted(values, F32, Narrowing()))
    assert_same(step("convert", dtype, [wide], F32), values)


def shift_right(x, y):
    if x.dtype.kind == "i":
        return x >> np.clip(y, 0, 63)
    return np.floor(x / np.exp2(np.floor(np.clip(y, 0, 63)).astype(np.float64)).astype(np.float32))


BINARY = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide,
    "minimum": np.minimum, "maximum": np.maximum, "shr": shift_right,
}  # fmt: skip


@pytest.mark.parametrize(
    ("op", "dtype"), [(op, t) for op in BINARY for t in (F32, I32, I64) if op != "div" or t is F32]
)
def test_arithmetic_is_numpy_s(op, dtype):
    x, y = awkward(dtype, 1), awkward(dtype, 2)
    with np.errstate(all="ignore"):
        assert_same(step(op, dtype, [x, y]), BINARY[op](x, y))


@pytest.mark.parametrize("dtype", [F32, I32, I64])
def test_neg_and_relu(dtype):
    x = awkward(dtype)
    assert_same(step("neg", dtype, [x]), -x)
    assert_same(step("relu", dtype, [x]), np.maximum(x, 0))


SMOOTH = {
    "tanh": np.tanh,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "erf": np.vectorize(math.erf),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2,
}


@pytest.mark.parametrize("op", SMOOTH)
def test_smooth_functions_are_within_one_unit_of_the_last_place(op):
    sweeps = [np.linspace(-110, 110, 5001), np.linspace(-15, 6, 5001), np.geomspace(1e-5, 1, 999)]
    x = np.concatenate([awkward(F32), *sweeps]).astype(np.float32)
    with np.errstate(all="ignore"):
        expected = SMOOTH[op](x.astype(np.float64)).astype(np.float32)
    actual, finite = step(op, F32, [x]), np.isfinite(expected)
    assert_same(actual[~finite], expected[~finite])
    np.testing.assert_array_max_ulp(actual[finite], expected[finite], 1)


def test_a_requantising_epilogue_with_broadcasts_and_two_layouts():
    sums = view("i32", [(6, 10)], [(10, 1)])
    along_n, along_m = view("i32", [(6, 0)], [(10, 1)]), view("i8", [(6, 1)], [(10, 0)])
    outputs = view("i8", [(6, 1)], [(10, 8)]), view("bf16", [(6, 12)], [(10, 1)])
    steps = (
        Step("add", I32, (0, 1)),
        Step("convert", I32, (2,)),
        Step("mul", I32, (3, 4)),
        Step("constant", I32, constant=14),
        Step("shr", I32, (5, 6)),
        Step("convert", DType.I8, (7,)),
        Step("convert", DType.BF16, (3,)),
    )
    inputs = (sums, along_n, along_m)
    kernel = builders.elementwise(
        "epilogue", inputs, outputs, steps, (8, 9), Narrowing(saturate=True)
    )
    x, bias, scale = draw("i16", (6, 10)).astype(np.int32), draw("i16", 10), draw("i8", (6, 1))
    *_, narrow, wide = call(kernel, inputs + outputs, [x, bias, scale, 0, 0])
    assert_same(narrow, np.clip((x + bias) * scale >> 14, -128, 127).astype(np.int8))
    assert_same(wide, (x + bias).astype(np.float32).astype(wide.dtype))


@pytest.mark.parametrize("dtype", DType)
def test_a_constant_fills_its_view(dtype):
    output = view(dtype, [(3, 16)], [(8, 1)])
    kernel = builders.elementwise(
        "fill", (), (output,), (Step("constant", dtype, constant=5),), (0,)
    )
    assert (call(kernel, [output], [draw(dtype, (3, 8))])[0] == 5).all()


def test_outputs_may_be_the_inputs_buffers_and_arguments_may_be_many():
    views = (row_major("i32", 20),) * 4
    kernel = builders.elementwise("rotate", views, views, (), (1, 2, 3, 0))
    arrays = [draw("i32", 20, seed) for seed in range(4)]
    assert_same(
        np.array(call(kernel, views, arrays, [0, 1, 2, 3] * 2)), np.roll(arrays, -1, axis=0)
    )

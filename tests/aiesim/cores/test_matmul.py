from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aiesim.arrays import numpy_dtype
from aiesim.device.model import Instruction
from aiesim.dtypes import TENSOR_DTYPES, DType
from aiesim.program import builders
from aiesim.program.kernels import Narrowing
from tests.aiesim.cores.rig import assert_same, call, converted, draw, row_major, view


def multiply(views, arrays, accumulator, narrowing=None, bfp16=False):
    a, b, _ = views
    instruction = Instruction(a.dtype, b.dtype, DType(accumulator), (4, 8, 4), bfp16=bfp16)
    return call(
        builders.matmul("mm", *views, instruction, narrowing or Narrowing()), views, arrays
    )[2]


def plain(a, b, c, m, k, n):
    return row_major(a, 1, m, k), row_major(b, 1, k, n), row_major(c, 1, m, n)


def packed(a, b, c):
    """16 x 16 x 24 in blocks of 4 x 8 x 4."""
    return (
        view(a, [], [(4, 32), (4, 8)], [(2, 128), (8, 1)]),
        view(b, [], [(2, 32), (8, 4)], [(6, 64), (4, 1)]),
        view(c, [], [(4, 16), (4, 4)], [(6, 64), (4, 1)]),
    )


def operands(views):
    return [draw(of.dtype, of.shape, seed) for seed, of in enumerate(views)]


def assert_close_to_product(actual, a, b, c):
    a, b, c = (array.astype(np.float32).astype(np.float64) for array in (a, b, c))
    bound = (a.shape[-1] + 1) * 2.0**-24 * (np.abs(a) @ np.abs(b) + np.abs(c))
    assert (np.abs(actual - (a @ b + c)) <= bound).all()


@pytest.mark.parametrize(("left", "right"), list(product(TENSOR_DTYPES, repeat=2)))
def test_every_pair_of_types(left, right):
    if left.is_float or right.is_float:
        views = packed(left, right, "f32")
        assert_close_to_product(multiply(views, operands(views), "f32"), *operands(views))
        return
    for accumulator in (DType.I32, DType.I64):
        views = packed(left, right, accumulator)
        a, b, c = (array.astype(numpy_dtype(accumulator)) for array in operands(views))
        assert_same(multiply(views, operands(views), accumulator), a @ b + c)


@st.composite
def layouts(draw_from):
    """Views of one product, with their digits in any order, gaps between them, and broadcasts."""
    digits = st.lists(st.integers(1, 4), max_size=2)
    sizes = {axis: draw_from(digits) for axis in "bmnk"}
    views = []
    for axes, dtypes in (("bmk", "i4 i8 i16"), ("bkn", "i4 u8 i32"), ("bmn", "i4 i8 i16 i32")):
        keys = [(axis, index) for axis in axes for index in range(len(sizes[axis]))]
        strides, span = {}, 1
        for axis, index in draw_from(st.permutations(keys)):
            kind = draw_from(st.sampled_from(["dense", "dense", "gap", "broadcast"]))
            strides[axis, index] = (
                0 if kind == "broadcast" and "k" in axes else span + (kind == "gap")
            )
            span += strides[axis, index] * (sizes[axis][index] - 1)
        layout = [[(size, strides[axis, i]) for i, size in enumerate(sizes[axis])] for axis in axes]
        views.append(view(draw_from(st.sampled_from(dtypes.split())), *layout))
    return views


@settings(max_examples=150, deadline=None, derandomize=True)
@given(layouts())
def test_any_layout(views):
    arrays = operands(views)
    instruction = Instruction(views[0].dtype, views[1].dtype, DType.I32, (1, 1, 1))
    a, b, c = call(builders.matmul("mm", *views, instruction), views, arrays)
    exact = a.astype(np.int64) @ b.astype(np.int64) + arrays[2].astype(np.int64)
    assert_same(c, converted(exact, views[2].dtype, Narrowing()))


def test_float_sums_take_k_in_order_and_then_add_c():
    views = packed("bf16", "bf16", "f32")
    a, b, c = operands(views)
    total = np.zeros(c.shape, np.float32)
    for k in range(a.shape[2]):
        total += a[:, :, [k]].astype(np.float32) * b[:, [k], :].astype(np.float32)
    assert_same(multiply(views, (a, b, c), "f32"), total + c)


@pytest.mark.parametrize(
    ("dtype", "extreme", "k"),
    [("i8", -128, 1043), ("u8", 255, 32768), ("u8", 255, 33026), ("i16", -32768, 2)],
)
def test_extreme_integer_sums_wrap_only_at_their_accumulator(dtype, extreme, k):
    for accumulator in (DType.I32, DType.I64):
        views = plain(dtype, dtype, accumulator, 1, k, 1)
        exact = np.full((1, 1, 1), extreme * extreme * k + 1)
        actual = multiply(views, [np.int16(extreme), np.int16(extreme), 1], accumulator)
        assert_same(actual, exact.astype(numpy_dtype(accumulator)))


@pytest.mark.parametrize("stored", TENSOR_DTYPES)
@pytest.mark.parametrize("narrowing", [Narrowing(), Narrowing("floor", saturate=True)])
@pytest.mark.parametrize("accumulator", [DType.F32, DType.I32])
def test_c_is_narrowed_in_every_call(stored, narrowing, accumulator):
    views = packed("i8", "i4", stored)
    a, b, c = operands(views)
    wide = np.float32 if stored.is_float or accumulator.is_float else np.int32
    total = (a.astype(np.int32) @ b.astype(np.int32)).astype(wide) + c.astype(wide)
    actual = multiply(views, (a, b, c), accumulator, narrowing)
    assert_same(actual, converted(total, stored, narrowing))


@pytest.mark.parametrize(("rounding", "expected"), [("floor", 302), ("nearest_even", 304)])
def test_a_sum_of_303_in_bf16(rounding, expected):
    views = plain("bf16", "bf16", "bf16", 1, 3, 1)
    arrays = [np.full((1, 1, 3), 101.0), np.ones((1, 3, 1)), np.zeros((1, 1, 1))]
    assert multiply(views, arrays, "f32", Narrowing(rounding)).item() == expected


@pytest.mark.parametrize("bfp16", [False, True])
def test_nan_and_infinity_reach_only_their_own_sums(bfp16):
    views = plain("bf16", "f16", "f32", 3, 8, 2)
    a, b, c = np.ones((1, 3, 8)), np.ones((1, 8, 2)), np.zeros((1, 3, 2))
    a[0, 0, 1], a[0, 1, 2], b[0, 2, 1] = np.nan, -np.inf, 0
    expected = np.float32([[[np.nan, np.nan], [-np.inf, np.nan], [8, 7]]])
    assert_same(multiply(views, (a, b, c), "f32", bfp16=bfp16), expected)


@pytest.mark.parametrize("rounding", ["floor", "nearest_even"])
@pytest.mark.parametrize(
    "views", [packed("bf16", "bf16", "f32"), plain("bf16", "bf16", "f32", 5, 13, 3)]
)
def test_bfp16_shares_an_exponent_among_eight_values_of_k(rounding, views):
    def in_blocks(rows):
        blocks = np.split(rows.astype(np.float64), range(8, rows.shape[-1], 8), axis=-1)
        for block in blocks:
            unit = 2 ** (np.floor(np.log2(np.abs(block).max(axis=-1, keepdims=True))) - 6)
            whole = (np.floor if rounding == "floor" else np.rint)(block / unit)
            block[...] = np.minimum(whole, 127) * unit
        return np.concatenate(blocks, axis=-1)

    a, b, c = operands(views)
    actual = multiply(views, (a, b, c), "f32", Narrowing(rounding), bfp16=True)
    assert_close_to_product(actual, in_blocks(a), in_blocks(b.swapaxes(1, 2)).swapaxes(1, 2), c)

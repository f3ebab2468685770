"""The check, against a plain model of a core that adds one product at a time."""

import math

import numpy as np
import pytest

from aiesim.arrays import numpy_dtype
from aiesim.dtypes import DType
from aiesim.errors import RunError
from codegen.reference import blocks
from tests.codegen.reference.rig import BF16, F32, Case, core_sum, floor_to_bf16, matmul, to_bf16


@pytest.mark.parametrize("tile_k", [8, 64])
@pytest.mark.parametrize(
    ("result", "stored", "rounding", "narrow"),
    [
        ("f32", "f32", "nearest_even", F32),
        ("bf16", "f32", "nearest_even", to_bf16),
        ("bf16", "f32", "floor", floor_to_bf16),
        ("bf16", "bf16", "nearest_even", to_bf16),
        ("bf16", "bf16", "floor", floor_to_bf16),
        ("f16", "f16", "nearest_even", np.float16),
        ("i8", "f32", "nearest_even", np.rint),
    ],
)
def test_zeros_and_a_dropped_tile_fail_at_k_4096(result, stored, rounding, narrow, tile_k):
    case = matmul(8, 8, 4096, result=result, stored=stored, rounding=rounding, tile_k=tile_k)
    each_tile = F32 if stored == "f32" else narrow

    def run(skip=None):
        return narrow(core_sum(*case.inputs.values(), each_tile, tile_k, skip))

    assert case.passes(C=run())
    assert case.warnings == ()
    assert not case.passes(C=np.zeros((8, 8)))
    assert not case.passes(C=run(skip=37))


def test_the_bound_at_k_4096_is_under_a_thousandth_of_a_typical_value():
    case = matmul(8, 8, 4096)
    right = core_sum(*case.inputs.values())
    for index in np.ndindex(2, 2):
        wrong = right.copy()
        wrong[index] += right.std() / 1000
        assert not case.passes(C=wrong)


def test_errors_that_all_go_one_way_pass():
    case = matmul(1, 1, 4096, operands="f32")
    case.inputs = {name: np.full_like(array, 0.7) for name, array in case.inputs.items()}
    check = case.check(C=core_sum(*case.inputs.values()))
    assert check.passed
    assert check.max_abs_error > 0.01


def test_narrowing_in_the_wrong_place_or_direction_fails():
    wide = matmul(16, 16, 512, result="bf16")
    a, b = wide.inputs.values()
    assert not wide.passes(C=core_sum(a, b, to_bf16))
    assert not wide.passes(C=floor_to_bf16(core_sum(a, b)))
    assert not matmul(16, 16, 512, result="bf16", stored="bf16").passes(C=core_sum(a, b))


@pytest.mark.parametrize(
    ("operands", "accumulator"), [("i4", "i32"), ("u8", "i32"), ("i16", "i64"), ("i32", "i32")]
)
def test_integers_are_exact(operands, accumulator):
    case = matmul(5, 7, 2500, operands, "i32", "A @ B >> 3", accumulator=accumulator)
    if operands == "i32":
        case.inputs = {name: array * 65521 for name, array in case.inputs.items()}
    a, b = (array.astype(np.int64) for array in case.inputs.values())
    right = (a @ b).astype(numpy_dtype(DType(accumulator))) >> 3
    assert case.check(C=right).max_abs_error == 0
    assert case.passes(C=right)
    right[4, 6] += 1
    assert not case.passes(C=right)


def test_saturation_after_every_tile():
    case = matmul(4, 4, 256, "i8", "i16", accumulator="i32", stored="i16", saturate=True)
    a, b = case.inputs.values()
    assert case.passes(C=core_sum(a, b, lambda total: total.clip(-32768, 32767)))
    assert not case.passes(C=core_sum(a, b).clip(-32768, 32767))


def test_tiles_are_taken_in_the_schedules_order():
    order = ((("k",), 3, 4), (("h",), 2, 1), (("k",), 4, 1))
    tensors = {"A": "mhk bf16", "B": "hkn bf16", "C": "mn bf16 = A @ B"}
    case = Case({"m": 9, "n": 9, "h": 2, "k": 10}, tensors, stored="bf16", tile_k=8, order=order)
    a, b = case.inputs["A"].reshape(9, 20), case.inputs["B"].reshape(20, 9)
    terms = [10 * h + k for start in (0, 4, 8) for h in (0, 1) for k in range(10)[start:][:4]]
    assert case.passes(C=core_sum(a[:, terms], b[terms], to_bf16, 8))
    assert not case.passes(C=core_sum(a, b, to_bf16, 8))


def test_a_schedule_cannot_leave_terms_out():
    with pytest.raises(RunError, match="does not sum each term over k exactly once"):
        matmul(2, 2, 128, order=((("k",), 64, 1),)).check(C=np.zeros((2, 2)))


@pytest.mark.parametrize(
    ("rounding", "total"), [("floor", 1 + 1 / 64), ("nearest_even", 1 + 2 / 64)]
)
def test_block_floating_point_shares_an_exponent(rounding, total):
    case = matmul(1, 1, 9, bfp16=True, rounding=rounding)
    a = [[1, 1.75 / 64, 0.25 / 64, 0, 0, 0, 0, 0, 2**-12]]
    case.inputs = {"A": np.array(a, BF16), "B": np.ones((9, 1), BF16)}
    assert case.passes(C=[[total + 2**-12]])
    assert not case.passes(C=[[total]])


@pytest.mark.parametrize("value", ["A @ B", "relu(A @ B) * 2", "tanh(A @ B)"])
def test_nan_and_infinity_must_be_where_they_belong(value):
    case = matmul(4, 4, 16, value=value)
    case.inputs["A"][0, 3], case.inputs["B"][5, 2] = np.nan, np.inf
    right = core_sum(*case.inputs.values())
    right = {"A": right, "r": np.maximum(right, 0) * 2, "t": np.tanh(right)}[value[0]]
    assert case.passes(C=right)
    for index, wrong in [
        ((0, 0), 1),
        ((1, 1), np.nan),
        ((1, 1), np.inf),
        ((2, 2), np.nan),
        ((2, 2), 5),
    ]:
        changed = right.copy()
        changed[index] = wrong
        assert not case.passes(C=changed)


def test_an_overflow_may_cancel_an_infinity():
    case = matmul(1, 1, 2, operands="f32")
    case.inputs = {"A": np.array([[2, 1]], F32), "B": np.array([[3e38], [-np.inf]], F32)}
    assert case.passes(C=[[np.nan]])
    assert case.passes(C=[[-np.inf]])


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("gelu", lambda x: x * math.erfc(-x / math.sqrt(2)) / 2),
        ("silu", lambda x: x / (1 + math.exp(-x))),
        ("sigmoid", lambda x: 1 / (1 + math.exp(-x))),
        ("tanh", math.tanh),
    ],
)
def test_smooth_functions(name, function):
    case = Case({"n": 4001}, {"x": "n f32", "y": f"n f32 = {name}(x)"})
    case.inputs["x"] = np.linspace(-12, 12, 4001, dtype=F32)
    right = np.array([function(x) for x in case.inputs["x"].tolist()])
    assert case.passes(y=right)
    assert not case.passes(y=right * (1 + 4e-6))


def test_plain_float_arithmetic_is_checked_to_the_bit():
    case = Case({"n": 64}, {"x": "n f32", "s": " bf16", "y": "n f32 = x / s - 0.1"})
    right = case.inputs["x"] / F32(case.inputs["s"]) - F32(0.1)
    assert case.passes(y=right)
    assert not case.passes(y=np.nextafter(right, F32(9)))


@pytest.mark.parametrize(("middle", "narrow"), [("bf16", to_bf16), ("i8", np.rint)])
def test_an_intermediate_near_a_rounding_boundary_may_land_on_either_side(middle, narrow):
    tensors = {"A": "mk f32", "B": "kh f32", "W": "hn bf16", "T": f"mh {middle} = A @ B"}
    case = Case({"m": 64, "k": 512, "h": 256, "n": 8}, tensors | {"C": "mn f32 = T @ W"})
    a, b, w = case.inputs.values()
    a[0], b[:, 0] = 0, 0
    a[0, :3], b[:3, 0] = 1, (128.5 if middle == "bf16" else 2.5, 2**-23, 2**-23)
    one_way, other_way = narrow(core_sum(a, b)), narrow(core_sum(a[:, ::-1], b[::-1]))
    assert (one_way != other_way).any()
    assert case.passes(C=core_sum(one_way, w))
    assert case.passes(C=core_sum(other_way, w))
    assert not case.passes(C=core_sum(narrow(core_sum(a, b, skip=3)), w))
    assert not case.passes(C=core_sum(one_way, w, skip=1))
    assert case.warnings == ()


def test_a_chain_too_long_to_check_says_so():
    tensors = {"X": "mk bf16", "W": "kh bf16", "T0": "mk bf16 = X"}
    tensors |= {f"T{i + 1}": f"m{'hk'[i % 2]} bf16 = T{i} @ W" for i in range(6)}
    case = Case({"m": 4, "k": 256, "h": 256}, tensors | {"C": "mk bf16 = T6"})
    case.check(C=np.zeros((4, 256)))
    assert case.warnings[0].startswith("the check of C is weak")


def test_blocks_broadcasts_and_nested_products(monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_ELEMENTS", 16)
    tensors = {"X": "bmk i8", "W": "hk i4", "V": "bhn i4", "s": "m i8", "Tb": "bhk i4 = W"}
    tensors |= {"C": "nbmr i32 = (X @ Tb) @ V * s", "D": " i32 = C @ C"}
    case = Case({"b": 3, "m": 5, "k": 6, "h": 7, "n": 9, "r": 2}, tensors, accumulator="i32")
    c = np.einsum("bmk,hk,bhn,m->nbm", *(array.astype(np.int64) for array in case.inputs.values()))
    c = np.stack([c, c], axis=-1)
    assert case.passes(C=c, D=(c * c).sum())
    assert not case.passes(C=c, D=(c * c).sum() + 1)
    right = c[7, 0, 4, 1]
    c[8, 1, 0, 0] = c[7, 0, 4, 1] = 77
    assert case.check(C=c, D=0).failure == (
        f"2 of the 270 elements of C are wrong. The first, C[7, 0, 4, 1], is 77, not {right}: "
        f"off by {abs(right - 77):.3g}, where 0 is allowed. It is in tile (7, 0), from core (1, 2)"
    )


@pytest.mark.parametrize(("products", "is_weak"), [(2, False), (3, True)])
@pytest.mark.parametrize("last", ["{}", "relu({})"])
def test_bounds_of_more_than_a_few_percent_are_called_weak(products, is_weak, last):
    tensors = {"X": "mk bf16", "W": "kh bf16", "T0": "mk bf16 = X"}
    tensors |= {f"T{i + 1}": f"m{'hk'[i % 2]} bf16 = T{i} @ W" for i in range(products)}
    dims = "m" + "kh"[products % 2]
    tensors["C"] = f"{dims} bf16 = " + last.format(f"T{products}")
    case = Case({"m": 4, "k": 1024, "h": 1024}, tensors)
    case.check(C=np.zeros((4, 1024)))
    assert bool(case.warnings) == is_weak


def test_bounds_that_could_hide_one_k_tile_are_called_weak():
    case = matmul(4, 4, 2**17, tile_k=8)
    case.check(C=np.zeros((4, 4)))
    assert "by over 0.8% of a typical one" in case.warnings[0]


def test_a_product_of_zeros_is_not_called_weak():
    case = matmul(4, 4, 16)
    case.inputs["A"][:] = 0
    assert case.passes(C=np.zeros((4, 4)))
    assert case.warnings == ()

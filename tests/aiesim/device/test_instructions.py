from itertools import product

import pytest

from aiesim.device.instructions import macs_per_cycle, select_instruction
from aiesim.device.loading import load_device
from aiesim.dtypes import TENSOR_DTYPES, DType
from aiesim.errors import RefusedError


@pytest.mark.parametrize(
    ("device", "a", "b", "shape", "issues", "accumulator"),
    [
        ("npu1", "bf16", "bf16", (4, 8, 4), 1, "f32"),
        ("npu1", "i8", "i8", (4, 8, 8), 1, "i32"),
        ("npu1", "u8", "i8", (4, 8, 8), 1, "i32"),
        ("npu1", "i8", "i4", (4, 16, 8), 1, "i32"),
        ("npu1", "i4", "i8", (4, 8, 8), 1, "i32"),
        ("npu1", "i16", "i16", (4, 4, 4), 1, "i64"),
        ("npu1", "i32", "i32", (4, 4, 4), 4, "i64"),
        ("npu1", "i32", "i8", (4, 8, 4), 2, "i64"),
        ("npu1", "i8", "bf16", (4, 8, 4), 1, "f32"),
        ("npu1", "i8", "f32", (4, 8, 4), 3, "f32"),
        ("npu1", "f16", "f16", (4, 8, 4), 4, "f32"),
        ("npu1", "f32", "f32", (4, 8, 4), 9, "f32"),
        ("npu2", "i8", "i8", (8, 8, 8), 1, "i32"),
        ("npu2", "bf16", "bf16", (4, 8, 8), 8, "f32"),
        ("vc1902", "bf16", "i32", (4, 2, 4), 4, "f32"),
    ],
)
def test_the_cheapest_exact_instruction_is_chosen(device, a, b, shape, issues, accumulator):
    chosen = select_instruction(load_device(device), DType(a), DType(b))
    assert (chosen.shape, chosen.issues, chosen.accumulator) == (shape, issues, accumulator)


@pytest.mark.parametrize("name", ["npu1", "npu2", "vc1902", "ve2802"])
def test_every_pair_has_an_instruction_whose_accumulator_holds_its_products(name):
    for a, b in product(TENSOR_DTYPES, repeat=2):
        chosen = select_instruction(load_device(name), a, b)
        assert not chosen.bfp16
        assert (chosen.accumulator == DType.F32) == (a.is_float or b.is_float)
        assert chosen.accumulator.is_float or a.bits + b.bits <= chosen.accumulator.bits


def test_bfp16_is_for_bf16_on_request():
    npu2 = load_device("npu2")
    assert macs_per_cycle(select_instruction(npu2, DType.BF16, DType.BF16, bfp16=True)) == 512
    assert not select_instruction(npu2, DType.F32, DType.BF16, bfp16=True).bfp16
    with pytest.raises(RefusedError, match="npu1 has no bfp16 instruction"):
        select_instruction(load_device("npu1"), DType.BF16, DType.BF16, bfp16=True)


def test_an_invented_device_follows_the_same_rule():
    half = {"a": "f16", "b": "f16", "accumulator": "f32", "shape": [2, 4, 16]}
    device = load_device({"base": "npu1", "name": "half", "core": {"instructions": [half]}})
    assert select_instruction(device, DType.I16, DType.F16).issues == 2
    with pytest.raises(RefusedError, match=r"no floating-point instruction .* bf16 by f16"):
        select_instruction(device, DType.BF16, DType.F16)
    with pytest.raises(RefusedError, match="half has no integer instruction"):
        select_instruction(device, DType.I8, DType.I8)

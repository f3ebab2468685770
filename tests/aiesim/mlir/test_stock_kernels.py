from math import prod

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import aiesim
from aiesim import External, StockOptions
from tests.aiesim.mlir.rig import (
    IRON_MATMUL,
    acquire,
    core,
    design,
    fifo,
    memcpy,
    refusal,
    release,
    run,
)

RNG = np.random.default_rng(0)


def calling(name, types, *, order=None, numbers=(), zero=None, device="npu1"):
    """One call of a kernel, whose buffers but the last come from the host."""
    ports = [("Consume", "shim", "core")] * (len(types) - 1) + [("Produce", "core", "shim")]
    fifos, take, give, host = "", "", "", ""
    for i, (type, (port, *ends)) in enumerate(zip(types, ports, strict=True)):
        fifos += fifo(f"f{i}", *ends, type=type)
        take += acquire(f"f{i}", port, f"b{i}", type=type)
        give += release(f"f{i}", port)
        elements = prod(map(int, type.removeprefix("memref<").split("x")[:-1]))
        host += memcpy(f"t{i}", type, f"f{i}", i, (1, 1, 1, elements))
    last, order = len(types) - 1, order or range(len(types))
    take += "".join(f"%n{i} = arith.constant {n} : i32\n" for i, n in enumerate(numbers))
    args = [f"%b{i}" for i in order] + [f"%n{i}" for i in range(len(numbers))]
    signature = ", ".join([types[i] for i in order] + ["i32"] * len(numbers))
    functions = f"func.func private @{name}({signature})\n"
    if zero:
        functions += f"func.func private @{zero}({types[-1]})\n"
        take += f"func.call @{zero}(%b{last}) : ({types[-1]}) -> ()\n"
    call = f"func.call @{name}({', '.join(args)}) : ({signature}) -> ()\n"
    arguments = ", ".join(f"%t{i}: {type}" for i, type in enumerate(types))
    host = (
        f"aie.runtime_sequence({arguments}) {{\n{host}aiex.npu.dma_wait {{symbol = @f{last}}}\n}}\n"
    )
    return design(functions, fifos, core(take + call + give), host, device=device)


def matmul(operand, result, device="npu1", name="matmul"):
    types = [
        f"memref<{16 * 32}x{operand}>",
        f"memref<{32 * 24}x{operand}>",
        f"memref<{16 * 24}x{result}>",
    ]
    return calling(f"{name}_{operand}_{result}", types, zero=f"zero_{result}", device=device)


def blocked(matrix, rows, cols):
    height, width = matrix.shape
    return matrix.reshape(height // rows, rows, width // cols, cols).transpose(0, 2, 1, 3).ravel()


A, B = RNG.integers(-9, 9, (16, 32)), RNG.integers(-9, 9, (32, 24))


@pytest.mark.parametrize(
    ("device", "operand", "result", "shape"),
    [
        ("npu1", "i8", "i32", (4, 8, 8)),
        ("npu1", "i16", "i16", (4, 4, 4)),
        ("npu1", "bf16", "f32", (4, 8, 4)),
        ("npu2", "i8", "i16", (8, 8, 8)),
        ("npu2", "i16", "i32", (4, 4, 8)),
        ("npu2", "bf16", "f32", (4, 8, 8)),
    ],
)
def test_matmul_has_the_blocks_of_the_stock_kernel(device, operand, result, shape):
    r, s, t = shape
    c = run(matmul(operand, result, device), blocked(A, r, s), blocked(B, s, t))
    assert_array_equal(c, blocked(A @ B, r, t))


def test_another_instruction_and_other_orders():
    settings = {"stock.instruction": "8x4x2", "stock.b_order": "column", "stock.c_order": "column"}
    stock = StockOptions.from_settings(settings)
    c = run(matmul("i16", "i32"), blocked(A, 8, 4), blocked(B.T, 2, 4), stock=stock)
    assert_array_equal(c, blocked((A @ B).T, 2, 8))


@pytest.mark.parametrize(("rounding", "expected"), [(None, 302), ("nearest_even", 304)])
def test_stock_kernels_round_down_unless_told(rounding, expected):
    a, b = np.zeros((16, 32)), np.ones((32, 24))
    a[:, :2] = 256, 47
    c = run(
        matmul("bf16", "bf16"), blocked(a, 4, 8), b.ravel(), stock=StockOptions(rounding=rounding)
    )
    assert_array_equal(c.astype(np.float32), expected)


def test_the_scalar_matmul_is_row_major_and_slow():
    texts = matmul("i16", "i32", name="matmul_scalar"), matmul("i16", "i32")
    assert_array_equal(run(texts[0], A.ravel(), B.ravel()), (A @ B).ravel())
    scalar, vector = (aiesim.simulate(aiesim.parse_program(t)).report.cycles for t in texts)
    assert scalar >= 16 * 32 * 24 > vector


@pytest.mark.parametrize(("form", "a"), [("scalar", A.ravel()), ("vectorized", blocked(A, 16, 2))])
def test_matvec(form, a):
    types = ["memref<512xi16>", "memref<32xi16>", "memref<16xi32>"]
    text = calling(f"matvec_{form}_i16_i32", types, zero=f"zero_{form}_i32")
    assert_array_equal(run(text, a, B[:, 0]), A @ B[:, 0])


def test_elementwise_kernels():
    (x, y), bf16 = RNG.integers(-9, 9, (2, 1024)), "memref<1024xbf16>"
    for name, expected in (("add", x + y), ("mul", x * y)):
        result = run(calling(f"eltwise_{name}_bf16_vector", [bf16] * 3), x, y)
        assert_array_equal(result.astype(int), expected)
    assert_array_equal(run(calling("bf16_relu", [bf16] * 2), x).astype(int), np.maximum(x, 0))


def test_sizes_that_are_arguments():
    x, i16 = A[0], "memref<32xi16>"
    assert_array_equal(run(calling("passThroughLine", [i16] * 2, numbers=[32]), x), x)
    assert_array_equal(run(calling("passThroughTile", [i16] * 2, numbers=[4, 8]), x), x)
    with pytest.raises(aiesim.RunError, match=r"bytes 64 to 127 .* which nothing has written"):
        run(calling("passThroughLine", ["memref<32xi32>"] * 2, numbers=[16]), x)
    types = [i16, "memref<1xi32>", i16]
    scale = calling("vector_scalar_mul_vector", types, order=(0, 2, 1), numbers=[32])
    assert_array_equal(run(scale, x, [9999]), (x * 9999).astype(np.int16))


@pytest.mark.parametrize("size", [32, 2048])
@pytest.mark.parametrize(
    ("name", "buffers"),
    [("bf16_relu", 2), ("eltwise_add_bf16_vector", 3), ("eltwise_mul_bf16_scalar", 3)],
)
def test_kernels_that_have_their_size_written_in(name, buffers, size):
    message = refusal(calling(name, [f"memref<{size}xbf16>"] * buffers), at="func.call")
    assert f"always does 1,024 elements, and has a buffer of {size:,}" in message


def test_a_copy_rounds_up_to_whole_vectors():
    assert_array_equal(
        run(calling("passThroughLine", ["memref<32xi16>"] * 2, numbers=[2]), A[0]), A[0]
    )
    message = refusal(calling("passThroughLine", ["memref<40xi16>"] * 2, numbers=[40]))
    assert "whole vectors of 64 bytes, so 64 elements, and has a buffer of 40" in message


def test_a_vector_scale_leaves_the_tail():
    types = ["memref<40xi16>", "memref<1xi32>", "memref<40xi16>"]
    vector = calling("vector_scalar_mul_vector", types, order=(0, 2, 1), numbers=[40])
    with pytest.raises(aiesim.RunError, match=r"bytes 64 to 79 .* which nothing has written"):
        run(vector, np.arange(40), [3])
    scalar = vector.replace("mul_vector", "mul_scalar")
    assert_array_equal(run(scalar, np.arange(40), [3]), 3 * np.arange(40))


def test_a_tile_for_which_the_stock_matmul_would_not_compile():
    (stage,) = aiesim.parse_program(matmul("bf16", "f32")).stages
    assert "compiles only if n is a multiple of 16, and it is 24" in "".join(stage.labels.notes)


def shift(source, target, amount):
    for index in np.ndindex(source.shape):
        target[index] = source[index] + amount


SHIFT = calling("shift", ["memref<4x8xi32>"] * 2, numbers=[5])


@pytest.mark.parametrize("function", [shift, numba.njit(shift)], ids=["python", "numba"])
def test_a_users_function(function):
    assert_array_equal(
        run(SHIFT, A[:4, :8], kernels=[External("shift", function, 1)]), A[:4, :8] + 5
    )


def test_a_users_function_costs_its_cycles():
    programs = [
        aiesim.parse_program(SHIFT, kernels=[External("shift", shift, n)]) for n in (1000, 1700)
    ]
    quick, slow = (aiesim.simulate(each, timing_only=True).report.cycles for each in programs)
    assert slow - quick == 700


def test_a_users_function_replaces_a_stock_kernel():
    text = calling("passThroughLine", ["memref<32xi32>"] * 2, numbers=[32])
    assert_array_equal(run(text, A[0], kernels=[External("passThroughLine", shift, 1)]), A[0] + 32)


def test_an_unknown_kernel_says_how_to_supply_it():
    message = refusal(SHIFT, at="func.call")
    assert "@shift, which has no body and is not a stock kernel" in message
    assert "give its C++ source with --kernel" in message
    assert "aiesim.External('shift', function, cycles)" in message


def test_the_prefix_that_iron_gives_a_kernel():
    text = calling("passThroughLine", ["memref<32xi16>"] * 2, numbers=[32])
    assert_array_equal(
        run(text.replace("@passThroughLine", '@"09ab12cd_passThroughLine"'), A[0]), A[0]
    )


def test_a_name_that_disagrees_with_its_types():
    text = IRON_MATMUL.replace("@matmul_i16_i32", "@matmul_i8_i32")
    assert "is not named for its types, i16 x i16 to i32" in refusal(text, at="func.call @matmul")


def test_a_tile_that_is_not_whole_blocks():
    message = refusal(IRON_MATMUL, stock=StockOptions(instruction=(3, 4, 4)))
    assert "a 32x32x32 tile, which is not made of 3x4x4 blocks" in message


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"stock.b_order": "col"}, "b_order is 'col'; use row or column"),
        ({"stock.instruction": "4x8"}, r"give r, s and t, such as \(4, 8, 4\)"),
        ({"stock.bfp16": "maybe"}, "use true or false"),
        ({"schedule.tile.m": 8}, "schedule.tile.m is not a setting of an MLIR-AIE file"),
    ],
)
def test_bad_options(settings, message):
    with pytest.raises(aiesim.RefusedError, match=message):
        StockOptions.from_settings(settings)

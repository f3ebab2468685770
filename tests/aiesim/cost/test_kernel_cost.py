"""Cycle counts derived by hand, on a device whose constants are stated here."""

from dataclasses import replace
from itertools import starmap

import pytest

from aiesim.cost import counted_cycles, kernel_cost, kernel_operations
from aiesim.device.instructions import select_instruction
from aiesim.device.loading import load_device
from aiesim.device.model import Tile
from aiesim.dtypes import DType
from aiesim.program import builders
from aiesim.program.builders import StepBuilder
from aiesim.program.fabric import Buffer, Stride
from aiesim.program.kernels import External, Kernel, Loop, Output, Parameter, Step, View

CALL, BLOCK, BANK = 20, 6, 16384
CONSTANTS = {"call_cycles": CALL, "block_cycles": BLOCK, "step_cycles": 0}
NPU1 = load_device({"base": "npu1", "timing": {"kernel": CONSTANTS}})
NPU2 = load_device({"base": "npu2", "timing": {"kernel": CONSTANTS}})


def packed(dtype, rows, cols, r, c, transposed=False):
    inner = (1, r) if transposed else (c, 1)
    row_axis = (Stride(rows // r, r * c), Stride(r, inner[0]))
    return View(DType(dtype), ((), row_axis, (Stride(cols // c, rows * c), Stride(c, inner[1]))))


def matmul(a, b, c, m, k, n, device=NPU1, bfp16=False, b_transposed=False):
    instruction = select_instruction(device, DType(a), DType(b), bfp16)
    r, s, t = instruction.shape
    views = packed(a, m, k, r, s), packed(b, k, n, s, t, b_transposed), packed(c, m, n, r, t)
    return builders.matmul("matmul", *views, instruction)


def at(address, nbytes=4096, tile=(0, 2)):
    return Buffer("buffer", Tile(*tile), (nbytes,), DType.I8, address)


@pytest.mark.parametrize(
    ("kernel", "cycles"),
    [
        # 16 register blocks of 4x4; each loads and stores 16 x 2 vectors, and has 8 steps of 16.
        (matmul("bf16", "bf16", "f32", 64, 64, 64), 16 * (BLOCK + 64 + 8 * 16)),
        (matmul("bf16", "bf16", "bf16", 64, 64, 64), 16 * (BLOCK + 32 + 8 * 16)),
        (matmul("i8", "i8", "i32", 64, 64, 64), 16 * (BLOCK + 64 + 8 * 8)),
        # Each operand block is split into 3 pieces, for 9 issues a product.
        (matmul("f32", "f32", "f32", 16, 8, 16), BLOCK + 3 + 64 + 16 * 9),
        # One accumulator: each MAC waits 4 cycles for the one before.
        (matmul("bf16", "bf16", "f32", 4, 64, 4), BLOCK + 4 + 8 * 4),
        # 5x4 instruction blocks are a register block of 4x4 and one of 1x4, which loads 10 vectors.
        (matmul("bf16", "bf16", "f32", 20, 8, 16), (BLOCK + 64 + 16) + (BLOCK + 16 + 5)),
    ],
)
def test_matmul_cycles(kernel, cycles):
    assert kernel_cost(NPU1, kernel) == (CALL + cycles, 0)


def test_a_batch_repeats_the_loop_but_not_the_call():
    one = matmul("i8", "i8", "i32", 16, 16, 16)
    a, b, c = (replace(each, strides=(256, *each.strides)) for each in one.parameters)
    output = replace(one.outputs[0], parameter=c)
    three = replace(one, loops=(Loop(3), *one.loops), inputs=(a, b), outputs=(output,))
    cycles = kernel_cost(NPU1, one).cycles - CALL
    assert kernel_cost(NPU1, three).cycles == CALL + 3 * cycles


def test_bfp16_pays_for_converting_its_operands():
    kernel = matmul("bf16", "bf16", "bf16", 16, 80, 16, NPU2, bfp16=True, b_transposed=True)
    assert kernel_cost(NPU2, kernel).cycles == CALL + BLOCK + 16 + 10 * (4 + 4 * 2)


@pytest.mark.parametrize(
    ("plain", "dearer"),
    [
        (
            matmul("i8", "i8", "i32", 64, 64, 64),
            matmul("i8", "i8", "i32", 64, 64, 64, b_transposed=True),
        ),
        (matmul("i8", "i8", "i32", 64, 64, 64), matmul("i4", "i8", "i32", 64, 64, 64)),
    ],
    ids=["shuffle", "widening"],
)
def test_shuffling_and_widening_are_charged(plain, dearer):
    assert kernel_cost(NPU1, dearer).cycles > kernel_cost(NPU1, plain).cycles


@pytest.mark.parametrize(
    ("b", "share"),
    [(at(4096), 1), (at(BANK - 2048), 0.5), (at(BANK), 0), (at(4096, tile=(0, 3)), 0)],
)
def test_operands_conflict_as_far_as_they_share_a_bank(b, share):
    kernel = matmul("i8", "i8", "i32", 64, 64, 64)
    conflicts = share * 16 * 8 * 4  # each step pairs A's 4 loads with B's
    alone = kernel_cost(NPU1, kernel).cycles
    assert kernel_cost(NPU1, kernel, [at(0), b, at(2 * BANK)]) == (alone + conflicts, conflicts)


def test_an_external_kernel_costs_what_it_says():
    assert kernel_cost(NPU1, External("mine", print, 123)) == (123, 0)


def convolution(pixel_stride):
    """A 3x3 window over 32 pixels of 32 channels, which lie in groups of 8."""
    loops = zip((4, 8, 4, 8, 3, 3, 4, 8), "MMNNKKKK", strict=True)
    x = Parameter(DType.I8, (64, 8, 0, 0, 1280, pixel_stride, 320, 1))
    w = Parameter(DType.I8, (0, 0, 64, 1, 3072, 1024, 256, 8))
    y = Output(Parameter(DType.I32, (256, 8, 64, 1, 0, 0, 0, 0)), 2, "add")
    product = Step("mul", DType.I32, (0, 1))
    instruction = select_instruction(NPU2, DType.I8, DType.I8)
    return Kernel("conv", tuple(starmap(Loop, loops)), (x, w), (y,), (product,), instruction)


def test_overlapping_windows_cost_unaligned_loads_which_hide_behind_the_products():
    sliding, aligned = convolution(8), convolution(64)
    loads = [kernel_operations(NPU2, each)["load"] for each in (sliding, aligned)]
    assert loads == [4 * 36 * (2 * 2 + 2), 4 * 36 * (2 + 2)]
    assert sliding.points / 512 / kernel_cost(NPU2, sliding).cycles > 0.8


def test_a_product_with_one_row_goes_lane_by_lane_and_widens_its_weights_on_the_way():
    x, q = Parameter(DType.BF16, (0, 1)), Parameter(DType.U4, (1, 64))
    steps = StepBuilder([DType.BF16, DType.U4, DType.BF16])
    weight = steps.convert(steps.apply("mul", 1, 2), DType.BF16)
    product = steps.add(Step("mul", DType.F32, (0, weight)))
    gemv = Kernel(
        "gemv",
        (Loop(64, "N"), Loop(128, "K")),
        (x, q, Parameter(DType.BF16, (1, 0))),
        (Output(Parameter(DType.F32, (1, 0)), product, "add", True),),
        steps.steps,
        select_instruction(NPU2, DType.BF16, DType.BF16),
    )
    counts = kernel_operations(NPU2, gemv)
    assert counts["multiply"] == 2 * gemv.points / 32 and "multiply_f32" not in counts
    assert gemv.points / kernel_cost(NPU2, gemv).cycles > 4  # the instruction allows 8 at most


def test_counted_matrix_code_costs_what_the_same_kernel_does():
    kernel = matmul("bf16", "bf16", "f32", 64, 64, 64)
    inside = kernel_cost(NPU1, kernel).cycles - CALL
    assert counted_cycles(NPU1, kernel_operations(NPU1, kernel)) == inside

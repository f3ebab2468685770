"""Cycle counts derived by hand, on a device whose constants are stated here."""

from dataclasses import replace

import pytest

from aiesim.cost import kernel_cost
from aiesim.device.instructions import select_instruction
from aiesim.device.loading import load_device
from aiesim.device.model import Tile
from aiesim.dtypes import DType
from aiesim.program import builders
from aiesim.program.fabric import Buffer, Stride
from aiesim.program.kernels import External, Loop, Step, View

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


def view(dtype, row_stride=32, col_stride=1):
    return View(DType(dtype), ((Stride(32, row_stride),), (Stride(32, col_stride),)))


def elementwise(inputs, output, *ops):
    steps = tuple(Step(op, DType.F32, (0,) * bool(inputs)) for op in ops)
    return builders.elementwise(
        "map", tuple(inputs), (output,), steps, (len(inputs) + len(steps) - 1,)
    )


@pytest.mark.parametrize(
    ("kernel", "cycles", "conflicts"),
    [
        (elementwise([], view("f32"), "constant"), 128, 0),
        (elementwise([], view("bf16"), "constant"), 64, 0),
        (elementwise([view("f32")] * 4, view("f32"), "add"), 256, 0),
        (elementwise([view("f32"), view("f32", 0)], view("f32"), "add"), 128, 0),
        (elementwise([view("f32"), view("f32", 1, 0)], view("f32"), "add"), 128, 0),
        (elementwise([view("f32")], view("f32"), "gelu", "neg"), 128 * 25, 0),
        # A transposition: 8 lanes take 3 shuffles a vector, and its 128 loads meet in pairs.
        (elementwise([view("f32", 1, 32)], view("f32")), 128 + 3 * 128, 64),
    ],
)
def test_elementwise_cycles(kernel, cycles, conflicts):
    assert kernel_cost(NPU1, kernel) == (CALL + BLOCK + cycles + conflicts, conflicts)


def test_an_elementwise_kernel_in_one_bank_takes_turns():
    kernel = elementwise([view("f32")], view("f32"), "neg")
    assert kernel_cost(NPU1, kernel, [at(0), at(BANK)]).conflict_cycles == 0
    assert kernel_cost(NPU1, kernel, [at(0), at(4096)]).conflict_cycles == 128


def test_an_external_kernel_costs_what_it_says():
    assert kernel_cost(NPU1, External("mine", print, 123)) == (123, 0)

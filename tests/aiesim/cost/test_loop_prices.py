"""What a kernel without a matrix instruction counts, and what that costs."""

from dataclasses import replace

import pytest

from aiesim.cost import kernel_cost, kernel_operations
from aiesim.device.loading import load_device
from aiesim.device.model import Tile
from aiesim.dtypes import DType
from aiesim.ops import OPS
from aiesim.program.builders import StepBuilder
from aiesim.program.fabric import Buffer
from aiesim.program.kernels import Kernel, Loop, Output, Parameter

NPU1, NPU2 = load_device("npu1"), load_device("npu2")
BF16, F32, I8, I32 = DType.BF16, DType.F32, DType.I8, DType.I32
WHOLE, BY_ROW, BY_COLUMN, TRANSPOSED = (64, 1), (1, 0), (0, 1), (1, 16)


def kernel(op, *inputs, to=BF16, combiner=None, fast=False):
    """An op over 16 rows of 64 elements. An input is a type, or a type and its strides."""
    parameters = [Parameter(*(x if isinstance(x, tuple) else (x, WHOLE))) for x in inputs]
    steps = StepBuilder(each.dtype for each in parameters)
    value = steps.convert(steps.apply(op, *range(len(inputs))) if op else 0, to)
    output = Output(Parameter(to, BY_ROW if combiner else WHOLE), value, combiner)
    return Kernel("k", (Loop(16), Loop(64)), tuple(parameters), (output,), steps.steps, fast=fast)


def inside(device, of):
    return kernel_cost(device, of).cycles - device.timing.kernel.call_cycles


def test_a_copy_takes_its_stores_and_one_load_s_latency():
    assert inside(NPU1, kernel(None, BF16)) == 64 + 7 + 1
    assert inside(NPU2, kernel(None, BF16)) == 32 + 7 + 1


def test_bf16_arithmetic_runs_at_the_rate_of_its_stores():
    assert inside(NPU1, kernel("mul", BF16, BF16)) == 64 + 7 + 6 + 2 + 1


@pytest.mark.parametrize(
    ("inputs", "to", "expected"),
    [
        ((BF16, BF16), F32, "multiply"),
        ((DType.I4, BF16), F32, "multiply"),
        ((I8, DType.I16), I32, "multiply"),
        ((F32, BF16), BF16, "multiply_f32"),
        ((DType.I16, BF16), F32, "multiply_f32"),
        ((I32, I8), I32, "multiply_i32"),
    ],
)
def test_a_multiplication_is_native_where_its_operands_fit(inputs, to, expected):
    counts = kernel_operations(NPU1, kernel("mul", *inputs, to=to))
    assert [name for name in counts if name.startswith("multiply")] == [expected]


def test_fast_math_multiplies_natively_and_takes_the_chip_s_own_functions():
    assert "multiply_f32" not in kernel_operations(NPU1, kernel("mul", F32, F32, fast=True))
    for device, means in ((NPU1, "lookup"), (NPU2, "smooth")):
        exact, fast = (kernel("gelu", BF16, fast=each) for each in (False, True))
        assert kernel_operations(device, fast)[means] and means not in kernel_operations(
            device, exact
        )
        assert inside(device, exact) > 10 * inside(device, fast)


def test_what_a_row_shares_is_computed_once_a_row():
    by_row, by_element = (
        kernel("div", BF16, (F32, strides), fast=True) for strides in (BY_ROW, WHOLE)
    )
    assert kernel_operations(NPU2, by_row)["scalar_function"] == 16
    assert kernel_operations(NPU2, by_element)["scalar_function"] == 16 * 64


def test_a_reduction_keeps_its_partial_results_in_registers():
    counts = kernel_operations(NPU2, kernel("mul", BF16, BF16, to=F32, combiner="add"))
    assert (counts["load"], counts["multiply"], counts["scalar_store"]) == (64, 32, 16)
    assert counts["float_add"] == 16 * 6  # each row's 64 lanes halve six times


def test_a_transposition_takes_shuffles_and_a_gather_meets_itself_in_a_bank():
    plain, transposing, gathering = (
        kernel_cost(NPU1, kernel(None, (F32, s), to=F32)) for s in (WHOLE, TRANSPOSED, (3, 100))
    )
    assert transposing.cycles > 2 * plain.cycles and transposing.conflict_cycles == 0
    assert gathering.conflict_cycles == 1024 / 2


def test_buffers_in_one_bank_take_turns():
    def conflicts(*addresses):
        buffers = [Buffer("buffer", Tile(0, 2), (4096,), I8, address) for address in addresses]
        return kernel_cost(NPU1, kernel("neg", F32, to=F32), buffers).conflict_cycles

    assert (conflicts(0, 16384), conflicts(0, 4096)) == (0, 128)


def test_loads_pace_a_loop_of_npu2_that_computes_and_stores_floats():
    free = load_device({"base": "npu2", "timing": {"kernel": {"float_load_cycles": 0}}})
    floats, integers = kernel("mul", BF16, BF16), kernel("mul", DType.I16, DType.I16, to=I32)
    assert inside(NPU2, floats) - inside(free, floats) == 64 * 2 - 32
    assert inside(NPU2, integers) == inside(free, integers)


def test_without_pipelining_two_points_that_swap_operands_still_overlap():
    def pairs(other):
        add = kernel("add", BF16, BF16)
        whole = Parameter(BF16, (512, 1))
        output = replace(add.outputs[0], parameter=whole)
        return replace(add, loops=(Loop(2), Loop(512)), inputs=(whole, other), outputs=(output,))

    plain = load_device({"base": "npu2", "timing": {"kernel": {"unpipelined_share": 1}}})
    swapped, straight = Parameter(BF16, (-512, 1), 512), Parameter(BF16, (512, 1))
    assert 2 * inside(plain, pairs(swapped)) == inside(plain, pairs(straight))


@pytest.mark.parametrize("change", [{"lanes_share": 0.5}, {"unpipelined_share": 0.5}])
def test_a_poorer_compiler_is_device_data(change):
    poorer = load_device({"base": "npu2", "timing": {"kernel": change}})
    add = kernel("add", BF16, BF16)
    assert inside(poorer, add) >= inside(NPU2, add) + 32


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("name", OPS)
def test_every_op_has_a_price_in_every_type(name, fast):
    for dtype in DType:
        of = kernel(name, *[dtype] * OPS[name].arity, to=dtype, fast=fast)
        assert inside(NPU1, of) > 0 and inside(NPU2, of) > 0

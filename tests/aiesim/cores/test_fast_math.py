"""Under `math: fast`, values follow the chip's approximations, within the table's errors."""

import ml_dtypes
import numpy as np
import pytest

from aiesim.device.loading import load_device
from aiesim.dtypes import DType
from aiesim.ops import OPS
from aiesim.program.builders import StepBuilder
from aiesim.program.kernels import Kernel, Loop, Narrowing, Output, Parameter
from tests.aiesim.cores import rig
from tests.aiesim.cores.test_elementwise import SMOOTH

F32, BF16 = DType.F32, DType.BF16
EXACT = SMOOTH | {"mul": np.multiply, "div": np.divide}
SWEEP = np.concatenate(
    [np.linspace(-9, 9, 9001), np.linspace(-87, 87, 999), np.geomspace(1e-6, 1, 999)]
)


def run(op, arrays, device, rounding="nearest_even", fast=True, through=None):
    line = Parameter(F32, (1,))
    steps = StepBuilder([F32] * len(arrays))
    value = steps.apply(op, *range(len(arrays)))
    value = steps.convert(steps.convert(value, through or F32), F32)
    loops, inputs = (Loop(len(arrays[0])),), (line,) * len(arrays)
    kernel = Kernel(
        "f", loops, inputs, (Output(line, value),), steps.steps, None, Narrowing(rounding), fast
    )
    views = [rig.row_major(F32, len(arrays[0]))] * (len(arrays) + 1)
    return rig.call(kernel, views, [*arrays, 0], device=load_device(device))[-1]


@pytest.mark.parametrize("rounding", ["nearest_even", "floor"])
@pytest.mark.parametrize("device", ["npu1", "npu2"])
@pytest.mark.parametrize("op", [name for name, op in OPS.items() if op.fast])
def test_an_approximation_keeps_to_its_stated_error(op, device, rounding):
    x = SWEEP.astype(np.float32)
    others = [np.random.default_rng(0).uniform(0.5, 9, len(x)).astype(np.float32)][
        : OPS[op].arity - 1
    ]
    # A result that is narrowed lets every multiplication round its operands.
    found = run(op, [x, *others], device, rounding, through=BF16).astype(np.float64)
    _, relative, absolute, of_argument, in_argument = OPS[op].fast
    times, x = 1 + (rounding == "floor"), x.astype(np.float64)
    ends = [EXACT[op](x * (1 + side * times * in_argument), *others) for side in (-1, 1)]
    low, high = np.minimum(*ends), np.maximum(*ends)
    size = np.maximum(abs(low), abs(high))
    slack = times * (relative * size + absolute + of_argument * np.minimum(abs(x), 6))
    slack += times * 2.0**-8 * (size + slack)  # the narrowing itself
    used = np.maximum(low - found, found - high) / np.maximum(slack, 1e-300)
    assert 0.1 < used.max() <= 1, (used.max(), x[used.argmax()])


def test_a_product_that_is_stored_whole_keeps_its_operands():
    x, y = (rig.draw("f32", 64, seed) for seed in (1, 2))
    rig.assert_same(run("mul", [x, y], "npu2"), x * y)
    rounded = [each.astype(ml_dtypes.bfloat16).astype(np.float32) for each in (x, y)]
    expected = np.multiply(*rounded).astype(ml_dtypes.bfloat16).astype(np.float32)
    rig.assert_same(run("mul", [x, y], "npu2", through=BF16), expected)


def test_an_f32_that_is_scaled_by_a_bf16_keeps_16_bits_and_its_infinities():
    steps = StepBuilder([F32])
    scaled = Output(Parameter(F32, (1,)), steps.apply("mul", 0, steps.constant(0.375)))
    kernel = Kernel("scale", (Loop(64),), (scaled.parameter,), (scaled,), steps.steps, fast=True)
    x = np.append(rig.draw("f32", 62), np.array([-np.inf, np.inf], np.float32))
    _, found = rig.call(kernel, [rig.row_major(F32, 64)] * 2, [x, 0])
    np.testing.assert_allclose(found, x * 0.375, 2.0**-15)
    assert not np.array_equal(found, x * 0.375)


@pytest.mark.parametrize("device", ["npu1", "npu2"])
def test_a_masked_score_has_no_weight_and_the_largest_has_one(device):
    assert list(run("exp", [np.array([-np.inf, 0], np.float32)], device)) == [0, 1]

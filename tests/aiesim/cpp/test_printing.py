"""Printed C++, compiled against the host's aie_api, does what the kernel does."""

import random
from dataclasses import replace

import numpy as np
import pytest

from aiesim import KernelHarness
from aiesim.cost import kernel_cost, kernel_operations
from aiesim.cpp.printing import print_kernels
from aiesim.device.instructions import select_instruction
from aiesim.device.loading import load_device
from aiesim.dtypes import DType
from aiesim.ops import OPS
from aiesim.program.builders import StepBuilder
from aiesim.program.kernels import Kernel, Loop, Narrowing, Output, Parameter, Step
from tests.aiesim.cores import rig
from tests.aiesim.cores.test_loop_nests import random_map, random_product
from tests.aiesim.cost.test_kernel_cost import convolution, matmul

BF16, F32, I8, I32 = DType.BF16, DType.F32, DType.I8, DType.I32


def on_device(kernel, device):
    """A product gets the device's own instruction for its factors."""
    if kernel.instruction is None:
        return kernel
    instruction = select_instruction(device, *(kernel.types[x] for x in kernel.steps[-1].args))
    last = replace(kernel.steps[-1], dtype=instruction.accumulator)
    return replace(kernel, instruction=instruction, steps=(*kernel.steps[:-1], last))


def compiled(device, kernels, folder):
    path = folder / "kernels.cc"
    path.write_text(print_kernels(device, {f"k{at}": each for at, each in enumerate(kernels)}))
    return KernelHarness([path], device)


def both_ways(harness, device, number, kernel, draw):
    """The outputs of the C++ and of the simulator's own kernel, and the cycles of the C++."""
    views = [rig.row_major(a.view.dtype, a.offset + a.view.span) for a in kernel.accesses()]
    arrays = [draw(of, seed) for seed, of in enumerate(views)]
    expected = rig.call(kernel, views, arrays, [*range(len(views)), -2], device)
    memory = [rig.encode(of, array) for of, array in zip(views, arrays, strict=True)]
    cycles = harness.call(f"k{number}", *memory, *[-2] * kernel.scalars)
    found = [rig.decode(of, data) for of, data in zip(views, memory, strict=True)]
    return found[len(kernel.inputs) :], expected[len(kernel.inputs) :], cycles


def small_numbers(of, seed):
    whole = rig.draw("i4", of.shape, seed).astype(np.int8)
    return (abs(whole) if of.dtype.is_unsigned else whole).astype(rig.numpy_dtype(of.dtype))


def one_op(name, dtype, to, fast=False, length=2048):
    steps = StepBuilder([dtype] * OPS[name].arity)
    value = steps.convert(steps.apply(name, *range(OPS[name].arity)), to)
    inputs, output = (Parameter(dtype, (1,)),) * OPS[name].arity, Output(Parameter(to, (1,)), value)
    return Kernel(name, (Loop(length),), inputs, (output,), steps.steps, fast=fast)


def softmax_step():
    """Masked exponentials and their sums by row, of a tile that is packed in blocks of 4x8."""
    tile, rows = (256, 32, 8, 1), Parameter(F32, (4, 0, 1, 0))
    steps = StepBuilder([F32, F32])
    column = steps.add(Step("index", I32, constant=1))
    is_seen = steps.apply("greater", column, steps.add(Step("scalar", I32)))
    score = steps.apply("where", is_seen, steps.apply("sub", 0, 1), steps.constant(-np.inf))
    weight = steps.apply("exp", score)
    outputs = (
        Output(Parameter(BF16, tile), steps.convert(weight, BF16)),
        Output(rows, weight, "add"),
    )
    loops = tuple(map(Loop, (16, 8, 4, 8)))
    return Kernel("softmax", loops, (Parameter(F32, tile), rows), outputs, steps.steps, fast=True)


def typical(device):
    """Kernels as the generator makes them."""
    kernels = [
        matmul("bf16", "bf16", "f32", 64, 64, 64, device),
        matmul("i8", "i8", "i32", 64, 64, 64, device),
        one_op("add", BF16, BF16),
        one_op("gelu", BF16, BF16, fast=True),
        softmax_step(),
    ]
    return kernels + [convolution(8)] * (device.name == "npu2")


def functions():
    return [one_op(name, F32, F32) for name, op in OPS.items() if op.routine]


def requantisation(saturate):
    """round(x) + zero, clamped by the conversion or else by the kernel's own steps."""
    steps = StepBuilder([F32, I8])
    value = steps.apply("add", steps.apply("round", 0), 1)
    if not saturate:
        value = steps.apply("maximum", value, steps.constant(-100.0))
        value = steps.apply("minimum", value, steps.constant(127.0))
    inputs = Parameter(F32, (1,)), Parameter(I8, (1,))
    outputs = (Output(Parameter(I8, (1,)), steps.convert(value, I8)),)
    narrowing = Narrowing(saturate=saturate)
    return Kernel("requantise", (Loop(512),), inputs, outputs, steps.steps, narrowing=narrowing)


def exact_conversions(device):
    short_runs = Parameter(DType.I4, (8, 1)), Parameter(I8, (12, 1))
    widen = Output(short_runs[1], 1), Step("convert", I8, (0,))
    return [
        requantisation(saturate=True),
        requantisation(saturate=False),
        Kernel("gaps", (Loop(16), Loop(4)), short_runs[:1], widen[:1], widen[1:]),
        matmul("i32", "i8", "f32", 8, 16, 16, device),
        matmul("i16", "i4", "i32", 8, 32, 16, device),
        matmul("i32", "i32", "i32", 8, 8, 8, device),
    ]


def any_form(device):
    return [
        on_device(make(random.Random(seed)), device)
        for seed in (0, 3)
        for make in (random_map, random_product)
    ]


@pytest.fixture(scope="module", params=["npu1", "npu2"])
def built(request, tmp_path_factory):
    device = load_device(request.param)
    groups = {"typical": typical(device), "exact": exact_conversions(device)}
    if device.name == "npu2":
        groups |= {"functions": functions(), "any_form": any_form(device)}
    kernels = [kernel for group in groups.values() for kernel in group]
    harness = compiled(device, kernels, tmp_path_factory.mktemp("printed"))

    def run(group, draw):
        for kernel in groups.get(group, ()):
            yield kernel, *both_ways(harness, device, kernels.index(kernel), kernel, draw)

    return device, run


def test_typical_kernels_give_the_same_values_in_about_the_priced_time(built):
    device, run = built
    for kernel, found, expected, cycles in run("typical", small_numbers):
        for actual, wanted in zip(found, expected, strict=True):
            np.testing.assert_allclose(actual.astype(float), wanted.astype(float), rtol=1e-6)
        assert cycles == pytest.approx(kernel_cost(device, kernel).cycles, rel=0.15), kernel.name


@pytest.mark.parametrize("built", ["npu2"], indirect=True)
def test_the_routines_of_exact_math_are_right_to_f32(built):
    def spread(of, seed):
        generator = np.random.default_rng(seed)
        sizes = 2 ** generator.uniform(-12, 6.6, of.shape) * generator.choice([-1, 1], of.shape)
        return np.append(sizes[4:], [0, np.inf, -np.inf, np.nan]).astype(np.float32)

    for kernel, (found,), (expected,), _ in built[1]("functions", spread):
        relative = 0 if kernel.name in ("div", "round", "shr") else 2.0**-21
        absolute = 2.0**-22 if kernel.name == "gelu" else 2.0**-119
        np.testing.assert_allclose(found, expected, relative, absolute, err_msg=kernel.name)


@pytest.mark.parametrize("built", ["npu2"], indirect=True)
def test_a_kernel_of_any_form_is_printed(built):
    for _, found, expected, _ in built[1]("any_form", small_numbers):
        for actual, wanted in zip(found, expected, strict=True):
            rig.assert_same(actual, wanted)


def test_wide_integers_rounding_and_short_runs_are_exact_over_their_whole_range(built):
    def extreme(of, seed):
        if of.dtype is not F32:
            return rig.draw(of.dtype, of.shape, seed)
        generator = np.random.default_rng(seed)
        sizes = 2 ** generator.uniform(-2, 34, of.shape) * generator.choice([-1, 1], of.shape)
        return np.append(sizes[6:], [0.5, 1.5, -2.5, np.inf, -np.inf, np.nan]).astype(np.float32)

    for _, (found,), (expected,), _ in built[1]("exact", extreme):
        rig.assert_same(found, expected)


def test_a_float_is_rounded_and_clamped_in_integers():
    counts = kernel_operations(load_device("npu1"), requantisation(saturate=False))
    assert counts["float_add"] == 2 * 512 / 16  # one to round, and one to find NaN

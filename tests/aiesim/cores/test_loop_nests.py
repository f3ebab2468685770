"""Kernels of any form, against NumPy on the whole loop nest, and through their text."""

import random
from dataclasses import replace

import numpy as np
import pytest

import aiesim
from aiesim.device.model import Instruction
from aiesim.dtypes import DType
from aiesim.ops import OPS
from aiesim.program.builders import StepBuilder
from aiesim.program.kernels import Kernel, Loop, Output, Parameter, Step
from aiesim.program.model import Program, Stage
from aiesim.verifier.kernels import check_kernel
from tests.aiesim.cores.rig import DEVICE, assert_same, call, converted, draw, row_major

I32, F32 = DType.I32, DType.F32
EXACT = {
    "add": np.add,
    "sub": np.subtract,
    "minimum": np.minimum,
    "maximum": np.maximum,
    "neg": np.negative,
    "abs": np.abs,
    "round": np.rint,
    "relu": lambda x: np.maximum(x, 0),
    "where": np.where,
    **{name: getattr(np, name) for name, op in OPS.items() if op.types == "comparison"},
}
STORED = [DType(name) for name in ("i4", "u4", "i8", "u8", "i16", "i32", "bf16", "f32")]


def parameter(rng, dtype, sizes, loops, overlaps=False):
    strides, span = [0] * len(sizes), 1
    for loop in rng.sample(loops, len(loops)):
        stride = rng.randint(1, span) if overlaps and rng.random() < 0.3 else span
        strides[loop] = stride * rng.choice([1, 1, 1, -1])
        span += stride * (sizes[loop] - 1) + rng.choice([0, 0, 0, 3])
    lowest = sum((size - 1) * by for size, by in zip(sizes, strides, strict=True) if by < 0)
    return Parameter(dtype, tuple(strides), rng.choice([0, 0, 5]) - lowest)


def some(rng, loops):
    return [loop for loop in loops if rng.random() < 0.7]


def grow(rng, steps, values, count):
    for op in rng.choices(list(EXACT), k=count):
        values.append(steps.apply(op, *rng.choices(values, k=OPS[op].arity)))
    return values


def random_map(rng):
    sizes = [rng.choice([1, 2, 3, 8, 16, 19]) for _ in range(rng.randint(1, 3))]
    loops = list(range(len(sizes)))
    inputs = [parameter(rng, rng.choice(STORED), sizes, some(rng, loops), True) for _ in range(3)]
    steps = StepBuilder(each.dtype for each in inputs)
    leaves = (
        Step("index", I32, constant=rng.choice(loops)),
        Step("scalar", I32),
        Step("constant", F32, (), 3),
    )
    values = grow(rng, steps, [0, 1, 2, *map(steps.add, leaves)], 5)
    outputs = []
    for value in rng.sample(values, 2):
        dtype, combiner = rng.choice(STORED), rng.choice([None, "add", "maximum", "minimum"])
        value = steps.convert(value, rng.choice([I32, F32, DType.I64]) if combiner else dtype)
        place = parameter(rng, dtype, sizes, some(rng, loops) if combiner else loops)
        outputs.append(Output(place, value, combiner, bool(combiner) and rng.random() < 0.5))
    return Kernel("map", tuple(map(Loop, sizes)), tuple(inputs), tuple(outputs), steps.steps)


def random_product(rng):
    roles = rng.choices([None, "M", "N", "K", "K"], k=4)
    sizes = [rng.choice([1, 2, 3, 8]) for _ in roles]
    but = {role: [at for at, own in enumerate(roles) if own != role] for role in "MNK"}
    inputs = [parameter(rng, rng.choice(STORED), sizes, some(rng, but[x]), True) for x in "NNMM"]
    steps = StepBuilder(each.dtype for each in inputs)
    factors = [grow(rng, steps, [side, side + 1], rng.choice([0, 2]))[-1] for side in (0, 2)]
    factors = [steps.convert(x, rng.choice([steps.types[x], F32, DType.I16])) for x in factors]
    wide = F32 if any(steps.types[each].is_float for each in factors) else I32
    place = parameter(rng, rng.choice(STORED), sizes, but["K"])
    output = Output(place, len(steps.types), "add", rng.random() < 0.5)
    instruction = Instruction(DType.I8, DType.I8, wide, (4, 8, 8))
    all_steps = *steps.steps, Step("mul", wide, tuple(factors))
    loops = tuple(map(Loop, sizes, roles))
    return Kernel("product", loops, tuple(inputs), (output,), all_steps, instruction)


def by_numpy(kernel, buffers, scalar):
    points = np.indices([loop.size for loop in kernel.loops])
    places = [p.offset + np.tensordot(p.strides, points, 1) for p in kernel.parameters]
    values = [buffer[at] for buffer, at in zip(buffers, places, strict=True)][: len(kernel.inputs)]

    def cast(array, dtype):
        return converted(np.asarray(array), dtype, kernel.narrowing)

    for step in kernel.steps:
        args = [values[arg] for arg in step.args]
        if step.op == "mul":
            result = cast(args[0], step.dtype) * cast(args[1], step.dtype)
        elif step.op in ("constant", "scalar"):
            result = np.full(points.shape[1:], scalar if step.op == "scalar" else step.constant)
        elif step.op == "index":
            result = points[step.constant]
        else:
            result = args[0] if step.op == "convert" else EXACT[step.op](*args)
        values.append(cast(result, step.dtype))
    results = [buffer.copy() for buffer in buffers]
    for number, output in enumerate(kernel.outputs, len(kernel.inputs)):
        value, at, dtype = values[output.value], places[number], output.parameter.dtype
        if output.combiner:
            still = tuple(loop for loop, by in enumerate(output.parameter.strides) if not by)
            value = EXACT[output.combiner].reduce(value, still, value.dtype, keepdims=True)
        if output.accumulates:
            common = F32 if dtype.is_float else kernel.types[output.value]
            value = EXACT[output.combiner](cast(buffers[number][at], common), cast(value, common))
        results[number][at] = cast(value, dtype)
    return results


def kernels(count):
    return [
        make(random.Random(seed)) for seed in range(count) for make in (random_map, random_product)
    ]


@pytest.mark.parametrize("kernel", kernels(60))
def test_values_are_those_of_the_whole_loop_nest(kernel):
    check_kernel(kernel)
    views = [row_major(a.view.dtype, a.offset + a.view.span) for a in kernel.accesses()]
    # Small whole numbers, whose sums are exact in any order.
    buffers = [
        converted(draw("i4", of.shape, seed), of.dtype, replace(kernel.narrowing, saturate=True))
        for seed, of in enumerate(views)
    ]
    found = call(kernel, views, buffers, [*range(len(views)), -2])
    for actual, expected in zip(found, by_numpy(kernel, buffers, -2), strict=True):
        assert_same(actual, expected)


def test_any_kernel_survives_its_text():
    line = Parameter(F32, (1,))
    stream = replace(line, cascade=True)
    add = Step("add", F32, (0, 1))
    relay = Kernel("relay", (Loop(16),), (line, stream), (Output(stream, 2),), (add,), fast=True)
    named = [replace(kernel, name=f"k{at}") for at, kernel in enumerate([*kernels(15), relay])]
    program = Program(DEVICE, (), (Stage("stage", kernels=tuple(named)),))
    assert list(aiesim.parse_program(aiesim.print_program(program)).stages[0].kernels) == named

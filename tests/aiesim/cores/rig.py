"""Runs single kernels on a datapath, and states their meaning in plain NumPy."""

from itertools import product

import ml_dtypes
import numpy as np

from aiesim.arrays import numpy_dtype
from aiesim.cores import work
from aiesim.cores.datapath import Datapath
from aiesim.device.loading import load_device
from aiesim.device.model import Tile
from aiesim.dtypes import DType
from aiesim.program.fabric import Buffer, Stride
from aiesim.program.kernels import View
from aiesim.program.model import Program, Stage

DEVICE = load_device("npu1")
MEM_TILE = Tile(0, 1)
GUARD = 0xA5


def view(dtype, *axes):
    return View(DType(dtype), tuple(tuple(Stride(*digit) for digit in axis) for axis in axes))


def row_major(dtype, *shape):
    strides = [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    return view(dtype, *([digit] for digit in zip(shape, strides, strict=True)))


def addresses(of):
    digits = [digit for axis in of.axes for digit in axis]
    steps = product(
        *(range(0, size * stride, stride) if stride else [0] * size for size, stride in digits)
    )
    return np.array([sum(step) for step in steps]).reshape(of.shape)


def encode(of, array):
    """The bytes of a buffer that holds the array, with a guard pattern everywhere else."""
    data = np.full(of.dtype.bytes_of(of.span) + 256, GUARD, np.uint8)
    if of.dtype.bits > 4:
        data.view(numpy_dtype(of.dtype))[addresses(of)] = array
        return data
    nibbles = np.stack([data & 15, data >> 4], axis=1).ravel()
    nibbles[addresses(of)] = array.astype(np.int8) & 15
    return nibbles[::2] | nibbles[1::2] << 4


def decode(of, data):
    if of.dtype.bits == 4:
        data = np.stack([data & 15, data >> 4], axis=1).ravel()
    return data.view(numpy_dtype(of.dtype))[addresses(of)]


def call(kernel, views, arrays, arguments=None, device=DEVICE):
    """The arrays after one call. Fails if the call wrote outside a view."""
    contents = [encode(of, array) for of, array in zip(views, arrays, strict=True)]
    starts = np.cumsum([0] + [len(data) + -len(data) % 64 for data in contents])
    buffers = tuple(
        Buffer(f"b{i}", MEM_TILE, data.shape, DType.U8, int(starts[i]), initial=data.tobytes())
        for i, data in enumerate(contents)
    )
    stage = Stage("stage", buffers=buffers, kernels=(kernel,))
    datapath = Datapath(Program(device, (), (stage,)), {})
    datapath.load_stage(stage, [])
    arguments = np.array(arguments or range(len(buffers)))
    log = work.new_log(work.call_rows(len(arguments)))
    work.log_call(log, 0, 0, arguments, len(arguments))
    datapath.run(log)
    results = []
    for of, buffer in zip(views, buffers, strict=True):
        results.append(decode(of, datapath.buffer(buffer.name)))
        assert np.array_equal(encode(of, results[-1]), datapath.buffer(buffer.name))
    return results


def draw(dtype, shape, seed=0):
    """Integers over their whole range, and floats of mixed sign and size."""
    generator = np.random.default_rng(seed)
    target = numpy_dtype(DType(dtype))
    if DType(dtype).is_float:
        return generator.normal(0, 4, shape).astype(target)
    limits = ml_dtypes.iinfo(target)
    return generator.integers(limits.min, limits.max, shape, endpoint=True).astype(target)


def converted(array, dtype, narrowing):
    """What `Narrowing` says, with Python's integers and `nextafter`."""
    target = numpy_dtype(dtype)
    if array.dtype == target:
        return array
    is_float = "float" in array.dtype.name
    wide = array.astype(np.float32 if is_float else np.int64)
    with np.errstate(all="ignore"):
        if dtype.is_float:
            wide = wide.astype(np.float32)
            nearest = wide.astype(target)
            below = np.nextafter(nearest, np.full_like(nearest, -np.inf))
            too_high = (nearest.astype(np.float32) > wide) & (narrowing.rounding == "floor")
            return np.where(too_high, below, nearest)
        if is_float:
            wide = np.nan_to_num(np.floor(wide) if narrowing.rounding == "floor" else np.rint(wide))
    limits = ml_dtypes.iinfo(target)
    low, high = int(limits.min), int(limits.max)
    numbers = [min(max(int(number), -(2**63)), 2**63 - 1) for number in wide.ravel()]
    if narrowing.saturate:
        numbers = [min(max(number, low), high) for number in numbers]
    numbers = [(number - low) % 2**dtype.bits + low for number in numbers]
    return np.array(numbers).astype(target).reshape(array.shape)


def assert_same(actual, expected):
    assert actual.dtype == expected.dtype
    wide = np.float32 if "float" in actual.dtype.name else np.int64
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(actual.astype(wide), expected.astype(wide))

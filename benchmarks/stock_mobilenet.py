"""What the stock kernels of mlir-aie's MobileNet should compute. They round to nearest even."""

from functools import partial

import numpy as np

from aiesim.arrays import Array
from benchmarks import stock_references as ref
from benchmarks.stock_references import Call, Case, Outcome

WIDTH, CHANNELS, MIDDLE_ROW = 28, 24, 1


def scaled(sums: Array, shift: int, dtype: type) -> Array:
    return np.clip(np.rint(sums / 2**shift), np.iinfo(dtype).min, np.iinfo(dtype).max)


def rows(dtype: type, *count: int) -> Array:
    return ref.pixels(*count, CHANNELS // 8, WIDTH, 8).view(dtype)


def pointwise(name: str, dtype: type, out: type, call: Call) -> Outcome:
    row, w, got = rows(dtype), ref.weights(CHANNELS, CHANNELS), rows(out)
    call(name, row, w, got, WIDTH, CHANNELS, CHANNELS, 6)
    return got, scaled(ref.pointwise(row, w), 6, out)


def with_skip(call: Call) -> Outcome:
    row, w = rows(np.uint8), ref.weights(CHANNELS, CHANNELS)
    got, skip = rows(np.int8, 2)
    call("conv2dk1_skip_ui8_i8_i8", row, w, got, skip, WIDTH, CHANNELS, CHANNELS, 6, 1)
    return got, scaled(scaled(ref.pointwise(row, w), 6, np.int8) + skip, 1, np.int8)


def strided(call: Call) -> Outcome:
    lines, w = rows(np.int8, 3), ref.weights(CHANNELS, CHANNELS, 3, 3)
    got = np.zeros(CHANNELS * WIDTH // 2, np.uint8)
    call("conv2dk3_stride2_i8", *lines, w, got, WIDTH, CHANNELS, CHANNELS, 3, 3, MIDDLE_ROW, 7, 0)
    return got, scaled(ref.three_by_three(lines, w)[:, ::2], 7, np.uint8)


def depthwise(call: Call) -> Outcome:
    lines, got = rows(np.uint8, 3), rows(np.uint8)
    w = ref.random(np.int8, CHANNELS // 8, 3, 3, 8, low=-20, high=20)
    sizes = WIDTH, CHANNELS, CHANNELS, 3, 3
    call("conv2dk3_dw_stride1_relu_ui8_ui8", *lines, w, got, *sizes, MIDDLE_ROW, 5, 0)
    padded = np.pad(ref.wide(lines), ((0, 0), (0, 0), (1, 1), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, 3, axis=2)
    return got, scaled(np.einsum("rcxis,crsi->cxi", windows, ref.wide(w)), 5, np.uint8)


CASES = [
    Case(f"aie2/bottleneck/bn_{name}.cc", "-DSCALAR -DREGULAR -DSTRIDE1 -DINT8_ACT", run)
    for name, run in {
        "conv2dk1_i8": partial(pointwise, "conv2dk1_ui8_i8", np.uint8, np.int8),
        "conv2dk1_relu": partial(pointwise, "conv2dk1_relu_i8_ui8", np.int8, np.uint8),
        "conv2dk1_skip": with_skip,
        "conv2dk3": strided,
        "conv2dk3_dw": depthwise,
    }.items()
]

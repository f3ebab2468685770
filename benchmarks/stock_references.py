"""What each of mlir-aie's stock kernels should compute, in NumPy.

A case calls a kernel on random data and returns what it got and what is right. Integer results
must be equal. A float tolerance is the one that the kernel's own example tests with on a chip.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from ml_dtypes import bfloat16

from aiesim.arrays import Array

Call = Callable[..., int]
Outcome = tuple[Array, Array]
rng = np.random.default_rng(0)


class Case(NamedTuple):
    file: str
    flags: str
    run: Callable[[Call], Outcome]
    rtol: float = 0
    atol: float = 0


def random(dtype: type, *shape: int, low: float = -4, high: float = 4) -> Array:
    return rng.uniform(low, high, shape).astype(dtype)


def pixels(*shape: int) -> Array:
    return rng.integers(0, 256, shape, np.uint8)


def wide(array: Array) -> Array:
    return array.astype(np.int64 if array.dtype.kind in "iu" else np.float64)


def mapping(name, reference, inputs, *scalars, out=None):
    """A kernel that takes its inputs, then its output, and then numbers."""

    def run(call: Call) -> Outcome:
        want = np.asarray(reference(*map(wide, inputs)))
        got = np.zeros(want.shape, out or inputs[0].dtype)
        call(name, *(each.copy() for each in inputs), got, *scalars)
        return got, want

    return run


def blocked(matrix: Array, rows: int, columns: int) -> Array:
    """A matrix as row-major blocks, in row-major order."""
    split = matrix.reshape(-1, rows, matrix.shape[1] // columns, columns)
    return np.ascontiguousarray(split.swapaxes(1, 2))


def matmul(name, dtype, out, shape, call: Call, size=(64, 32, 64)) -> Outcome:
    (m, k, n), (r, s, t) = size, shape
    a, b, c = random(dtype, m, k), random(dtype, k, n), random(out, m, n)
    got = blocked(c, r, t)
    call(name, blocked(a, r, s), blocked(b, s, t), got)
    return got, blocked(wide(c) + wide(a) @ wide(b), r, t)


def matvec(call: Call) -> Outcome:
    a, b, c = random(np.int16, 32, 32), random(np.int16, 32), np.zeros(32, np.int32)
    call(
        "matvec_vectorized_i16_i32", np.ascontiguousarray(a.reshape(32, 16, 2).swapaxes(0, 1)), b, c
    )
    return c, wide(a) @ wide(b)


def to_bfp16(matrix: Array) -> Array:
    """Small whole numbers as 8x8 blocks of bfp16, under the exponent of 1 for a mantissa's unit."""
    rows = blocked(matrix, 8, 8).reshape(-1, 8).astype(np.int8).view(np.uint8)
    return np.hstack([np.full((len(rows), 1), 133, np.uint8), rows])


def matmul_bfp16(mixed: bool, call: Call) -> Outcome:
    a, b = random(np.int8, 64, 64, high=8, low=0), random(np.int8, 64, 64, high=8, low=0)
    if mixed:
        got = np.zeros(4096, bfloat16)
        call(
            "matmul_vectorized_different_datatypes",
            blocked(a.astype(bfloat16), 8, 8),
            to_bfp16(b),
            got,
        )
    else:
        c = np.zeros((512, 9), np.uint8)
        call("matmul_vectorized_bfp16", to_bfp16(a), to_bfp16(b), c)
        got = c[:, 1:].view(np.int8) * 2.0 ** (wide(c[:, :1]) - 133)
    return got, blocked(wide(a) @ wide(b).T, 8, 8)


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def gelu(x: Array) -> Array:
    return x * sigmoid(2 * np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))


def softmax(x: Array) -> Array:
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def rope(x: Array, table: Array) -> Array:
    turned = (x[::2] + 1j * x[1::2]) * (table[::2] + 1j * table[1::2])
    return np.stack([turned.real, turned.imag], -1).reshape(-1)


def gray(rgba: Array) -> Array:
    weights = np.round(np.array([0.299, 0.587, 0.114]) * 2**15).astype(np.int64)
    return (rgba[..., :3] @ weights + 2**14) >> 15


def hue(rgba: Array) -> Array:
    """A turn is 256 here, as in OpenCV's full-range HSV."""
    (r, g, b), top, span = rgba.T[:3], rgba[:, :3].max(1), np.ptp(rgba[:, :3], axis=1)
    sixths = np.select([top == g, top == r], [2 * span + b - r, g - b], 4 * span + r - g)
    return np.round(42.5 * sixths / np.maximum(span, 1)).astype(np.int64) % 256


def filtered(lines: Array, taps: Array) -> Array:
    """One line of a 3x3 filter whose taps have 12 bits of fraction, with its ends repeated.

    filter2d.cc keeps a vector for its last lane after shifting it, so from pixel 64 on, every 32nd
    takes its left neighbour from one further left. Its example allows that as a small mean error.
    """
    padded = np.pad(wide(lines), ((0, 0), (1, 1)), "edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, 3, axis=1).copy()
    windows[:, 64::32, 0] = lines[:, 62:-2:32]
    return np.clip(np.einsum("rxc,rc->x", windows, wide(taps) >> 8) >> 4, 0, 255)


LAPLACIAN = np.array([[0, 1, 0], [1, -4, 1], [0, 1, 0]], np.int16) * 4096


def filter2d(call: Call) -> Outcome:
    lines, got = pixels(3, 1920), np.zeros(1920, np.uint8)
    call("filter2dLine", *lines, got, 1920, LAPLACIAN)
    return got, filtered(lines, LAPLACIAN)


# An image row is [channels / 8, x, 8], and weights are [outputs / 8, inputs / 8, ..., 8 in, 8 out].


def weights(outputs: int, inputs: int, *window: int) -> Array:
    return random(np.int8, outputs // 8, inputs // 8, *window, 8, 8, low=-20, high=20)


def scaled(sums: Array, shift: int, dtype: type, away_from_zero: bool = False) -> Array:
    half = (1 << shift >> 1) - (away_from_zero & (sums < 0))
    return np.clip((sums + half) >> shift, np.iinfo(dtype).min, np.iinfo(dtype).max)


def pointwise(row: Array, w: Array) -> Array:
    return np.einsum("cxi,ocij->oxj", wide(row), wide(w))


def three_by_three(rows: Array, w: Array) -> Array:
    padded = np.pad(wide(rows), ((0, 0), (0, 0), (1, 1), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, 3, axis=2)
    return np.einsum("rcxis,ocrsij->oxj", windows, wide(w))


def conv1(out: type, call: Call) -> Outcome:
    row, w, got = random(np.int8, 8, 32, 8, low=-99, high=99), weights(64, 64), np.zeros(2048, out)
    call("conv2dk1_i8", row, w, got, 32, 64, 64, 6)
    return got, scaled(pointwise(row, w), 6, out, away_from_zero=out is np.int8)


def conv3(call: Call) -> Outcome:
    rows, w, got = pixels(3, 8, 32, 8), weights(64, 64, 3, 3), np.zeros(2048, np.uint8)
    call("conv2dk3_ui8", *rows, w, got, 32, 64, 64, 3, 3, 1, 9, 0)
    return got, scaled(three_by_three(rows, w), 9, np.uint8)


def conv1_skip(projects: bool, call: Call) -> Outcome:
    row, w, got = pixels(16, 32, 8), weights(64, 128), np.zeros(2048, np.uint8)
    skip = random(np.int8, 8, 32, 8, low=-99, high=99)
    if projects:
        across = weights(64, 64)
        both = np.append(w, across)
        call("conv2dk1_skip_init_i8", row[:8], row[8:], both, got, skip, 32, 128, 64, 64, 8, 1, 7)
        skip = scaled(pointwise(skip, across), 7, np.int8)
    else:
        call("conv2dk1_skip_i8", row[:8], row[8:], w, got, skip, 32, 128, 64, 8, 1)
    return got, scaled(scaled(pointwise(row, w), 8, np.int8) + skip, 1, np.uint8)


def conv14(call: Call) -> Outcome:
    patches, w, got = pixels(2, 98, 8, 8), weights(16, 784), np.zeros(256, np.int8)
    call("conv2dk14_i8", patches, w, got, 224, 4, 16, 14, 10)
    sums = np.einsum("npti,opij->ontj", wide(patches), wide(w))
    return got, scaled(sums, 10, np.int8, away_from_zero=True)


def scale(dtype: type, call: Call) -> Outcome:
    a, got = random(dtype, 1024, low=-999, high=999), np.zeros(1024, dtype)
    call("vector_scalar_mul_vector", a, got, np.array([3], np.int32), 1024)
    return got, 3 * wide(a)


X, Y, Z = (random(bfloat16, 1024) for _ in range(3))
F, WORDS = random(np.float32, 1024), random(np.int32, 1024, low=-1e6, high=1e6)
P, Q, RGBA = pixels(1920), pixels(1920), pixels(1920, 4)
ONE_ULP, TABLES = 2.0**-7, 0.128  # of a bf16 that was floored; mlir-aie's tolerance for its tables
BYTES, SIZE = "-DBIT_WIDTH=8", "-DDIM_M=64 -DDIM_K=32 -DDIM_N=64"


def _mm(folder: str, dtype: type, out: type, types: str, shape: tuple[int, ...], flag="") -> Case:
    run = partial(matmul, f"matmul_{types}", dtype, out, shape)
    atol = 1.5 if flag else 1e-4 if dtype is bfloat16 else 0
    return Case(f"{folder}/mm.cc", f"{SIZE} -D{types}_ONLY {flag}", run, atol=atol)


def _in_both(folder: str) -> list[Case]:
    swiglu = mapping(
        "swiglu_bf16", lambda x, a, b: x * a * x * b * sigmoid(x * b), [X / bfloat16(4), Y, Z]
    )
    return [
        Case(f"{folder}/bf16_exp.cc", "", mapping("exp_bf16_1024", np.exp, [X]), TABLES),
        Case(f"{folder}/softmax.cc", "", mapping("softmax_bf16", softmax, [X], 1024), TABLES),
        Case(f"{folder}/gelu.cc", "", mapping("gelu_bf16", gelu, [X]), TABLES, 0.05),
        Case(
            f"{folder}/silu.cc",
            "",
            mapping("silu_bf16", lambda x: x * sigmoid(x), [X]),
            TABLES,
            0.05,
        ),
        Case(f"{folder}/swiglu.cc", "", swiglu, TABLES, 0.05),
        Case(f"{folder}/conv2dk1_i8.cc", "-DINT8_ACT", partial(conv1, np.int8)),
    ]


CASES = [
    *_in_both("aie2"),
    *_in_both("aie2p"),
    _mm("aie2", np.int8, np.int32, "i8_i32", (4, 8, 8)),
    _mm("aie2", np.int16, np.int32, "i16_i32", (4, 4, 4)),
    _mm("aie2", bfloat16, np.float32, "bf16_f32", (4, 8, 4)),
    _mm("aie2p", np.int8, np.int32, "i8_i32", (8, 8, 8)),
    _mm("aie2p", np.int16, np.int32, "i16_i32", (4, 4, 8)),
    _mm("aie2p", bfloat16, np.float32, "bf16_f32", (4, 8, 8)),
    _mm(
        "aie2p",
        bfloat16,
        np.float32,
        "bf16_f32",
        (8, 8, 8),
        "-DAIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16",
    ),
    Case("aie2/mv.cc", "", matvec),
    Case("aie2p/mm_bfp.cc", "", partial(matmul_bfp16, False), 0.03),
    Case("aie2p/mm_bfp_mixed.cc", "", partial(matmul_bfp16, True), ONE_ULP),
    Case("aie2/add.cc", "", mapping("eltwise_add_bf16_vector", np.add, [X, Y]), ONE_ULP),
    Case("aie2/mul.cc", "", mapping("eltwise_mul_bf16_vector", np.multiply, [X, Y]), ONE_ULP),
    Case(
        "aie2/scale_shift.cc",
        "",
        mapping("eltwise_mul_add_bf16_vector", np.multiply, [X, Y], 1),
        ONE_ULP,
    ),
    Case("aie2/relu.cc", "", mapping("bf16_relu", lambda x: np.maximum(x, 0), [X])),
    Case("aie2/bf16_softmax.cc", "", mapping("softmax_bf16", softmax, [X], 1024), TABLES),
    Case("aie2/reduce_add.cc", "", mapping("reduce_add_vector", np.sum, [WORDS], 1024)),
    Case("aie2/reduce_min.cc", "", mapping("reduce_min_vector", np.min, [WORDS], 1024)),
    Case("aie2/reduce_max.cc", "", mapping("reduce_max_vector", np.max, [WORDS], 1024)),
    Case("aie2/reduce_max.cc", "", mapping("reduce_max_vector_bfloat16", np.max, [X], 1024)),
    Case("aie2/scale.cc", "-DBIT_WIDTH=16", partial(scale, np.int16)),
    Case("aie2/scale.cc", "-DBIT_WIDTH=32", partial(scale, np.int32)),
    Case("generic/passThrough.cc", BYTES, mapping("passThroughLine", np.copy, [P], 1920)),
    Case("aie2/bitwiseAND.cc", BYTES, mapping("bitwiseANDLine", np.bitwise_and, [P, Q], 1920)),
    Case("aie2/bitwiseOR.cc", BYTES, mapping("bitwiseORLine", np.bitwise_or, [P, Q], 1920)),
    Case(
        "aie2/threshold.cc",
        BYTES,
        mapping("thresholdLine", lambda p: (p > 99) * 255, [P], 1920, 99, 255, 0),
    ),
    Case(
        "aie2/addWeighted.cc",
        BYTES,
        mapping(
            "addWeightedLine",
            lambda p, q: np.minimum(p + q // 2, 255),
            [P, Q],
            1920,
            1 << 14,
            1 << 13,
            0,
        ),
    ),
    Case("aie2/rgba2gray.cc", "", mapping("rgba2grayLine", gray, [RGBA], 1920)),
    Case(
        "aie2/gray2rgba.cc",
        "",
        mapping("gray2rgbaLine", lambda p: np.stack([p, p, p, p | 255], 1), [P], 1920),
    ),
    Case("aie2/rgba2hue.cc", "", mapping("rgba2hueLine", hue, [RGBA], 1920), atol=1),
    Case("aie2/filter2d.cc", "", filter2d),
    Case("aie2/conv2dk1.cc", "-DINT8_ACT", partial(conv1, np.uint8)),
    Case("aie2/conv2dk3.cc", "-DUINT8_ACT", conv3),
    Case("aie2/conv2dk1_skip.cc", "-DINT8_ACT", partial(conv1_skip, False)),
    Case("aie2/conv2dk1_skip_init.cc", "-DINT8_ACT", partial(conv1_skip, True)),
    Case("aie2p/conv2dk14.cc", "-DUINT8_ACT", conv14),
    Case("aie2p/rope.cc", "", mapping("rope", rope, [X, Y / bfloat16(4)], 1024), atol=0.1),
    Case(
        "aie2p/rms_norm.cc",
        "",
        mapping("rms_norm", lambda x: x / np.sqrt(np.mean(x * x)), [X], 1024),
        atol=0.05,
    ),
    Case(
        "aie2p/layer_norm.cc",
        "",
        mapping("layer_norm", lambda x: (x - x.mean()) / x.std(), [X], 1024),
        atol=0.05,
    ),
    Case(
        "aie2p/layer_norm.cc",
        "",
        mapping("layer_norm_f32", lambda x: (x - x.mean()) / x.std(), [F], 1024),
        atol=1e-4,
    ),
    Case(
        "aie2p/mm_activation_epilogue.cc",
        "",
        mapping("mm_activation_epilogue_row", gelu, [F], 1024, 2),
        TABLES,
        0.05,
    ),
]

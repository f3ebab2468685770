"""Convolution, pooling, RoPE, slices and reshapes: all are subscripts."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from aiesim.errors import RefusedError
from codegen.design.loading import load_design
from codegen.pipeline import generate
from tests.codegen.generator.rig import checked, design, report_of, wide


def windows(x, taps, stride, padding, dilation=1, fill=0):
    """The windows of an image [y, x, c], as [h, w, c, r, s]."""
    padded = np.pad(x, [(padding, padding)] * 2 + [(0, 0)], constant_values=fill)
    span = (taps - 1) * dilation + 1
    return sliding_window_view(padded, (span, span), (0, 1))[
        ::stride, ::stride, :, ::dilation, ::dilation
    ]


def image_dims(side, taps, stride, padding, dilation=1):
    out = (side + 2 * padding - (taps - 1) * dilation - 1) // stride + 1
    at = [f"{stride}*{o} + {dilation}*{tap} - {padding}" for o, tap in ("hr", "ws")]
    return {"y": side, "x": side, "h": out, "w": out, "r": taps, "s": taps}, ", ".join(at)


@pytest.mark.parametrize("dtype", ["i8", "bf16"])
@pytest.mark.parametrize(
    ("side", "c", "window"),
    [
        (16, 16, (3, 1, 1)),
        (14, 8, (3, 2, 1)),
        (12, 8, (3, 1, 2, 2)),
        (8, 16, (1, 2, 0)),
        (32, 3, (7, 2, 3)),
    ],
)
def test_a_convolution_takes_its_windows_straight_from_the_image(side, c, window, dtype):
    dims, at = image_dims(side, *window)
    inputs = f"X[y x c] {dtype}", f"W[r s c o] {dtype}", "bias[o] f32"
    output = f"Y[h w o] f32 = relu(X[{at}, c] @ W + bias)"
    run = checked(design({**dims, "c": c, "o": 16}, *inputs, output))
    sums = np.einsum("hwcrs,rsco->hwo", windows(wide(run, "X"), *window), wide(run, "W"))
    expected = np.maximum(sums + wide(run, "bias"), 0)
    np.testing.assert_allclose(run.result.outputs["Y"], expected, rtol=1e-5, atol=1e-4)
    report = run.result.report
    assert (len(report.stages), report.host_steps, report.l3_scratch_bytes) == (1, (), 0)


@pytest.mark.parametrize(("side", "host_steps"), [(12, 0), (7, 2)])
def test_channels_may_come_first(side, host_steps):
    dims, at = image_dims(side, 3, 1, 1)
    tensors = "X[c y x] bf16", "W[o c r s] bf16", f"Y[o h w] f32 = W @ X[c, {at}]"
    run = checked(design({**dims, "c": 8, "o": 8}, *tensors))
    found = windows(wide(run, "X").transpose(1, 2, 0), 3, 1, 1)
    expected = np.einsum("hwcrs,ocrs->ohw", found, wide(run, "W"))
    np.testing.assert_allclose(run.result.outputs["Y"], expected, atol=1e-4)
    assert len(run.result.report.host_steps) <= host_steps


def test_a_depthwise_convolution_runs_on_the_vector_unit():
    dims, at = image_dims(10, 3, 1, 1)
    tensors = "X[y x c] i8", "W[r s c] i8", f"Y[h w c] i32 = X[{at}, c] @ W"
    run = checked(design({**dims, "c": 32}, *tensors))
    expected = np.einsum("hwcrs,rsc->hwc", windows(wide(run, "X"), 3, 1, 1), wide(run, "W"))
    np.testing.assert_array_equal(run.result.outputs["Y"], expected)
    assert not any(kernel.instruction for kernel in run.program.stages[0].kernels)


def test_a_grouped_convolution_in_one_dim():
    dims = {"x": 100, "c": 32, "w": 50, "g": 4, "i": 8, "o": 8, "r": 5}
    tensors = "X[x c] i8", "W[g r i o] i8", "Y[w g o] i32 = X[2*w + r - 2, 8*g + i] @ W"
    run = checked(design(dims, *tensors))
    padded = np.pad(wide(run, "X"), [(2, 2), (0, 0)]).reshape(-1, 4, 8)
    expected = np.einsum("wgir,grio->wgo", sliding_window_view(padded, 5, 0)[::2], wide(run, "W"))
    np.testing.assert_array_equal(run.result.outputs["Y"], expected)


@pytest.mark.parametrize("dtype", ["i8", "bf16"])
@pytest.mark.parametrize(
    ("value", "fill", "reduce"),
    [
        ("max(X[{}, c], r, s)", -np.inf, np.max),
        ("min(2 * X[{}, c], r, s) / 2", np.inf, np.min),
        ("mean(X[{}, c], r, s)", 0, np.mean),
    ],
)
def test_pooling_leaves_the_padding_out_of_a_maximum(value, fill, reduce, dtype):
    dims, at = image_dims(9, 3, 2, 1)
    run = checked(
        design({**dims, "c": 8}, f"X[y x c] {dtype}", f"Y[h w c] f32 = {value.format(at)}")
    )
    expected = reduce(windows(wide(run, "X"), 3, 2, 1, fill=fill), axis=(3, 4))
    np.testing.assert_allclose(run.result.outputs["Y"], expected, rtol=1e-5, atol=1e-5)


def test_one_convolution_feeds_the_next_through_its_margins():
    dims = {"h": 10, "w": 10, "r": 3, "s": 3, "c": 8, "o": 16, "p": 8}
    inputs = "X[h w c] i8", "U[r s c o] i8", "V[r s o p] i8"
    first = "H[h w o] i8 = X[h + r - 1, w + s - 1, c] @ U >> 10"
    second = "Y[h w p] i32 = H[h + r - 1, w + s - 1, o] @ V + X[h, w, p]"
    assert report_of(design(dims, *inputs, first, second, temporaries="H")).host_steps == ()


@pytest.mark.parametrize("order", ["p e", "e p"])
def test_rope_swaps_halves_or_neighbours(order):
    inputs = f"X[t h {order}] bf16", "cos[t e] f32", "sin[t e] f32"
    swapped = order.replace(" ", ", ").replace("p", "1 - p")
    output = f"Y[t h {order}] f32 = X * cos + X[t, h, {swapped}] * sin * (2 * index(p) - 1)"
    run = checked(design({"t": 24, "h": 4, "p": 2, "e": 16}, *inputs, output))
    axis = 2 + order.split().index("p")
    (a, b), cos, sin = (
        np.moveaxis(wide(run, "X"), axis, 0),
        *(wide(run, e)[:, None] for e in ("cos", "sin")),
    )
    assert "X_slice" not in run.result.report.tensors  # the other half is in the tile already
    expected = np.stack([a * cos - b * sin, b * cos + a * sin], axis)
    np.testing.assert_allclose(run.result.outputs["Y"], expected, atol=1e-5)


def test_rope_fuses_into_the_product_before_it():
    inputs = "X[t k] bf16", "W[k h p e] bf16", "cos[t e] f32", "sin[t e] f32"
    turned = "Y[t h p e] f32 = Q * cos + Q[t, h, 1 - p, e] * sin * (2 * index(p) - 1)"
    sizes = {"t": 8, "k": 32, "h": 3, "p": 2, "e": 16}
    report = report_of(design(sizes, *inputs, "Q[t h p e] bf16 = X @ W", turned, temporaries="Q"))
    assert (len(report.stages), report.l3_scratch_bytes) == (1, 0)


def test_a_reshape_of_a_slice_moves_no_byte_of_its_own():
    dims = {"t": 16, "n": 96, "h": 2, "d": 16, "o": 8}
    layers = "K[h t d] bf16 = X[t, 32 + 16*h + d]", "Y[h t o] f32 = K @ W"
    run = checked(design(dims, "X[t n] bf16", "W[d o] bf16", *layers, temporaries="K"))
    keys = wide(run, "X")[:, 32:64].reshape(16, 2, 16)
    expected = np.einsum("thd,do->hto", keys, wide(run, "W"))
    np.testing.assert_allclose(run.result.outputs["Y"], expected, atol=1e-5)
    assert (len(run.result.report.stages), run.result.report.l3_scratch_bytes) == (1, 0)


def test_an_array_without_mem_tiles_refuses_subscripts_with_a_way_out():
    shifted = design({"t": 64}, "X[t] f32", "Y[t] f32 = X[t - 1]", device="vc1902")
    with pytest.raises(RefusedError, match=r"cannot follow the subscripts of X.*use npu1"):
        generate(shifted)


@pytest.mark.parametrize("channels", [1, 2])
def test_a_window_may_slide_along_a_dim_of_one(channels):
    tensors = "X[c w] bf16", "W[c r] bf16", "Y[h] f32 = X[c, 2*h + r] @ W"
    checked(design({"c": channels, "w": 1, "h": 4, "r": 2}, *tensors))


def test_a_tile_never_rounds_up_the_taps_that_it_holds_whole():
    sizes = {"i": 4, "y": 7, "x": 7, "g": 2, "o": 3, "c": 2, "r": 3, "h": 7}
    tensors = "X[i y x] bf16", "W[g o c r] bf16", "Y[g o h x] f32 = X[2*g + c, h + r - 1, x] @ W"
    checked(design(sizes, *tensors))


def test_channels_first_costs_little_more_than_channels_last():
    sizes = {"y": 16, "x": 16, "c": 32, "h": 16, "w": 16, "r": 3, "s": 3, "o": 32}
    at, block = "h + r - 1, w + s - 1", {"h": 8, "w": 16, "o": 32, "c": 16, "r": 3, "s": 3}
    layers = (
        ("X[c y x] bf16", "W[o c r s] bf16", f"Y[o h w] bf16 = X[c, {at}] @ W"),
        ("X[y x c] bf16", "W[r s c o] bf16", f"Y[h w o] bf16 = X[{at}, c] @ W"),
    )
    first, last = (report_of(design(sizes, *each, block=block, cores=(1, 1))) for each in layers)
    assert first.cycles < 1.5 * last.cycles


def test_a_window_of_one_position_is_masked_once():
    dims = {"g": 8, "c": 3, "i": 24, "y": 5, "h": 2, "r": 4, "x": 11, "w": 6, "s": 3}
    value = "Y[w g h] bf16 = X[2*h + r - 1, 2*w + 2*s - 2, 3*g + c] @ W"
    block = {"w": 1, "g": 4, "h": 2, "r": 4, "s": 1, "c": 3}
    checked(design(dims, "X[y x i] bf16", "W[r s g c] bf16", value, block=block))


def test_tiles_suit_the_copy_that_the_host_makes_of_a_strided_source():
    workload = {
        "dims": {"r": 3, "w": 24, "h": 128, "c": 32},
        "inputs": {"X": {"dims": ["w", "c"], "dtype": "i4", "strides": [65, 2]}},
        "outputs": {
            "Y": {"dims": ["c", "h"], "dtype": "bf16", "value": "sum(X[23 - h - r, c], r)"}
        },
    }
    schedule = {"cores": {"rows": 1, "cols": 1}}
    checked(load_design({"device": "npu2", "workload": workload, "schedule": schedule}))

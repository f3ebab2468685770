"""A contraction with the numerics of its schedule: order, block floating point and narrowing."""

from __future__ import annotations

from math import prod

import numpy as np

from aiesim.arrays import Array
from aiesim.dtypes import Rounding
from aiesim.errors import RunError
from aiesim.ops.model import working_type
from aiesim.program.kernels import Narrowing
from codegen.compiled import Reduction
from codegen.reference.bounds import Bounds, convert
from codegen.reference.operations import apply
from codegen.reference.sums import along_k, float_sum, integer_sum, joined

_SHORTEST_RUN = 128  # shorter runs would tighten the bound a little, and slow BLAS down
_BFP_BLOCK = 8
_BFP_BITS = 7  # of a value's magnitude


def summation_order(reduction: Reduction, sizes: dict[str, int]) -> Array | None:
    """Gives the row-major index over `sizes` of each term in turn, with -1 for padding.

    None if that is 0, 1, 2 and so on.
    """
    merged = {dims: np.zeros(1, np.int64) for dims, _, _ in reduction.order}
    for digit_dims, count, step in reduction.order:
        for dims, index in merged.items():
            steps = np.arange(count) * (step if dims == digit_dims else 0)
            merged[dims] = np.add.outer(index, steps).ravel()
    flat, real = np.zeros(1, np.int64), np.ones(1, bool)
    strides = {dim: prod(list(sizes.values())[axis + 1 :]) for axis, dim in enumerate(sizes)}
    for dims, index in merged.items():
        for dim in reversed(dims):
            index, along_dim = np.divmod(index, sizes[dim])
            flat = flat + along_dim * strides[dim]
        real = real & (index == 0)
    terms = np.arange(prod(sizes.values()))
    # The generator may choose the order, but cannot talk the reference out of a term.
    if not np.array_equal(np.sort(flat[real]), terms):
        raise RunError(f"the schedule does not sum each term over {', '.join(sizes)} exactly once")
    order = np.where(real, flat, -1)
    return None if np.array_equal(order[: len(terms)], terms) else order


def contract(
    a: Bounds, b: Bounds, summed: dict[str, int], reduction: Reduction | None, narrowing: Narrowing
) -> Bounds:
    """[batch, m, k] times [batch, k, n], where k runs over the dims `summed`."""
    if reduction is None:
        wide = working_type(a.dtype, b.dtype)
        reduction = Reduction(wide, wide)
    order = summation_order(reduction, summed) if reduction.order else None
    a = _operand(a, order, reduction, narrowing.rounding)
    b = _transposed(_operand(_transposed(b), order, reduction, narrowing.rounding))
    accumulator, stored = reduction.accumulator, reduction.stored
    if accumulator.is_float and stored is accumulator:
        return _wide_float_sum(a, b, reduction)
    wraps = not (accumulator.is_float or stored.is_float or narrowing.saturate)
    if wraps or stored is accumulator:  # wrapping after each tile is wrapping once
        return convert(integer_sum(a, b, accumulator), stored, narrowing)
    total = Bounds.exactly(stored, np.zeros((1, 1, 1), np.float32 if stored.is_float else np.int64))
    for left, right in along_k(a, b, reduction.tile_k):
        if accumulator.is_float:
            onto = np.nan_to_num(np.maximum(-total.low, total.high), posinf=0)
            tile = float_sum(left, right, reduction.tile_k, onto)
        else:
            tile = integer_sum(left, right, accumulator)
        total = convert(apply("add", [total, tile]), stored, narrowing)
    return total


def _wide_float_sum(a: Bounds, b: Bounds, reduction: Reduction) -> Bounds:
    if not reduction.order:
        return float_sum(a, b, run=a.value.shape[2])
    run = -(-_SHORTEST_RUN // reduction.tile_k) * reduction.tile_k
    length = -(-prod(count for _, count, _ in reduction.order) // reduction.parts)
    if reduction.parts == 1:
        return float_sum(a, b, run)
    return joined([float_sum(left, right, run) for left, right in along_k(a, b, length)])


def _transposed(x: Bounds) -> Bounds:
    return x.map(lambda array: array.swapaxes(1, 2))


def _operand(x: Bounds, order: Array | None, reduction: Reduction, rounding: Rounding) -> Bounds:
    """Gives an operand with k last, as the instruction sees it."""
    if order is not None:
        x = x.map(lambda array: np.where(order < 0, np.zeros(1, array.dtype), array[:, :, order]))
    return _block_floats(x, rounding) if reduction.bfp16 else x


def _block_floats(x: Bounds, rounding: Rounding) -> Bounds:
    """Each block of values becomes signed bytes that share the largest value's exponent."""
    *outer, terms = x.value.shape
    padding = ((0, 0), (0, 0), (0, -terms % _BFP_BLOCK))
    blocks = x.held_as(np.float32).map(lambda a: np.pad(a, padding).reshape(*outer, -1, _BFP_BLOCK))

    def step(magnitude: Array) -> Array:
        largest = np.where(np.isfinite(magnitude), magnitude, 0).max(axis=-1, keepdims=True)
        exponent = np.frexp(np.maximum(largest, 2.0**-127))[1]
        size: Array = np.ldexp(np.float32(1), exponent - _BFP_BITS)
        return size

    def quantized(array: Array, size: Array) -> Array:
        steps = array.astype(np.float64) / size
        whole = np.floor(steps) if rounding == "floor" else np.rint(steps)
        byte = np.clip(whole, -(2**_BFP_BITS), 2**_BFP_BITS - 1)
        return np.where(np.isfinite(array), (byte * size).astype(np.float32), array)

    value = quantized(blocks.value, step(np.abs(blocks.value)))
    result = Bounds.exactly(x.dtype, value)
    if not blocks.is_exact:
        finest = step(np.maximum(np.maximum(blocks.low, -blocks.high), 0))
        coarsest = step(np.maximum(-blocks.low, blocks.high))
        slack = np.where(finest == coarsest, 0, 2 * coarsest)  # where the exponent is in doubt
        low, high = quantized(blocks.low, coarsest), quantized(blocks.high, coarsest)
        result = Bounds(x.dtype, value, low - slack, high + slack)
    return result.map(lambda array: array.reshape(*outer, -1))

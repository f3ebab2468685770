"""Softmax as a whole, so that its bounds hold for the online rule as for the plain one.

The online rule takes a row in tiles. It subtracts the largest element so far, rescales what it has
summed whenever that grows, and divides at the end.
"""

from __future__ import annotations

from math import prod

import ml_dtypes
import numpy as np

from aiesim.arrays import numpy_dtype
from aiesim.dtypes import DType, Rounding
from codegen.reference.bounds import Bounds, forget
from codegen.reference.functions import tolerance
from codegen.reference.sums import ROUNDOFF

_LAST_GAP = 104  # below the largest element; exp of minus this is 0 in f32
_ROUNDINGS_PER_TERM = 2  # its addition, and its share of the rescaling after a tile
_OTHER_ROUNDINGS = 8  # the division, and the joining of sums
_BFP_STEP = 2.0**-6  # of the largest value of a block


def softmax(x: Bounds, axes: tuple[int, ...], fast: Rounding | None) -> Bounds:
    x = x.held_as(np.float32).held_as(np.float64)
    largest = x.value.max(axes, keepdims=True)
    gaps = x.map(lambda array: array - largest)
    weights = gaps.map(np.exp)
    total = weights.map(lambda array: array.sum(axes, keepdims=True))
    low = high = value = weights.value / total.value
    if not x.is_exact:
        low, high = weights.low / total.high, np.minimum(weights.high / total.low, 1)

    terms = prod(x.value.shape[axis] for axis in axes)
    of_exp, of_division = tolerance("exp", fast), tolerance("div", fast)
    # An error in a gap is a relative one in its weight. The divisor has the mean of those.
    shares = np.minimum(-gaps.low, _LAST_GAP) * (ROUNDOFF + of_exp.in_argument)
    shares += (shares * high).sum(axes, keepdims=True)
    shares += (_ROUNDINGS_PER_TERM * terms + _OTHER_ROUNDINGS) * ROUNDOFF
    scale = np.exp(shares + 2 * of_exp.relative + of_division.relative)
    slack = of_exp.absolute * (1 + terms * high)
    result = Bounds(DType.F32, value, np.maximum(low / scale - slack, 0), high * scale + slack)
    result = result.held_as(np.float32)
    if x.is_exact:
        return result
    in_doubt = ((x.low != x.high) & ~np.isnan(x.value)).any(axes, keepdims=True)
    return forget(result, in_doubt & np.isnan(value))


def rounded_before_division(
    weights: Bounds, axes: tuple[int, ...], dtype: DType, rounding: Rounding, bfp16: bool
) -> Bounds:
    """Bounds a softmax as an operand of type `dtype`, rounded before or after its division.

    The divisor is not known while a weight is rounded, so only the size of the error is.
    """
    if dtype is DType.F32 and not bfp16:
        return weights
    info = ml_dtypes.finfo(numpy_dtype(dtype))
    steps = 1 if rounding == "floor" else 0.5
    slack = (weights.high * float(info.eps) + float(info.smallest_subnormal)) * steps
    if bfp16:
        slack = slack + 2 * _BFP_STEP * weights.high.max(axes, keepdims=True)
    return Bounds(dtype, weights.value, np.maximum(weights.low - slack, 0), weights.high + slack)

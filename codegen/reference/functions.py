"""The smooth functions in f64, and how far a core's f32 result may be from each."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from aiesim.arrays import Array
from aiesim.dtypes import Rounding
from aiesim.ops import OPS

# Linear interpolation in a table of erf with these steps is right to 1e-7 of its result.
_TABLE_REACH = 4.25
_TABLE_STEPS = 2048


class Tolerance(NamedTuple):
    relative: float = 0.0
    absolute: float = 0.0
    of_argument: float = 0.0  # times the argument's magnitude, as far as the function bends
    in_argument: float = 0.0  # the share by which the argument itself may be off first


class Smooth(NamedTuple):
    function: Callable[[Array], Array]
    lowest_at: float | None = None  # the place of its only minimum, if it has one
    # Four units in the last place, plus what is lost when an exponential overflows.
    tolerance: Tolerance = Tolerance(2.0**-21, 2.0**-119)


def tolerance(op: str, fast: Rounding | None) -> Tolerance:
    """`fast` is the rounding in force under `math: fast`. The op table states those errors."""
    own = SMOOTH[op].tolerance if op in SMOOTH else Tolerance()
    if not (fast and (approximation := OPS[op].fast)):
        return own
    times = 2 if fast == "floor" else 1
    return Tolerance(*(getattr(own, e) + times * getattr(approximation, e) for e in own._fields))


def _sigmoid(x: Array) -> Array:
    result: Array = 1 / (1 + np.exp(-x))
    return result


@cache
def _erf_table() -> Array:
    """NumPy has no erf, and Python's is too slow to call for every element."""
    last = int(_TABLE_REACH * _TABLE_STEPS)
    table = np.array([math.erf(step / _TABLE_STEPS) for step in range(last + 2)])
    table[last:] = 1  # so that gelu is 0 left of the table, however large its argument
    return table


def _erf(x: Array) -> Array:
    table = _erf_table()
    place = np.minimum(np.abs(x), _TABLE_REACH) * _TABLE_STEPS
    index = np.fmax(place, 0).astype(np.intp)
    before = table[index]
    result: Array = np.copysign(before + (table[index + 1] - before) * (place - index), x)
    return result


SMOOTH = {
    "exp": Smooth(np.exp),
    "log": Smooth(np.log),
    "rsqrt": Smooth(lambda x: 1 / np.sqrt(x)),
    "erf": Smooth(_erf),
    "tanh": Smooth(np.tanh),
    "sigmoid": Smooth(_sigmoid),
    "silu": Smooth(lambda x: x * _sigmoid(x), -1.278464542761074),
    # In gelu, 1 + erf cancels, so its error follows the argument.
    "gelu": Smooth(
        lambda x: x * ((1 + _erf(x * math.sqrt(0.5))) / 2),
        -0.751791524693564,
        Tolerance(2.0**-21, 2.0**-119, 2.0**-22),
    ),
}

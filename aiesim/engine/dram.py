"""What DRAM charges a shim descriptor. Lowering calls `price`, and the engine `serve`."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from aiesim.device.model import Device

# Prices and the state count ticks, so that short segments add up without rounding.
TICKS_PER_CYCLE = 1 << 16

DIRECTION, SHARED_TICKS_PER_BYTE, CHANNEL_TICKS_PER_BYTE = range(3)
PRICE_FIELDS = 3
STATE_FIELDS = 2  # the tick at which reading, and writing, is next free


def peak_bytes_per_cycle(device: Device, write: bool) -> float:
    dram = device.timing.dram
    return (dram.write_gb_per_s if write else dram.read_gb_per_s) * 1000 / device.clock_mhz


def price(
    device: Device,
    write: bool,
    offset_bytes: int,
    length_bytes: int,
    dims: Sequence[tuple[int, int]],
    element_bits: int,
) -> tuple[int, ...]:
    """A descriptor's row of prices. `dims` are (size, stride) in elements, outermost first."""
    dram = device.timing.dram
    run = 1
    for size, stride in reversed(dims):
        if size > 1 and stride != run:
            break
        run *= size
    run_bytes = max(1, run * element_bits // 8 if dims else length_bytes)
    requests = -(-run_bytes // dram.request_bytes)
    gb_per_s = dram.write_gb_per_s if write else dram.read_gb_per_s
    shared_ns = requests * dram.request_bytes / gb_per_s + dram.row_ns
    channel_ns = requests * dram.channel_request_ns
    ticks = TICKS_PER_CYCLE * device.clock_mhz / 1000 / run_bytes
    return int(write), round(shared_ns * ticks), round(channel_ns * ticks)


def serve(
    state: NDArray[np.int64], prices: NDArray[np.int64], row: int, now: int, nbytes: int
) -> int:
    """Queue a segment that starts at `now`, and return the cycle at which DRAM is done with it."""
    direction = prices[row, DIRECTION]
    start = now * TICKS_PER_CYCLE
    state[direction] = max(state[direction], start) + nbytes * prices[row, SHARED_TICKS_PER_BYTE]
    done = max(state[direction], start + nbytes * prices[row, CHANNEL_TICKS_PER_BYTE])
    return int(-(-done // TICKS_PER_CYCLE))

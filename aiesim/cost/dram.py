"""What DRAM charges a shim's transfers. Lowering calls `price`, and the engine `serve`.

A segment is done when four things are: the bus of its direction, and the memory behind both, have
moved its lines; the pages that it is the first to read have been opened, one at a time; and its own
channel has made its requests, which other traffic slows. docs/timing-model.md has the equations.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import gcd, prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aiesim.device.checks import MAX_CHANNELS, MAX_COLUMNS
from aiesim.device.model import Device
from aiesim.program.fabric import Channel

# Prices and the state count ticks, so that short segments add up without rounding.
TICKS_PER_CYCLE = 1 << 16

# A row of prices: three places in the state, and then ticks per byte.
PRICE_FIELDS = 10
_BUS, _PORT, _CHANNEL, _BUSY, _TURNAROUND, _BOTH, _OPENING, _OWN, _TO_SIBLINGS, _TO_ALL = range(10)

# The state: when each bus, the memory and the page opener are next free, the delay that all traffic
# has caused so far, and then a group for each shim and direction: the delay that the group's
# channels have caused, and when each channel is next free, less both delays.
_READ_BUS, _WRITE_BUS, _MEMORY, _OPENER, _LOAD, _FIRST_PORT = range(6)
STATE_FIELDS = _FIRST_PORT + MAX_COLUMNS * 2 * (1 + MAX_CHANNELS)


class DramFootprint(NamedTuple):
    """What an address pattern asks of DRAM, for each byte that it moves."""

    lines: float
    requests: float
    page_switches: float
    pages: float


def peak_bytes_per_cycle(device: Device) -> float:
    """Gives DRAM's bandwidth in one direction, on long rows."""
    return device.timing.dram.gb_per_s * 1000 / device.clock_mhz


def least_cycles(device: Device, read: float, written: float) -> float:
    """Gives DRAM's least time for so many bytes: on long rows, and both ways at once."""
    together = (read + written) / (1 + device.timing.dram.duplex_share)
    return max(read, written, together) / peak_bytes_per_cycle(device)


def price(
    device: Device,
    channel: Channel,
    offset_bytes: int,
    length_bytes: int,
    dims: Sequence[tuple[int, int]],
    element_bits: int,
) -> tuple[int, ...]:
    """Prices a descriptor's bytes. `dims` are (size, stride) in elements, outermost first."""
    dram = device.timing.dram
    write = channel.direction == "S2MM"
    run, outer = _runs(dims, element_bits) if dims else (length_bytes, ())
    sizes = (dram.line_bytes, dram.request_bytes, dram.page_bytes)
    asked = footprint(offset_bytes % dram.line_bytes, max(run, 1), outer, sizes)

    bus_ns = asked.lines * dram.line_bytes / dram.gb_per_s
    # Writes are posted, so they never wait for a page.
    unused = max(0, 1 - run / dram.line_bytes)
    page_ns = dram.page_open_ns * (1 + dram.partial_line_share * unused)
    opening_ns = 0 if write else asked.pages * page_ns
    switching_ns = 0 if write else asked.page_switches * dram.page_switch_ns
    request_ns = asked.requests * dram.request_ns + switching_ns
    # Long rows are served in batches, and each short one turns the bus round.
    scattered = max(0, 1 - run / dram.page_bytes)
    nanoseconds = (
        bus_ns,
        bus_ns * dram.turnaround_share * scattered,
        bus_ns / (1 + dram.duplex_share),
        opening_ns,
        max(request_ns, 1 / dram.channel_gb_per_s) + bus_ns * dram.load_share,
        request_ns * dram.sibling_share,
        bus_ns * dram.load_share,
    )
    port = _FIRST_PORT + (channel.tile.col * 2 + write) * (1 + MAX_CHANNELS)
    places = (_WRITE_BUS if write else _READ_BUS, port, port + 1 + channel.number)
    return *places, *(round(ns * device.clock_mhz * TICKS_PER_CYCLE / 1000) for ns in nanoseconds)


def serve(
    state: NDArray[np.int64], prices: NDArray[np.int64], row: int, now: int, nbytes: int
) -> int:
    """Queue a segment that starts at `now`, and return the cycle at which DRAM is done with it."""
    bus, port, channel = prices[row, _BUS], prices[row, _PORT], prices[row, _CHANNEL]
    start = now * TICKS_PER_CYCLE

    other_bus = _READ_BUS + _WRITE_BUS - bus
    state[bus] = max(state[bus], start) + nbytes * prices[row, _BUSY]
    state[other_bus] = max(state[other_bus], start) + nbytes * prices[row, _TURNAROUND]
    state[_MEMORY] = max(state[_MEMORY], start) + nbytes * prices[row, _BOTH]
    done = max(state[bus], state[_MEMORY])

    if prices[row, _OPENING]:
        state[_OPENER] = max(state[_OPENER], start) + nbytes * prices[row, _OPENING]
        done = max(done, state[_OPENER])

    # What others did since this channel's last segment began has delayed it, unless it was idle.
    requested = max(state[channel] + state[port] + state[_LOAD], start) + nbytes * prices[row, _OWN]
    state[port] += nbytes * prices[row, _TO_SIBLINGS]
    state[_LOAD] += nbytes * prices[row, _TO_ALL]
    state[channel] = requested - state[port] - state[_LOAD]
    return int((max(done, requested) + TICKS_PER_CYCLE - 1) // TICKS_PER_CYCLE)


def steady_cycles(traffic: Iterable[tuple[tuple[int, ...], float]]) -> float:
    """Tells how long `serve` takes for each round, if channels keep asking for the same bytes.

    `traffic` has the row of prices of each segment of a round, and its bytes.
    """
    ticks, ports = defaultdict[int, float](float), {}
    for row, nbytes in traffic:
        bus, port, channel = row[_BUS], row[_PORT], row[_CHANNEL]
        ticks[bus] += nbytes * row[_BUSY]
        ticks[_READ_BUS + _WRITE_BUS - bus] += nbytes * row[_TURNAROUND]
        ticks[_MEMORY] += nbytes * row[_BOTH]
        ticks[_OPENER] += nbytes * row[_OPENING]
        ticks[_LOAD] += nbytes * row[_TO_ALL]
        ticks[port] += nbytes * row[_TO_SIBLINGS]
        ticks[channel] += nbytes * (row[_OWN] - row[_TO_SIBLINGS] - row[_TO_ALL])
        ports[channel] = port
    requests = (ticks[channel] + ticks[port] + ticks[_LOAD] for channel, port in ports.items())
    shared = (ticks[each] for each in (_READ_BUS, _WRITE_BUS, _MEMORY, _OPENER))
    return max(*shared, *requests) / TICKS_PER_CYCLE


@lru_cache(maxsize=4096)
def footprint(
    offset: int, run: int, outer: tuple[tuple[int, int], ...], sizes: tuple[int, int, int]
) -> DramFootprint:
    """Measures runs of `run` bytes, repeated by the `outer` (size, stride), innermost first."""
    line, request, page = sizes
    runs = prod(size for size, _ in outer)
    # The runs start at every multiple of `step` within a line, about equally often.
    step = gcd(line, *(stride for _, stride in outer))
    lines = ((offset % step + run - 1) // step + line // step) * step / line

    switches, sweeps = 0.0, runs
    for size, stride in outer:
        sweeps //= size
        switches += sweeps * (size - 1) * min(1, stride / page)

    extent, pieces = run, 1
    for size, stride in sorted(outer, key=lambda dim: dim[1]):
        if pieces == 1 and stride <= max(extent, page):
            extent += (size - 1) * stride
        elif stride:
            pieces *= size
    pages = pieces * max(1, extent / page)
    return DramFootprint(
        lines / run, -(-run // request) / run, switches / runs / run, pages / runs / run
    )


def _runs(dims: Sequence[tuple[int, int]], bits: int) -> tuple[int, tuple[tuple[int, int], ...]]:
    """Gives the bytes of a contiguous run, and the dims around it in bytes, innermost first."""
    outer = [(size, stride) for size, stride in reversed(dims) if size > 1]
    run = 1
    while outer and outer[0][1] == run:
        run *= outer.pop(0)[0]
    return run * bits // 8, tuple((size, stride * bits // 8) for size, stride in outer)

"""How long DRAM takes over a stage's transfers, found by putting them to the simulator's rule."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from aiesim.device.model import Device, Tile
from aiesim.engine import dram
from aiesim.program.fabric import Channel, Stride
from codegen.mapping.indexing import Pattern, factor_out, only, simplify
from codegen.mapping.plan import OUTPUT_LANE, OUTPUTS, Bundle, Local, Plan
from codegen.search.work import Work

_SAMPLE_ROWS = 64
_SAMPLE_RUN = 4096
_SAMPLE_CHANNELS = 12


class Transfer(NamedTuple):
    """What one shim channel moves of one tensor, in a block that finds nothing resident."""

    bundle: Bundle
    price: tuple[int, ...]
    nbytes: float

    def scaled(self, share: float) -> Transfer:
        return self._replace(nbytes=self.nbytes * share)


def transfers(work: Work) -> list[Transfer]:
    plan, found = work.plan, []
    for bundle, shims in work.shims.items():
        for local in plan.bundles[bundle] if shims else ():
            nbytes, pattern = _pattern(plan, local)
            length, bits = local.dtype.bytes_of(_elements(pattern)), local.dtype.bits
            for col, tiles in shims.items():
                channel = _shim_channel(col, bundle.lane)
                price = dram.price(plan.device, channel, 0, length, pattern, bits)
                found.append(Transfer(bundle, price, tiles * nbytes))
    return found


def serving_cycles(together: Sequence[Transfer]) -> float:
    """With all under way at once. The second of two rounds is the one that meets the others."""
    prices = np.array([each.price for each in together], np.int64)
    state = np.zeros(dram.STATE_FIELDS, np.int64)
    first, second = (
        [dram.serve(state, prices, row, 0, round(each.nbytes)) for row, each in enumerate(together)]
        for _ in range(2)
    )
    return max((b - a for a, b in zip(first, second, strict=True)), default=0)


class Rates(NamedTuple):
    """Cycles for a byte."""

    channel: float  # of a channel that is alone
    shared: float  # when so many channels move the same way that none is the limit


@lru_cache(maxsize=1024)
def row_rates(device: Device, writes: bool, run: int, stride: int, bits: int) -> Rates:
    """For rows of `run` elements or, with 0, for one long piece."""
    rows = Stride(_SAMPLE_ROWS, stride), Stride(run, 1)
    pattern = rows if run else (Stride(_SAMPLE_RUN, 1),)
    nbytes = -(-_elements(pattern) * bits // 8)
    channels = (_shim_channel(col, OUTPUT_LANE * writes) for col in range(_SAMPLE_CHANNELS))
    crowd = [
        Transfer(OUTPUTS, dram.price(device, channel, 0, nbytes, pattern, bits), nbytes)
        for channel in channels
    ]
    alone = max(serving_cycles(crowd[:1]) / nbytes, 1 / device.timing.stream.bytes_per_cycle)
    return Rates(alone, serving_cycles(crowd) / nbytes / len(crowd))


def _shim_channel(col: int, lane: int) -> Channel:
    return Channel(Tile(col, 0), "S2MM" if lane == OUTPUT_LANE else "MM2S", lane % OUTPUT_LANE)


def _pattern(plan: Plan, local: Local) -> tuple[int, Pattern]:
    """The bytes of one core's tiles in a block, and what a shim's descriptor takes at a time."""
    assert local.home and local.bundle
    home, is_staged = local.home.layout, plan.is_staged(local.bundle.lane)
    part = home.walk((plan.l2_layout(local) if is_staged else local.layout).digits)
    fetches: Pattern = ()
    if local.bundle.cadence == "step":
        steps = factor_out(plan.tiling.k_steps, plan.fetch_steps(local.bundle.lane))[0]
        fetches = home.walk(only(steps, local.dims))
    pattern = simplify(fetches + (_parts(plan, local) if is_staged else ()) + part)
    nbytes = local.dtype.bytes_of(_elements(fetches + part))
    return nbytes, pattern[-plan.device.shim_tile.dma.dimensions :]


def _parts(plan: Plan, local: Local) -> Pattern:
    """From one core's tile to the next, among those that a hub serves."""
    assert local.home and local.bundle
    streams = [stream for stream in plan.streams if local.bundle in stream.parts]
    own = (stream for stream in streams if stream.channel.tile == streams[0].channel.tile)
    cores = [part.cores[0] for stream in own for part in stream.parts[local.bundle]]
    offsets = [local.home.layout.offset(plan.tiling.cores[core]) for core in cores[:2]]
    return (Stride(len(cores), max(offsets) - min(offsets)),)


def _elements(pattern: Pattern) -> int:
    return prod(size for size, _ in pattern)

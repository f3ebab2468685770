"""A quick estimate of a planned stage's cycles, for choosing among plans without simulating.

It is never reported. Each block takes as long as the slowest of its cores, its streams and DRAM,
and to that come the waits that no buffer hides.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from aiesim.cost import kernel_cost
from aiesim.device.model import Tile
from aiesim.engine import dram
from aiesim.program.fabric import Channel
from codegen.mapping.indexing import extents, factor_out, only, volume
from codegen.mapping.kernels import Invocation, kernels
from codegen.mapping.plan import OUTPUT_LANE, OUTPUTS, Bundle, Local, Plan

# Scalar and lock operations around the kernels of one k step.
_STEP_OPERATIONS = 12


class _Transfer(NamedTuple):
    """What one shim channel moves of one tensor, for a block that finds nothing resident."""

    price: tuple[int, ...]
    nbytes: int
    share: float  # of the blocks that move it


def estimate(plan: Plan) -> float:
    tiling, timing = plan.tiling, plan.device.timing
    calls = kernels(plan)
    step = _cycles(plan, calls.each_step) + _STEP_OPERATIONS * timing.core.scalar_op_cycles
    single = [b for b, locals_ in plan.bundles.items() if min(e.depth for e in locals_) == 1]
    step += max((_delivery(plan, b) for b in single if b.cadence == "step"), default=0)
    compute = _cycles(plan, calls.before + calls.after) + tiling.steps * step

    transfers = list(_transfers(plan))
    streams = max(_lane_cycles(plan, lane) for lane in {bundle.lane for bundle in plan.bundles})
    feed = max(streams, _dram_cycles(transfers, steady=True), _host_cycles(plan))
    first_feed = max(feed, _dram_cycles(transfers, steady=False))
    drain = _delivery(plan, OUTPUTS)
    block = max(compute, feed)
    if OUTPUTS in single:  # while a core waits for its tile to leave, only the buffers fill
        ahead = plan.choice.l2_depth * plan.choice.l2_k // plan.choice.k + 2
        block = max(compute + drain, feed, feed * (1 - ahead / tiling.steps) + drain)

    fill = first_feed * max(map(plan.fetch_steps, (0, 1))) / tiling.steps + streams / tiling.steps
    tail = min(compute / tiling.steps, feed) + drain + _lane_cycles(plan, OUTPUT_LANE)
    refills = _refill_cycles(plan, block, first_feed)
    return fill + tiling.block_count * block + refills + tail + _copy_cycles(plan)


def _cycles(plan: Plan, invocations: Iterable[Invocation]) -> int:
    return sum(kernel_cost(plan.device, kernel).cycles for kernel, _ in invocations)


def _delivery(plan: Plan, bundle: Bundle) -> float:
    """The cycles in which the busiest stream passes a bundle to, or from, all of its cores."""
    parts = max(len(stream.parts.get(bundle, ())) for stream in plan.streams)
    stream, dma = plan.device.timing.stream, plan.device.timing.dma
    locals_ = plan.bundles[bundle]
    moving = sum(local.tile_bytes for local in locals_) / stream.bytes_per_cycle
    return parts * (moving + len(locals_) * dma.chaining_cycles + 2 * dma.lock_cycles)


def _lane_cycles(plan: Plan, lane: int) -> float:
    """For one block, on the busiest of the streams between hubs and cores, or shims and hubs."""
    to_cores = 0.0
    by_hub: dict[Tile, float] = {}
    for bundle in (bundle for bundle in plan.bundles if bundle.lane == lane):
        times = plan.tiling.steps if bundle.cadence == "step" else 1
        to_cores += times * _delivery(plan, bundle)
        nbytes = sum(local.tile_bytes for local in plan.bundles[bundle])
        cycles = times * _share(plan, bundle) * nbytes / plan.device.timing.stream.bytes_per_cycle
        for stream in plan.streams:
            hub = stream.channel.tile
            by_hub[hub] = by_hub.get(hub, 0) + cycles * len(stream.parts.get(bundle, ()))
    return max(to_cores, *by_hub.values())


def _share(plan: Plan, bundle: Bundle) -> float:
    reuse = plan.reuse(bundle.lane) if bundle.cadence == "step" else None
    return 1 / reuse.rounds if reuse else 1


def _transfers(plan: Plan) -> Iterator[_Transfer]:
    parts: dict[tuple[int, Bundle], int] = {}
    for stream in plan.streams:
        for bundle, each in stream.parts.items():
            key = stream.channel.tile.col, bundle
            parts[key] = parts.get(key, 0) + len(each)
    patterns = {local.name: _dram_pattern(plan, local) for local in plan.locals if local.home}
    for (col, bundle), count in parts.items():
        is_output = bundle == OUTPUTS
        shim = Channel(Tile(col, 0), "S2MM" if is_output else "MM2S", bundle.lane % OUTPUT_LANE)
        for local in plan.bundles[bundle]:
            if local.home and local.home.l2_address is None:
                nbytes, pattern = patterns[local.name]
                price = dram.price(plan.device, shim, 0, nbytes, pattern, local.dtype.bits)
                yield _Transfer(price, count * nbytes, _share(plan, bundle))


def _dram_pattern(plan: Plan, local: Local) -> tuple[int, tuple[tuple[int, int], ...]]:
    """The bytes of one core's tiles in a block, and the order in which they are addressed."""
    assert local.home and local.bundle
    order = (plan.l2_layout(local) if plan.is_staged(local.bundle.lane) else local.layout).digits
    nbytes = local.dtype.bytes_of(volume(order))
    if local.bundle.cadence == "step":
        fetches = factor_out(plan.tiling.k_steps, plan.fetch_steps(local.bundle.lane))[0]
        order, nbytes = only(fetches, extents(order)) + order, nbytes * volume(fetches)
    return nbytes, local.home.layout.walk(order)


def _dram_cycles(transfers: list[_Transfer], steady: bool) -> float:
    """For one block. The second of two is the one that meets the other channels' traffic."""
    prices = np.array([each.price for each in transfers], np.int64)
    state = np.zeros(dram.STATE_FIELDS, np.int64)
    amounts = [round(nbytes * (share if steady else 1)) for _, nbytes, share in transfers]
    first, second = (
        [dram.serve(state, prices, row, 0, nbytes) for row, nbytes in enumerate(amounts)]
        for _ in range(2)
    )
    return max((b - a for a, b in zip(first, second, strict=True)), default=0)


def _host_cycles(plan: Plan) -> float:
    """For one block, where descriptors cannot repeat and the host writes one for every packet."""
    if plan.device.shim_tile.dma.task_repeats > 1:
        return 0
    host = plan.device.timing.host
    descriptors = sum(
        count * (plan.tiling.steps if bundle.cadence == "step" and count > 1 else 1)
        for stream in plan.streams
        for bundle, parts in stream.parts.items()
        for count in [len(parts) * len(plan.bundles[bundle])]
    )
    return descriptors * (host.descriptor_write_cycles + host.task_push_cycles)


def _refill_cycles(plan: Plan, block: float, first_feed: float) -> float:
    """What the blocks that fetch a resident operand take beyond the others."""
    cycles = 0.0
    for reuse in filter(None, map(plan.reuse, (0, 1))):
        fetching = plan.tiling.block_count // reuse.rounds
        if reuse.panels > 1:
            cycles += fetching * max(0, first_feed - block)
        elif plan.panel_depth == 1:
            cycles += (fetching - 1) * first_feed
    return cycles


def _copy_cycles(plan: Plan) -> float:
    homes = ((e.dtype, home) for e in plan.locals if e.origin for home in (e.origin, e.home))
    nbytes = sum(dtype.bytes_of(home.layout.span) for dtype, home in homes if home)
    return nbytes * plan.device.clock_mhz / plan.device.timing.host.copy_gb_per_s / 1000

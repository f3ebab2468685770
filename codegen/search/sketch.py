"""A rough ranking of all the cuts of a stage, to find the few that are worth planning."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from math import prod
from typing import NamedTuple

import numpy as np

from aiesim.dtypes import WORD_BITS
from codegen.graph.model import Role
from codegen.mapping.plan import OUTPUT_LANE
from codegen.search.bounds import cut_bounds
from codegen.search.cuts import Cuts, Mask
from codegen.search.demands import Floats, Integers, Moved, elementwise_rates
from codegen.search.draft import RESIDENT_LANES, Draft
from codegen.search.feeding import row_rates
from codegen.search.space import Flow, Space
from codegen.search.work import copy_cycles, task_cycles

_FIRST_LOOK = 256
_MARGIN = 1.25  # of the best sketch, beyond which a cut's lower bound rules it out
_OF_A_FAMILY = 2
_FETCH_BYTES = 64, 512  # shorter rows waste the bus, and longer ones gain little


class _Lane(NamedTuple):
    """A lane's traffic with DRAM, for one block."""

    bus: Floats  # cycles of the bus, which all channels share
    channel: Floats  # cycles of its busiest channel
    first: Floats  # cycles until the first operands are in L2
    stalls: Floats  # cycles that no buffer hides
    l2_bytes: Floats  # in its fullest mem tile


def promising(cuts: Cuts) -> Iterator[Draft]:
    """The best-looking choice for each cut that is not hopeless, the best first."""
    bounds = cut_bounds(cuts)
    rates = elementwise_rates(cuts.space)
    first = _Sketch(cuts.where(np.argsort(bounds, kind="stable")[:_FIRST_LOOK]), rates)
    sketch = _Sketch(cuts.where(bounds <= max(_MARGIN * first.cycles.min(), bounds.min())), rates)
    seen: Counter[Draft] = Counter()
    for index in np.argsort(sketch.cycles.min(axis=0), kind="stable"):
        (dataflow, order), is_long = sketch.feeds[sketch.cycles[:, index].argmin()]
        l2_k = int(sketch.fetch_lengths[is_long][index])
        choice = sketch.cuts.choice(index)
        # Tiles that differ only in k tend to look alike, and would crowd out the others.
        seen[family := replace(choice, k=0, l2_k=0)] += 1
        if seen[family] <= _OF_A_FAMILY:
            yield replace(choice, dataflow=dataflow, loop_order=order, l2_k=l2_k)


def cycles_by_rows(space: Space) -> dict[tuple[int, int], float]:
    """The best sketch for each tile.m and number of columns that deal the rows out evenly."""
    cuts = Cuts.of_tiles(space).fitting_l1().on_arrays(space.rows[-1:], space.cols)
    shortest = cuts.cols == space.cols[0]
    cuts = cuts.where(shortest | (cuts.tiles["M"] % cuts.cols == 0) | (cuts.rounds["M"] == 1))
    best: dict[tuple[int, int], float] = {}
    if len(cuts):
        cycles = _Sketch(cuts, elementwise_rates(space)).cycles.min(axis=0)
        for at in np.argsort(cycles, kind="stable").tolist():
            best.setdefault((int(cuts.sides["M"][at]), int(cuts.cols[at])), cycles[at])
    return best


class _Sketch:
    def __init__(self, cuts: Cuts, rates: tuple[float, ...]) -> None:
        self.elementwise_rates = rates
        self.cuts, self.space, self.device = cuts, cuts.space, cuts.space.graph.device
        self.width = self.device.timing.stream.bytes_per_cycle
        self.task_cycles = task_cycles(self.device)
        memory = self.device.mem_tile and self.device.mem_tile.memory
        self.l2_capacity = memory.bytes if memory else 0
        self.steps = cuts.tiles["K"]
        self.cores = {role: -(-cuts.tiles[role] // each) for role, each in cuts.rounds.items()}
        shim_share = len(self.device.shim_dma_columns) / self.device.columns
        self.hubs = np.ceil(cuts.cols * shim_share)
        self.feeds = [(flow, is_long) for flow in self.space.flows for is_long in (True, False)]
        self.lanes: dict[tuple[int, str], _Lane] = {}

    @cached_property
    def cycles(self) -> Floats:
        """By feed and cut."""
        return np.stack([self._cycles(*feed) for feed in self.feeds])

    @cached_property
    def fetch_lengths(self) -> tuple[Integers, Integers]:
        """A short l2_k, and a long one."""
        bits = min((e.tensor.dtype.bits for e in self.cuts.moved if e.is_operand), default=8)
        sides, at = np.unique(self.cuts.sides["K"], return_inverse=True)
        options = [self.space.fetch_lengths(k) for k in sides.tolist()]
        short, long = (
            np.array([max((e for e in each if e <= most), default=each[0]) for each in options])[at]
            for most in (nbytes * 8 // bits for nbytes in _FETCH_BYTES)
        )
        return short, long

    def _cycles(self, flow: Flow, is_long: bool) -> Floats:
        left, right = (self._operand(side, flow, is_long) for side in (0, 1))
        lanes = left, right, self._outputs
        bus = sum(lane.bus for lane in lanes)
        # Channels slow each other down, so the sum of squares is nearer than the largest.
        feed = np.sqrt(bus**2 + left.channel**2 + right.channel**2 + self._outputs.channel**2 / 4)
        block = np.maximum(self._core_cycles, feed) + np.minimum(self._core_cycles, feed) / 32
        cycles = self.cuts.blocks * (block + left.stalls + right.stalls) + self._fixed_cycles
        cycles += np.maximum(left.first, right.first)
        need = sum(lane.l2_bytes for lane in lanes) + self._on_chip_bytes
        overflow = np.maximum(1, need / self.l2_capacity) if self.l2_capacity else 1
        cycles *= np.where(overflow > 1, 16 * overflow, 1)
        return np.where(self.cuts.is_split == (flow.dataflow == "split_n"), cycles, np.inf)

    @cached_property
    def _core_cycles(self) -> Floats:
        """For one block, on the cores and on the streams and descriptors that feed them."""
        cuts, timing = self.cuts, self.device.timing
        a, b, c, others = (cuts.lane_bytes(lane) for lane in (0, 1, OUTPUT_LANE, None))
        (m, n, k), (per_a, per_b, per_c) = cuts.sides.values(), self.elementwise_rates
        call = 2 * timing.kernel.call_cycles
        step = cuts.matmul_cycles + per_a * m * k + per_b * k * n + call
        delivery = np.maximum(a * self._packets(0), b * self._packets(1)) / self.width
        room = cuts.l1_room
        doubles = [room >= a, room >= b + a * (room >= a)]
        room = room - a * doubles[0] - b * doubles[1]
        step += np.maximum(a * ~doubles[0], b * ~doubles[1]) / self.width
        cycles = self.steps * np.maximum(step, delivery) + per_c * m * n + call
        cycles += (c * (room < c) + others * (room < c + others)) / self.width
        if self.device.shim_tile.dma.task_repeats > 1:
            return np.asarray(cycles)
        packets = sum(self._copies(side) * (self._packets(side) > 1) for side in (0, 1))
        descriptors = self.steps * packets + self._copies(OUTPUT_LANE)
        return np.asarray(np.maximum(cycles, descriptors * self.task_cycles))

    @cached_property
    def _fixed_cycles(self) -> Floats:
        """Starting the channels, the last block's way out, and the host's copies."""
        cuts, outputs = self.cuts, self._outputs
        tiles = sum(cuts.lane_bytes(lane) for lane in (0, 1, OUTPUT_LANE)) / self.width
        tail = np.maximum(outputs.bus, outputs.channel) + cuts.matmul_cycles / 2
        copied = sum(
            2 * each.nbytes * self._is_copied(each) * self._waste(each) for each in cuts.moved
        )
        channels = self._channels(0) + self._channels(1)
        return np.asarray(
            channels * self.task_cycles + tiles + tail + copy_cycles(self.device, 1) * copied
        )

    @cached_property
    def _outputs(self) -> _Lane:
        """With the epilogue's inputs, which come as rarely."""
        return self._lane([e for e in self.cuts.moved if not e.is_operand], OUTPUT_LANE, None)

    @cached_property
    def _on_chip_bytes(self) -> Floats:
        nbytes = sum(each.nbytes for each in self.cuts.moved if not each.in_dram)
        return np.asarray(nbytes / self.cores["M"])

    def _operand(self, side: int, flow: Flow, is_long: bool) -> _Lane:
        moved = [each for each in self.cuts.moved if each.lane == side]
        if side not in RESIDENT_LANES.get(flow.dataflow, ()):
            kept = "a long fetch" if is_long else "a short fetch"
            make = partial(self._lane, moved, side, self.fetch_lengths[is_long])
        else:
            kept = "panel" if flow.loop_order == ("nm" if side else "mn") else "whole"
            make = partial(self._resident, moved, side, kept)
        if (side, kept) not in self.lanes:
            self.lanes[side, kept] = make()
        return self.lanes[side, kept]

    def _resident(self, moved: list[Moved], side: int, kept: str) -> _Lane:
        own, other = (self.cuts.rounds[role] for role in (("M", "N"), ("N", "M"))[side])
        lane = self._lane(moved, side, self.steps * self.cuts.sides["K"])
        panel = lane.l2_bytes / self.space.l2_depths[0]
        fetch = np.maximum(lane.bus, lane.channel)
        is_single = (kept == "panel") & (3 * panel > self.l2_capacity)
        stalls = fetch * is_single * (own - 1) / own / other
        if side and any(each.lane is None for each in self.cuts.moved):
            # With the epilogue's inputs between its rounds, the host has to lead the channel.
            stalls = stalls + (other > 2) * self._copies(side) * self.task_cycles
        l2_bytes = panel * (own if kept == "whole" else 1)
        return _Lane(lane.bus / other, lane.channel / other, fetch, stalls, l2_bytes)

    def _lane(self, moved: list[Moved], lane: int, l2_k: Integers | None) -> _Lane:
        bus, channel, l2_bytes = np.zeros((3, len(self.cuts)))
        steps, fetched = (1, 1) if l2_k is None else (self.steps, l2_k // self.cuts.sides["K"])
        for each in (each for each in moved if each.in_dram):
            copies = prod(self.cores.get(role, 1) for role in each.roles)
            nbytes = self.cuts.tile_bytes(each) * copies
            channel_rate, shared_rate = self._rates(each, l2_k)
            bus += steps * nbytes * shared_rate
            of_channel = nbytes / self._channels(lane)
            channel += steps * of_channel * channel_rate
            l2_bytes += of_channel * fetched * self.space.l2_depths[0]
        first = np.maximum(bus, channel) * fetched / steps
        return _Lane(bus, channel, first, np.zeros(len(self.cuts)), l2_bytes)

    def _rates(self, moved: Moved, l2_k: Integers | None) -> Floats:
        """Cycles for a byte, which depend on how long the rows are that a channel asks for."""
        sides = self.cuts.sides if l2_k is None else {**self.cuts.sides, "K": l2_k}
        has_rows = moved.is_fixed and moved.innermost in sides and len(moved.roles) > 1
        runs = sides[moved.innermost] if has_rows and moved.innermost else 0 * self.steps
        runs = np.where(self._is_copied(moved), 0, np.minimum(runs, moved.row_elements))
        distinct, at = np.unique(runs, return_inverse=True)
        writes, bits = moved.lane == OUTPUT_LANE, moved.tensor.dtype.bits
        rates = [
            row_rates(self.device, writes, run, moved.row_elements, bits)
            for run in distinct.tolist()
        ]
        return np.asarray(np.array(rates)[at].T)

    def _copies(self, lane: int) -> Integers:
        """How many different tiles a lane carries in a step."""
        roles: tuple[tuple[Role, ...], ...] = ("M",), ("N",), ("M", "N")
        return prod((self.cores[role] for role in roles[lane]), start=np.ones_like(self.steps))

    def _channels(self, lane: int) -> Floats:
        if not self.space.group.products:
            return np.asarray(np.minimum(self.hubs, self._copies(OUTPUT_LANE)))
        along_columns = self.cores["M" if self.space.on_chip else "N"]
        return np.asarray(
            np.minimum(self.hubs, along_columns if lane == OUTPUT_LANE else self._copies(lane))
        )

    def _packets(self, side: int) -> Floats:
        """How many tiles take turns on a stream to the cores."""
        streams = self.device.core_tile.ports.south if self.device.mem_rows else 1
        return np.asarray(np.ceil(self._copies(side) / self._channels(side) / streams))

    def _is_copied(self, moved: Moved) -> Mask:
        side = self.cuts.sides.get(moved.innermost or "Batch", 0)
        splits_words = side * moved.tensor.dtype.bits % WORD_BITS != 0
        is_awkward = self.cuts.is_padded(moved) | splits_words | (not self.device.mem_rows)
        is_free = not moved.in_dram or moved.tensor.name in self.space.graph.schedule.prepacked
        return np.asarray(is_awkward & (not is_free))

    def _waste(self, moved: Moved) -> Floats:
        """The mean size of a tensor and of its padded copy, over the tensor's."""
        sizes, cuts = self.space.sizes, self.cuts
        growth = prod(cuts.tiles[role] * cuts.sides[role] / sizes[role] for role in moved.roles)
        return np.asarray((1 + growth) / 2)

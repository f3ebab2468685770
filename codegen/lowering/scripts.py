"""What each DMA channel moves, and in what order.

A staged lane has four kinds of channel: the shim's, on the tensors' homes; the mem tile's towards
the shim, linear; the mem tile's towards the cores, which pack or unpack; and the cores', linear.
A direct lane has two: the hub's, on the homes and packing, and the cores'.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from math import lcm

from aiesim.device.model import Tile
from aiesim.program.fabric import Channel, Flow
from codegen.lowering.moves import (
    Access,
    Move,
    Script,
    Span,
    guarded,
    joined,
    linear,
    repeated,
    timed,
)
from codegen.lowering.rings import Ring, Side, Storage, resident_buffer
from codegen.lowering.timetable import Timetable
from codegen.mapping.indexing import Layout, volume
from codegen.mapping.plan import OUTPUT_LANE, Bundle, Local, Part, Plan, Stream


def flows(plan: Plan) -> list[Flow]:
    found: list[Flow] = []
    for stream in plan.streams:
        for part in dict.fromkeys(part for parts in stream.parts.values() for part in parts):
            ends = tuple(_core_channel(core, stream.lane) for core in part.cores)
            if stream.lane == OUTPUT_LANE:
                found.append(Flow(ends[0], (stream.channel,), part.packet))
            else:
                found.append(Flow(stream.channel, ends, part.packet))
    for lane, hub in _by_hub(plan):
        if plan.is_staged(lane):
            shim, mem = _shim_link(plan, lane, hub)
            found.append(Flow(mem, (shim,)) if lane == OUTPUT_LANE else Flow(shim, (mem,)))
    return found


def scripts(plan: Plan, storage: Storage, period: int) -> Iterator[Script]:
    """A script for every channel in use, with the epilogue's inputs every `period` k steps."""
    timetables = {bundle.lane: Timetable(plan, bundle.lane, period) for bundle in plan.bundles}
    for (lane, hub), streams in _by_hub(plan).items():
        writer = _LaneWriter(plan, storage, timetables[lane], streams)
        if plan.is_staged(lane):
            shim, mem = _shim_link(plan, lane, hub)
            yield Script(shim, partial(writer.at_home, tuple(streams)), None)
            yield Script(mem, writer.towards_shim, writer.l2_period)
        for stream in streams:
            if plan.is_staged(lane):
                yield Script(stream.channel, partial(writer.packing, stream), writer.l2_period)
            else:
                yield Script(stream.channel, partial(writer.at_home, (stream,)), None)
            for core in stream.cores:
                moves = partial(writer.in_core, stream, core)
                yield Script(_core_channel(core, lane), moves, writer.l1_period(core))


def _by_hub(plan: Plan) -> dict[tuple[int, Tile], list[Stream]]:
    found: dict[tuple[int, Tile], list[Stream]] = {}
    for stream in plan.streams:
        found.setdefault((stream.lane, stream.channel.tile), []).append(stream)
    return found


def _core_channel(core: Tile, lane: int) -> Channel:
    return Channel(core, "MM2S", 0) if lane == OUTPUT_LANE else Channel(core, "S2MM", lane)


def _shim_link(plan: Plan, lane: int, hub: Tile) -> tuple[Channel, Channel]:
    """The shim's end and the mem tile's. Lane 1's two chains, the longest, use different pools."""
    shim = Tile(hub.col, 0)
    if lane != OUTPUT_LANE:
        senders = (e.channel for e in plan.streams if e.lane == 1 and e.channel.tile == hub)
        right = 1 - next((channel.number for channel in senders), 1) % 2
        return Channel(shim, "MM2S", lane), Channel(hub, "S2MM", right if lane else 1 - right)
    last = plan.device.spec(hub).dma.mm2s_channels - 1
    return Channel(shim, "S2MM", 0), Channel(hub, "MM2S", last)


class _LaneWriter:
    """The moves of one lane at one hub."""

    def __init__(self, plan: Plan, storage: Storage, times: Timetable, streams: list[Stream]):
        self.plan = plan
        self.storage = storage
        self.times = times
        self.streams = streams
        self.is_output = times.lane == OUTPUT_LANE
        self.is_staged = plan.is_staged(times.lane)
        # Data enters a ring on one side, and leaves on the other.
        self.home_side: Side = "drain" if self.is_output else "fill"
        self.core_side: Side = "fill" if self.is_output else "drain"
        staged = (e for b in times.bundles for e in plan.bundles[b] if self.is_staged)
        self.in_l2 = {local.name: plan.l2_layout(local) for local in staged}
        self.homes: dict[str, Layout] = {}  # by buffer
        self.templates: dict[tuple[Channel, bool], list[Move]] = {}

    @property
    def l2_period(self) -> int:
        if self.plan.reuse(self.times.lane):
            return self.plan.tiling.block_count
        rings = {b: self.storage.l2[self.streams[0].channel, b] for b in self.times.bundles}
        return lcm(*(ring.period(self.times.fetches(b)) for b, ring in rings.items()))

    def l1_period(self, core: Tile) -> int:
        rings = {bundle: self.storage.l1[core, bundle] for bundle in self.times.bundles}
        return lcm(*(ring.period(self.times.deliveries(b)) for b, ring in rings.items()))

    def in_core(self, stream: Stream, core: Tile, block: int) -> list[Move]:
        moves: list[Move] = []
        for event in self.times.delivered(block):
            bundle, turn = event.bundle, event.turn
            ring, parts = self.storage.l1[core, bundle], stream.parts[bundle]
            at = next(at for at, part in enumerate(parts) if core in part.cores)
            packet = parts[at].packet if self.is_output else None
            spans = [
                linear(ring.buffer(local, turn), local.dtype, local.tile_elements, packet)
                for local in self.plan.bundles[bundle]
            ]
            locked = _locked(spans, ring, self.home_side, turn)
            moves += timed(locked, event.window.part(at, 1, len(parts)))
        return moves

    def packing(self, stream: Stream, block: int) -> list[Move]:
        """Between L2 and the cores. A stream of one tensor takes several k tiles in one move."""
        alone = len(self._pairs(stream, self.times.bundles[0])) == 1
        moves: list[Move] = []
        for send in self.times.sent(block, in_bursts=alone):
            ring = self.storage.l2[stream.channel, send.bundle]
            spans = []
            for at, part, local in self._pairs(stream, send.bundle):
                layout = self.in_l2[local.name]
                pattern = layout.walk(send.steps + local.layout.digits)
                access = Access(ring.buffer(local, send.turn), local.dtype, pattern, self._id(part))
                spans.append((access, at * volume(layout.digits) + layout.offset(send.k_index)))
            acquire = ring.acquire(self.core_side, send.turn) if send.first else None
            release = ring.release(self.core_side, send.turn) if send.last else None
            moves += timed(guarded(spans, acquire, release), send.window)
        return moves

    def towards_shim(self, block: int) -> list[Move]:
        moves: list[Move] = []
        for event in self.times.fetched(block):
            bundle, turn = event.bundle, event.turn
            spans: list[Span] = []
            for stream in self.streams:
                ring, parts = self.storage.l2[stream.channel, bundle], len(stream.parts[bundle])
                whole = [
                    linear(ring.buffer(e, turn), e.dtype, parts * volume(self.in_l2[e.name].digits))
                    for e in self.plan.bundles[bundle]
                ]
                spans += _locked(whole, ring, self.home_side, turn)
            moves += timed(spans, event.window)
        return moves

    def at_home(self, streams: tuple[Stream, ...], block: int) -> list[Move]:
        """Every block makes the same moves, from its own corner of each tensor."""
        key = streams[0].channel, self.times.fetches_operands(block)
        if key not in self.templates:
            self.templates[key] = list(self._template(streams, block))
        corner = self.plan.tiling.blocks[block]
        shifts = {buffer: layout.offset(corner) for buffer, layout in self.homes.items()}
        template = self.templates[key]
        return [Move(access, at + shifts[access.buffer], when) for access, at, when in template]

    def _template(self, streams: tuple[Stream, ...], block: int) -> Iterator[Move]:
        once = {b: joined([*self._home_spans(streams, b)]) for b in self.times.bundles}
        alone = len(once[self.times.bundles[0]]) == 1
        for fetch in self.times.fetched(block, in_bursts=alone):
            spans = []
            for access, offset in once[fetch.bundle]:
                layout = self.homes[access.buffer]
                span = access, offset + layout.offset(fetch.k_index)
                spans.append(repeated(span, layout.walk(fetch.steps)))
            yield from timed(spans, fetch.window)

    def _home_spans(self, streams: tuple[Stream, ...], bundle: Bundle) -> Iterator[Span]:
        for stream in streams:
            pairs = self._pairs(stream, bundle)
            if self.is_staged:  # L2 holds each tensor's parts together
                pairs.sort(key=lambda pair: self.plan.locals.index(pair[2]))
            for _, part, local in pairs:
                home, hub = local.home, stream.channel.tile
                assert home is not None
                buffer = home.name if home.l2_address is None else resident_buffer(local, hub)
                self.homes[buffer] = home.layout
                order = self.in_l2[local.name] if self.is_staged else local.layout
                packet = None if self.is_staged else self._id(part)
                access = Access(buffer, local.dtype, home.layout.walk(order.digits), packet)
                yield access, home.layout.offset(self.plan.tiling.cores[part.cores[0]])

    def _pairs(self, stream: Stream, bundle: Bundle) -> list[tuple[int, Part, Local]]:
        """What a bundle puts on a stream, in order."""
        parts = enumerate(stream.parts[bundle])
        return [(at, part, local) for at, part in parts for local in self.plan.bundles[bundle]]

    def _id(self, part: Part) -> int | None:
        """The packet id in a hub's descriptor. Only a sender has one."""
        return None if self.is_output else part.packet


def _locked(spans: Sequence[Span], ring: Ring, side: Side, turn: int) -> list[Span]:
    return guarded(spans, ring.acquire(side, turn), ring.release(side, turn))

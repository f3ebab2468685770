"""What each DMA channel moves, and in what order.

A staged lane has four kinds of channel: the shim's, on the tensors' homes; the mem tile's towards
the shim, linear; the mem tile's towards the cores, which pack or unpack; and the cores', linear.
A direct lane has two: the hub's, on the homes and packing, and the cores'.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from math import lcm

from aiesim.device.model import Tile
from aiesim.program.fabric import Channel, Flow
from codegen.graph.model import RIGHT
from codegen.lowering.clipping import Clipping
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
from codegen.mapping.indexing import Index, volume
from codegen.mapping.plan import OUTPUT_LANE, OUTPUTS, Bundle, Local, Part, Plan, Stream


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
            shim, mem = shim_link(plan, lane, hub)
            found.append(Flow(mem, (shim,)) if lane == OUTPUT_LANE else Flow(shim, (mem,)))
    return found


def scripts(plan: Plan, storage: Storage, period: int) -> Iterator[Script]:
    """A script for every channel in use, with the epilogue's inputs every `period` k steps."""
    timetables = {bundle.lane: Timetable.of(plan, bundle.lane, period) for bundle in plan.bundles}
    for (lane, hub), streams in _by_hub(plan).items():
        times = timetables[lane]
        writer = _LaneWriter(plan, storage, times, streams)
        if plan.is_staged(lane):
            shim, mem = shim_link(plan, lane, hub)
            yield writer.at_home(shim, streams)
            yield writer.beside_shim(mem)
        for stream in streams:
            if plan.is_staged(lane):
                yield _in_l2(stream.channel, partial(writer.packing, stream), times)
            else:
                yield writer.at_home(stream.channel, [stream])
            for core in stream.cores:
                moves = partial(writer.in_core, stream, core)
                cycle = partial(moves, times.l1_cycle, 0)
                yield Script(
                    _core_channel(core, lane),
                    partial(moves, times),
                    times.l1_phase,
                    cycle,
                    unfinished=None if times.ends_l1_cycle else core,
                )


def _in_l2(
    channel: Channel, moves: Callable[[Timetable, int], Iterator[Move]], times: Timetable
) -> Script:
    def cycle() -> Iterator[Move]:
        shortened, blocks = times.l2_cycle()
        return (move for block in range(blocks) for move in moves(shortened, block))

    unfinished = None if times.ends_l2_cycle else (channel.tile, times.lane)
    return Script(channel, partial(moves, times), times.l2_phase, cycle, unfinished=unfinished)


def _by_hub(plan: Plan) -> dict[tuple[int, Tile], list[Stream]]:
    found: dict[tuple[int, Tile], list[Stream]] = {}
    for stream in plan.streams:
        found.setdefault((stream.lane, stream.channel.tile), []).append(stream)
    return found


def _core_channel(core: Tile, lane: int) -> Channel:
    return Channel(core, "MM2S", 0) if lane == OUTPUT_LANE else Channel(core, "S2MM", lane)


def shim_link(plan: Plan, lane: int, hub: Tile) -> tuple[Channel, Channel]:
    """The shim's end and the mem tile's.

    Even and odd channels have separate descriptors, and the longest chain is the one that sends
    the right operand to the cores. So the next longest take the other parity.
    """
    senders = [e for e in plan.streams if e.channel.tile == hub and e.lane != OUTPUT_LANE]
    busy = next((stream.channel.number for stream in senders if stream.lane == RIGHT), 1) % 2
    shim = Tile(hub.col, 0)
    if lane != OUTPUT_LANE:
        receiver = 1 - busy if lane == RIGHT else busy
        return Channel(shim, "MM2S", lane), Channel(hub, "S2MM", receiver)
    free = range(len(senders), plan.device.spec(hub).dma.mm2s_channels)
    number = min(free, key=lambda each: each % 2 == busy)
    return Channel(shim, "S2MM", 0), Channel(hub, "MM2S", number)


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
        self.clipping = Clipping(plan, streams if self.is_output and self.is_staged else ())

    def in_core(self, stream: Stream, core: Tile, times: Timetable, block: int) -> Iterator[Move]:
        for event in times.delivered(block):
            ring, parts = self.storage.l1[core, event.bundle], stream.parts[event.bundle]
            at = next(at for at, part in enumerate(parts) if core in part.cores)
            packet = parts[at].packet if self.is_output else None
            spans = [
                linear(ring.buffer(local, event.turn), local.dtype, local.tile_elements, packet)
                for local in self.plan.bundles[event.bundle]
            ]
            locked = _locked(spans, ring, self.home_side, event.turn)
            yield from timed(locked, event.window.part(at, 1, len(parts)))

    def packing(self, stream: Stream, times: Timetable, block: int) -> Iterator[Move]:
        """Between L2 and the cores. A stream of one tensor takes several k tiles in one move."""
        alone = len(self._pairs(stream, times.bundles[0])) == 1
        for send in times.sent(block, in_bursts=alone):
            ring = self.storage.l2[stream.channel, send.bundle]
            spans = []
            for at, part, local in self._pairs(stream, send.bundle):
                layout = self.in_l2[local.name]
                pattern = layout.walk(send.steps + local.layout.digits)
                access = Access(ring.buffer(local, send.turn), local.dtype, pattern, self._id(part))
                spans.append((access, at * volume(layout.digits) + layout.offset(send.k_index)))
            acquire = ring.acquire(self.core_side, send.turn) if send.first else None
            release = ring.release(self.core_side, send.turn) if send.last else None
            yield from timed(guarded(spans, acquire, release), send.window)

    def beside_shim(self, channel: Channel) -> Script:
        """The mem tile's end of the link with the shim. Its moves vary at the outputs' edges."""
        script, times = _in_l2(channel, self._towards_shim, self.times), self.times
        if not self.clipping.dims:
            return script
        blocks = lcm(self.clipping.period, self.plan.l2_depth(OUTPUTS))
        return replace(
            script,
            phase=lambda block: (times.l2_phase(block), self.clipping.phase(block)),
            cycle=lambda: (move for block in range(blocks) for move in script.moves(block)),
        )

    def _towards_shim(self, times: Timetable, block: int) -> Iterator[Move]:
        for bundle, turn, window, *_ in times.fetched(block):
            spans: list[Span] = []
            for stream in self.streams:
                ring, parts = self.storage.l2[stream.channel, bundle], stream.parts[bundle]
                own = (
                    span
                    for local in self.plan.bundles[bundle]
                    for span in self._l2_spans(local, ring.buffer(local, turn), parts, block)
                )
                spans += _locked([*own], ring, self.home_side, turn)
            yield from timed(spans, window)

    def _l2_spans(self, local: Local, buffer: str, parts: Sequence[Part], block: int) -> list[Span]:
        layout, corner = self.in_l2[local.name], self.clipping.corner(block)
        size = volume(layout.digits)
        orders = [self.clipping.inside(local, part, corner) for part in parts]
        if not any(orders):
            return [linear(buffer, local.dtype, len(parts) * size)]
        patterns = (layout.walk(order or layout.digits) for order in orders)
        return joined(
            [(Access(buffer, local.dtype, e), at * size) for at, e in enumerate(patterns)]
        )

    def at_home(self, channel: Channel, streams: Sequence[Stream]) -> Script:
        """Blocks make the same moves, each from its own corner of the tensors, but at the edges."""
        locals_ = (local for bundle in self.times.bundles for local in self.plan.bundles[bundle])
        layouts = {local.name: local.in_home.layout for local in locals_}

        @cache
        def spans_at(edges: tuple[tuple[str, int], ...]) -> dict[Bundle, list[Span]]:
            bundles, corner = self.times.bundles, dict(edges)
            return {each: joined([*self._home_spans(streams, each, corner)]) for each in bundles}

        def moves(block: int) -> Iterator[Move]:
            once = spans_at(self.clipping.phase(block))
            alone = len(once[self.times.bundles[0]]) == 1
            for fetch in self.times.fetched(block, in_bursts=alone):
                spans = []
                for access, offset in once[fetch.bundle]:
                    layout = layouts[access.local]
                    span = access, offset + layout.offset(fetch.k_index)
                    spans.append(repeated(span, layout.walk(fetch.steps)))
                yield from timed(spans, fetch.window)

        def phase(block: int) -> Hashable:
            return self.times.home_phase(block), self.clipping.phase(block)

        def shifts(block: int) -> dict[str, int]:
            corner = self.plan.tiling.blocks[block]
            return {name: layout.offset(corner) for name, layout in layouts.items()}

        return Script(channel, moves, phase, shifts=shifts)

    def _home_spans(
        self, streams: Sequence[Stream], bundle: Bundle, corner: Index
    ) -> Iterator[Span]:
        for stream in streams:
            pairs = self._pairs(stream, bundle)
            if self.is_staged:  # L2 holds each tensor's parts together
                pairs.sort(key=lambda pair: self.plan.locals.index(pair[2]))
            for _, part, local in pairs:
                assert local.home is not None
                whole = self.in_l2[local.name] if self.is_staged else local.layout
                layout, start = local.in_home.layout, local.home.margins[0] + local.in_home.offset
                pattern = layout.walk(self.clipping.inside(local, part, corner) or whole.digits)
                packet = None if self.is_staged else self._id(part)
                buffer = _home_buffer(local, stream)
                access = Access(buffer, local.dtype, pattern, packet, local=local.name)
                yield access, start + layout.offset(self.plan.tiling.cores[part.cores[0]])

    def _pairs(self, stream: Stream, bundle: Bundle) -> list[tuple[int, Part, Local]]:
        """What a bundle puts on a stream, in order."""
        parts = enumerate(stream.parts[bundle])
        return [(at, part, local) for at, part in parts for local in self.plan.bundles[bundle]]

    def _id(self, part: Part) -> int | None:
        """The packet id in a hub's descriptor. Only a sender has one."""
        return None if self.is_output else part.packet


def _home_buffer(local: Local, stream: Stream) -> str:
    assert local.home is not None
    return resident_buffer(local, stream.channel.tile) if local.is_on_chip else local.home.name


def _locked(spans: Sequence[Span], ring: Ring, side: Side, turn: int) -> list[Span]:
    return guarded(spans, ring.acquire(side, turn), ring.release(side, turn))

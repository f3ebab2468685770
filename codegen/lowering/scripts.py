"""What each DMA channel moves, and in what order.

A staged port has four kinds of channel: the shim's, on the tensors' backing stores; the mem tile's
towards the shim, linear; the mem tile's towards the cores, which pack or unpack; and the cores',
linear. A direct port has two: the link tile's, on the backing stores and packing, and the cores'.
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
    Move,
    Script,
    Span,
    TransferShape,
    guarded,
    joined,
    linear,
    repeated,
    timed,
)
from codegen.lowering.rings import Ring, Side, Storage, resident_buffer
from codegen.lowering.timetable import Timetable
from codegen.mapping.indexing import Index, volume
from codegen.mapping.plan import OUTPUT_PORT, OUTPUTS, Fifo, Local, Part, Plan, Stream


def flows(plan: Plan) -> list[Flow]:
    found: list[Flow] = []
    for stream in plan.streams:
        for part in dict.fromkeys(part for parts in stream.parts.values() for part in parts):
            ends = tuple(_core_channel(core, stream.port) for core in part.cores)
            if stream.port == OUTPUT_PORT:
                found.append(Flow(ends[0], (stream.channel,), part.packet))
            else:
                found.append(Flow(stream.channel, ends, part.packet))
    for port, link_tile in _by_link_tile(plan):
        if plan.is_staged(port):
            shim, mem = shim_link(plan, port, link_tile)
            found.append(Flow(mem, (shim,)) if port == OUTPUT_PORT else Flow(shim, (mem,)))
    return found


def scripts(plan: Plan, storage: Storage, period: int) -> Iterator[Script]:
    """Writes a script for each channel, with the epilogue's inputs every `period` k steps."""
    timetables = {fifo.port: Timetable.of(plan, fifo.port, period) for fifo in plan.fifos}
    for (port, link_tile), streams in _by_link_tile(plan).items():
        times = timetables[port]
        writer = _PortWriter(plan, storage, times, streams)
        if plan.is_staged(port):
            shim, mem = shim_link(plan, port, link_tile)
            yield writer.in_backing(shim, streams)
            yield writer.beside_shim(mem)
        for stream in streams:
            if plan.is_staged(port):
                yield _in_l2(stream.channel, partial(writer.packing, stream), times)
            else:
                yield writer.in_backing(stream.channel, [stream])
            for core in (each for each in stream.cores if (each, times.fifos[0]) in storage.l1):
                moves = partial(writer.in_core, stream, core)
                cycle = partial(moves, times.l1_cycle, 0)
                yield Script(
                    _core_channel(core, port),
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

    unfinished = None if times.ends_l2_cycle else (channel.tile, times.port)
    return Script(channel, partial(moves, times), times.l2_phase, cycle, unfinished=unfinished)


def _by_link_tile(plan: Plan) -> dict[tuple[int, Tile], list[Stream]]:
    found: dict[tuple[int, Tile], list[Stream]] = {}
    for stream in plan.streams:
        found.setdefault((stream.port, stream.channel.tile), []).append(stream)
    return found


def _core_channel(core: Tile, port: int) -> Channel:
    return Channel(core, "MM2S", 0) if port == OUTPUT_PORT else Channel(core, "S2MM", port)


def shim_link(plan: Plan, port: int, link_tile: Tile) -> tuple[Channel, Channel]:
    """Gives the two channels between a shim and its mem tile, the shim's first.

    Even and odd channels have separate descriptors, and the longest chain is the one that sends
    the right operand to the cores. So the next longest take the other parity.
    """
    senders = [e for e in plan.streams if e.channel.tile == link_tile and e.port != OUTPUT_PORT]
    busy = next((stream.channel.number for stream in senders if stream.port == RIGHT), 1) % 2
    shim = Tile(link_tile.col, 0)
    if port != OUTPUT_PORT:
        receiver = 1 - busy if port == RIGHT else busy
        return Channel(shim, "MM2S", port), Channel(link_tile, "S2MM", receiver)
    free = range(len(senders), plan.device.spec(link_tile).dma.mm2s_channels)
    number = min(free, key=lambda each: each % 2 == busy)
    return Channel(shim, "S2MM", 0), Channel(link_tile, "MM2S", number)


class _PortWriter:
    """The moves of one port at one link tile."""

    def __init__(self, plan: Plan, storage: Storage, times: Timetable, streams: list[Stream]):
        self.plan = plan
        self.storage = storage
        self.times = times
        self.streams = streams
        self.is_output = times.port == OUTPUT_PORT
        self.is_staged = plan.is_staged(times.port)
        # Data enters a ring on one side, and leaves on the other.
        self.backing_side: Side = "drain" if self.is_output else "fill"
        self.core_side: Side = "fill" if self.is_output else "drain"
        staged = (e for b in times.fifos for e in plan.fifos[b] if self.is_staged)
        self.in_l2 = {local.name: plan.l2_layout(local) for local in staged}
        self.clipping = Clipping(plan, streams if self.is_output and self.is_staged else ())

    def in_core(self, stream: Stream, core: Tile, times: Timetable, block: int) -> Iterator[Move]:
        for event in times.delivered(block):
            ring, parts = self.storage.l1[core, event.fifo], stream.parts[event.fifo]
            at = next(at for at, part in enumerate(parts) if core in part.cores)
            packet = parts[at].packet if self.is_output else None
            spans = [
                linear(ring.buffer(local, event.turn), local.dtype, local.tile_elements, packet)
                for local in self.plan.fifos[event.fifo]
            ]
            locked = _locked(spans, ring, self.backing_side, event.turn)
            yield from timed(locked, event.window.part(at, 1, len(parts)))

    def packing(self, stream: Stream, times: Timetable, block: int) -> Iterator[Move]:
        """Between L2 and the cores. A stream of one tensor takes several k tiles in one move."""
        alone = len(self._pairs(stream, times.fifos[0])) == 1
        for send in times.sent(block, in_bursts=alone):
            ring = self.storage.l2[stream.channel, send.fifo]
            spans = []
            for at, part, local in self._pairs(stream, send.fifo):
                layout = self.in_l2[local.name]
                pattern = layout.walk(send.steps + local.layout.digits)
                access = TransferShape(
                    ring.buffer(local, send.turn), local.dtype, pattern, self._id(part)
                )
                spans.append((access, at * volume(layout.digits) + layout.offset(send.k_index)))
            acquire = ring.acquire(self.core_side, send.turn) if send.first else None
            release = ring.release(self.core_side, send.turn) if send.last else None
            yield from timed(guarded(spans, acquire, release), send.window)

    def beside_shim(self, channel: Channel) -> Script:
        """Writes the mem tile's end of the link with the shim, which varies at outputs' edges."""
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
        for fifo, turn, window, *_ in times.fetched(block):
            spans: list[Span] = []
            for stream in self.streams:
                ring, parts = self.storage.l2[stream.channel, fifo], stream.parts[fifo]
                own = (
                    span
                    for local in self.plan.fifos[fifo]
                    for span in self._l2_spans(local, ring.buffer(local, turn), parts, block)
                )
                spans += _locked([*own], ring, self.backing_side, turn)
            yield from timed(spans, window)

    def _l2_spans(self, local: Local, buffer: str, parts: Sequence[Part], block: int) -> list[Span]:
        layout, corner = self.in_l2[local.name], self.clipping.corner(block)
        size = volume(layout.digits)
        orders = [self.clipping.inside(local, part, corner) for part in parts]
        if not any(orders):
            return [linear(buffer, local.dtype, len(parts) * size)]
        patterns = (layout.walk(order or layout.digits) for order in orders)
        return joined(
            [(TransferShape(buffer, local.dtype, e), at * size) for at, e in enumerate(patterns)]
        )

    def in_backing(self, channel: Channel, streams: Sequence[Stream]) -> Script:
        """Blocks make the same moves, each from its own corner of the tensors, but at the edges."""
        locals_ = (local for fifo in self.times.fifos for local in self.plan.fifos[fifo])
        layouts = {local.name: local.in_backing.layout for local in locals_}

        @cache
        def spans_at(edges: tuple[tuple[str, int], ...]) -> dict[Fifo, list[Span]]:
            fifos, corner = self.times.fifos, dict(edges)
            return {each: joined([*self._backing_spans(streams, each, corner)]) for each in fifos}

        def moves(block: int) -> Iterator[Move]:
            once = spans_at(self.clipping.phase(block))
            alone = len(once[self.times.fifos[0]]) == 1
            for fetch in self.times.fetched(block, in_bursts=alone):
                spans = []
                for access, offset in once[fetch.fifo]:
                    layout = layouts[access.local]
                    span = access, offset + layout.offset(fetch.k_index)
                    spans.append(repeated(span, layout.walk(fetch.steps)))
                yield from timed(spans, fetch.window)

        def phase(block: int) -> Hashable:
            return self.times.backing_phase(block), self.clipping.phase(block)

        def shifts(block: int) -> dict[str, int]:
            corner = self.plan.tiling.blocks[block]
            return {name: layout.offset(corner) for name, layout in layouts.items()}

        return Script(channel, moves, phase, shifts=shifts)

    def _backing_spans(
        self, streams: Sequence[Stream], fifo: Fifo, corner: Index
    ) -> Iterator[Span]:
        for stream in streams:
            pairs = self._pairs(stream, fifo)
            if self.is_staged:  # L2 holds each tensor's parts together
                pairs.sort(key=lambda pair: self.plan.locals.index(pair[2]))
            for _, part, local in pairs:
                assert local.backing is not None
                whole = self.in_l2[local.name] if self.is_staged else local.layout
                layout, start = (
                    local.in_backing.layout,
                    local.backing.margins[0] + local.in_backing.offset,
                )
                pattern = layout.walk(self.clipping.inside(local, part, corner) or whole.digits)
                packet = None if self.is_staged else self._id(part)
                buffer = _backing_buffer(local, stream)
                access = TransferShape(buffer, local.dtype, pattern, packet, local=local.name)
                yield access, start + layout.offset(self.plan.tiling.cores[part.cores[0]])

    def _pairs(self, stream: Stream, fifo: Fifo) -> list[tuple[int, Part, Local]]:
        """Tells what a FIFO puts on a stream, in order."""
        parts = enumerate(stream.parts[fifo])
        return [(at, part, local) for at, part in parts for local in self.plan.fifos[fifo]]

    def _id(self, part: Part) -> int | None:
        """Gives the packet id in a link tile's descriptor. Only a sender has one."""
        return None if self.is_output else part.packet


def _backing_buffer(local: Local, stream: Stream) -> str:
    assert local.backing is not None
    return resident_buffer(local, stream.channel.tile) if local.is_on_chip else local.backing.name


def _locked(spans: Sequence[Span], ring: Ring, side: Side, turn: int) -> list[Span]:
    return guarded(spans, ring.acquire(side, turn), ring.release(side, turn))

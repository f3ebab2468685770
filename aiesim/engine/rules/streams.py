"""Streams. A segment is the words that cross until a descriptor at either end is exhausted."""

from aiesim import jit
from aiesim.cores.work import WIDTH, log_copy
from aiesim.engine import dram
from aiesim.engine.rows import as_array
from aiesim.engine.rules.accounting import plot, spend
from aiesim.engine.rules.control import BLOCKED, wake
from aiesim.engine.rules.hazards import inform, note_packet, touch
from aiesim.engine.tables import (
    BACK_PRESSURE,
    DRAM,
    EXHAUSTED,
    NO_DATA,
    NONE,
    READ,
    READY,
    STREAMING,
    WORKING,
    WRITE,
    Actor,
    Machine,
)

_WORD_BYTES = 4
_serve = jit.inner(dram.serve)


@jit.inner
def begin_segment(machine: Machine, sender: Actor) -> int:
    """Starts a segment once every receiver is ready, and returns the cycle at which it is sent.

    Each receiver gets the same words its latency later, so it need only be ready by then.
    """
    source = machine.descriptors[sender.descriptor]
    flow = machine.flows[source.flow]
    words = source.words - sender.position
    start = offered = sender.clock
    at = flow.first_receiver
    while at < flow.stop_receiver:
        receiver = machine.actors[machine.receivers[at].actor]
        if receiver.state == READY:
            room = machine.descriptors[receiver.descriptor].words - receiver.position
            ready = receiver.clock - machine.receivers[at].latency
            words = room if room < words else words
            start = ready if ready > start else start
        else:
            receiver.feeder = sender.index
            sender.unready += 1
        at += 1
    if sender.unready:
        return BLOCKED

    on_wire = (words if sender.position else words + source.header_words) * _WORD_BYTES
    streamed = start + (on_wire - 1) // machine.stream_bytes_per_cycle + 1
    end = streamed
    if source.price != NONE:
        end = _wait_for_dram(machine, source.price, start, words, end)
    at = flow.first_receiver
    while at < flow.stop_receiver:
        receiver = machine.actors[machine.receivers[at].actor]
        price = machine.descriptors[receiver.descriptor].price
        if price != NONE:
            end = _wait_for_dram(machine, price, start, words, end)
        at += 1

    _take_part(machine, sender, start, streamed, end, words)
    at = flow.first_receiver
    while at < flow.stop_receiver:
        receiver = machine.actors[machine.receivers[at].actor]
        latency = machine.receivers[at].latency
        if machine.with_values and source.header_words:
            note_packet(machine, sender, receiver)
        spend(machine, receiver, NO_DATA, offered + latency)
        _take_part(machine, receiver, start + latency, streamed + latency, end + latency, words)
        at += 1
    sender.segment = words
    sender.state = STREAMING
    return end


@jit.inner
def _wait_for_dram(machine: Machine, price: int, start: int, words: int, end: int) -> int:
    state = as_array(machine.dram_state, (dram.STATE_FIELDS,))
    prices = as_array(machine.dram_prices, (machine.price_count, dram.PRICE_FIELDS))
    served = _serve(state, prices, price, start, words * _WORD_BYTES)
    return served if served > end else end


@jit.inner
def _take_part(
    machine: Machine, channel: Actor, start: int, streamed: int, end: int, words: int
) -> None:
    spend(machine, channel, BACK_PRESSURE, start)
    if not channel.position:
        descriptor = machine.descriptors[channel.descriptor]
        if not descriptor.runs:
            descriptor.began = start
        footprint = descriptor.footprint
        if footprint != NONE:
            if descriptor.iterations > 1:
                footprint += descriptor.runs % descriptor.iterations
            touch(machine, channel, footprint, READ if channel.sends else WRITE)
    spend(machine, channel, WORKING, streamed)
    spend(machine, channel, DRAM, end)
    plot(machine, channel.series, start, end, words * _WORD_BYTES)


@jit.inner
def _log_segment(machine: Machine, sender: Actor, receiver: Actor, words: int) -> None:
    machine.log_used = log_copy(
        as_array(machine.log, (machine.log_rows, WIDTH)),
        machine.log_used,
        words,
        sender.descriptor,
        machine.descriptors[sender.descriptor].runs,
        sender.position,
        receiver.descriptor,
        machine.descriptors[receiver.descriptor].runs,
        receiver.position,
    )


@jit.inner
def end_segment(machine: Machine, sender: Actor) -> None:
    """Delivers the words, and wakes each receiver whose descriptor is exhausted."""
    source = machine.descriptors[sender.descriptor]
    words = sender.segment
    sender.state = READY
    if sender.position + words == source.words:
        sender.state = EXHAUSTED
        sender.epoch += 1
    flow = machine.flows[source.flow]
    at = flow.first_receiver
    while at < flow.stop_receiver:
        receiver = machine.actors[machine.receivers[at].actor]
        if machine.with_values:
            _log_segment(machine, sender, receiver, words)
            inform(machine, receiver.index, sender.index)
        receiver.position += words
        if receiver.position == machine.descriptors[receiver.descriptor].words:
            receiver.state = EXHAUSTED
            receiver.epoch += 1
            wake(machine, receiver.index)
        at += 1
    sender.position += words
    flow.words += words

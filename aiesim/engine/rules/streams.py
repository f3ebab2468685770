"""Streams. A segment is the words that cross until a descriptor at either end is exhausted.

A segment goes straight to receivers that are ready. One that is short enough for the switches to
buffer need not wait for them: it is parked there, and each receiver drains it in its own time.
"""

from collections.abc import Callable

from aiesim import jit
from aiesim.cores.work import log_copy
from aiesim.cost import dram
from aiesim.engine.rules.accounting import plot, spend
from aiesim.engine.rules.banks import load_banks
from aiesim.engine.rules.control import BLOCKED, interrupt, rouse, wake
from aiesim.engine.rules.hazards import hear_of, inform, note_packet, touch
from aiesim.engine.tables import (
    BACK_PRESSURE,
    DRAM,
    DRAM_ACCESS,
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
_serve: Callable[..., int] = jit.inner(dram.serve)


@jit.inner
def begin_segment(machine: Machine, sender: Actor) -> int:
    """Starts a segment if it can, and returns the cycle at which it is sent.

    Each receiver gets the same words its latency later, so it need only be ready by then.
    """
    source = machine.descriptors[sender.descriptor]
    flow = machine.flows[source.flow]
    words = source.words - sender.position
    start = offered = sender.clock
    spare = machine.most_held
    sender.unready = 0
    at = flow.first_receiver
    while at < flow.stop_receiver:
        receiver = machine.actors[machine.receivers[at].actor]
        if receiver.state == READY and not receiver.backlog:
            room = machine.descriptors[receiver.descriptor].words - receiver.position
            ready = receiver.clock - machine.receivers[at].latency
            words = room if room < words else words
            if ready > start:
                start = ready
                sender.waker = receiver.index
        else:
            receiver.waiting_sender = sender.index
            sender.unready += 1
        unused = machine.receivers[at].holds - receiver.backlog
        spare = unused if unused < spare else spare
        at += 1
    sender.parks = sender.unready != 0
    if sender.parks:
        if words > spare:
            return BLOCKED
        start = offered if offered > machine.now else machine.now

    streamed = start + _cycles(machine, words if sender.position else words + source.header_words)
    end = streamed
    if source.price != NONE:
        end = _wait_for_dram(machine, source.price, start, words, end)
    at = flow.first_receiver
    while at < flow.stop_receiver and not sender.parks:
        receiver = machine.actors[machine.receivers[at].actor]
        price = machine.descriptors[receiver.descriptor].price
        if price != NONE:
            end = _wait_for_dram(machine, price, start, words, end)
        at += 1

    _take_part(machine, sender, start, streamed, end, words)
    at = flow.first_receiver
    while at < flow.stop_receiver:
        receiver = machine.actors[machine.receivers[at].actor]
        if machine.with_values and source.header_words:
            note_packet(machine, sender, receiver)
        receiver.waiting_sender = NONE
        if not sender.parks:
            lag = machine.receivers[at].latency
            receiver.waker = sender.index
            spend(machine, receiver, NO_DATA, offered + lag)
            receiver.waker = sender.waker
            if machine.with_values:  # It writes nothing until the sender has started.
                inform(machine, receiver.index, sender.index)
            _take_part(machine, receiver, start + lag, streamed + lag, end + lag, words)
        at += 1
    sender.state = STREAMING
    return end


@jit.inner
def drain(machine: Machine, receiver: Actor) -> int:
    """Takes parked words, as many as the descriptor wants, and returns when that is done."""
    target = machine.descriptors[receiver.descriptor]
    words = target.words - receiver.position
    words = receiver.backlog if receiver.backlog < words else words
    spend(machine, receiver, NO_DATA, receiver.arrival - _cycles(machine, receiver.backlog))
    start = receiver.clock
    streamed = end = start + _cycles(machine, words)
    if target.price != NONE:
        end = _wait_for_dram(machine, target.price, start, words, end)
    _take_part(machine, receiver, start, streamed, end, words)
    if machine.with_values:
        copy(
            machine, words, receiver.path, 0, receiver.drained,
            receiver.descriptor, target.runs, receiver.position,
        )  # fmt: skip
    receiver.backlog -= words
    receiver.drained += words
    receiver.state = STREAMING
    return end


@jit.inner
def _cycles(machine: Machine, words: int) -> int:
    return (words * _WORD_BYTES - 1) // machine.stream_bytes_per_cycle + 1


@jit.inner
def _wait_for_dram(machine: Machine, price: int, start: int, words: int, end: int) -> int:
    served = _serve(machine.dram_state, machine.dram_prices, price, start, words * _WORD_BYTES)
    return served if served > end else end


@jit.inner
def _take_part(
    machine: Machine, channel: Actor, start: int, streamed: int, end: int, words: int
) -> None:
    spend(machine, channel, BACK_PRESSURE, start)
    descriptor = machine.descriptors[channel.descriptor]
    if descriptor.stop_bank:
        load_banks(machine, descriptor, start, end, words)
    if not channel.position:
        if not descriptor.runs:
            descriptor.began = start
        footprint = descriptor.footprint
        if footprint != NONE:
            if descriptor.iterations > 1:
                footprint += descriptor.runs % descriptor.iterations
            touch(machine, channel, footprint, READ if channel.sends else WRITE)
    channel.segment = words
    spend(machine, channel, WORKING, streamed)
    spend(machine, channel, DRAM, end)
    plot(machine, channel.series, start, end, words * _WORD_BYTES)


@jit.inner
def copy(
    machine: Machine,
    words: int,
    source: int,
    source_run: int,
    source_position: int,
    target: int,
    target_run: int,
    target_position: int,
) -> None:
    """Asks the datapath to move words from one descriptor's pattern to another's."""
    machine.log_used = log_copy(
        machine.log, machine.log_used, words,
        source, source_run, source_position, target, target_run, target_position,
    )  # fmt: skip


@jit.inner
def end_segment(machine: Machine, channel: Actor) -> None:
    """Delivers a sender's words, and wakes each receiver that now has something to do."""
    words, position = channel.segment, channel.position
    _advance(machine, channel, channel)
    if not channel.sends:
        return
    source = machine.descriptors[channel.descriptor]
    flow = machine.flows[source.flow]
    at = flow.first_receiver
    while at < flow.stop_receiver:
        receiver = machine.actors[machine.receivers[at].actor]
        if channel.parks:
            target, run, place = receiver.path, 0, receiver.drained + receiver.backlog
            receiver.backlog += words
            receiver.arrival = channel.clock + machine.receivers[at].latency
            if receiver.state == READY:
                receiver.waker = channel.index
                rouse(machine, receiver)
        else:
            target, place = receiver.descriptor, receiver.position
            run = machine.descriptors[target].runs
            _advance(machine, receiver, channel)
            if receiver.state == EXHAUSTED:
                wake(machine, receiver.index)
        if machine.with_values:
            copy(machine, words, channel.descriptor, source.runs, position, target, run, place)
            if channel.parks:
                inform(machine, receiver.index, channel.index)
            else:  # The rest was told as the segment began.
                hear_of(machine, receiver.index, channel)
        at += 1
    flow.words += words


@jit.inner
def _advance(machine: Machine, channel: Actor, stepping: Actor) -> None:
    """An access lasts for a descriptor's run, but in DRAM a segment may be enough to order two."""
    descriptor = machine.descriptors[channel.descriptor]
    channel.position += channel.segment
    channel.state = EXHAUSTED if channel.position == descriptor.words else READY
    if channel.state == EXHAUSTED or descriptor.watched:
        channel.epoch += 1
    if descriptor.watched:
        interrupt(machine, stepping, DRAM_ACCESS, NONE)

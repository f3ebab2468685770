"""Where the cycles went. A clock moves only through `spend`, so an actor's tallies sum to it."""

from aiesim import jit
from aiesim.engine.tables import BINS, NONE, SCALAR, SERIES, SETUP, Actor, Machine

_SHORTEST_TRACED_OVERHEAD = 16  # cycles; a span for every lock operation would fill the trace


@jit.inner
def spend(machine: Machine, actor: Actor, reason: int, until: int) -> None:
    """Moves an actor's clock on to `until`, if it is not there yet."""
    cycles = until - actor.clock
    if cycles > 0:
        machine.tallies[actor.first_tally + reason] += cycles
        if machine.span_room:
            _trace(machine, actor, reason, cycles)
        actor.clock = until
        actor.reason = reason


@jit.inner
def _trace(machine: Machine, actor: Actor, reason: int, cycles: int) -> None:
    if cycles < _SHORTEST_TRACED_OVERHEAD and SCALAR <= reason <= SETUP:
        return
    span = machine.spans[machine.span_count]
    span.actor = actor.index
    span.reason = reason
    span.subject = actor.subject
    span.start = actor.clock
    span.cycles = cycles
    span.waker = actor.waker
    machine.span_count += 1
    machine.span_room -= 1
    machine.trace_cut_at = NONE if machine.span_room else machine.now


@jit.inner
def plot(machine: Machine, series: int, start: int, end: int, amount: int) -> None:
    """Spreads an amount evenly over the bins of a series from `start` to `end`."""
    bins = machine.series
    end -= machine.series_start
    start = start - machine.series_start if start > machine.series_start else 0
    end = end if end > start else start
    while end >> machine.bin_bits >= BINS:
        machine.bin_bits += 1
        index = 0
        while index < SERIES * BINS:
            merged = bins[index] + bins[index + 1]
            bins[index] = bins[index + 1] = 0
            bins[index - index % BINS // 2] = merged
            index += 2
    at = start >> machine.bin_bits
    while (at + 1) << machine.bin_bits < end:
        edge = (at + 1) << machine.bin_bits
        share = int(amount * ((edge - start) / (end - start)))
        bins[series * BINS + at] += share
        amount -= share
        start = edge
        at += 1
    bins[series * BINS + at] += amount

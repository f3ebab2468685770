"""The reference scheduler: a SimPy process for the host, for each DMA channel and for each core."""

from collections.abc import Callable, Generator, Iterator

import simpy

from aiesim.engine.rules.control import ACTOR_BITS, AGAIN, BLOCKED
from aiesim.engine.rules.step import step
from aiesim.engine.tables import DEADLOCK, FINISHED, RUNNING, Machine

EVENTS_PER_CHECKPOINT = 1 << 13


def schedule(machine: Machine, serve: Callable[[], None]) -> Iterator[None]:
    """Yields each time the host has finished. `serve` clears any other interrupt, or raises.

    SimPy's time has a tick for each actor in every cycle, which breaks ties by actor.
    """
    environment = simpy.Environment(initial_time=machine.now << ACTOR_BITS)
    wakeups: dict[int, simpy.Event] = {}

    def process(actor: int) -> Generator[simpy.Event, None, None]:
        while True:
            machine.now = int(environment.now) >> ACTOR_BITS
            until = step(machine, actor)
            if machine.interrupt not in (RUNNING, FINISHED):
                serve()
            if until == AGAIN:
                continue
            if until == BLOCKED:
                event = wakeups[actor] = environment.event()
            else:
                event = environment.timeout((until << ACTOR_BITS | actor) - environment.now)
            yield event

    for actor in range(machine.actor_count):
        environment.process(process(actor))
    while True:
        while machine.woken_head < machine.woken_tail:
            wakeups.pop(machine.woken[machine.woken_head & machine.woken_mask]).succeed()
            machine.woken_head += 1
        try:
            environment.step()
        except simpy.core.EmptySchedule:
            machine.interrupt = DEADLOCK
            serve()
        if machine.interrupt == FINISHED:
            yield

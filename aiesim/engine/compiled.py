"""The compiled scheduler: a heap of sleeping actors, and a queue of woken ones."""

from collections.abc import Callable, Iterator

from aiesim import jit
from aiesim.engine.rules.control import ACTOR_BITS, AGAIN, wake
from aiesim.engine.rules.step import step
from aiesim.engine.tables import DEADLOCK, FINISHED, Machine

EVENTS_PER_CHECKPOINT = 1 << 20


def schedule(machine: Machine, serve: Callable[[], None]) -> Iterator[None]:
    """Yields each time the host has finished. `serve` clears any other interrupt, or raises."""
    for actor in range(machine.actor_count):
        wake(machine, actor)
    while True:
        if _run_until_interrupt(machine) == FINISHED:
            yield
        else:
            serve()


@jit.entry
def _run_until_interrupt(machine: Machine) -> int:
    while not machine.interrupt:
        if machine.woken_head == machine.woken_tail:
            if not machine.sleeper_count:
                machine.interrupt = DEADLOCK
                break
            key = _pop_earliest(machine)
            machine.now = key >> ACTOR_BITS
            wake(machine, key - (machine.now << ACTOR_BITS))
        actor = machine.woken[machine.woken_head & machine.woken_mask]
        until = step(machine, actor)
        if until != AGAIN:
            machine.woken_head += 1
        if until > 0:
            _push(machine, until << ACTOR_BITS | actor)
    return machine.interrupt


@jit.inner
def _push(machine: Machine, key: int) -> None:
    heap = machine.sleepers
    at = machine.sleeper_count
    machine.sleeper_count += 1
    while at and heap[(at - 1) >> 1] > key:
        heap[at] = heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    heap[at] = key


@jit.inner
def _pop_earliest(machine: Machine) -> int:
    heap = machine.sleepers
    earliest = heap[0]
    machine.sleeper_count -= 1
    count = machine.sleeper_count
    key = heap[count]
    at, child = 0, 1
    while child < count:
        child += heap[child + 1] < heap[child]  # past the end lies `key` itself
        if key <= heap[child]:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = key
    return earliest

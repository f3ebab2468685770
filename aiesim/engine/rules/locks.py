"""Locks. An actor may use one a few cycles ahead of the others, so a release carries its cycle."""

from aiesim import jit
from aiesim.engine.rules.accounting import spend
from aiesim.engine.rules.control import interrupt, wake
from aiesim.engine.rules.hazards import inform
from aiesim.engine.tables import (
    EVERYTHING,
    LOCKS,
    NONE,
    OVERFLOW,
    RECENT_RELEASES,
    Actor,
    LockRow,
    Machine,
)

_RING = RECENT_RELEASES - 1


@jit.inner
def acquire(machine: Machine, actor: Actor, use_index: int) -> bool:
    """Takes a lock, or joins those that wait for it."""
    use = machine.uses[use_index]
    lock = machine.locks[use.lock]
    if lock.held or lock.value < use.value or (use.exact and lock.value != use.value):
        wait_for(machine, actor, use.lock)
        return False
    ring = use.lock * RECENT_RELEASES
    supply = lock.releases
    if use.exact:
        lock.held = lock.binary
        actor.waker = machine.releases[ring + (supply & _RING)].actor
        spend(machine, actor, use.reason, machine.now)
    else:
        lock.value -= use.value
        # What is left over came last, so the actor waits only for the release before that.
        spare = lock.value
        while lock.releases - supply < _RING:
            spare -= machine.releases[ring + (supply & _RING)].amount
            if spare < 0:
                break
            supply -= 1
        if lock.first_waiter != NONE:
            _wake_waiters(machine, lock)
    supply = ring + (supply & _RING)
    actor.waker = machine.releases[supply].actor
    spend(machine, actor, use.reason, machine.releases[supply].cycle)
    spend(machine, actor, LOCKS, actor.clock + use.cycles)
    if machine.with_values and not lock.unordered:
        inform(machine, actor.index, machine.actor_count + supply)
    return True


@jit.inner
def release(machine: Machine, actor: Actor, use_index: int) -> None:
    use = machine.uses[use_index]
    lock = machine.locks[use.lock]
    spend(machine, actor, LOCKS, actor.clock + use.cycles)
    lock.value = use.value if use.exact else lock.value + use.value
    lock.held = 0
    if lock.value > lock.limit:
        interrupt(machine, actor, OVERFLOW, use_index)
    previous = use.lock * RECENT_RELEASES + (lock.releases & _RING)
    lock.releases += 1
    latest = use.lock * RECENT_RELEASES + (lock.releases & _RING)
    earliest = machine.releases[previous].cycle
    machine.releases[latest].amount = EVERYTHING if use.exact else use.value
    machine.releases[latest].cycle = actor.clock if actor.clock > earliest else earliest
    machine.releases[latest].actor = actor.index
    if machine.with_values and not lock.unordered:
        inform(machine, machine.actor_count + latest, machine.actor_count + previous)
        inform(machine, machine.actor_count + latest, actor.index)
    _wake_waiters(machine, lock)


@jit.inner
def wait_for(machine: Machine, actor: Actor, lock_index: int) -> None:
    lock = machine.locks[lock_index]
    actor.awaited = lock_index
    actor.next_waiter = NONE
    if lock.first_waiter == NONE:
        lock.first_waiter = actor.index
    else:
        machine.actors[lock.last_waiter].next_waiter = actor.index
    lock.last_waiter = actor.index


@jit.inner
def _wake_waiters(machine: Machine, lock: LockRow) -> None:
    """Lets each try again, in the order in which they came."""
    while lock.first_waiter != NONE:
        waiter = machine.actors[lock.first_waiter]
        waiter.awaited = NONE
        wake(machine, waiter.index)
        lock.first_waiter = waiter.next_waiter

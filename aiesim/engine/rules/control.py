"""How a rule talks to the scheduler, and to Python."""

from aiesim import jit
from aiesim.engine.tables import HOST, NONE, Actor, Machine

# A step returns the cycle of the actor's next step, or one of these.
BLOCKED = -1  # until another actor wakes it
AGAIN = -2  # as soon as Python has served its interrupt, and before any other actor

# Steps are taken in the order of `cycle << ACTOR_BITS | actor`.
ACTOR_BITS = 16
LAST_CYCLE = 1 << 46


@jit.inner
def wake(machine: Machine, actor: int) -> None:
    """Gives an actor a step in this cycle, after those that were woken before it."""
    machine.woken[machine.woken_tail & machine.woken_mask] = actor
    machine.woken_tail += 1
    machine.actors[actor].blocked = 0


@jit.inner
def rouse(machine: Machine, actor: Actor) -> None:
    """Lets an actor look again, if it is blocked on a stream or a cascade."""
    if actor.blocked and actor.awaited == NONE and actor.index != HOST:
        wake(machine, actor.index)


@jit.inner
def interrupt(machine: Machine, actor: Actor, cause: int, detail: int) -> None:
    """Hands control to Python at the end of this step. The first cause stands."""
    if not machine.interrupt:
        machine.interrupt = cause
        machine.culprit = actor.index
        machine.detail = detail
        machine.cycle = actor.clock

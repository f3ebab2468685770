"""The one function that both schedulers call."""

from aiesim import jit
from aiesim.engine.rules.channels import step_channel
from aiesim.engine.rules.control import AGAIN, BLOCKED, LAST_CYCLE, interrupt, wake
from aiesim.engine.rules.cores import step_core
from aiesim.engine.rules.host import step_host
from aiesim.engine.tables import CHECKPOINT, HOST, NONE, TOO_LONG, Machine


@jit.inner
def step(machine: Machine, index: int) -> int:
    """Lets an actor do what it can now. Returns a later cycle for its next step, or why not."""
    actor = machine.actors[index]
    if machine.events >= machine.checkpoint or machine.log_used > machine.log_limit:
        interrupt(machine, actor, CHECKPOINT, NONE)
        return AGAIN
    if machine.now == LAST_CYCLE:
        interrupt(machine, actor, TOO_LONG, NONE)
        return BLOCKED
    machine.events += 1
    if index >= machine.first_core:
        until = step_core(machine, actor)
    elif index == HOST:
        until = step_host(machine, actor)
    else:
        until = step_channel(machine, actor)
    actor.blocked = until == BLOCKED
    if 0 <= until <= machine.now:
        wake(machine, index)
        return BLOCKED
    return until if until < LAST_CYCLE else LAST_CYCLE

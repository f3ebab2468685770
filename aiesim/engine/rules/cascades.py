"""Cascades. A call gets and puts its words evenly over its length, and few fit between two cores.

So the cores of a chain work in step: a long put begins once the next core is ready to take it, and
a get once its words are being sent. Neither ends much before the other.
"""

from aiesim import jit
from aiesim.engine import tables as t
from aiesim.engine.rules.accounting import spend
from aiesim.engine.rules.control import interrupt, rouse
from aiesim.engine.rules.hazards import inform
from aiesim.engine.tables import NONE, Actor, Machine


@jit.inner
def meet(machine: Machine, core: Actor, gets: int, puts: int) -> bool:
    """Says whether a core can begin to get and put so many words. If not, it will be woken."""
    if (gets and core.cascade_in == NONE) or (puts and core.cascade_out == NONE):
        interrupt(machine, core, t.NO_CASCADE, gets if core.cascade_in == NONE else 0)
        return False
    if puts:
        out = machine.cascades[core.cascade_out]
        if out.wanted <= out.put and out.put + puts > out.wanted + machine.cascade_depth:
            if core.state != t.PUTTING:
                rouse(machine, machine.actors[out.target])
            core.state = t.PUTTING
            return False
        if core.state == t.PUTTING or out.put + puts > out.taken + machine.cascade_depth:
            core.waker = out.target
            spend(machine, core, t.BACK_PRESSURE, out.asked)
    if gets:
        incoming = machine.cascades[core.cascade_in]
        if incoming.wanted == incoming.taken:
            incoming.wanted += gets
            incoming.asked = core.clock
            rouse(machine, machine.actors[incoming.source])
        if incoming.put < incoming.wanted:
            core.state = t.GETTING
            return False
        core.waker = incoming.source
        if incoming.wanted > incoming.put - incoming.latest:
            spend(machine, core, t.NO_DATA, incoming.first_sent + machine.cascade_cycles)
        if machine.with_values:
            inform(machine, core.index, incoming.source)
    core.state = t.EXECUTING
    return True


@jit.inner
def pass_words(machine: Machine, core: Actor, gets: int, puts: int, start: int) -> None:
    """Accounts for the words of work that runs from `start` to the core's clock."""
    if gets:
        incoming = machine.cascades[core.cascade_in]
        each = (core.clock - start) // gets
        if incoming.wanted == incoming.put:
            spend(machine, core, t.NO_DATA, incoming.last_sent + machine.cascade_cycles + each)
        incoming.taken = incoming.wanted
        buffered = gets if gets < machine.cascade_depth else machine.cascade_depth
        incoming.drained = core.clock - each * buffered
    if puts:
        out = machine.cascades[core.cascade_out]
        out.put += puts
        out.latest = puts
        out.first_sent = start + (core.clock - start) // puts
        out.last_sent = core.clock
        core.state = t.HOLDING
        rouse(machine, machine.actors[out.target])


@jit.inner
def end_put(machine: Machine, core: Actor) -> bool:
    """Says whether all that a core has put is taken, or fits in the stream."""
    out = machine.cascades[core.cascade_out]
    if out.put > out.wanted + machine.cascade_depth:
        return False
    if out.latest > machine.cascade_depth:
        core.waker = out.target
        spend(machine, core, t.BACK_PRESSURE, out.asked if out.asked > out.drained else out.drained)
    core.state = t.EXECUTING
    return True

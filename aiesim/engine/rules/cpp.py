"""Calls of a user's C++. One runs as its core reaches it, since only that shows what it does."""

from aiesim import jit
from aiesim.engine import tables as t
from aiesim.engine.rules.control import interrupt, rouse
from aiesim.engine.tables import Actor, CoreOp, Machine
from aiesim.jit.rows import call_function

_FAULTED, _STARVED = -1, -2  # as aiesim/cpp/runtime/runtime.cc returns them


@jit.inner
def run_cpp(machine: Machine, core: Actor, call: CoreOp) -> bool:
    """Runs the call, and notes its profile. Says whether it has returned."""
    if machine.log_used:
        if not call_function(machine.cpp_drain, machine.cpp_log, machine.log_used):
            interrupt(machine, core, t.FLUSH, t.NONE)
            return False
        machine.log_used = 0
    for index in range(call.target):
        machine.cpp_arguments[index] = machine.registers[machine.arguments[call.c + index]]
    profile = call_function(machine.cpp_call, call.site, machine.cpp_arguments_address)
    if profile == _FAULTED:
        interrupt(machine, core, t.CPP_FAULT, core.pc)
    elif profile == _STARVED:
        want_words(machine, core, machine.cascades[core.cascade_in].put + 1)
        core.state = t.GETTING
    else:
        core.profile = profile + 1
    return profile >= 0


@jit.inner
def want_words(machine: Machine, core: Actor, total: int) -> None:
    """Tells the upstream core how many words in all this one is now known to wait for."""
    incoming = machine.cascades[core.cascade_in]
    if incoming.wanted == incoming.taken:
        incoming.asked = core.clock
    if incoming.wanted != total:
        incoming.wanted = total
        rouse(machine, machine.actors[incoming.source])

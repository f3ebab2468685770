"""Cores. One step runs lock operations and scalar code up to, and with, the next kernel call."""

from aiesim import jit
from aiesim.cores.work import WIDTH, log_call
from aiesim.engine import tables as t
from aiesim.engine.rows import as_array
from aiesim.engine.rules.accounting import plot, spend
from aiesim.engine.rules.control import AGAIN, BLOCKED, interrupt
from aiesim.engine.rules.hazards import touch
from aiesim.engine.rules.locks import acquire, release
from aiesim.engine.rules.scalars import access_memory, compute
from aiesim.engine.tables import NONE, Actor, Instruction, Machine

_LEAD_CYCLES = 256  # by which a core's scalar code may run ahead of the other actors


@jit.inner
def step_core(machine: Machine, core: Actor) -> int:
    if core.occupied and core.clock <= machine.now:
        core.occupied = 0
        core.epoch += 1
    tallies = machine.tallies
    before = tallies[core.first_tally + t.WORKING] + tallies[core.first_tally + t.SCALAR]
    outcome = _run(machine, core)
    busy = tallies[core.first_tally + t.WORKING] + tallies[core.first_tally + t.SCALAR] - before
    if busy:
        plot(machine, t.CORE_BUSY_CYCLES, core.clock - busy, core.clock, busy)
    return outcome


@jit.inner
def _run(machine: Machine, core: Actor) -> int:
    horizon = machine.now + _LEAD_CYCLES
    while True:
        clock = core.clock
        instruction = machine.code[core.pc]
        while instruction.op >= t.LOAD and clock <= horizon and not machine.interrupt:
            if instruction.op >= t.MOVE:
                core.pc = compute(machine, core, instruction)
            elif machine.log_used:
                interrupt(machine, core, t.FLUSH, NONE)
                break
            else:
                access_memory(machine, core, instruction)
            clock += instruction.cycles
            instruction = machine.code[core.pc]
        spend(machine, core, t.SCALAR, clock)
        if machine.interrupt:
            return AGAIN
        if core.occupied or clock > horizon:  # others see what follows only once this is done
            return clock
        if instruction.op == t.CALL:
            return _call(machine, core, instruction)
        if instruction.op == t.RELEASE:
            release(machine, core, instruction.a)
        elif instruction.op == t.END or not acquire(machine, core, instruction.a):
            return BLOCKED
        if not machine.interrupt:
            core.pc += 1


@jit.inner
def _call(machine: Machine, core: Actor, call: Instruction) -> int:
    """A call's cycles depend on its buffers. Python prices each choice when it first comes up."""
    count = call.c - call.b
    buffers = machine.call_buffers
    index = 0
    while index < count:
        buffers[index] = machine.registers[machine.arguments[call.b + index].register]
        index += 1
    variant = call.result
    index = 0
    while variant != NONE and index < count:
        first = machine.variants[variant].first_binding
        if machine.bindings[first + index].buffer == buffers[index]:
            index += 1
        else:
            variant = machine.variants[variant].next
            index = 0
    if variant == NONE:
        interrupt(machine, core, t.PRICE, core.pc)
        return AGAIN

    chosen = machine.variants[variant]
    index = 0
    while index < count:
        footprint = machine.bindings[chosen.first_binding + index].footprint
        touch(machine, core, footprint, machine.arguments[call.b + index].access)
        index += 1
    if machine.interrupt:
        return BLOCKED
    if machine.with_values and chosen.external:
        interrupt(machine, core, t.EXTERNAL, core.pc)
    elif machine.with_values:
        log = as_array(machine.log, (machine.log_rows, WIDTH))
        arguments = as_array(buffers, (count,))
        machine.log_used = log_call(log, machine.log_used, call.a, arguments, count)
    chosen.calls += 1
    core.subject = call.a
    spend(machine, core, t.WORKING, core.clock + chosen.cycles)
    spend(machine, core, t.CONFLICT, core.clock + chosen.conflict_cycles)
    core.occupied = 1
    core.latest_access = core.pc
    core.pc += 1
    return core.clock

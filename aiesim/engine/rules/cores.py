"""Cores. One step runs lock operations and scalar code up to, and with, the next kernel call."""

from aiesim import jit
from aiesim.cores.work import log_call
from aiesim.engine import tables as t
from aiesim.engine.rules.accounting import plot, spend
from aiesim.engine.rules.banks import begin_call, end_call
from aiesim.engine.rules.cascades import end_put, meet, pass_words
from aiesim.engine.rules.control import AGAIN, BLOCKED, interrupt
from aiesim.engine.rules.cpp import run_cpp, want_words
from aiesim.engine.rules.hazards import touch
from aiesim.engine.rules.locks import acquire, release
from aiesim.engine.rules.scalars import access_memory, compute
from aiesim.engine.rules.streams import copy
from aiesim.engine.tables import NONE, Actor, CoreOp, Machine, Variant

_LEAD_CYCLES = 256  # by which a core's scalar code may run ahead of the other actors
CASCADE_WORD_BYTES = 64  # 16 lanes of 32 bits, or the first generation's 8 lanes of 48 in 64 each


@jit.inner
def step_core(machine: Machine, core: Actor) -> int:
    if core.occupied and core.clock <= machine.now:
        core.occupied = 0
        core.epoch += 1
        if core.variant != NONE:
            end_call(machine, core)
    if core.state == t.HOLDING and not end_put(machine, core):
        return BLOCKED
    tallies = machine.tallies
    before = tallies[core.first_tally + t.WORKING] + tallies[core.first_tally + t.SCALAR]
    outcome = _run(machine, core)
    busy = tallies[core.first_tally + t.WORKING] + tallies[core.first_tally + t.SCALAR] - before
    core.unplotted += busy
    if core.unplotted and outcome != AGAIN:  # so that a run with values plots the same
        plot(machine, t.CORE_BUSY_CYCLES, core.clock - core.unplotted, core.clock, core.unplotted)
        core.unplotted = 0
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
        if instruction.op >= t.PUT:
            return _cascade_word(machine, core, instruction)
        if instruction.op == t.RELEASE:
            release(machine, core, instruction.a)
        elif instruction.op == t.END or not acquire(machine, core, instruction.a):
            return BLOCKED
        if not machine.interrupt:
            core.pc += 1


@jit.inner
def _call(machine: Machine, core: Actor, call: CoreOp) -> int:
    """A call's cycles depend on its buffers. Python prices each choice when it first comes up."""
    if call.site and not core.profile and not run_cpp(machine, core, call):
        return AGAIN if machine.interrupt else BLOCKED
    count = call.c - call.b
    buffers = machine.call_buffers
    index = 0
    while index < count:
        buffers[index] = machine.registers[machine.arguments[call.b + index]]
        index += 1
    variant = call.result
    index = 0
    while variant != NONE:
        candidate = machine.variants[variant]
        if index == count and candidate.profile == core.profile:
            break
        if (
            index < count
            and machine.bindings[candidate.first_binding + index].buffer == buffers[index]
        ):
            index += 1
        else:
            variant = machine.variants[variant].next
            index = 0
    if variant == NONE:
        interrupt(machine, core, t.PRICE, core.pc)
        return AGAIN

    chosen = machine.variants[variant]
    if call.site and chosen.gets:
        want_words(machine, core, machine.cascades[core.cascade_in].taken + chosen.gets)
    if not core.served:
        if (chosen.gets or chosen.puts) and not meet(machine, core, chosen.gets, chosen.puts):
            return BLOCKED
        if machine.with_values and chosen.external:  # what it reads and writes is known afterwards
            core.served = 1
            machine.variant = variant
            interrupt(machine, core, t.EXTERNAL, core.pc)
            return AGAIN
    core.served = 0
    _touch_buffers(machine, core, chosen, count)
    if machine.interrupt:
        return AGAIN if call.site else BLOCKED  # Python may let C++ read what is unwritten
    core.profile = 0
    if machine.with_values and not (chosen.external or call.site):
        _log_call(machine, core, call, chosen)
    chosen.calls += 1
    core.subject = call.a
    start = core.clock
    begin_call(machine, core, variant)
    spend(machine, core, t.WORKING, core.clock + chosen.cycles)
    spend(machine, core, t.CONFLICT, core.clock + chosen.conflict_cycles)
    pass_words(machine, core, chosen.gets, chosen.puts, start)
    core.occupied = 1
    core.latest_access = core.pc
    core.pc += 1
    return core.clock


@jit.inner
def _touch_buffers(machine: Machine, core: Actor, variant: Variant, count: int) -> None:
    at = variant.first_binding
    while at < variant.first_binding + count:
        binding = machine.bindings[at]
        if binding.read != NONE:
            touch(machine, core, binding.read, binding.access)
        if binding.written != NONE:
            touch(machine, core, binding.written, t.WRITE)
        at += 1


@jit.inner
def _log_call(machine: Machine, core: Actor, call: CoreOp, variant: Variant) -> None:
    """A kernel finds the cascade's words in a staging buffer, and leaves its own in another."""
    words = CASCADE_WORD_BYTES // 4
    if variant.gets:
        incoming = machine.cascades[core.cascade_in]
        ring = incoming.ring
        copy(machine, variant.gets * words, ring, 0, incoming.taken * words, ring + 2, 0, 0)
    count = call.c - call.b
    while count < call.c - call.b + call.target:
        machine.call_buffers[count] = machine.registers[machine.arguments[call.b + count]]
        count += 1
    machine.log_used = log_call(machine.log, machine.log_used, call.a, machine.call_buffers, count)
    if variant.puts:
        out = machine.cascades[core.cascade_out]
        copy(machine, variant.puts * words, out.ring + 1, 0, 0, out.ring, 0, out.put * words)


@jit.inner
def _cascade_word(machine: Machine, core: Actor, instruction: CoreOp) -> int:
    """Scalar code gets or puts one word. Python moves its lanes."""
    gets = 1 if instruction.op == t.GET else 0
    if not meet(machine, core, gets, 1 - gets):
        return BLOCKED
    start = core.clock
    spend(machine, core, t.SCALAR, start + instruction.cycles)
    pass_words(machine, core, gets, 1 - gets, start)
    if machine.with_values:
        interrupt(machine, core, t.CASCADE_WORD, core.pc)
    core.pc += 1
    return core.clock

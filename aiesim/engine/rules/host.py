"""The host's sequence. An operation takes its cycles first, and then has its effect."""

from aiesim import jit
from aiesim.engine.rules.accounting import spend
from aiesim.engine.rules.control import AGAIN, BLOCKED, interrupt
from aiesim.engine.rules.hazards import touch
from aiesim.engine.rules.locks import acquire, release
from aiesim.engine.rules.scalars import store
from aiesim.engine.tables import (
    AWAIT,
    DEQUEUING,
    FINISHED,
    FLUSH,
    NONE,
    PUSH,
    REWRITE,
    WORKING,
    WRITE,
    WRITE_WORD,
    Actor,
    Machine,
)


@jit.inner
def step_host(machine: Machine, host: Actor) -> int:
    if host.occupied:
        op = machine.host_ops[host.pc]
        if op.kind == WRITE_WORD:
            if machine.log_used:
                interrupt(machine, host, FLUSH, NONE)
                return AGAIN
            touch(machine, host, op.footprint, WRITE)
            store(machine.elements[op.buffer], op.byte, op.byte + 4, op.bits)
        elif op.kind != AWAIT:
            release(machine, host, op.use)
        if op.kind == PUSH:
            at = machine.tasks[op.task].first_descriptor
            while at < machine.tasks[op.task].stop_descriptor:
                replaced = machine.descriptors[at].replaces
                if replaced != NONE and _will_be_loaded(machine, replaced):
                    interrupt(machine, host, REWRITE, at)
                at += 1
        if machine.interrupt:
            return BLOCKED
        host.occupied = 0
        host.pc += 1
    if host.pc == machine.host_op_count:
        interrupt(machine, host, FINISHED, NONE)
        return BLOCKED
    op = machine.host_ops[host.pc]
    if op.kind == AWAIT and not acquire(machine, host, op.use):
        return BLOCKED
    host.subject = host.pc
    spend(machine, host, WORKING, host.clock + op.cycles)
    host.occupied = 1
    return host.clock


@jit.inner
def _will_be_loaded(machine: Machine, index: int) -> bool:
    """A channel copies a descriptor as it starts on it, so a run under way is safe."""
    descriptor = machine.descriptors[index]
    channel = machine.actors[descriptor.channel]
    under_way = channel.descriptor == index and channel.state != DEQUEUING
    return descriptor.runs + under_way < descriptor.planned_runs

"""The host's sequence. An operation takes its cycles first, and then has its effect."""

from aiesim import jit
from aiesim.engine import tables as t
from aiesim.engine.rules.accounting import spend
from aiesim.engine.rules.channels import enqueue
from aiesim.engine.rules.control import AGAIN, BLOCKED, interrupt
from aiesim.engine.rules.hazards import touch
from aiesim.engine.rules.locks import acquire, release
from aiesim.engine.rules.scalars import load, store
from aiesim.engine.tables import NONE, Actor, HostOpRow, Machine


@jit.inner
def step_host(machine: Machine, host: Actor) -> int:
    if host.occupied:
        op = machine.host_ops[host.pc]
        if op.kind == t.WRITE_WORD:
            if machine.log_used:
                interrupt(machine, host, t.FLUSH, NONE)
                return AGAIN
            _write_word(machine, host, op)
        elif op.kind == t.SET_LOCK:
            release(machine, host, op.use)
        elif op.kind == t.RESTART:
            interrupt(machine, host, t.RESET, NONE)  # Python does it, and moves the host on
            return AGAIN
        elif op.kind == t.PUSH and not _push(machine, host, op):
            return BLOCKED
        if machine.interrupt:
            return BLOCKED
        host.occupied = 0
        host.pc += 1
    if host.pc == machine.stop_host_op:
        interrupt(machine, host, t.FINISHED, NONE)
        return BLOCKED
    op = machine.host_ops[host.pc]
    if op.kind == t.AWAIT and not acquire(machine, host, op.use):
        return BLOCKED
    host.subject = host.pc
    spend(machine, host, t.WORKING, host.clock + op.cycles)
    host.occupied = 1
    return host.clock


@jit.inner
def _write_word(machine: Machine, host: Actor, op: HostOpRow) -> None:
    """A write that changes nothing races with nothing."""
    buffer = machine.elements[op.buffer]
    old = load(buffer, op.byte, op.byte + 4)
    new = old & ~op.mask | op.bits & op.mask
    touch(machine, host, op.footprint, t.MARK if new == old else t.WRITE)
    store(buffer, op.byte, op.byte + 4, new)
    host.epoch += 1


@jit.inner
def _push(machine: Machine, host: Actor, op: HostOpRow) -> bool:
    """Writes a task's descriptors, and queues it as soon as its channel has room."""
    task = machine.tasks[op.task]
    at = task.first_descriptor
    while at < task.stop_descriptor:
        replaced = machine.descriptors[at].replaces
        if replaced != NONE and _will_be_loaded(machine, replaced):
            interrupt(machine, host, t.REWRITE, at)
            return False
        at += 1
    channel = machine.actors[task.channel]
    if not acquire(machine, host, channel.room):
        op.waited = 1
        return False
    enqueue(machine, channel, op.task)
    release(machine, host, channel.dequeue)
    return True


@jit.inner
def _will_be_loaded(machine: Machine, index: int) -> bool:
    """A channel copies a descriptor as it starts on it, so a run under way is safe."""
    descriptor = machine.descriptors[index]
    channel = machine.actors[descriptor.channel]
    under_way = channel.descriptor == index and channel.state != t.DEQUEUING
    return descriptor.owed > under_way

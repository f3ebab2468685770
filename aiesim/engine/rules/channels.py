"""DMA channels: tasks from the queue, their chains of descriptors, and the ports of packets."""

from aiesim import jit
from aiesim.engine.rules.accounting import spend
from aiesim.engine.rules.control import AGAIN, BLOCKED, LAST_CYCLE, rouse
from aiesim.engine.rules.locks import acquire, release, wait_for
from aiesim.engine.rules.streams import begin_segment, drain, end_segment
from aiesim.engine.tables import (
    COMPLETING,
    DEQUEUING,
    EXHAUSTED,
    LOCKING,
    NONE,
    READY,
    ROUTING,
    SETUP,
    STREAMING,
    Actor,
    Machine,
)


@jit.inner
def step_channel(machine: Machine, channel: Actor) -> int:
    """Takes a channel through its states, as far as it can go now."""
    if channel.state == STREAMING:
        end_segment(machine, channel)
        if machine.interrupt:
            return AGAIN
    if channel.state == EXHAUSTED and _end_descriptor(machine, channel):
        return channel.clock
    if channel.state == COMPLETING:
        if machine.tasks[channel.task].issues_token:
            release(machine, channel, channel.token)
        channel.state = DEQUEUING
    if channel.state == DEQUEUING:
        if not acquire(machine, channel, channel.dequeue):
            return BLOCKED
        release(machine, channel, channel.room)
        channel.task = machine.queues[queue_slot(machine, channel, channel.dequeued)]
        channel.dequeued += 1
        task = machine.tasks[channel.task]
        spend(machine, channel, SETUP, channel.clock + task.start_cycles)
        channel.descriptor = channel.subject = task.first_descriptor
        channel.repeats = 0
        channel.state = LOCKING
        return channel.clock
    descriptor = machine.descriptors[channel.descriptor]
    if channel.state == LOCKING:
        if descriptor.acquire != NONE and not acquire(machine, channel, descriptor.acquire):
            return BLOCKED
        channel.state = ROUTING
    if not channel.sends:
        return _receive(machine, channel)
    if channel.state == ROUTING:
        if descriptor.flow == NONE or not _claim_ports(machine, channel, descriptor.flow):
            return BLOCKED
        channel.state = READY
    return begin_segment(machine, channel)


@jit.inner
def enqueue(machine: Machine, channel: Actor, index: int) -> None:
    """Puts a task at the end of a channel's queue. Releasing `dequeue` then announces it."""
    machine.queues[queue_slot(machine, channel, channel.enqueued)] = index
    channel.enqueued += 1
    task = machine.tasks[index]
    at = task.first_descriptor
    while at < task.stop_descriptor:
        machine.descriptors[at].owed += task.repeat if task.loop_to == NONE else LAST_CYCLE
        at += 1


@jit.inner
def queue_slot(machine: Machine, channel: Actor, count: int) -> int:
    return channel.index * machine.queue_slots + count % machine.queue_slots


@jit.inner
def _receive(machine: Machine, receiver: Actor) -> int:
    """Takes the words that wait in the switches, or else waits for a sender."""
    receiver.state = READY
    until = drain(machine, receiver) if receiver.backlog else BLOCKED
    if receiver.waiting_sender != NONE:
        sender = machine.actors[receiver.waiting_sender]
        receiver.waiting_sender = NONE
        sender.unready -= 1
        # So few words may reach this receiver even while another holds the stream up.
        few = machine.descriptors[receiver.descriptor].words <= machine.most_held
        if not sender.unready or few or until != BLOCKED:
            sender.waker = receiver.index
            rouse(machine, sender)
    return until


@jit.inner
def _end_descriptor(machine: Machine, channel: Actor) -> bool:
    """Moves to the next descriptor, and says whether others should have their turn first."""
    descriptor = machine.descriptors[channel.descriptor]
    descriptor.runs += 1
    descriptor.owed -= 1
    descriptor.ended = channel.clock
    channel.position = 0
    if descriptor.header_words:
        at = machine.flows[descriptor.flow].first_port
        while at < machine.flows[descriptor.flow].stop_port:
            release(machine, channel, machine.ports[at])
            at += 1
    if descriptor.release != NONE:
        release(machine, channel, descriptor.release)
        if machine.interrupt:
            return True
    task = machine.tasks[channel.task]
    following = channel.descriptor + 1
    if following == task.stop_descriptor:
        following = task.loop_to
    if following == NONE:
        channel.repeats += 1
        if channel.repeats == task.repeat:
            channel.state = COMPLETING
            return True
        following = task.first_descriptor
    spend(machine, channel, SETUP, channel.clock + machine.chaining_cycles)
    channel.descriptor = channel.subject = following
    channel.state = LOCKING
    return descriptor.header_words != 0


@jit.inner
def _claim_ports(machine: Machine, sender: Actor, flow_index: int) -> bool:
    """A packet takes all its links and receivers at once, or waits for one that is taken."""
    flow = machine.flows[flow_index]
    at = flow.first_port
    while at < flow.stop_port:
        port = machine.uses[machine.ports[at]].lock
        if not machine.locks[port].value:
            wait_for(machine, sender, port)
            return False
        at += 1
    at = flow.first_port
    while at < flow.stop_port:
        acquire(machine, sender, machine.ports[at])
        at += 1
    return True

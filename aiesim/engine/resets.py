"""The host's resets of a channel or a core. They are rare, so Python does them."""

from __future__ import annotations

from aiesim.engine import tables as t
from aiesim.engine.lowering.stage import LoweredStage
from aiesim.engine.rules.accounting import spend
from aiesim.engine.rules.channels import queue_slot
from aiesim.engine.rules.control import rouse
from aiesim.engine.rules.hazards import inform
from aiesim.engine.rules.locks import release, wait_for
from aiesim.engine.waits import party
from aiesim.faults import RaceError
from aiesim.program.model import ResetChannel, RestartCore


def reset(lowered: LoweredStage) -> None:
    """Carries out the reset that the host is at, and moves the host on."""
    machine = lowered.machine
    host = machine.actors[t.HOST]
    match lowered.stage.sequence[host.pc]:
        case ResetChannel(channel):
            _reset_channel(lowered, machine.actors[lowered.transfers.actors[channel].index])
        case RestartCore(tile):
            for number, core in enumerate(lowered.stage.cores):
                if core.tile == tile:
                    actor = machine.actors[lowered.first_core + number]
                    actor.pc, actor.state = lowered.entries[number], t.EXECUTING
                    _restart(lowered, actor)
    host.occupied = 0
    host.pc += 1


def _reset_channel(lowered: LoweredStage, channel: t.Actor) -> None:
    machine = lowered.machine
    if _is_streaming(machine, channel):
        raise RaceError(
            f"race: {party(lowered, t.HOST)} at cycle {machine.now:,} resets "
            f"{party(lowered, channel.index)} while words are moving through it, so how many "
            "arrive depends on timing; await its task first"
        )
    queued = range(channel.dequeued, channel.enqueued)
    tasks = [machine.queues[queue_slot(machine, channel, count)] for count in queued]
    if channel.state != t.DEQUEUING:
        tasks.append(channel.task)
        descriptor = machine.descriptors[channel.descriptor]
        if descriptor.header_words and channel.state in (t.READY, t.EXHAUSTED):
            flow = machine.flows[descriptor.flow]
            for at in range(flow.first_port, flow.stop_port):
                release(machine, channel, machine.ports[at])
    for task in map(machine.tasks.__getitem__, tasks):
        for at in range(task.first_descriptor, task.stop_descriptor):
            machine.descriptors[at].owed = 0
    for index in range(1, machine.first_core):
        if machine.actors[index].waiting_sender == channel.index:
            machine.actors[index].waiting_sender = t.NONE
    machine.locks[machine.uses[channel.dequeue].lock].value = 0
    machine.locks[machine.uses[channel.room].lock].value += len(queued)
    channel.dequeued, channel.position, channel.state = channel.enqueued, 0, t.DEQUEUING
    channel.epoch += 1
    _restart(lowered, channel)


def _is_streaming(machine: t.Machine, channel: t.Actor) -> bool:
    for sender in map(machine.actors.__getitem__, range(1, machine.first_core)):
        if sender.sends and sender.state == t.STREAMING and not sender.parks:
            flow = machine.flows[machine.descriptors[sender.descriptor].flow]
            receivers = range(flow.first_receiver, flow.stop_receiver)
            if any(machine.receivers[at].actor == channel.index for at in receivers):
                return True
    return bool(channel.state == t.STREAMING)


def _restart(lowered: LoweredStage, actor: t.Actor) -> None:
    """Ends an actor's wait, and orders what it does next after all that the host has seen."""
    machine = lowered.machine
    if actor.awaited != t.NONE:
        _stop_waiting(machine, actor)
    spend(machine, actor, t.IDLE, machine.now)
    if machine.with_values:
        inform(machine, actor.index, t.HOST)
    rouse(machine, actor)


def _stop_waiting(machine: t.Machine, actor: t.Actor) -> None:
    number, lock = actor.awaited, machine.locks[actor.awaited]
    waiters, at = [], lock.first_waiter
    while at != t.NONE:
        waiters.append(at)
        at = machine.actors[at].next_waiter
    lock.first_waiter = actor.awaited = t.NONE
    for other in waiters:
        if other != actor.index:
            wait_for(machine, machine.actors[other], number)

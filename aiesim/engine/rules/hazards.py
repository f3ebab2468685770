"""Races, and reads of what was never written.

Two accesses to a cell race if one writes and they overlap in time. A run with values asks more:
that a chain of locks, streams and tokens leads from the end of one to the start of the other.
For that each actor keeps a vector clock, so a race is found even when the timing was lucky.
"""

from aiesim import jit
from aiesim.engine.rules.control import interrupt
from aiesim.engine.tables import HOST, MARK, RACE, READ, UNWRITTEN, WRITE, Actor, Machine

# A cell that was written before the stage began names the host, with an epoch before its first.
FIRST_HOST_EPOCH = 2


@jit.inner
def touch(machine: Machine, actor: Actor, footprint: int, access: int) -> None:
    """Begins an access, which lasts until the actor's epoch ends."""
    at = machine.footprints[footprint]
    while at < machine.footprints[footprint + 1] and not machine.interrupt:
        index = machine.extents[at].first_cell
        while index < machine.extents[at].stop_cell:
            cell = machine.cells[index]
            if access != MARK and actor.index != HOST:  # a core sets up before the host starts
                _follow(machine, actor, cell.writer, cell.write_epoch, WRITE)
            if access & WRITE:
                _follow(machine, actor, cell.reader, cell.read_epoch, READ)
                _follow(machine, actor, cell.earlier_reader, cell.earlier_read_epoch, READ)
            if machine.rival_access or (access & READ and not cell.write_epoch):
                machine.access = access
                interrupt(machine, actor, RACE if machine.rival_access else UNWRITTEN, index)
                return
            if access & WRITE:
                cell.writer = actor.index
                cell.write_epoch = actor.epoch
                cell.reader = cell.earlier_reader = HOST
                cell.read_epoch = cell.earlier_read_epoch = 0
            elif access != MARK:
                if cell.reader != actor.index:
                    cell.earlier_reader = cell.reader
                    cell.earlier_read_epoch = cell.read_epoch
                cell.reader = actor.index
                cell.read_epoch = actor.epoch
            if not cell.write_epoch:  # a peek may have been a write
                cell.write_epoch = 1
            index += 1
        at += 1


@jit.inner
def _follow(machine: Machine, actor: Actor, other: int, epoch: int, access: int) -> None:
    """Requires that another actor's access has ended."""
    if other == actor.index or (other == HOST and epoch < FIRST_HOST_EPOCH):
        return
    known = machine.actors[other].epoch
    if machine.with_values:
        known = machine.knowledge[actor.index * machine.actor_count + other]
    if known <= epoch:
        machine.rival = other
        machine.rival_access = access
        machine.rival_epoch = epoch


@jit.inner
def poll(machine: Machine, core: Actor, footprint: int) -> None:
    """A core that spins on a flag is ordered by the flag, as it would be by a lock."""
    cell = machine.cells[machine.extents[machine.footprints[footprint]].first_cell]
    if machine.with_values and (cell.writer != HOST or cell.write_epoch >= FIRST_HOST_EPOCH):
        inform(machine, core.index, cell.writer)


@jit.inner
def note_packet(machine: Machine, sender: Actor, receiver: Actor) -> None:
    """Notices when nothing but timing puts two senders' packets in order."""
    last = receiver.last_sender
    known = machine.knowledge[sender.index * machine.actor_count + last]
    if last != HOST and last != sender.index and known <= receiver.last_sender_epoch:
        receiver.contender = sender.index
    receiver.last_sender = sender.index
    receiver.last_sender_epoch = sender.epoch


@jit.inner
def hear_of(machine: Machine, listener: int, speaker: Actor) -> None:
    """Tells a vector clock how far one actor has got, and nothing of what that actor knows."""
    machine.knowledge[listener * machine.actor_count + speaker.index] = speaker.epoch


@jit.inner
def inform(machine: Machine, listener: int, speaker: int) -> None:
    """Merges one vector clock into another. Each is an actor's or a recent release's."""
    count = machine.actor_count
    knowledge = machine.knowledge
    if speaker < count:
        hear_of(machine, speaker, machine.actors[speaker])
    listener *= count
    speaker *= count
    index = 0
    while index < count:
        heard = knowledge[speaker + index]
        known = knowledge[listener + index]
        knowledge[listener + index] = heard if heard > known else known
        index += 1

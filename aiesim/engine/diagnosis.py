"""Turns the state of a machine that has stopped into a message."""

from __future__ import annotations

from aiesim import faults
from aiesim.engine import tables as t
from aiesim.engine.lowering.stage import LoweredStage
from aiesim.engine.rules.control import LAST_CYCLE
from aiesim.engine.waits import list_waits, party, placed
from aiesim.errors import Error, RefusedError
from aiesim.program.fabric import Task


def diagnose(lowered: LoweredStage) -> Error:
    """Gives the error for the machine's interrupt."""
    machine = lowered.machine
    if machine.interrupt == t.DEADLOCK:
        return _deadlock(lowered)
    who = f"{party(lowered, machine.culprit)} at cycle {machine.cycle:,}"
    match machine.interrupt:
        case t.RACE:
            return _race(lowered, who)
        case t.UNWRITTEN:
            return faults.UnwrittenError(
                f"read of unwritten memory: {who} reads {_cell(lowered)}, which nothing has "
                "written; write them first, or acquire the lock that says they are full"
            )
        case t.OVERFLOW:
            return _overflow(lowered, who)
        case t.REWRITE:
            return _rewrite(lowered, who)
        case t.OUT_OF_BOUNDS:
            instruction = machine.code[machine.detail]
            buffer = lowered.stage.buffers[machine.registers[instruction.a]]
            return faults.CoreError(
                f"out of bounds: {who} uses element {machine.registers[instruction.b]:,} of "
                f"{buffer.name}, whose shape is {list(buffer.shape)}"
            )
        case t.NO_CASCADE:
            use, way = ("gets from", "to") if machine.detail else ("puts on", "from")
            return faults.CoreError(
                f"{who} {use} a cascade that is not connected; add an `aie.cascade_flow` {way} "
                "its tile"
            )
        case t.BAD_STEP:
            step = machine.registers[machine.code[machine.detail].c]
            return faults.CoreError(f"{who} enters a loop with step {step}; steps start at 1")
    name = lowered.actor_name(machine.culprit)
    return RefusedError(f"{name} goes on beyond cycle {LAST_CYCLE:,}, the simulator's last")


def _deadlock(lowered: LoweredStage) -> Error:
    machine = lowered.machine
    last = max(machine.actors[index].clock for index in range(machine.actor_count))
    message = f"deadlock at cycle {last:,}:{list_waits(lowered)}"
    if isinstance(lowered.stage.sequence[machine.actors[t.HOST].pc], Task):
        return faults.QueueOverflowError(
            f"{message}\nThe queue stays full. Push the tasks that it waits for first, or use "
            "fewer and longer ones."
        )
    return faults.DeadlockError(message)


def _cell(lowered: LoweredStage) -> str:
    buffer, span = lowered.footprints.locate(lowered.machine.detail, lowered.stage.buffers)
    return f"bytes {span[0]:,} to {span[-1]:,} of {buffer.name} on tile {buffer.tile}"


def _race(lowered: LoweredStage, who: str) -> Error:
    machine = lowered.machine
    rival, wrote = machine.actors[machine.rival], machine.rival_access == t.WRITE
    if rival.epoch == machine.rival_epoch:
        name = party(lowered, rival.index)
        if rival.index >= lowered.first_core:  # its counter has moved on from the access
            access = lowered.code.sources[rival.latest_access]
            name = placed(lowered.actor_name(rival.index), access)
        conflict = f" while {name} {'writes' if wrote else 'reads'} them"
    else:
        name = lowered.actor_name(rival.index)
        conflict = f", and no lock makes it wait for the {'write' if wrote else 'read'} by {name}"
    advice = "hand the buffer over with a release and an acquire"
    if t.HOST in (machine.culprit, machine.rival):
        advice = "read a parameter only after an acquire that the host's later steps allow"
    return faults.RaceError(
        f"race: {who} {'writes' if machine.access & t.WRITE else 'reads'} {_cell(lowered)}"
        f"{conflict}; {advice}"
    )


def _overflow(lowered: LoweredStage, who: str) -> Error:
    machine = lowered.machine
    number = machine.uses[machine.detail].lock
    lock = machine.locks[number]
    return faults.LockOverflowError(
        f"lock overflow: {who} releases {lowered.locks.names[number]} to {lock.value}, and a lock "
        f"holds at most {lock.limit}; it is released more often than it is acquired"
    )


def _rewrite(lowered: LoweredStage, who: str) -> Error:
    machine, transfers = lowered.machine, lowered.transfers
    old = machine.descriptors[machine.detail].replaces
    descriptor, task = transfers.descriptor_sources[old], transfers.task_of(old)
    user = placed(f"a task of {task.channel}", task, f"on {descriptor.buffer}")
    return faults.RaceError(
        f"descriptor in use: {who} rewrites descriptor {descriptor.id}, which {user} has yet to "
        "run; await that task first, or use another id"
    )

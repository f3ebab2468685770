"""Turns the state of a machine that has stopped into a message."""

from __future__ import annotations

from aiesim.engine import faults
from aiesim.engine import tables as t
from aiesim.engine.lowering.locks import Supplier
from aiesim.engine.lowering.stage import LoweredStage
from aiesim.engine.rules.control import LAST_CYCLE
from aiesim.errors import Error, RefusedError
from aiesim.program.code import Call
from aiesim.program.fabric import Task
from aiesim.program.source import Located

_MOST_WAITS_LISTED = 16
_MOST_SUPPLIERS_LISTED = 4


def diagnose(lowered: LoweredStage) -> Error:
    """The error for the machine's interrupt."""
    machine = lowered.machine
    if machine.interrupt == t.DEADLOCK:
        last = max(machine.actors[index].clock for index in range(machine.actor_count))
        return faults.DeadlockError(f"deadlock at cycle {last:,}:{list_waits(lowered)}")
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
        case t.BAD_STEP:
            step = machine.registers[machine.code[machine.detail].c]
            return faults.CoreError(f"{who} enters a loop with step {step}; steps start at 1")
    name = lowered.actor_name(machine.culprit)
    return RefusedError(f"{name} goes on beyond cycle {LAST_CYCLE:,}, the simulator's last")


def party(lowered: LoweredStage, index: int) -> str:
    """An actor, and where it stands in the program."""
    actor = lowered.machine.actors[index]
    part: Located | None = None
    place = ""
    if index == t.HOST:
        part = lowered.stage.sequence[actor.pc]
        place = f"step {actor.pc + 1} of its sequence"
    elif index >= lowered.first_core:
        part = lowered.code.sources[actor.pc]
        place = f"calling {part.kernel}" if isinstance(part, Call) else ""
    elif actor.state != t.DEQUEUING:
        part = descriptor = lowered.transfers.descriptor_sources[actor.descriptor]
        place = f"descriptor {descriptor.id}, on {descriptor.buffer}"
    return _placed(lowered.actor_name(index), part, place)


def _placed(name: str, part: Located | Supplier | None, place: str = "") -> str:
    line = "" if part is None or part.line is None else f"line {part.line}"
    details = ", ".join(filter(None, (line, place)))
    return f"{name} ({details})" if details else name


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
            name = _placed(lowered.actor_name(rival.index), access)
        conflict = f" while {name} {'writes' if wrote else 'reads'} them"
    else:
        name = lowered.actor_name(rival.index)
        conflict = f", and no lock makes it wait for the {'write' if wrote else 'read'} by {name}"
    return faults.RaceError(
        f"race: {who} {'writes' if machine.access & t.WRITE else 'reads'} {_cell(lowered)}"
        f"{conflict}; hand the buffer over with a release and an acquire"
    )


def _overflow(lowered: LoweredStage, who: str) -> Error:
    machine = lowered.machine
    number = machine.uses[machine.detail].lock
    lock = machine.locks[number]
    if machine.culprit == t.HOST:
        op = lowered.stage.sequence[machine.actors[t.HOST].pc]
        assert isinstance(op, Task)  # the verifier has seen every value that the host sets
        return faults.QueueOverflowError(
            f"queue overflow: {who} pushes a task on {op.channel}, which runs one and has its "
            f"limit of {lock.limit} waiting; await an earlier task first"
        )
    return faults.LockOverflowError(
        f"lock overflow: {who} releases {lowered.locks.names[number]} to {lock.value}, and a lock "
        f"holds at most {lock.limit}; it is released more often than it is acquired"
    )


def _rewrite(lowered: LoweredStage, who: str) -> Error:
    machine, transfers = lowered.machine, lowered.transfers
    old = machine.descriptors[machine.detail].replaces
    descriptor, task = transfers.descriptor_sources[old], transfers.task_of(old)
    user = _placed(f"a task of {task.channel}", task, f"on {descriptor.buffer}")
    return faults.RaceError(
        f"descriptor in use: {who} rewrites descriptor {descriptor.id}, which {user} has yet to "
        "run; await that task first, or use another id"
    )


def warnings(lowered: LoweredStage) -> tuple[str, ...]:
    """Some programs do not mind the order of their packets, so a race between them is no error."""
    actors = map(lowered.machine.actors.__getitem__, range(lowered.first_core))
    return tuple(
        f"packets race to {lowered.actor_name(actor.index)}: no lock orders those of "
        f"{lowered.actor_name(actor.contender)} with another sender's, so the order of their data "
        "depends on timing"
        for actor in actors
        if actor.contender
    )


def list_waits(lowered: LoweredStage) -> str:
    """A line for the host, then for each actor that an earlier line waits for, depth first."""
    lines: dict[int, str] = {}
    pending = [t.HOST]
    while pending:
        index = pending.pop()
        if index not in lines:
            lines[index], suppliers = _wait(lowered, index)
            pending += reversed(suppliers)
    shown = list(lines.values())
    if len(shown) > _MOST_WAITS_LISTED:
        shown[_MOST_WAITS_LISTED:] = [f"and {len(shown) - _MOST_WAITS_LISTED} more"]
    return "".join(f"\n  {line}" for line in shown)


def _wait(lowered: LoweredStage, index: int) -> tuple[str, list[int]]:
    """What an actor waits for, and the actors that should supply it."""
    machine = lowered.machine
    actor, who = machine.actors[index], party(lowered, index)
    if actor.awaited != t.NONE:
        return _wait_for_lock(lowered, actor, who)
    if index >= lowered.first_core:
        ended = machine.code[actor.pc].op == t.END
        return f"{who} {'has reached the end of its program' if ended else 'keeps running'}", []
    channel = lowered.transfers.channels[index - 1]
    if actor.state == t.ROUTING:
        return f"{who} sends a packet that no flow carries", []
    if actor.state != t.READY:
        return f"{who} keeps running", []
    progress = f"after {actor.position:,} of {machine.descriptors[actor.descriptor].words:,} words"
    if actor.sends:
        others = [i for i in range(1, lowered.first_core) if machine.actors[i].feeder == index]
        need = "to take its data"
    else:
        flows = (flow for flow in lowered.stage.flows if channel in flow.destinations)
        others = sorted({lowered.transfers.actors[flow.source].index for flow in flows})
        need = "to send data"
    names = _several([lowered.actor_name(other) for other in others])
    return f"{who} waits for {names} {need}, {progress}", others


def _wait_for_lock(lowered: LoweredStage, actor: t.Actor, who: str) -> tuple[str, list[int]]:
    number, machine = actor.awaited, lowered.machine
    name, lock = lowered.locks.names[number], machine.locks[number]
    suppliers = {each.actor: each for each in reversed(lowered.locks.suppliers[number])}
    others = sorted(suppliers)
    if actor.index == t.HOST:
        return f"{who} waits for {name}", others
    if actor.index < lowered.first_core and actor.state == t.DEQUEUING:
        if actor.task == t.NONE:
            return f"{who} has no task left, and the host's sequence has none for it", []
        return f"{who} waits for the host to push its next task", others
    if actor.index < lowered.first_core and actor.state == t.ROUTING:
        return f"{who} waits for {name}", others
    state = "is held" if lock.held else f"is {lock.value}"
    names = _several([_placed(lowered.actor_name(other), suppliers[other]) for other in others])
    supply = f"{names} should release it" if others else "nothing in the program releases it"
    return f"{who} waits for {name}, which {state}; {supply}", others


def _several(names: list[str]) -> str:
    if len(names) > _MOST_SUPPLIERS_LISTED:
        names[_MOST_SUPPLIERS_LISTED:] = [f"{len(names) - _MOST_SUPPLIERS_LISTED} more"]
    return " and ".join(names)

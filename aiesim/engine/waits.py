"""Where each actor stands in the program, and who waits for whom."""

from __future__ import annotations

from aiesim.engine import tables as t
from aiesim.engine.lowering.locks import Supplier
from aiesim.engine.lowering.stage import LoweredStage
from aiesim.program.code import Call
from aiesim.program.source import Located

_MOST_WAITS_LISTED = 16
_MOST_SUPPLIERS_LISTED = 4
_ENDLESS_TRIPS = 1 << 30  # programs write "for ever" as a loop to 2^31 - 1 or beyond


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
    return placed(lowered.actor_name(index), part, place)


def placed(name: str, part: Located | Supplier | None, place: str = "") -> str:
    line = "" if part is None or part.line is None else f"line {part.line}"
    details = ", ".join(filter(None, (line, place)))
    return f"{name} ({details})" if details else name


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
        running = "loops for ever, and uses no lock" if _spins(machine, actor) else "keeps running"
        return f"{who} {'has reached the end of its program' if ended else running}", []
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
    names = _several([placed(lowered.actor_name(other), suppliers[other]) for other in others])
    supply = f"{names} should release it" if others else "nothing in the program releases it"
    return f"{who} waits for {name}, which {state}; {supply}", others


def _several(names: list[str]) -> str:
    if len(names) > _MOST_SUPPLIERS_LISTED:
        names[_MOST_SUPPLIERS_LISTED:] = [f"{len(names) - _MOST_SUPPLIERS_LISTED} more"]
    return " and ".join(names)


def only_spins(lowered: LoweredStage) -> bool:
    """Whether all that still moves is cores in endless loops, which can wake nobody."""
    machine = lowered.machine
    for index in range(machine.actor_count):
        actor = machine.actors[index]
        if actor.awaited != t.NONE:
            continue
        if index >= lowered.first_core:
            stuck = machine.code[actor.pc].op == t.END or _spins(machine, actor)
        else:
            stuck = actor.state in (t.ROUTING, t.READY) and actor.clock < machine.now
        if not stuck:
            return False
    return True


def _spins(machine: t.Machine, core: t.Actor) -> bool:
    """Whether a core is inside an endless loop that uses no lock."""
    code, registers = machine.code, machine.registers
    at = core.pc
    while (last := code[at]).op not in (t.END, t.ACQUIRE, t.RELEASE):
        if last.op == t.REPEAT_LOOP and last.target <= core.pc:
            if any(code[each].op in (t.ACQUIRE, t.RELEASE) for each in range(last.target, core.pc)):
                return False
            if registers[last.b] - registers[last.a] > _ENDLESS_TRIPS * registers[last.c]:
                return True
        at += 1
    return False

"""Where each actor stands in the program, and who waits for whom."""

from __future__ import annotations

from aiesim.device.model import Tile
from aiesim.engine import tables as t
from aiesim.engine.lowering.locks import Supplier
from aiesim.engine.lowering.stage import LoweredStage
from aiesim.faults import CoreError
from aiesim.program.code import ENDLESS_TRIPS, Call, For
from aiesim.program.fabric import Task
from aiesim.program.model import Await
from aiesim.program.source import Located

_MOST_WAITS_LISTED = 16
_MOST_SUPPLIERS_LISTED = 4


def party(lowered: LoweredStage, index: int) -> str:
    """Names an actor, and where it stands in the program."""
    actor = lowered.machine.actors[index]
    part: Located | None = None
    place = ""
    if index == t.HOST:
        if actor.pc in lowered.pause:
            return "the host (between two runs)"
        part = lowered.stage.sequence[actor.pc]
        place = f"step {actor.pc - lowered.machine.first_host_op + 1} of its sequence"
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


def core_error(lowered: LoweredStage, statement: Located, fault: str) -> CoreError:
    who = placed(lowered.actor_name(lowered.machine.culprit), statement)
    return CoreError(f"{who} at cycle {lowered.machine.cycle:,} {fault}")


def list_waits(lowered: LoweredStage) -> str:
    """Writes a line for the host, then for each actor that a line waits for, depth first."""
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
    """Tells what an actor waits for, and the actors that should supply it."""
    machine = lowered.machine
    actor, who = machine.actors[index], party(lowered, index)
    if actor.awaited != t.NONE:
        return _wait_for_lock(lowered, actor, who)
    if index == t.HOST:
        return f"{who} keeps running", []
    if index >= lowered.first_core:
        if actor.state != t.EXECUTING and actor.blocked:
            return _wait_for_cascade(lowered, actor, who)
        ended = machine.code[actor.pc].op == t.END
        running = "loops for ever, and uses no lock" if _spins(lowered, actor) else "keeps running"
        return f"{who} {'has reached the end of its program' if ended else running}", []
    channel = lowered.transfers.channels[index - 1]
    if actor.state == t.ROUTING:
        return f"{who} sends a packet that no flow carries", []
    if actor.state != t.READY:
        return f"{who} keeps running", []
    progress = f"after {actor.position:,} of {machine.descriptors[actor.descriptor].words:,} words"
    if actor.sends:
        others = [
            i for i in range(1, lowered.first_core) if machine.actors[i].waiting_sender == index
        ]
        need = "to take its data"
    else:
        flows = (flow for flow in lowered.stage.flows if channel in flow.destinations)
        others = sorted({lowered.transfers.actors[flow.source].index for flow in flows})
        need = "to send data"
    names = _several([lowered.actor_name(other) for other in others])
    return f"{who} waits for {names} {need}, {progress}", others


def _wait_for_cascade(lowered: LoweredStage, core: t.Actor, who: str) -> tuple[str, list[int]]:
    gets = core.state == t.GETTING
    number = core.cascade_in if gets else core.cascade_out
    row, cascade = lowered.machine.cascades[number], lowered.stage.cascades[number]
    other, tile = (row.source, cascade.source) if gets else (row.target, cascade.target)
    need = "put a word on" if gets else "get words from"
    wait = f"{who} waits for core {tile} to {need} their cascade, after {row.put:,} words"
    return (f"{wait}; that tile has no program", []) if other == t.HOST else (wait, [other])


def _wait_for_lock(lowered: LoweredStage, actor: t.Actor, who: str) -> tuple[str, list[int]]:
    number, machine = actor.awaited, lowered.machine
    name, lock = lowered.locks.names[number], machine.locks[number]
    suppliers = {each.actor: each for each in reversed(lowered.locks.suppliers[number])}
    others = sorted(suppliers)
    if actor.index == t.HOST:
        op = lowered.stage.sequence[actor.pc]
        if isinstance(op, Await) and op.channel in lowered.transfers.lost_tokens:
            return f"{who} waits for {name}, {_no_route(op.channel.tile)}", []
        return f"{who} waits for {name}", others
    if actor.index < lowered.first_core and actor.state == t.DEQUEUING:
        rest = lowered.stage.sequence[machine.actors[t.HOST].pc : machine.stop_host_op]
        channel = lowered.transfers.channels[actor.index - 1]
        if not any(isinstance(op, Task) and op.channel == channel for op in rest):
            return f"{who} has no task left, and the host's sequence has none for it", []
        return f"{who} waits for the host to push its next task", others
    if actor.index < lowered.first_core and actor.state == t.ROUTING:
        return f"{who} waits for {name}", others
    state = "is held" if lock.held else f"is {lock.value}"
    names = _several([placed(lowered.actor_name(other), suppliers[other]) for other in others])
    supply = f"{names} should release it" if others else "nothing in the program releases it"
    return f"{who} waits for {name}, which {state}; {supply}", others


def _no_route(tile: Tile) -> str:
    return (
        "which has no route to the host: only a shim's tokens get one by default. Add an "
        f"`aie.packet_flow` from the TileControl port of tile {tile} to the South port of its shim"
    )


def _several(names: list[str]) -> str:
    if len(names) > _MOST_SUPPLIERS_LISTED:
        names[_MOST_SUPPLIERS_LISTED:] = [f"{len(names) - _MOST_SUPPLIERS_LISTED} more"]
    return " and ".join(names)


def only_spins(lowered: LoweredStage) -> bool:
    """Tells whether all that still moves is cores in endless loops, which can wake nobody."""
    machine = lowered.machine
    for index in range(machine.actor_count):
        actor = machine.actors[index]
        if not (actor.blocked or (index >= lowered.first_core and _spins(lowered, actor))):
            return False
    return True


def _spins(lowered: LoweredStage, core: t.Actor) -> bool:
    """Tells whether a core is inside an endless loop that uses no lock and no cascade."""
    code, registers = lowered.machine.code, lowered.machine.registers
    signals = [t.ACQUIRE, t.RELEASE, t.PUT, t.GET]
    if core.cascade_in != t.NONE or core.cascade_out != t.NONE:
        signals.append(t.CALL)
    at = core.pc
    while (last := code[at]).op not in (t.END, *signals):
        if last.op == t.REPEAT_LOOP and last.target <= core.pc:
            if any(code[each].op in signals for each in range(last.target, core.pc)):
                return False
            loop = lowered.code.sources[at]
            counted = isinstance(loop, For) and loop.proceed is None
            if (
                counted
                and registers[last.b] - registers[last.a] > ENDLESS_TRIPS * registers[last.c]
            ):
                return True
        at += 1
    return False

"""Faults of a stage that ran to its end: what lucky timing hid, and what was left undone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from aiesim.engine import tables as t
from aiesim.engine.faults import QueueOverflowError, RaceError
from aiesim.engine.lowering.stage import LoweredStage
from aiesim.engine.waits import party, placed
from aiesim.program.fabric import Channel, Task
from aiesim.program.model import Await


def audit(lowered: LoweredStage, foreign: bool) -> tuple[str, ...]:
    """Raises for a fault, and returns warnings. A foreign program may not mind packets' order."""
    _check_queues(lowered)
    races = tuple(_packet_races(lowered))
    if races and not foreign:
        raise RaceError(f"race: {races[0]}; let the senders take turns by a lock")
    return *races, *islice(chain(_undelivered(lowered), _unread(lowered)), 1)


def _check_queues(lowered: LoweredStage) -> None:
    """A host that has not waited cannot know that any task has left a queue."""
    pushed: Counter[Channel] = Counter()
    for step, op in enumerate(lowered.stage.sequence, 1):
        if isinstance(op, Await):
            pushed.clear()
        elif isinstance(op, Task):
            pushed[op.channel] += 1
            depth = lowered.device.spec(op.channel.tile).dma.queue_depth
            if pushed[op.channel] > 1 + depth:
                host = placed("the host", op, f"step {step} of its sequence")
                raise QueueOverflowError(
                    f"queue overflow: {host} pushes {pushed[op.channel]} tasks on {op.channel} "
                    f"with no wait between them, and it runs one and holds {depth} more. They "
                    "fit only if the first happens to have ended; await an earlier task first"
                )


def _packet_races(lowered: LoweredStage) -> Iterator[str]:
    transfers = lowered.transfers
    for index in range(1, lowered.first_core):
        if contender := lowered.machine.actors[index].contender:
            channel = transfers.channels[contender - 1]
            task = next(each for each in transfers.task_sources if each.channel == channel)
            yield (
                f"packets race to {lowered.actor_name(index)}: no lock orders those of "
                f"{placed(str(channel), task.chain[0])} with another sender's, so the order of "
                "their data depends on timing"
            )


def _undelivered(lowered: LoweredStage) -> Iterator[str]:
    """Data that waits for a receiver at the end was probably meant to be part of the result."""
    actors = lowered.machine.actors
    for index in range(1, lowered.first_core):
        receiver = actors[index]
        if receiver.feeder != t.NONE and receiver.awaited != t.NONE:
            yield (
                f"data was left undelivered: when the host finished, "
                f"{party(lowered, receiver.feeder)} had more to send, and {party(lowered, index)} "
                f"was waiting for {lowered.locks.names[receiver.awaited]}"
            )


def _unread(lowered: LoweredStage) -> Iterator[str]:
    """So was data that a core's tile received and nothing took. A mem tile may keep its own."""
    locks, stage = lowered.machine.locks, lowered.stage
    raised = {each.name for row, each in enumerate(stage.locks) if locks[row].value > each.initial}
    for task in stage.tasks if raised else ():
        if task.channel.direction == "S2MM" and lowered.device.kind(task.channel.tile) == "core":
            for each in task.chain:
                if each.release and each.release.lock in raised:
                    yield (
                        f"data was left unread: {placed(str(task.channel), each)} released lock "
                        f"{each.release.lock}, and nothing had acquired it when the host finished"
                    )

"""Faults of a stage that ran to its end: what lucky timing hid, and what was left undone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from aiesim.engine import tables as t
from aiesim.engine.lowering.stage import LoweredStage
from aiesim.engine.waits import party, placed
from aiesim.faults import RaceError
from aiesim.program.fabric import Channel, Task
from aiesim.program.model import Await, ResetChannel


def audit(lowered: LoweredStage, last: bool) -> tuple[str, ...]:
    """Raises for a fault, and returns warnings. A foreign program may not mind packets' order.

    Data may be left over for a later sequence, unless this is the `last` of its configuration.
    """
    races = tuple(_packet_races(lowered))
    if races and not lowered.foreign:
        raise RaceError(f"race: {races[0]}; let the senders take turns by a lock")
    left_over = chain(_undelivered(lowered), _unread(lowered)) if last else ()
    kinds = _full_queues(lowered), left_over
    return *races, *(first for kind in kinds for first in islice(kind, 1))


def _full_queues(lowered: LoweredStage) -> Iterator[str]:
    """A host that has not waited cannot know that any task has left a queue."""
    pushed: Counter[Channel] = Counter()
    first, stop = lowered.machine.first_host_op, lowered.machine.stop_host_op
    for at, op in enumerate(lowered.stage.sequence[first:stop], first):
        if isinstance(op, Await | ResetChannel):
            pushed.clear()
        elif isinstance(op, Task):
            pushed[op.channel] += 1
            depth = lowered.device.spec(op.channel.tile).dma.queue_depth
            waited = lowered.machine.host_ops[at].waited
            if waited or pushed[op.channel] > 1 + depth:
                host = placed("the host", op, f"step {at - first + 1} of its sequence")
                yield (
                    f"{host} pushes a task on {op.channel}, whose queue of "
                    f"{depth} {'is' if waited else 'may be'} full. Since its change 3734 mlir-aie "
                    "waits for room, as this run does; with an earlier release the chip drops "
                    "such a task. Await an earlier task first to suit both"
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
        if (receiver.waiting_sender != t.NONE or receiver.backlog) and receiver.awaited != t.NONE:
            left = f"the switches held {receiver.backlog} words"
            if receiver.waiting_sender != t.NONE:
                left = f"{party(lowered, receiver.waiting_sender)} had more to send"
            yield (
                f"data was left undelivered: when the host finished, {left}, and "
                f"{party(lowered, index)} was waiting for {lowered.locks.names[receiver.awaited]}"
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

"""The host's sequence: which tasks it queues, in what order, and when it waits."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from aiesim.program.fabric import Channel, Stride, Task
from aiesim.program.model import Await, HostOp
from codegen.lowering.descriptors import Run, descriptor, fold, legalise
from codegen.lowering.moves import Script
from codegen.mapping.plan import Plan


@dataclass
class _Queue:
    channel: Channel
    depth: int
    free: deque[int]  # descriptor ids
    tasks: deque[int] = field(default_factory=deque)  # positions in the sequence


def host_sequence(plan: Plan, hosted: Sequence[tuple[Script, range]]) -> tuple[HostOp, ...]:
    """Queue every task as early as its channel has room, in the order in which they are needed.

    The host waits only to free a place in a queue or a descriptor, and at the end for the results.
    """
    queues: list[_Queue] = []
    runs: list[tuple[Run, _Queue]] = []
    for script, ids in hosted:
        dma = plan.device.spec(script.channel.tile).dma
        queues.append(_Queue(script.channel, dma.queue_depth, deque(ids)))
        pieces = [
            piece
            for block in range(plan.tiling.block_count)
            for piece in legalise(script.block(block), dma, block * plan.tiling.steps)
        ]
        runs += [(run, queues[-1]) for run in fold(pieces, dma, len(ids))]
    sequence: list[HostOp] = []
    for run, queue in sorted(runs, key=lambda pair: pair[0].chain[0].time):
        while len(queue.tasks) == queue.depth or len(queue.free) < len(run.chain):
            queue.free += _await(sequence, queue.tasks.popleft())
        queue.tasks.append(len(sequence))
        sequence.append(_task(run, queue))
    for script, queue in zip((script for script, _ in hosted), queues, strict=True):
        if script.period is None and script.channel.direction == "S2MM":
            _await(sequence, queue.tasks[-1])
    return tuple(sequence)


def _await(sequence: list[HostOp], position: int) -> Iterator[int]:
    """Wait for an earlier task, and return its descriptors."""
    task = sequence[position]
    assert isinstance(task, Task)
    sequence[position] = replace(task, issue_token=True)
    sequence.append(Await(task.channel))
    return (link.id for link in task.chain)


def _task(run: Run, queue: _Queue) -> Task:
    advances = run.advances or [0] * len(run.chain)
    chain = tuple(
        descriptor(piece, queue.free.popleft(), Stride(run.repeat, step) if step else None)
        for piece, step in zip(run.chain, advances, strict=True)
    )
    return Task(queue.channel, chain, run.repeat)

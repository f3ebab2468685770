"""The host's sequence: which tasks it queues, in what order, and when it waits."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from aiesim.errors import CapacityError
from aiesim.program.fabric import Channel, Stride, Task
from aiesim.program.model import Await, HostOp
from aiesim.program.toolchain import pattern_limits
from codegen.lowering.descriptors import Piece, descriptor, joined, legalise
from codegen.lowering.folding import Repetition, fold
from codegen.lowering.moves import Script
from codegen.lowering.rings import idle_lock
from codegen.mapping.plan import Plan

MOST_TRANSFERS = 3_000_000


@dataclass
class _Queue:
    channel: Channel
    depth: int
    free: deque[int]  # descriptor ids
    idle_lock: str | None
    tasks: deque[int] = field(default_factory=deque)  # positions in the sequence


def host_sequence(plan: Plan, hosted: Sequence[tuple[Script, range]]) -> tuple[HostOp, ...]:
    """Queue every task as early as its channel has room, in the order in which they are needed.

    The host waits only to free a place in a queue or a descriptor, and at the end for the results.
    """
    _check_length(plan, hosted)
    queues: list[_Queue] = []
    runs: list[tuple[Repetition, _Queue]] = []
    for script, ids in hosted:
        depth = plan.device.spec(script.channel.tile).dma.queue_depth
        idle = idle_lock(plan.device, script.channel.tile)
        queues.append(_Queue(script.channel, depth, deque(ids), idle))
        runs += [(run, queues[-1]) for run in runs_of(plan, script, ids, plan.tiling.block_count)]
    sequence: list[HostOp] = []
    for run, queue in sorted(runs, key=lambda pair: pair[0].chain[0].time):
        while len(queue.tasks) == queue.depth or len(queue.free) < len(run.chain):
            queue.free += _await(sequence, queue.tasks.popleft())
        queue.tasks.append(len(sequence))
        sequence.append(_task(run, queue))
    for script, queue in zip((script for script, _ in hosted), queues, strict=True):
        if script.shifts and script.channel.direction == "S2MM":
            _await(sequence, queue.tasks[-1])
    return tuple(sequence)


def descriptors_per_block(plan: Plan, hosted: Sequence[tuple[Script, range]]) -> int:
    """Counts what the host writes for the first block, which is the most of any block."""
    return sum(len(run.chain) for script, ids in hosted for run in runs_of(plan, script, ids, 1))


def runs_of(plan: Plan, script: Script, ids: range, blocks: int) -> Iterator[Repetition]:
    """Long blocks are folded one by one, and once for each phase. Short ones fold together."""
    dma = plan.device.spec(script.channel.tile).dma
    limits = pattern_limits(plan.device, dma, from_host=True)
    by_phase: dict[Hashable, tuple[list[Piece], list[Repetition]]] = {}
    pending: list[Piece] = []
    for block in range(blocks):
        if (phase := script.phase(block)) not in by_phase:
            pieces = list(legalise(script.moves(block), dma, limits))
            by_phase[phase] = pieces, list(fold(pieces, dma, len(ids)))
        pieces, runs = by_phase[phase]
        shifts, start = script.shifts(block) if script.shifts else {}, block * plan.tiling.steps
        if len(pieces) <= len(ids):
            pending += _shifted(pieces, shifts, start)
            continue
        yield from fold(joined(pending, dma, limits), dma, len(ids))
        yield from (run._replace(chain=_shifted(run.chain, shifts, start)) for run in runs)
        pending = []
    yield from fold(joined(pending, dma, limits), dma, len(ids))


def _shifted(pieces: Sequence[Piece], shifts: Mapping[str, int], start: int) -> list[Piece]:
    return [Piece(a, offset + shifts.get(a.local, 0), start + time) for a, offset, time in pieces]


def _check_length(plan: Plan, hosted: Sequence[tuple[Script, range]]) -> None:
    transfers = plan.tiling.block_count * descriptors_per_block(plan, hosted)
    if transfers > MOST_TRANSFERS:
        raise CapacityError(
            f"the host would set up {transfers:,} transfers for {plan.group.name}, and the limit "
            f"is {MOST_TRANSFERS:,}; use larger tiles, more cores or a smaller problem",
            "host code",
        )


def _await(sequence: list[HostOp], position: int) -> Iterator[int]:
    """Wait for an earlier task, and return its descriptors."""
    task = sequence[position]
    assert isinstance(task, Task)
    sequence[position] = replace(task, issue_token=True)
    sequence.append(Await(task.channel))
    return (link.id for link in task.chain)


def _task(run: Repetition, queue: _Queue) -> Task:
    advances = run.advances or [0] * len(run.chain)
    iterations = (Stride(run.repeat, step) if step else None for step in advances)
    chain = tuple(
        descriptor(piece, queue.free.popleft(), queue.idle_lock, iteration)
        for piece, iteration in zip(run.chain, iterations, strict=True)
    )
    return Task(queue.channel, chain, run.repeat)

"""The pass that lets stages run at once on different columns, each streaming to the next."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from aiesim.device.model import Device
from aiesim.errors import CapacityError
from aiesim.program.fabric import Channel, Flow, Stride, Task
from aiesim.program.labels import LoopLabel
from aiesim.program.model import Await, HostOp, Program, Stage
from aiesim.program.sharing import tensors_used
from codegen.lowering.assembly import routed
from codegen.lowering.renaming import renamed
from codegen.mapping.plan import OUTPUTS, Plan
from codegen.sharing.columns import Placed, columns_of, side_by_side

_Sequence = tuple[HostOp, ...]


def stream_results(program: Program, plans: Sequence[Plan]) -> Placed:
    """Joins each stage whose choice `streams` to the next, so that its result never reaches DRAM.

    cores -> mem tile -> DRAM, a switch, DRAM -> mem tile -> cores
        ->    cores -> mem tile -> another column's mem tile -> cores
    """
    stages, shifts, start = [*program.stages], [0] * len(plans), 0
    for end in (at + 1 for at, plan in enumerate(plans) if not plan.choice.streams):
        if end - start > 1:
            run = slice(start, end)
            stages[run], shifts[run] = pipelined(program.device, stages[run], plans[run])
        start = end
    streamed = {plan.group.name for plan in plans if plan.choice.streams}
    tensors = tuple(tensor for tensor in program.tensors if tensor.name not in streamed)
    return Placed(replace(program.with_stages(stages), tensors=tensors), shifts)


def pipelined(
    device: Device, stages: Sequence[Stage], plans: Sequence[Plan]
) -> tuple[list[Stage], list[int]]:
    """Gives routed stages one configuration, and says how far east each moved.

    The first stage gets the host's whole sequence, and so all the time. The others get none.
    """
    if sum(len(columns_of(stage)) for stage in stages) > device.columns:
        raise _refusal(stages[0], f"the stages need more than the {device.columns} columns")
    if any(e.origin and e.fifo != OUTPUTS for plan in plans[1:] for e in plan.locals):
        raise _refusal(stages[0], "the host has to repack an input in between")
    whole, shifts = side_by_side(stages)
    moved = [
        replace(stage, sequence=renamed(tuple(stage.sequence), *shift))
        for stage, shift in zip(stages, shifts, strict=True)
    ]
    links = dict(link for pair in pairwise(moved) for link in _links(*pair))
    whole = routed(device, replace(whole, flows=tuple(_bypassing(whole.flows, links))))
    sequence = _at_once(moved, {*links, *links.values()})
    if left := tensors_used(sequence, {stage.name for stage in stages[:-1]}):
        raise _refusal(stages[0], f"{left[0]} is read more than once")
    columns = [shift.columns for shift in shifts]
    first, *others = (
        _relabelled(replace(whole, name=stage.name, labels=stage.labels), stages, at, columns[at])
        for at, stage in enumerate(stages)
    )
    rest = (replace(stage, sequence=(), continues=True) for stage in others)
    return [replace(first, sequence=sequence), *rest], columns


def _links(producer: Stage, consumer: Stage) -> Iterator[tuple[Channel, Channel]]:
    """Pairs each shim channel that writes the result with one that reads just what it wrote."""
    written, read = (_addresses(stage, producer.name) for stage in (producer, consumer))
    if not written or sorted(written.values()) != sorted(read.values()):
        raise _refusal(producer, f"{consumer.name} does not read it once, in the order it is made")
    readers = {addresses: channel for channel, addresses in read.items()}
    return ((channel, readers[addresses]) for channel, addresses in written.items())


def _addresses(stage: Stage, tensor: str) -> dict[Channel, bytes]:
    """Lists the elements that each channel moves, in order, if they all belong to one tensor."""
    tasks: dict[Channel, list[Task]] = {}
    for task in (op for op in stage.sequence if isinstance(op, Task)):
        tasks.setdefault(task.channel, []).append(task)
    return {
        channel: b"".join(part for task in own for part in _walked(task))
        for channel, own in tasks.items()
        if all(descriptor.buffer == tensor for task in own for descriptor in task.chain)
    }


def _walked(task: Task) -> Iterator[bytes]:
    for turn in range(task.repeat):
        for each in task.chain:
            size, stride = each.iteration or (1, 0)
            offsets = np.array(each.offset + turn % size * stride)
            for size, stride in each.dims or [Stride(each.length, 1)]:
                offsets = offsets[..., None] + np.arange(size) * stride
            yield offsets.tobytes()


def _bypassing(flows: Sequence[Flow], links: dict[Channel, Channel]) -> Iterator[Flow]:
    """Makes one flow of each pair that met in DRAM."""
    onwards = {flow.source: flow.destinations for flow in flows}
    for flow in flows:
        if flow.destinations[0] in links:
            yield Flow(flow.source, onwards[links[flow.destinations[0]]])
        elif flow.source not in links.values():
            yield flow


def _at_once(stages: Sequence[Stage], bypassed: set[Channel]) -> _Sequence:
    """Merges the stages' sequences, so that the host waits only once all of them have work."""
    starts, ends = list[_Sequence](), list[HostOp]()
    for stage in stages:
        ops = tuple(op for op in stage.sequence if getattr(op, "channel", None) not in bypassed)
        end = max((at + 1 for at, op in enumerate(ops) if not isinstance(op, Await)), default=0)
        starts.append(ops[:end])
        ends += ops[end:]
    starts.sort(key=_waits)
    if _waits(starts[-2]):
        raise _refusal(stages[0], "the host would have to wait for two stages in turn")
    return *(op for start in starts for op in start), *ends


def _waits(sequence: _Sequence) -> bool:
    return any(isinstance(op, Await) for op in sequence)


def _relabelled(stage: Stage, pipeline: Sequence[Stage], at: int, columns: int) -> Stage:
    """Counts all the work under the first stage, and places the streamed tensors in L2."""
    labels, streamed = stage.labels, {each.name for each in pipeline[:-1]}
    own = {renamed(core.tile, {}, columns) for core in pipeline[at].cores}
    notes = [f"it runs during stage {pipeline[0].name}, from column {min(own).col} on"] * (at > 0)
    notes += [f"{stage.name} streams to {each.name}" for each in pipeline[at + 1 : at + 2]]
    labels = replace(
        labels,
        macs=0 if at else sum(each.labels.macs or 0 for each in pipeline),
        tensors={
            name: replace(tensor, home="L2") if name in streamed else tensor
            for name, tensor in labels.tensors.items()
        },
        loops=tuple(_in_l2(loop, streamed) for loop in labels.loops),
        idle_cores=tuple(core.tile for core in stage.cores if at and core.tile not in own),
        notes=(*labels.notes, *notes),
    )
    return replace(stage, labels=labels)


def _in_l2(loop: LoopLabel, streamed: set[str]) -> LoopLabel:
    moved = {name: "L2" for name in streamed if loop.levels.get(name) == "L3"}
    return replace(loop, levels=loop.levels | moved)


def _refusal(stage: Stage, cause: str) -> CapacityError:
    return CapacityError(f"{stage.name} cannot stream to the next stage: {cause}", "streaming")

"""DMA tasks, whether loaded with the stage or queued by the host, and their descriptors."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable
from math import prod
from typing import NamedTuple

from aiesim.device.model import Tile
from aiesim.dtypes import DType
from aiesim.program.fabric import Channel, Descriptor, Task
from aiesim.program.model import ResetChannel
from aiesim.verifier.patterns import PatternChecks
from aiesim.verifier.scope import Scope, also_at, check_reach, look_up, refusal


class _Footprint(NamedTuple):
    """What is left to check when a descriptor comes again with another id or offset."""

    dtype: DType
    span: int  # elements that one run covers
    elements: int  # of the buffer


def check_tasks(scope: Scope) -> None:
    checker = _TaskChecker(scope)
    for task in scope.stage.tasks:
        checker.check(task)
    _check_queues(scope)
    resident = _resident_descriptors(scope)
    for op in scope.stage.sequence:
        if isinstance(op, Task):
            checker.check(op)
            _check_rewrites(op, resident)
        elif isinstance(op, ResetChannel):
            resident = {at: task for at, task in resident.items() if task.channel != op.channel}


def _check_queues(scope: Scope) -> None:
    queued = Counter(task.channel for task in scope.stage.tasks)
    for task in scope.stage.tasks:
        depth = scope.device.spec(task.channel.tile).dma.queue_depth
        if queued[task.channel] > depth:
            raise refusal(
                task,
                f"{task.channel} starts with {queued[task.channel]} tasks, and its queue holds "
                f"{depth}; chain their descriptors, or let the host queue them",
                "task queue",
            )


def _resident_descriptors(scope: Scope) -> dict[tuple[Tile, int], Task]:
    """Checks that a tile's tasks use different descriptors; gives those that never come free."""
    owners: dict[tuple[Tile, int], tuple[Task, Descriptor]] = {}
    for task in scope.stage.tasks:
        for descriptor in task.chain:
            place = task.channel.tile, descriptor.id
            owner, first = owners.setdefault(place, (task, descriptor))
            if (owner.channel, owner.chain) != (task.channel, task.chain):
                raise refusal(
                    descriptor,
                    f"{task.channel} and {owner.channel}{also_at(first)} each load their own "
                    f"descriptor {descriptor.id}; give one another id",
                )
    return {
        (task.channel.tile, descriptor.id): task
        for task in scope.stage.tasks
        if task.loop_to is not None
        for descriptor in task.chain[task.loop_to :]
    }


def _check_rewrites(task: Task, resident: dict[tuple[Tile, int], Task]) -> None:
    for descriptor in task.chain:
        if owner := resident.get((task.channel.tile, descriptor.id)):
            raise refusal(
                task,
                f"the host writes descriptor {descriptor.id} for {task.channel}, and "
                f"{owner.channel}{also_at(owner)} runs that one for ever; use another id",
            )


class _TaskChecker:
    """Remembers what it has seen, since a host's many tasks differ mostly in their offsets."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.ids: dict[Channel, range] = {}
        self.footprints: dict[Hashable, _Footprint] = {}
        self.spans: dict[Hashable, int] = {}
        self.packets: dict[Channel, set[int | None]] = defaultdict(set)
        for flow in scope.stage.flows:
            for channel in (flow.source, *flow.destinations):
                self.packets[channel].add(flow.packet)

    def check(self, task: Task) -> None:
        channel = task.channel
        if channel not in self.ids:
            self.scope.check_channel(task, channel)
            if channel not in self.packets:
                raise refusal(task, f"{channel} has a task and no flow; connect it with one")
            self.ids[channel] = self.scope.device.descriptor_ids(channel.tile, channel.number)
        dma = self.scope.device.spec(channel.tile).dma
        if not 1 <= task.repeat <= dma.task_repeats:
            raise refusal(
                task,
                f"a task of {channel} runs {task.repeat:,} times, and a task there runs 1 to "
                f"{dma.task_repeats} times; queue several tasks",
                "task repeats",
            )
        self._check_chain(task)
        for descriptor in task.chain:
            self._check_place(task, descriptor, dma.address_alignment_bytes)

    def _check_chain(self, task: Task) -> None:
        channel, chain, ids = task.channel, task.chain, self.ids[task.channel]
        if not chain:
            raise refusal(task, f"a task of {channel} has no descriptor")
        if task.loop_to is not None and not 0 <= task.loop_to < len(chain):
            raise refusal(
                task,
                f"a task of {channel} loops to entry {task.loop_to} of a chain of {len(chain)}",
            )
        for descriptor in chain:
            if descriptor.id not in ids:
                total = self.scope.device.spec(channel.tile).dma.descriptors
                raise refusal(
                    descriptor,
                    f"{channel} uses descriptor {descriptor.id}, and reaches only {len(ids)} of "
                    f"the tile's {total}, ids {ids[0]} to {ids[-1]}; use fewer descriptors"
                    + (", or move some to another channel" if len(ids) < total else ""),
                    "descriptors",
                )
        if len(chain) > 1 and len({descriptor.id for descriptor in chain}) < len(chain):
            raise refusal(
                task,
                f"a chain of {channel} has one descriptor twice, in {[d.id for d in chain]}, and "
                "a descriptor has only one successor; give each its own id",
            )

    def _check_place(self, task: Task, d: Descriptor, alignment: int) -> None:
        """Checks that every run of a descriptor starts aligned and stays inside its buffer."""
        form = task.channel, d.buffer, d.length, d.dims, d.iteration, d.padding, d.packet
        key = form, d.acquire, d.release
        footprint = self.footprints.get(key)
        if footprint is None:
            footprint = self.footprints[key] = self._check_form(task.channel, d)
        dtype, span, elements = footprint

        runs, stride = d.iteration or (1, 0)
        if task.loop_to is None:
            runs = min(runs, task.repeat)
        end = d.offset + (runs - 1) * stride + span
        if d.offset < 0 or end > elements:
            raise refusal(
                d,
                f"descriptor {d.id} of {task.channel} touches elements {d.offset:,} to "
                f"{end - 1:,} of {d.buffer}, which has {elements:,}; keep it inside",
            )
        for start in (d.offset, d.offset + stride * (runs > 1)):
            if start * dtype.bits % (8 * alignment):
                raise refusal(
                    d,
                    f"descriptor {d.id} of {task.channel} starts at element {start:,} of "
                    f"{d.buffer} (byte {start * dtype.bits / 8:.15g}), and this DMA starts only "
                    f"at multiples of {alignment} bytes",
                )

    def _check_form(self, channel: Channel, descriptor: Descriptor) -> _Footprint:
        scope, who = self.scope, f"descriptor {descriptor.id} of {channel}"
        reach = self._reach(channel)
        if scope.device.kind(channel.tile) == "shim":
            tensor = look_up("DRAM tensor", scope.tensors, descriptor.buffer, descriptor, who)
            dtype, elements = tensor.view.dtype, tensor.elements
        else:
            buffer = look_up("buffer", scope.buffers, descriptor.buffer, descriptor, who)
            check_reach(descriptor, who, f"buffer {buffer.name}", buffer.tile, reach)
            dtype, elements = buffer.dtype, prod(buffer.shape)

        for use, releases in ((descriptor.acquire, False), (descriptor.release, True)):
            if use is not None:
                scope.check_lock_use(use, descriptor, who, reach)
                if (use.action == "release") != releases:
                    raise refusal(descriptor, f"{who} must acquire first and release last")
        if channel.direction == "MM2S":
            self._check_packet(channel, descriptor, who)
        elif any(map(any, descriptor.padding)):
            raise refusal(descriptor, f"{who} pads with zeros, which only an MM2S channel can")

        return _Footprint(
            dtype, self._check_pattern(channel.tile, descriptor, dtype, who), elements
        )

    def _check_pattern(self, tile: Tile, d: Descriptor, dtype: DType, who: str) -> int:
        key = tile.row, dtype, d.length, d.dims, d.iteration, d.padding
        if key not in self.spans:
            pattern = PatternChecks(d, dtype, self.scope.device.spec(tile).dma, who)
            pattern.check()
            self.spans[key] = pattern.span
        return self.spans[key]

    def _check_packet(self, channel: Channel, descriptor: Descriptor, who: str) -> None:
        packets = self.packets[channel]
        if descriptor.packet not in packets:
            sends = "no packet id" if descriptor.packet is None else f"packet {descriptor.packet}"
            ids = ", ".join(map(str, sorted(packet for packet in packets if packet is not None)))
            carries = f"packet flows with the ids {ids}" if ids else "a circuit flow"
            raise refusal(descriptor, f"{who} sends {sends}, and its channel feeds {carries}")

    def _reach(self, channel: Channel) -> tuple[Tile, ...]:
        device, tile = self.scope.device, channel.tile
        if channel.number >= device.spec(tile).dma.neighbour_channels:
            return (tile,)
        around = tile, Tile(tile.col - 1, tile.row), Tile(tile.col + 1, tile.row)
        return tuple(filter(device.contains, around))

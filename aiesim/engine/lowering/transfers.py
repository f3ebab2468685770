"""The tables of DMA channels: flows, tasks and descriptors."""

from __future__ import annotations

import numpy as np

from aiesim.device.model import Tile
from aiesim.dtypes import WORD_BITS
from aiesim.engine import dram
from aiesim.engine import tables as t
from aiesim.engine.lowering.footprints import Footprints
from aiesim.engine.lowering.locks import Locks, Supplier
from aiesim.engine.rows import Rows, table_of, table_over
from aiesim.program.fabric import Channel, Descriptor, Flow, Stride, Task
from aiesim.program.model import Await, Program, Stage
from aiesim.program.ports import Link, port_numbers
from aiesim.report.measurements import TOKEN


class Transfers:
    """Channels are the actors after the host, in the order of `channels`."""

    def __init__(self, program: Program, stage: Stage, locks: Locks, footprints: Footprints):
        self._device = program.device
        self._locks = locks
        self._footprints = footprints
        self._buffers = {buffer.name: buffer for buffer in stage.buffers}
        self._tensors = {tensor.name: tensor for tensor in program.tensors}
        self.channels = _channels(stage)
        self.actors = {
            channel: self._actor(channel, index) for index, channel in enumerate(self.channels, 1)
        }
        self.flows = Rows(t.Flow)
        self.tasks = Rows(t.Task)
        self.descriptors = Rows(t.Descriptor)
        self.task_sources: list[Task] = []  # by row
        self.descriptor_sources: list[Descriptor] = []
        self._receivers = Rows(t.Receiver)
        self._port_uses: list[int] = []
        self._ports: dict[object, int] = {}
        self._prices: list[tuple[int, ...]] = []
        self._price_numbers: dict[object, int] = {}
        self._last_tasks: dict[Channel, int] = {}
        self._slots: dict[tuple[Tile, int], int] = {}  # the row that each id was last written with
        routes = zip(stage.flows, port_numbers(program.device, stage.flows), strict=True)
        self._flow_numbers = {(f.source, f.packet): self._add_flow(f, ports) for f, ports in routes}
        self._shim_ends = [
            number
            for number, flow in enumerate(stage.flows)
            for end in (flow.source, *flow.destinations)
            if end.tile.row == 0
        ]
        self.planned_dram_words = 0
        self._used_tensors: set[str] = set()
        for task in stage.tasks:
            self.add_task(task)
            locks.rows[locks.uses[self.actors[task.channel].dequeue].lock].value += 1

    def _actor(self, channel: Channel, index: int) -> t.Actor:
        sends = channel.direction == "MM2S"
        depth = self._device.spec(channel.tile).dma.queue_depth
        queue = self._locks.add(f"a task for {channel}", 0, depth)
        tokens = self._locks.add(f"a token from {channel}", 0)
        self._locks.suppliers[queue].append(Supplier(t.HOST, None))
        self._locks.suppliers[tokens].append(Supplier(index, None))
        in_dram = t.DRAM_READ_BYTES if sends else t.DRAM_WRITE_BYTES
        series = {"shim": in_dram, "mem": t.L2_BYTES, "core": t.L1_BYTES}
        return t.Actor(
            index=index,
            sends=sends,
            series=series[self._device.kind(channel.tile)],
            dequeue=self._locks.count(queue, t.IDLE),
            token=self._locks.count(tokens, self._locks.reason(TOKEN)),
            task=t.NONE,
            feeder=t.NONE,
        )

    def _add_flow(self, flow: Flow, ports: dict[Link, int]) -> int:
        stream = self._device.timing.stream
        switches = {flow.source.tile: 1}
        for here, there in flow.links:
            switches[there] = switches[here] + 1
        row = t.Flow(first_receiver=self._receivers.count, first_port=len(self._port_uses))
        for channel in flow.destinations:
            latency = switches[channel.tile] * stream.hop_cycles + stream.local_port_cycles
            self._receivers.add(t.Receiver(self.actors[channel].index, latency))
        if flow.packet is not None:
            sender = self.actors[flow.source].index
            self._port_uses += [self._port(str(each), sender) for each in flow.destinations]
            for here, there in flow.links:
                name = f"port {ports[here, there]} of the link from {here} to {there}"
                self._port_uses.append(self._port(name, sender))
        row.stop_receiver, row.stop_port = self._receivers.count, len(self._port_uses)
        return self.flows.add(row)

    def _port(self, name: str, sender: int) -> int:
        if name not in self._ports:
            lock = self._locks.add(f"{name}, which another packet holds", 1)
            self._locks.rows[lock].is_port = True
            self._ports[name] = self._locks.count(lock, t.BACK_PRESSURE)
        use = self._ports[name]
        self._locks.suppliers[self._locks.uses[use].lock].append(Supplier(sender, None))
        return use

    def add_task(self, task: Task) -> int:
        """Appends a task to those that its channel will run."""
        actor, timing = self.actors[task.channel], self._device.timing.dma
        start_cycles = timing.channel_start_cycles + timing.descriptor_setup_cycles
        if task.channel.tile.row == 0:
            reading, writing = timing.shim_read_task_cycles, timing.shim_write_task_cycles
            start_cycles += reading if actor.sends else writing
        first = self.descriptors.count
        for descriptor in task.chain:
            self._add_descriptor(task, descriptor, actor)
        loop_to = t.NONE if task.loop_to is None else first + task.loop_to
        stop = self.descriptors.count
        number = self.tasks.add(
            t.Task(first, stop, loop_to, task.repeat, task.issue_token, start_cycles, t.NONE)
        )
        self.task_sources.append(task)
        if actor.task == t.NONE:
            actor.task = number
        else:
            self.tasks[self._last_tasks[task.channel]].next = number
        self._last_tasks[task.channel] = number
        return number

    def _add_descriptor(self, task: Task, source: Descriptor, actor: t.Actor) -> None:
        channel = task.channel
        row = t.Descriptor(
            channel=actor.index,
            header_words=actor.sends and source.packet is not None,
            acquire=self._locks.use(source.acquire, actor.index),
            release=self._locks.use(source.release, actor.index, source.line),
            iterations=source.iteration.size if source.iteration else 1,
            planned_runs=task.repeat if task.loop_to is None else t.EVERYTHING,
            replaces=self._replaced(channel.tile, source),
        )
        if actor.sends:
            circuit = self._flow_numbers.get((channel, None), t.NONE)
            row.flow = self._flow_numbers.get((channel, source.packet), circuit)
        if channel.tile.row == 0:
            bits = self._tensors[source.buffer].view.dtype.bits
            row.price, row.footprint = self._price(channel, source, bits), t.NONE
            self._used_tensors.add(source.buffer)
            self.planned_dram_words += source.length * bits // WORD_BITS * task.repeat
        else:
            buffer = self._buffers[source.buffer]
            bits, dims = buffer.dtype.bits, source.dims or (Stride(source.length, 1),)
            row.footprint = self._footprints.add(
                buffer, bits, dims, source.offset, source.iteration
            )
            row.price = t.NONE
        row.words = source.length * bits // WORD_BITS
        self._slots[channel.tile, source.id] = self.descriptors.add(row)
        self.descriptor_sources.append(source)

    def _price(self, channel: Channel, source: Descriptor, bits: int) -> int:
        """Transfers that differ only by whole pages cost the same."""
        offset = source.offset * bits // 8 % self._device.timing.dram.page_bytes
        transfer = channel, offset, source.length * bits // 8, source.dims, bits
        number = self._price_numbers.setdefault(transfer, len(self._prices))
        if number == len(self._prices):
            self._prices.append(dram.price(self._device, *transfer))
        return number

    def _replaced(self, tile: Tile, descriptor: Descriptor) -> int:
        """The row that must have begun its last run by then. Writing the same again harms none."""
        previous = self._slots.get((tile, descriptor.id), t.NONE)
        if previous == t.NONE or descriptor.iteration is not None:
            return previous
        return t.NONE if self.descriptor_sources[previous] == descriptor else previous

    def dram_words(self) -> int:
        """How many of `planned_dram_words` have crossed a shim so far."""
        return sum(self.flows[number].words for number in self._shim_ends)

    def tensor_bytes(self) -> int:
        return sum(self._tensors[name].nbytes for name in self._used_tensors)

    def task_of(self, descriptor: int) -> Task:
        tasks = zip(self.tasks, self.task_sources, strict=True)
        return next(source for row, source in tasks if descriptor < row.stop_descriptor)

    def install(self, machine: t.Machine) -> None:
        machine.tasks = self.tasks.table
        machine.descriptors = self.descriptors.table
        machine.flows = self.flows.table
        machine.receivers = self._receivers.table
        machine.ports = table_of(self._port_uses)
        machine.stream_bytes_per_cycle = self._device.timing.stream.bytes_per_cycle
        machine.chaining_cycles = self._device.timing.dma.chaining_cycles
        machine.dram_state = table_over(np.zeros(dram.STATE_FIELDS, np.int64))
        machine.dram_prices = table_of([field for price in self._prices for field in price])
        machine.price_count = len(self._prices)


def _channels(stage: Stage) -> list[Channel]:
    used = {channel for flow in stage.flows for channel in (flow.source, *flow.destinations)}
    used.update(
        op.channel for op in (*stage.tasks, *stage.sequence) if isinstance(op, Task | Await)
    )
    return sorted(used)

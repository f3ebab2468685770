"""The tables of DMA channels: flows, tasks and descriptors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Any

import numpy as np

from aiesim.cost import dram
from aiesim.device.model import Device, Tile
from aiesim.dtypes import WORD_BITS
from aiesim.engine import tables as t
from aiesim.engine.lowering.banks import Banks
from aiesim.engine.lowering.footprints import Footprints
from aiesim.engine.lowering.locks import Locks, Supplier
from aiesim.engine.lowering.shims import ShimDescriptor
from aiesim.engine.lowering.transit import Transit
from aiesim.engine.rules.channels import enqueue
from aiesim.jit.rows import Rows, matrix_over, table_of, table_over
from aiesim.program.fabric import Channel, Descriptor, Flow, Stride, Task
from aiesim.program.model import Await, Program, ResetChannel, Stage
from aiesim.program.ports import Link, port_numbers
from aiesim.report.measurements import QUEUE, TOKEN

_FORM = attrgetter("buffer", "length", "dims", "iteration", "packet")


class Transfers:
    """Channels are the actors after the host, in the order of `channels`."""

    def __init__(
        self,
        program: Program,
        stage: Stage,
        locks: Locks,
        footprints: Footprints,
        transit: Transit,
        banks: Banks,
    ) -> None:
        self._device = program.device
        self._locks = locks
        self._banks = banks
        self._footprints = footprints
        self._buffers = {buffer.name: buffer for buffer in stage.buffers}
        self._tensors = {tensor.name: tensor for tensor in program.tensors}
        self.channels = _channels(stage)
        self.actors = {
            channel: self._actor(channel, index) for index, channel in enumerate(self.channels, 1)
        }
        self.flows = Rows(t.FlowRow)
        self.tasks = Rows(t.TaskRow)
        self.descriptors = Rows(t.DescriptorRow)
        self.task_sources: list[Task] = []  # by row
        self.descriptor_sources: list[Descriptor] = []
        self._receivers = Rows(t.Receiver)
        self._port_uses: list[int] = []
        self._ports: dict[str, int] = {}
        self._prices: list[tuple[int, ...]] = []
        self._forms: dict[object, t.DescriptorRow] = {}
        self._price_numbers: dict[tuple[Any, ...], int] = {}
        self._holds: Counter[Channel] = Counter()  # the most words that wait before a receiver
        self._first_writes: dict[tuple[Tile, int], int] = {}
        self._slots: dict[tuple[Tile, int], int] = {}  # the row that each id was last written with
        routes = zip(stage.flows, port_numbers(program.device, stage.flows), strict=True)
        self._flow_numbers = {(f.source, f.packet): self._add_flow(f, ports) for f, ports in routes}
        self._shim_ends = [
            number
            for number, flow in enumerate(stage.flows)
            for end in (flow.source, *flow.destinations)
            if end.tile.row == 0
        ]
        for channel, words in self._holds.items():
            self.actors[channel].path = transit.add(words)
        routed = {route.tile for route in stage.token_routes}
        unrouted = {each for each in self.channels if each.tile.row and each.tile not in routed}
        # Our first release printed no routes, and what it stored must keep running.
        self.lost_tokens = unrouted if program.foreign else set()
        self._loaded_tasks = [self.add_task(task) for task in stage.tasks]
        self._first_host_descriptor = self.descriptors.count

    def _actor(self, channel: Channel, index: int) -> t.Actor:
        sends = channel.direction == "MM2S"
        depth = self._device.spec(channel.tile).dma.queue_depth
        queue = self._locks.add(f"a task for {channel}", 0)
        room = self._locks.resource(
            f"room in the queue of {channel}", depth, self._locks.reason(QUEUE)
        )
        self._locks.suppliers[self._locks.uses[room].lock].append(Supplier(index, None))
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
            room=room,
            token=self._locks.count(tokens, self._locks.reason(TOKEN)),
            task=t.NONE,
            waiting_sender=t.NONE,
        )

    def _add_flow(self, flow: Flow, ports: dict[Link, int]) -> int:
        stream = self._device.timing.stream
        switches = {flow.source.tile: 1}
        for here, there in flow.links:
            switches[there] = switches[here] + 1
        row = t.FlowRow(first_receiver=self._receivers.count, first_port=len(self._port_uses))
        for channel in flow.destinations:
            latency = switches[channel.tile] * stream.hop_cycles + stream.local_port_cycles
            holds = switches[channel.tile] * stream.switch_words
            holds = holds if flow.packet is None else stream.packet_words
            self._holds[channel] = max(self._holds[channel], holds)
            self._receivers.add(t.Receiver(self.actors[channel].index, latency, holds))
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
            held = f"{name}, which another packet holds"
            self._ports[name] = self._locks.resource(held, 1, t.BACK_PRESSURE)
        use = self._ports[name]
        self._locks.suppliers[self._locks.uses[use].lock].append(Supplier(sender, None))
        return use

    def add_task(self, task: Task) -> int:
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
        token = task.issue_token and task.channel not in self.lost_tokens
        self.task_sources.append(task)
        return self.tasks.add(
            t.TaskRow(actor.index, first, stop, loop_to, task.repeat, token, start_cycles)
        )

    def _add_descriptor(self, task: Task, source: Descriptor, actor: t.Actor) -> None:
        """A long sequence has few forms of descriptor, so each form is lowered once."""
        channel, place = task.channel, source.offset
        if channel.tile.row == 0:  # Transfers that differ only by whole pages cost the same.
            bits = self._tensors[source.buffer].view.dtype.bits
            place = place * bits // 8 % self._device.timing.dram.page_bytes
        form = channel, place, _FORM(source)
        if (row := self._forms.get(form)) is None:
            row = self._forms[form] = self._descriptor_row(channel, source, place, actor)
        row.acquire = self._locks.use(source.acquire, actor.index)
        row.release = self._locks.use(source.release, actor.index, source.line)
        row.replaces = self._replaced(channel.tile, source)
        slot = channel.tile, source.id
        number = self._slots[slot] = self.descriptors.add(row)
        self._first_writes.setdefault(slot, number)
        self.descriptor_sources.append(source)

    def _descriptor_row(
        self, channel: Channel, source: Descriptor, place: int, actor: t.Actor
    ) -> t.DescriptorRow:
        row = t.DescriptorRow(
            channel=actor.index,
            header_words=actor.sends and source.packet is not None,
            iterations=source.iteration.size if source.iteration else 1,
        )
        if actor.sends:
            circuit = self._flow_numbers.get((channel, None), t.NONE)
            row.flow = self._flow_numbers.get((channel, source.packet), circuit)
        if channel.tile.row == 0:
            bits = self._tensors[source.buffer].view.dtype.bits
            row.price = self._price(channel, place, source.length * bits // 8, source.dims, bits)
            row.footprint = t.NONE
        else:
            buffer = self._buffers[source.buffer]
            bits, dims = buffer.dtype.bits, source.dims or (Stride(source.length, 1),)
            row.footprint = self._footprints.add(
                buffer, bits, dims, source.offset, source.iteration
            )
            row.price = t.NONE
            row.first_bank, row.stop_bank = self._banks.of_descriptor(buffer)
        row.words = source.length * bits // WORD_BITS
        return row

    def _price(self, *transfer: Any) -> int:
        """Numbers the row of prices for these arguments of `dram.price`."""
        number = self._price_numbers.setdefault(transfer, len(self._prices))
        if number == len(self._prices):
            self._prices.append(dram.price(self._device, *transfer))
        return number

    def reprice(self, machine: t.Machine, device: Device) -> None:
        self._prices = [dram.price(device, *transfer) for transfer in self._price_numbers]
        self._install_prices(machine)

    def _install_prices(self, machine: t.Machine) -> None:
        prices = np.array(self._prices, np.int64).reshape(-1, dram.PRICE_FIELDS)
        machine.dram_prices = matrix_over(prices)

    def _replaced(self, tile: Tile, descriptor: Descriptor) -> int:
        """Finds the row whose last run must have begun by then. An equal one is no hazard."""
        previous = self._slots.get((tile, descriptor.id), t.NONE)
        if previous == t.NONE or descriptor.iteration is not None:
            return previous
        return t.NONE if self.descriptor_sources[previous] == descriptor else previous

    def dram_words(self) -> int:
        """Tells how many words have crossed a shim in this sequence."""
        return sum(self.flows[number].words for number in self._shim_ends)

    def in_dram(self, pushed: Iterable[int]) -> list[ShimDescriptor]:
        """Lists the shims' descriptors, of these tasks and of those loaded with the stage."""
        return [
            ShimDescriptor(index, task, descriptor, self._tensors[descriptor.buffer])
            for number in (*self._loaded_tasks, *pushed)
            if (task := self.task_sources[number]).channel.tile.row == 0
            for index, descriptor in enumerate(task.chain, self.tasks[number].first_descriptor)
        ]

    def on_tensors(
        self, descriptors: Iterable[ShimDescriptor], renamed: Mapping[str, str]
    ) -> list[ShimDescriptor]:
        tensors = {old: self._tensors[new] for old, new in renamed.items()}
        return [
            ShimDescriptor(row, task, source, tensors[old.name])
            for row, task, source, old in descriptors
        ]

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
        self._install_prices(machine)
        machine.most_held = max(self._holds.values(), default=0)
        for index in range(1, machine.first_core):
            machine.actors[index].path += self.descriptors.count
        self._load_queues(machine)
        for (tile, id), first in self._first_writes.items():  # a second run follows the last write
            if self._first_host_descriptor <= first < self._slots[tile, id]:
                replaced = self._replaced(tile, self.descriptor_sources[first])
                self.descriptors[first].replaces = replaced

    def _load_queues(self, machine: t.Machine) -> None:
        depths = [self._device.spec(channel.tile).dma.queue_depth for channel in self.channels]
        loaded = Counter(self.tasks[number].channel for number in self._loaded_tasks)
        machine.queue_slots = max([1, *depths, *loaded.values()])
        machine.queues = table_over(np.zeros(machine.first_core * machine.queue_slots, np.int64))
        for number in self._loaded_tasks:
            channel = machine.actors[self.tasks[number].channel]
            enqueue(machine, channel, number)
            machine.locks[machine.uses[channel.dequeue].lock].value += 1
            machine.locks[machine.uses[channel.room].lock].value -= 1


def _channels(stage: Stage) -> list[Channel]:
    used = {channel for flow in stage.flows for channel in (flow.source, *flow.destinations)}
    used.update(
        op.channel
        for op in (*stage.tasks, *stage.sequence)
        if isinstance(op, Task | Await | ResetChannel)
    )
    return sorted(used)

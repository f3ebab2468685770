"""Lowers a whole stage to a Machine, and keeps what gives the machine's numbers their names."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate, chain, pairwise, starmap
from math import prod
from typing import Any

import numpy as np

from aiesim.cost import dram
from aiesim.dtypes import WORD_BITS, DType
from aiesim.engine import tables as t
from aiesim.engine.lowering.banks import Banks
from aiesim.engine.lowering.calls import Calls
from aiesim.engine.lowering.code import CoreCode
from aiesim.engine.lowering.dataflow import Dataflow
from aiesim.engine.lowering.footprints import Footprints, Written
from aiesim.engine.lowering.locks import Locks
from aiesim.engine.lowering.shims import ShimDescriptor
from aiesim.engine.lowering.transfers import Transfers
from aiesim.engine.lowering.transit import Cascades, Transit
from aiesim.engine.rules.control import ACTOR_BITS, wake
from aiesim.engine.rules.hazards import FIRST_HOST_EPOCH
from aiesim.errors import RefusedError
from aiesim.jit.rows import Rows, copy_of, table_of, table_over
from aiesim.program.code import Call, GetCascade, Load, Store
from aiesim.program.fabric import Stride, Task
from aiesim.program.model import (
    Await,
    HostOp,
    Program,
    ResetChannel,
    RestartCore,
    SetLock,
    Stage,
    WriteWord,
)


class LoweredStage:
    """One configuration of the array, with the sequences of the stages that share it.

    `stage` has all those sequences in a row, and `sequences` has each one's range by the key of
    its stage. `written` is what earlier stages left in the chip's memories.
    """

    def __init__(
        self, program: Program, stages: Mapping[int, Stage], written: Written, with_values: bool
    ) -> None:
        sequences = [each.sequence for each in stages.values()]
        stage = replace(stages[min(stages)], sequence=tuple(chain.from_iterable(sequences)))
        self.device, self.stage, self.foreign = program.device, stage, program.foreign
        stops = accumulate(map(len, sequences), initial=0)
        self.sequences = dict(zip(stages, starmap(range, pairwise(stops)), strict=True))
        self.renamed: Mapping[str, str] = {}  # the tensors that stand in for the sequences' own
        self.pause = range(len(stage.sequence), len(stage.sequence) + 1)  # between two runs
        self.footprints = Footprints(self.device)
        self.logical_names = {each.name: each.allocation or each.name for each in stage.buffers}
        self.locks = Locks(self.device, stage, self.logical_names)
        self.transit, self.banks = Transit(), Banks(self.device)
        self.cascades = Cascades(stage, self.transit, self.device.timing.stream.cascade_words)
        self.transfers = Transfers(
            program, stage, self.locks, self.footprints, self.transit, self.banks
        )
        self.calls = Calls(self.device, stage, self.footprints, self.cascades, self.banks)
        self.code = CoreCode(self.device, stage, self.locks, self.calls)
        self.machine = t.Machine(with_values=with_values)
        self.first_core = 1 + len(self.transfers.channels)
        self._buffer_numbers = {buffer.name: index for index, buffer in enumerate(stage.buffers)}
        self.parameter_buffers: set[int] = set()  # that the host writes words to

        host_ops = Rows(t.HostOpRow)
        for op in stage.sequence:
            host_ops.add(self._host_op(op))
        pause = round(self.device.timing.host.dispatch_us * self.device.clock_mhz)
        host_ops.add(t.HostOpRow(t.PAUSE, pause))
        self.machine.host_ops = host_ops.table
        self._dataflows, self._written = [Dataflow(core) for core in stage.cores], written
        if not with_values:
            self.find_data()
        self.entries = [
            self.code.add_core(actor, dataflow)
            for actor, dataflow in enumerate(self._dataflows, self.first_core)
        ]
        cores = [t.Actor(pc=entry, variant=t.NONE) for entry in self.entries]
        self._install_actors([t.Actor(), *self.transfers.actors.values(), *cores])
        self._install_code()
        for buffer in stage.buffers:
            if buffer.initial is not None:
                self.footprints.initialize(buffer, len(buffer.initial))
        self.footprints.install(self.machine, written)
        for part in (self.locks, self.transfers, self.calls, self.banks):
            part.install(self.machine)
        self.cascades.install(self.machine, first_ring=self.transfers.descriptors.count)
        self.machine.cascade_cycles = self.device.timing.stream.cascade_cycles
        self.in_dram: list[ShimDescriptor] = []  # of the sequence that is running
        self._in_dram: dict[range, tuple[list[int], list[ShimDescriptor]]] = {}
        self._as_loaded = [(table, copy_of(table, rows)) for table, rows in self._changing_tables()]

    def _changing_tables(self) -> list[tuple[Any, int]]:
        machine, locks = self.machine, self.locks.rows.count
        return [
            (machine.actors, machine.actor_count),
            (machine.locks, locks),
            (machine.releases, locks * t.RECENT_RELEASES),
            (machine.queues, self.first_core * machine.queue_slots),
            (machine.descriptors, self.transfers.descriptors.count),
            (machine.flows, self.transfers.flows.count),
            (machine.dram_state, dram.STATE_FIELDS),
            (machine.cascades, len(self.stage.cascades)),
            (machine.banks, self.banks.count),
            (machine.registers, len(self.code.registers)),
        ]

    def load_again(self, written: Written, renamed: Mapping[str, str]) -> None:
        """Undoes all that has run, and keeps the prices of the calls."""
        machine, self.renamed = self.machine, renamed
        for table, contents in self._as_loaded:
            ctypes.memmove(table, contents, len(contents))
        if machine.with_values:
            self.knowledge[...] = 0
        self.footprints.install(machine, written)
        machine.interrupt = machine.events = machine.sleeper_count = 0
        machine.woken_head = machine.woken_tail = 0

    def start(self, sequence: range) -> None:
        """Points the host at a sequence. The rest of the machine is as the last one left it."""
        machine, host = self.machine, self.machine.actors[t.HOST]
        host.pc = machine.first_host_op = sequence.start
        machine.stop_host_op = sequence.stop
        if sequence not in self._in_dram:
            tasks = [op.task for at in sequence if (op := machine.host_ops[at]).kind == t.PUSH]
            self._in_dram[sequence] = tasks, self.transfers.in_dram(tasks)
        tasks, in_dram = self._in_dram[sequence]
        self.in_dram = self.transfers.on_tensors(in_dram, self.renamed) if self.renamed else in_dram
        if machine.interrupt != t.FINISHED:
            return
        for task in map(machine.tasks.__getitem__, tasks):
            for at in range(task.first_descriptor, task.stop_descriptor):
                if not machine.descriptors[at].owed:  # writing it starts its iterations again
                    machine.descriptors[at].runs = 0
        for flow in self.transfers.flows:
            flow.words = 0
        machine.interrupt = t.RUNNING
        wake(machine, t.HOST)

    def _host_op(self, op: HostOp) -> t.HostOpRow:
        timing = self.device.timing.host
        match op:
            case Task():
                cycles = len(op.chain) * timing.descriptor_write_cycles + timing.task_push_cycles
                return t.HostOpRow(t.PUSH, cycles, task=self.transfers.add_task(op))
            case ResetChannel() | RestartCore():
                return t.HostOpRow(
                    t.RESTART, 2 * timing.task_push_cycles
                )  # set a bit, and clear it
            case Await():
                return t.HostOpRow(
                    t.AWAIT, timing.await_cycles, self.transfers.actors[op.channel].token
                )
            case SetLock():
                setting = self.locks.setting(op.lock, op.value, op.line)
                return t.HostOpRow(t.SET_LOCK, timing.task_push_cycles, setting)
            case WriteWord():
                number = self._buffer_numbers[op.buffer]
                self.parameter_buffers.add(number)
                return t.HostOpRow(
                    t.WRITE_WORD,
                    timing.task_push_cycles,
                    buffer=number,
                    byte=op.word * WORD_BITS // 8,
                    bits=op.value,
                    mask=op.mask,
                    footprint=self.footprints.add(
                        self.stage.buffers[number], WORD_BITS, (), op.word
                    ),
                )

    def find_data(self) -> None:
        """Marks the values that only a run with data has. Counters and parameters it can keep."""
        dataflows, written = self._dataflows, self._written
        statements = (each for flow in dataflows for each in flow.statements)
        if not any(isinstance(each, Load | GetCascade) for each in statements):
            return
        stage = self.stage
        parameters = {stage.buffers[number].name for number in self.parameter_buffers}
        data = {
            buffer.name
            for buffer in stage.buffers
            if buffer.initial is None and self.footprints.overlaps(buffer, written)
        } - parameters
        for task in self.transfers.task_sources:
            if task.channel.direction == "S2MM":
                data.update(descriptor.buffer for descriptor in task.chain)
        for flow in dataflows:
            for call in flow.statements:
                if isinstance(call, Call):
                    data.update(*map(flow.buffers, self.calls.written_by(call, flow.buffers)))
        while any([flow.spread(data) for flow in dataflows]):  # noqa: C419
            pass
        for flow in dataflows:
            flow.refuse_control_by_data()
            for store in flow.statements:
                if isinstance(store, Store) and flow.from_data.intersection(store.indices):
                    for name in flow.buffers(store.buffer):  # any element may get written
                        buffer = stage.buffers[self._buffer_numbers[name]]
                        self.footprints.initialize(buffer, buffer.nbytes)

    def _install_actors(self, actors: list[t.Actor]) -> None:
        machine, count = self.machine, len(actors)
        if count > 1 << ACTOR_BITS:
            raise RefusedError(
                f"stage {self.stage.name} has {count:,} cores and DMA channels, and the simulator "
                f"takes {1 << ACTOR_BITS:,}"
            )
        self.tallies = np.zeros((count, t.COMMON_REASONS + len(self.locks.reasons)), np.int64)
        for index, actor in enumerate(actors):
            actor.index, actor.first_tally = index, index * self.tallies.shape[1]
            actor.epoch, actor.awaited, actor.waker = 1, t.NONE, t.NONE
        actors[t.HOST].epoch = FIRST_HOST_EPOCH
        machine.actors = (t.Actor * count)(*actors)
        machine.actor_count, machine.first_core = count, self.first_core
        machine.tallies = table_over(self.tallies)
        machine.woken_mask = (1 << count.bit_length()) - 1
        machine.woken = (ctypes.c_int64 * (machine.woken_mask + 1))()
        machine.sleepers = (ctypes.c_int64 * count)()
        if machine.with_values:
            clocks = count + self.locks.rows.count * t.RECENT_RELEASES
            self.knowledge = np.zeros((clocks, count), np.int32)
            machine.knowledge = table_over(self.knowledge, ctypes.c_int32)

    def _install_code(self) -> None:
        machine = self.machine
        machine.code = self.code.instructions.table
        machine.registers = table_of(self.code.registers)
        machine.reals = ctypes.cast(machine.registers, ctypes.POINTER(ctypes.c_float))
        machine.elements = (t.Elements * len(self.stage.buffers))()
        for number in sorted(self.code.scalar_buffers):
            buffer = self.stage.buffers[number]
            count, bits = prod(buffer.shape), buffer.dtype.bits
            machine.elements[number] = t.Elements(
                count,
                bytes=bits // 8,
                shift=16 if buffer.dtype == DType.BF16 else 0,
                sign=1 << bits - 1 if bits < 64 else 0,
                footprint=self.footprints.add(buffer, bits, (), iteration=Stride(count, 1)),
            )

    def actor_name(self, index: int) -> str:
        if index == t.HOST:
            return "the host"
        if index < self.first_core:
            return str(self.transfers.channels[index - 1])
        return f"core {self.stage.cores[index - self.first_core].tile}"

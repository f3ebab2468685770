"""Lowers a whole stage to a Machine, and keeps what gives the machine's numbers their names."""

from __future__ import annotations

import ctypes
from math import prod

import numpy as np

from aiesim.dtypes import WORD_BITS, DType
from aiesim.engine import tables as t
from aiesim.engine.lowering.calls import Calls
from aiesim.engine.lowering.code import Code
from aiesim.engine.lowering.dataflow import Dataflow
from aiesim.engine.lowering.footprints import Footprints, Written
from aiesim.engine.lowering.locks import Locks
from aiesim.engine.lowering.transfers import Transfers
from aiesim.engine.rows import Rows, table_of, table_over
from aiesim.engine.rules.control import ACTOR_BITS
from aiesim.errors import RefusedError
from aiesim.program.code import Call, Load, Store
from aiesim.program.fabric import Stride, Task
from aiesim.program.model import Await, HostOp, Program, SetLock, Stage, WriteWord


class LoweredStage:
    """`written` is what earlier stages left in the chip's memories."""

    def __init__(self, program: Program, stage: Stage, written: Written, with_values: bool) -> None:
        self.device, self.stage = program.device, stage
        self.footprints = Footprints(self.device)
        self.logical_names = {each.name: each.allocation or each.name for each in stage.buffers}
        self.locks = Locks(self.device, stage, self.logical_names)
        self.transfers = Transfers(program, stage, self.locks, self.footprints)
        self.calls = Calls(self.device, stage, self.footprints)
        self.code = Code(self.device, stage, self.locks, self.calls)
        self.machine = t.Machine(with_values=with_values)
        self.first_core = 1 + len(self.transfers.channels)
        self._buffer_numbers = {buffer.name: index for index, buffer in enumerate(stage.buffers)}
        self.parameter_buffers: set[int] = set()  # that the host writes words to

        host_ops = Rows(t.HostOp)
        for op in stage.sequence:
            host_ops.add(self._host_op(op))
        self.machine.host_ops, self.machine.host_op_count = host_ops.table, host_ops.count
        dataflows = [Dataflow(core) for core in stage.cores]
        if not with_values:
            self._find_data(dataflows, written)
        cores = [
            t.Actor(pc=self.code.add_core(actor, dataflow))
            for actor, dataflow in enumerate(dataflows, self.first_core)
        ]
        self._install_actors([t.Actor(), *self.transfers.actors.values(), *cores])
        self._install_code()
        for buffer in stage.buffers:
            if buffer.initial is not None:
                self.footprints.initialize(buffer, len(buffer.initial))
        self.footprints.install(self.machine, written)
        for part in (self.locks, self.transfers, self.calls):
            part.install(self.machine)

    def _host_op(self, op: HostOp) -> t.HostOp:
        timing = self.device.timing.host
        match op:
            case Task():
                cycles = len(op.chain) * timing.descriptor_write_cycles + timing.task_push_cycles
                enqueue = self.transfers.actors[op.channel].dequeue
                return t.HostOp(t.PUSH, cycles, enqueue, self.transfers.add_task(op))
            case Await():
                return t.HostOp(
                    t.AWAIT, timing.await_cycles, self.transfers.actors[op.channel].token
                )
            case SetLock():
                setting = self.locks.setting(op.lock, op.value, op.line)
                return t.HostOp(t.SET_LOCK, timing.task_push_cycles, setting)
            case WriteWord():
                number = self._buffer_numbers[op.buffer]
                self.parameter_buffers.add(number)
                return t.HostOp(
                    t.WRITE_WORD,
                    timing.task_push_cycles,
                    buffer=number,
                    byte=op.word * WORD_BITS // 8,
                    bits=op.value,
                    footprint=self.footprints.add(
                        self.stage.buffers[number], WORD_BITS, (), op.word
                    ),
                )

    def _find_data(self, dataflows: list[Dataflow], written: Written) -> None:
        """Marks the values that only a run with data has. Counters and parameters it can keep."""
        if not any(isinstance(each, Load) for flow in dataflows for each in flow.statements):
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
                    data.update(*map(flow.buffers, self.calls.written_by(call)))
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
            actor.epoch, actor.awaited = 1, t.NONE
        machine.actors = (t.Actor * count)(*actors)
        machine.actor_count, machine.first_core = count, self.first_core
        machine.tallies = table_over(self.tallies)
        machine.woken_mask = (1 << count.bit_length()) - 1
        machine.woken = (ctypes.c_int64 * (machine.woken_mask + 1))()
        machine.sleepers = (ctypes.c_int64 * count)()
        if machine.with_values:
            clocks = count + self.locks.rows.count * t.RECENT_RELEASES
            machine.knowledge = table_over(np.zeros((clocks, count), np.int32), ctypes.c_int32)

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

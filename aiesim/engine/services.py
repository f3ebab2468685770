"""What Python does for the rules when they interrupt."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from aiesim.cores.work import call_rows, new_log
from aiesim.engine import arithmetic, limits
from aiesim.engine import tables as t
from aiesim.engine.diagnosis import diagnose
from aiesim.engine.faults import CoreError, DeadlockError
from aiesim.engine.lowering.stage import LoweredStage
from aiesim.engine.rows import table_over
from aiesim.engine.waits import list_waits, only_spins, placed
from aiesim.errors import Error
from aiesim.program.code import BufferRef, Call, Let
from aiesim.program.kernels import External

if TYPE_CHECKING:
    from aiesim.cores.datapath import Datapath

_LOG_ROWS = 8192


class Services:
    def __init__(
        self,
        lowered: LoweredStage,
        datapath: Datapath | None,
        events_per_checkpoint: int,
        progress: Callable[[float], None],
    ) -> None:
        self._lowered = lowered
        self._machine = machine = lowered.machine
        self._datapath = datapath
        self._events_per_checkpoint = machine.checkpoint = events_per_checkpoint
        self._progress = progress
        self._latest_progress = (0, 0)
        self._events_at_progress = 0
        if datapath:
            datapath.load_stage(lowered.stage, lowered.transfers.descriptor_sources)
            rows_in_a_step = machine.actor_count + call_rows(lowered.calls.most_buffers)
            self._log = new_log(_LOG_ROWS + rows_in_a_step)
            machine.log = table_over(self._log)
            machine.log_rows, machine.log_limit = len(self._log), _LOG_ROWS
        for number in lowered.code.scalar_buffers | lowered.parameter_buffers:
            machine.elements[number].memory = table_over(self._memory(number), ctypes.c_uint8)

    def _memory(self, number: int) -> np.ndarray:
        """A timing-only run keeps what scalar code uses, for its counters and parameters."""
        buffer = self._lowered.stage.buffers[number]
        if self._datapath:
            return self._datapath.buffer(buffer.name).reshape(-1).view(np.uint8)
        initial = (buffer.initial or b"").ljust(buffer.nbytes, b"\0")
        return np.frombuffer(bytearray(initial), np.uint8)

    def serve(self) -> None:
        """Clears the machine's interrupt, or raises the error that it stands for."""
        machine = self._machine
        match machine.interrupt:
            case t.CHECKPOINT:
                self.flush()
                self._check_progress()
            case t.FLUSH:
                self.flush()
            case t.PRICE:
                self._lowered.calls.price(machine, machine.code[machine.detail])
            case t.EVALUATE:
                self._evaluate(machine.detail)
            case t.EXTERNAL:
                self.flush()
                self._call_external(machine.detail)
            case _:
                raise diagnose(self._lowered)
        machine.interrupt = t.RUNNING

    def flush(self) -> None:
        if self._datapath:
            self._datapath.run(self._log[: self._machine.log_used])
            self._machine.log_used = 0

    def _check_progress(self) -> None:
        machine, transfers = self._machine, self._lowered.transfers
        machine.checkpoint = machine.events + self._events_per_checkpoint
        if only_spins(self._lowered):
            raise DeadlockError(f"deadlock by cycle {machine.now:,}:{list_waits(self._lowered)}")
        words, pc = transfers.dram_words(), machine.actors[t.HOST].pc
        if (words, pc) != self._latest_progress:
            self._latest_progress, self._events_at_progress = (words, pc), machine.events
        if machine.events - self._events_at_progress > limits.MAX_EVENTS_WITHOUT_PROGRESS:
            raise DeadlockError(
                f"no progress by cycle {machine.now:,}: in {limits.MAX_EVENTS_WITHOUT_PROGRESS:,} "
                f"events the host took no step and DRAM saw no word:{list_waits(self._lowered)}"
            )
        planned = transfers.planned_dram_words
        done = min(1.0, words / planned if planned else pc / max(1, machine.host_op_count))
        limits.check_events(self._lowered.stage.name, machine.events, done)
        self._progress(done)

    def _evaluate(self, address: int) -> None:
        code, registers = self._lowered.code, self._machine.registers
        let = code.sources[address]
        assert isinstance(let, Let)
        try:
            result = arithmetic.evaluate(let, [registers[each] for each in code.operands[address]])
        except ZeroDivisionError:
            raise self._core_error(let, f"divides by zero in {let.op}") from None
        registers[self._machine.code[address].result] = result

    def _call_external(self, address: int) -> None:
        lowered, machine = self._lowered, self._machine
        call, kernel = lowered.code.sources[address], lowered.stage.kernels[machine.code[address].a]
        assert isinstance(call, Call) and isinstance(kernel, External) and self._datapath
        buffer_registers = lowered.calls.buffer_registers(machine.code[address])
        arguments: list[BufferRef | int | float] = []
        for register in lowered.code.operands[address]:
            value = machine.registers[register]
            if register in buffer_registers:
                arguments.append(BufferRef(lowered.stage.buffers[value].name))
            elif register in lowered.code.real_registers:
                arguments.append(machine.reals[2 * register])
            else:
                arguments.append(value)
        try:
            self._datapath.call_external(kernel, arguments)
        except Error:
            raise
        except Exception as error:
            fault = f"calls {kernel.name}, which raises {type(error).__name__}: {error}"
            raise self._core_error(call, fault) from error

    def _core_error(self, statement: Let | Call, fault: str) -> CoreError:
        who = placed(self._lowered.actor_name(self._machine.culprit), statement)
        return CoreError(f"{who} at cycle {self._machine.cycle:,} {fault}")

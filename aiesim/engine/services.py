"""What Python does for the rules when they interrupt."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from aiesim.cores.work import call_rows, new_log
from aiesim.engine import arithmetic, lanes, limits
from aiesim.engine import tables as t
from aiesim.engine.cpp_calls import CppCalls
from aiesim.engine.diagnosis import diagnose
from aiesim.engine.dram_races import DramWatch
from aiesim.engine.lowering.footprints import Written
from aiesim.engine.lowering.stage import LoweredStage
from aiesim.engine.resets import reset
from aiesim.engine.rules.cores import CASCADE_WORD_BYTES
from aiesim.engine.user_calls import UserCalls
from aiesim.engine.waits import core_error, list_waits, only_spins, party
from aiesim.faults import DeadlockError
from aiesim.jit.rows import matrix_over, table_over
from aiesim.program.code import GetCascade, Let, PutCascade
from aiesim.program.kernels import cpp_function

if TYPE_CHECKING:
    from aiesim.cores.datapath import Datapath

_LOG_ROWS = 8192


class Services:
    def __init__(
        self, lowered: LoweredStage, datapath: Datapath | None, events_per_checkpoint: int
    ) -> None:
        self._lowered = lowered
        self._machine = machine = lowered.machine
        self._datapath = datapath
        self._events_per_checkpoint = events_per_checkpoint
        self._watch: DramWatch | None = None
        self.warnings: dict[str, str] = {}  # by the buffer that each concerns
        if datapath:
            descriptors = lowered.transfers.descriptor_sources
            self._compiled = datapath.load_stage(
                lowered.stage, descriptors, lowered.transit.ring_words
            )
            rows_in_a_step = machine.actor_count + call_rows(lowered.calls.most_arguments) + 2
            self._log = new_log(_LOG_ROWS + rows_in_a_step)
            machine.log, machine.log_limit = matrix_over(self._log), _LOG_ROWS
        self._start_cores()

    def load_again(self, written: Written, renamed: Mapping[str, str]) -> None:
        """Puts the configuration back on the array, as it was before its first sequence."""
        self._lowered.load_again(written, renamed)
        if self._datapath:
            self._datapath.load_again(self._compiled, renamed)
        self._start_cores()

    def _start_cores(self) -> None:
        lowered, machine, datapath = self._lowered, self._machine, self._datapath
        if datapath:
            self._user_calls = UserCalls(lowered, datapath)
        kept = {n: self._memory(n) for n in lowered.code.scalar_buffers | lowered.parameter_buffers}
        for number, memory in kept.items():
            machine.elements[number].memory = table_over(memory, ctypes.c_uint8)
        if any(map(cpp_function, lowered.stage.kernels)):
            buffers = enumerate(lowered.stage.buffers)
            memories = {n: self._memory(n) for n, each in buffers if datapath or each.initial}
            self._cpp_calls = CppCalls(lowered, memories | kept)
            if datapath:
                self._cpp_calls.drain_with(datapath, self._log)

    def _memory(self, number: int) -> np.ndarray:
        """A timing-only run keeps what scalar code uses, for its counters and parameters."""
        buffer = self._lowered.stage.buffers[number]
        if self._datapath:
            return self._datapath.buffer(buffer.name).reshape(-1).view(np.uint8)
        initial = (buffer.initial or b"").ljust(buffer.nbytes, b"\0")
        return np.frombuffer(bytearray(initial), np.uint8)

    def start(self, sequence: range, progress: Callable[[float], None], events: int = 0) -> None:
        """Starts a sequence. `progress` is called at each checkpoint, first after `events`."""
        lowered, machine = self._lowered, self._machine
        lowered.start(sequence)
        self._progress = progress
        self._latest_progress = (0, sequence.start)
        self._first_event = self._events_at_progress = machine.events
        machine.checkpoint = machine.events + (events or self._events_per_checkpoint)
        if self._watch:
            self._watch.close()
        self._watch = DramWatch(lowered) if machine.with_values else None

    def serve(self) -> None:
        """Clears the machine's interrupt, or raises the error that it stands for."""
        machine = self._machine
        match machine.interrupt:
            case t.CHECKPOINT:
                self.flush()
                self._check_progress()
            case t.FLUSH:
                self.flush()
            case t.PRICE if machine.code[machine.detail].site:
                self._cpp_calls.price(machine.code[machine.detail], self.warnings)
            case t.CPP_FAULT:
                raise self._cpp_calls.fault(machine.detail)
            case t.PRICE:
                self._lowered.calls.price(machine, machine.code[machine.detail])
            case t.EVALUATE:
                self._evaluate(machine.detail)
            case t.EXTERNAL:
                self.flush()
                self._user_calls.call(machine.detail)
            case t.CASCADE_WORD:
                self.flush()
                self._move_lanes(machine.detail)
            case t.DRAM_ACCESS if self._watch:
                self._watch.check()
            case t.RESET:
                reset(self._lowered)
            case t.UNWRITTEN if self._reads_own_state():
                pass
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
        rows = transfers.descriptors
        planned = sum(rows[each.row].words * each.task.repeat for each in self._lowered.in_dram)
        steps = max(1, machine.stop_host_op - machine.first_host_op)
        done = min(1.0, words / planned if planned else (pc - machine.first_host_op) / steps)
        limits.check_events(self._lowered.stage.name, machine.events - self._first_event, done)
        self._progress(done)

    def _evaluate(self, address: int) -> None:
        code, registers = self._lowered.code, self._machine.registers
        let = code.sources[address]
        assert isinstance(let, Let)
        try:
            result = arithmetic.evaluate(let, [registers[each] for each in code.operands[address]])
        except ZeroDivisionError:
            raise core_error(self._lowered, let, f"divides by zero in {let.op}") from None
        registers[self._machine.code[address].result] = result

    def _move_lanes(self, address: int) -> None:
        """Fills the word that a core has just put, or empties the one that it has just got."""
        lowered, machine = self._lowered, self._machine
        core, statement = machine.actors[machine.culprit], lowered.code.sources[address]
        assert isinstance(statement, PutCascade | GetCascade) and self._datapath
        puts = isinstance(statement, PutCascade)
        number = core.cascade_out if puts else core.cascade_in
        count = machine.cascades[number].put if puts else machine.cascades[number].taken
        ring = self._datapath.ring(lowered.cascades.rings[number]).reshape(-1, CASCADE_WORD_BYTES)
        word, registers = ring[(count - 1) % len(ring)], lowered.code.operands[address]
        if puts:
            lanes.pack(word, [machine.registers[each] for each in registers], statement.type)
            return
        for register, lane in zip(registers, lanes.unpack(word, statement.type), strict=False):
            machine.registers[register] = lane

    def _reads_own_state(self) -> bool:
        """Lets a foreign core count from whatever its memory holds, where no DMA could fill it.

        C++ may read any unwritten byte, as it loads whole vectors and need not use every lane.
        """
        lowered, machine = self._lowered, self._machine
        if machine.culprit < lowered.first_core:
            return False
        instruction = machine.code[machine.actors[machine.culprit].pc]
        if not (instruction.site or (lowered.foreign and instruction.op == t.LOAD)):
            return False
        buffer, _ = lowered.footprints.locate(machine.detail, lowered.stage.buffers)
        moved = any(each.buffer == buffer.name for each in lowered.transfers.descriptor_sources)
        if moved and not instruction.site:
            return False
        machine.cells[machine.detail].write_epoch = 1
        self.warnings.setdefault(
            buffer.name,
            f"{party(lowered, machine.culprit)} loads from {buffer.name} before anything has "
            "written it; here that gives 0, and on a chip what the memory last held",
        )
        return True

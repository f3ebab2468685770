"""Calls a user's Python kernel, and learns from its buffers what it wrote."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from aiesim.arrays import Array
from aiesim.engine import tables as t
from aiesim.engine.lowering.stage import LoweredStage
from aiesim.engine.waits import core_error
from aiesim.errors import Error
from aiesim.program.code import BufferRef, Call
from aiesim.program.kernels import External

if TYPE_CHECKING:
    from aiesim.cores.datapath import Datapath


class UserCalls:
    """A call writes the bytes that it changes, and reads each argument that none has changed."""

    def __init__(self, lowered: LoweredStage, datapath: Datapath) -> None:
        self._lowered = lowered
        self._datapath = datapath
        self._outputs: set[int] = set()  # the arguments that a call has changed
        self._cell_starts: dict[int, Array] = {}

    def call(self, address: int) -> None:
        lowered, machine = self._lowered, self._lowered.machine
        bindings = list(lowered.calls.undeclared(machine.code[address], machine.variant))
        before = [self._bytes(binding).copy() for _, binding in bindings]
        self._invoke(address)
        for (argument, binding), old in zip(bindings, before, strict=True):
            binding.written = self._changed(binding.buffer, self._bytes(binding) != old)
            if binding.written != t.NONE:
                self._outputs.add(argument)
            binding.access = t.MARK if argument in self._outputs else t.PEEK

    def _bytes(self, binding: t.Binding) -> Array:
        name = self._lowered.stage.buffers[binding.buffer].name
        return self._datapath.buffer(name).reshape(-1).view(np.uint8)

    def _changed(self, number: int, differs: Array) -> int:
        """Gives the footprint of the cells in which some byte differs."""
        if not differs.any():
            return t.NONE
        footprints, buffer = self._lowered.footprints, self._lowered.stage.buffers[number]
        if number not in self._cell_starts:
            self._cell_starts[number] = np.append(footprints.cell_starts(buffer), buffer.nbytes)
        edges = self._cell_starts[number]
        cells = np.concatenate(([False], np.logical_or.reduceat(differs, edges[:-1]), [False]))
        return footprints.of_bytes(buffer, edges[cells[1:] != cells[:-1]].reshape(-1, 2))

    def _invoke(self, address: int) -> None:
        lowered, machine = self._lowered, self._lowered.machine
        call, kernel = lowered.code.sources[address], lowered.stage.kernels[machine.code[address].a]
        assert isinstance(call, Call) and isinstance(kernel, External)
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
            raise core_error(lowered, call, fault) from error

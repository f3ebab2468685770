"""The tables of kernel calls, which grow as calls come up with new choices of buffers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from aiesim.cost import kernel_cost
from aiesim.device.model import Device
from aiesim.engine import tables as t
from aiesim.engine.lowering.footprints import Footprints
from aiesim.engine.rows import Rows, table_of
from aiesim.engine.rules.control import LAST_CYCLE
from aiesim.program.code import Call, Value
from aiesim.program.fabric import Stride
from aiesim.program.kernels import Access, AnyKernel, External
from aiesim.program.model import Stage


class Calls:
    def __init__(self, device: Device, stage: Stage, footprints: Footprints) -> None:
        self._device = device
        self._stage = stage
        self._footprints = footprints
        self._kernel_numbers = {kernel.name: index for index, kernel in enumerate(stage.kernels)}
        self._arguments = Rows(t.Argument)
        self._choices: list[dict[int, int]] = []  # of each argument: a footprint for each buffer
        self._variants = Rows(t.Variant)
        self._variant_kernels: list[AnyKernel] = []
        self._bindings = Rows(t.Binding)
        self.most_buffers = 1

    def add(self, name: str, arguments: Sequence[tuple[int, Sequence[int]]]) -> t.Instruction:
        """Lowers a call, given the register and the possible buffers of each buffer argument."""
        number = self._kernel_numbers[name]
        first = self._arguments.count
        parameters = _parameters(self._stage.kernels[number], len(arguments))
        for (register, buffers), (view, access) in zip(arguments, parameters, strict=True):
            self._arguments.add(t.Argument(register, access))
            self._choices.append({each: self._footprint(each, view) for each in buffers})
        self.most_buffers = max(self.most_buffers, len(arguments))
        return t.Instruction(t.CALL, result=t.NONE, a=number, b=first, c=self._arguments.count)

    def _footprint(self, number: int, access: Access) -> int:
        buffer, view = self._stage.buffers[number], access.view
        if view is None:
            return self._footprints.add(buffer, 8, (Stride(buffer.nbytes, 1),))
        return self._footprints.add(buffer, view.dtype.bits, sum(view.axes, ()), access.offset)

    def written_by(self, call: Call) -> list[Value]:
        """The arguments that a call may write to."""
        kernel = self._stage.kernels[self._kernel_numbers[call.kernel]]
        parameters = zip(call.args, _parameters(kernel, len(call.args)), strict=False)
        return [argument for argument, (_, access) in parameters if access != t.READ]

    def buffer_registers(self, call: t.Instruction) -> set[int]:
        return {self._arguments[index].register for index in range(call.b, call.c)}

    def price(self, machine: t.Machine, call: t.Instruction) -> None:
        """Adds the variant of a call for the buffers that it has just been reached with."""
        kernel = self._stage.kernels[call.a]
        numbers = [machine.call_buffers[index] for index in range(call.c - call.b)]
        cost = kernel_cost(self._device, kernel, [self._stage.buffers[each] for each in numbers])
        variant = t.Variant(
            first_binding=self._bindings.count,
            cycles=min(cost.cycles - cost.conflict_cycles, LAST_CYCLE),
            conflict_cycles=cost.conflict_cycles,
            external=isinstance(kernel, External),
            next=call.result,
        )
        for choices, number in zip(self._choices[call.b : call.c], numbers, strict=True):
            self._bindings.add(t.Binding(number, choices[number]))
        call.result = self._variants.add(variant)
        self._variant_kernels.append(kernel)
        machine.variants, machine.bindings = self._variants.table, self._bindings.table

    def made(self) -> Iterator[tuple[AnyKernel, int, int]]:
        """The kernel of each variant, the calls made of it, and their cycles."""
        for kernel, variant in zip(self._variant_kernels, self._variants, strict=True):
            yield kernel, variant.calls, variant.calls * (variant.cycles + variant.conflict_cycles)

    def install(self, machine: t.Machine) -> None:
        machine.arguments = self._arguments.table
        machine.call_buffers = table_of([0] * self.most_buffers)


def _parameters(kernel: AnyKernel, count: int) -> list[tuple[Access, int]]:
    return [
        (each, t.READ * each.reads | t.WRITE * each.writes or t.PEEK)
        for each in kernel.accesses(count)
    ]

"""The tables of kernel calls, which grow as calls come up with new choices of buffers."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from math import prod
from typing import NamedTuple

from aiesim.cost import KernelCost, kernel_cost, kernel_operations
from aiesim.device.model import Device, Tile
from aiesim.engine import tables as t
from aiesim.engine.lowering.banks import Banks, BufferUse
from aiesim.engine.lowering.footprints import Footprints
from aiesim.engine.lowering.transit import Cascades
from aiesim.engine.rules.control import LAST_CYCLE
from aiesim.engine.rules.cores import CASCADE_WORD_BYTES
from aiesim.jit.rows import Rows, table_of
from aiesim.program.code import Call, Value
from aiesim.program.fabric import Buffer, Stride
from aiesim.program.kernels import Access, AnyKernel, External, cpp_function
from aiesim.program.model import Stage


class _Argument(NamedTuple):
    register: int
    access: Access | None = None  # None for an integer
    footprints: dict[int, int] = {}  # noqa: RUF012  # of each buffer that it may be


class Calls:
    def __init__(
        self, device: Device, stage: Stage, footprints: Footprints, cascades: Cascades, banks: Banks
    ) -> None:
        self._device = device
        self._stage = stage
        self._footprints = footprints
        self._cascades = cascades
        self._banks = banks
        self._kernel_numbers = {kernel.name: index for index, kernel in enumerate(stage.kernels)}
        self._arguments: list[_Argument] = []
        self._variants = Rows(t.Variant)
        self._variant_kernels: list[int] = []
        self._accesses = cache(lambda number, buffers: stage.kernels[number].accesses(buffers))
        self._known_prices: dict[object, tuple[KernelCost, Mapping[str, float]]] = {}
        self._priced: dict[int, list[BufferUse]] = {}  # of each variant that was priced here
        self._bindings = Rows(t.Binding)
        self._unknown_users: dict[int, set[Tile]] = defaultdict(set)  # of each buffer
        self.most_arguments = 1

    def add(
        self,
        tile: Tile,
        name: str,
        arguments: Sequence[tuple[int, Sequence[int]]],
        constant: Callable[[int], int],
    ) -> t.CoreOp:
        """Lowers a call, given the register and the possible buffers of each argument.

        `constant` gives the register that holds a number.
        """
        number = self._kernel_numbers[name]
        kernel, first = self._stage.kernels[number], len(self._arguments)
        given = [each for each in arguments if each[1]]
        for access in self._accesses(number, len(given)):
            if access.cascade:
                self._cascades.make_room(_cascade_words(access))
                staging = self._cascades.staging(tile, puts=access.writes)
                self._arguments.append(_Argument(constant(staging), access))
                continue
            register, buffers = given.pop(0)
            footprints = {each: self._footprint(tile, each, access) for each in buffers}
            self._arguments.append(_Argument(register, access, footprints))
        stop = len(self._arguments)
        if not isinstance(kernel, External):
            self._arguments += [_Argument(each) for each, buffers in arguments if not buffers]
        elif cpp_function(kernel):  # which takes all, in their own order
            self._arguments += [_Argument(each) for each, _ in arguments]
        self.most_arguments = max(self.most_arguments, len(self._arguments) - first)
        integers = len(self._arguments) - stop
        return t.CoreOp(t.CALL, result=t.NONE, a=number, b=first, c=stop, target=integers)

    def _footprint(self, tile: Tile, number: int, access: Access) -> int:
        buffer, view = self._stage.buffers[number], access.view
        if view is not None:
            return self._footprints.add(buffer, view.dtype.bits, sum(view.axes, ()), access.offset)
        users = self._unknown_users[number]
        if len(users) == 1 and tile not in users:  # two cores may each keep to a part of it
            self._footprints.split(buffer)
        users.add(tile)
        return self._footprints.add(buffer, 8, (Stride(buffer.nbytes, 1),))

    def written_by(self, call: Call, is_buffer: Callable[[Value], object]) -> list[Value]:
        """Gives the arguments that a call may write to."""
        kernel = self._stage.kernels[self._kernel_numbers[call.kernel]]
        buffers = list(filter(is_buffer, call.args))
        accesses = (each for each in kernel.accesses(len(buffers)) if not each.cascade)
        pairs = zip(buffers, accesses, strict=True)
        return [buffer for buffer, access in pairs if access.writes or not access.reads]

    def buffer_registers(self, call: t.CoreOp) -> set[int]:
        return {each.register for each in self._arguments[call.b : call.c]}

    def undeclared(self, call: t.CoreOp, variant: int) -> Iterator[tuple[int, t.Binding]]:
        """Yields each argument whose use the kernel does not declare, with its binding."""
        first = self._variants[variant].first_binding
        for at in range(call.b, call.c):
            access = self._arguments[at].access
            if access and not (access.reads or access.writes):
                yield at, self._bindings[first + at - call.b]

    def price(self, machine: t.Machine, call: t.CoreOp) -> None:
        """Adds the variant of a call for the buffers that it has just been reached with."""
        kernel = self._stage.kernels[call.a]
        variant = t.Variant(external=isinstance(kernel, External))
        uses, bindings = [], []
        for at, (_, access, footprints) in enumerate(self._arguments[call.b : call.c]):
            assert access is not None
            number = machine.call_buffers[at]
            bindings.append(_binding(number, footprints.get(number, t.NONE), access))
            if not access.cascade:
                size, buffer = _bytes(access), self._stage.buffers[number]
                uses.append(BufferUse(buffer, size * access.reads, size * access.writes))
            elif access.writes:
                variant.puts = _cascade_words(access)
            else:
                variant.gets = _cascade_words(access)
        cost, counts = self._price_on(call.a, [each.buffer for each in uses])
        self.add_variant(machine, call, variant, bindings, cost, uses, counts)
        self._priced[call.result] = uses

    def _price_on(
        self, number: int, buffers: Sequence[Buffer]
    ) -> tuple[KernelCost, Mapping[str, float]]:
        """Gives a call's cost and its operations, once for all cores with the same addresses."""
        tiles = [each.tile for each in buffers]
        key = number, *((tiles.index(each.tile), each.address, each.nbytes) for each in buffers)
        if key not in self._known_prices:
            device, kernel = self._device, self._stage.kernels[number]
            counts = {} if isinstance(kernel, External) else kernel_operations(device, kernel)
            self._known_prices[key] = kernel_cost(device, kernel, buffers), counts
        return self._known_prices[key]

    def reprice(self, device: Device) -> None:
        changed = device.timing.kernel != self._device.timing.kernel
        self._device = device
        self._known_prices.clear()
        for number, uses in self._priced.items() if changed else ():
            variant, kernel = self._variants[number], self._variant_kernels[number]
            _charge(variant, self._price_on(kernel, [each.buffer for each in uses])[0])
            self._banks.rescale(variant)

    def add_variant(
        self,
        machine: t.Machine,
        call: t.CoreOp,
        variant: t.Variant,
        bindings: Sequence[t.Binding],
        cost: KernelCost,
        uses: Sequence[BufferUse],
        counts: Mapping[str, float],
    ) -> None:
        variant.first_binding, variant.next = self._bindings.count, call.result
        for binding in bindings:
            self._bindings.add(binding)
        _charge(variant, cost)
        self._banks.add(machine, variant, uses, counts)
        call.result = self._variants.add(variant)
        self._variant_kernels.append(call.a)
        machine.variants, machine.bindings = self._variants.table, self._bindings.table

    def start_counting(self) -> None:
        for variant in self._variants:
            variant.calls = 0

    def made(self) -> Iterator[tuple[AnyKernel, int, int]]:
        """Yields each kernel that was called since counting started, its calls and their cycles."""
        calls, cycles = Counter[int](), Counter[int]()
        for number, variant in zip(self._variant_kernels, self._variants, strict=True):
            if variant.calls:
                calls[number] += variant.calls
                cycles[number] += variant.calls * (variant.cycles + variant.conflict_cycles)
        return ((self._stage.kernels[number], calls[number], cycles[number]) for number in calls)

    def install(self, machine: t.Machine) -> None:
        machine.arguments = table_of([each.register for each in self._arguments])
        machine.call_buffers = table_of([0] * self.most_arguments)


def _charge(variant: t.Variant, cost: KernelCost) -> None:
    variant.cycles = min(cost.cycles - cost.conflict_cycles, LAST_CYCLE)
    variant.conflict_cycles = cost.conflict_cycles


def _binding(buffer: int, footprint: int, access: Access) -> t.Binding:
    if access.reads:
        return t.Binding(buffer, footprint, t.READ | access.writes * t.WRITE, t.NONE)
    if access.writes:
        return t.Binding(buffer, t.NONE, 0, footprint)
    return t.Binding(buffer, footprint, t.PEEK, t.NONE)


def _bytes(access: Access) -> int:
    """Tells how many bytes an access passes over, as far as that is known."""
    if access.view is None:
        return 0
    elements = prod(size for axis in access.view.axes for size, stride in axis if stride)
    return access.view.dtype.bytes_of(elements)


def _cascade_words(access: Access) -> int:
    return -(-_bytes(access) // CASCADE_WORD_BYTES)

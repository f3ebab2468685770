"""The kernels, buffers and DRAM rows of a plan, in forms that scale to another block."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from math import prod
from typing import NamedTuple

from aiesim.cost import dram, kernel_cost
from aiesim.device.model import Device
from aiesim.program.kernels import Kernel
from codegen.mapping.choice import Dims
from codegen.mapping.indexing import Digit
from codegen.mapping.kernels import Invocation
from codegen.mapping.plan import INPUT_PORTS, OUTPUT_PORT, Local, Plan
from codegen.search.space import Block, Space
from codegen.search.work import shim_channel
from codegen.workload.model import Affine

_FILL_CYCLES = 24  # of a kernel's pipeline, whatever the size of its tile
_ROWS_PRICED = 32
_LONGEST_RUN = 8192  # in bytes; DRAM serves longer rows no faster


class ScaledPart(NamedTuple):
    """The cycles that kernels take for each point of a tile along some dims."""

    dims: Dims
    cycles: float


class ScaledBuffer(NamedTuple):
    local: Local
    dims: Dims
    element_bytes: float
    windows: tuple[Affine, ...]  # the subscripts along which its tiles overlap
    depth: int | None  # unless it is doubled where there is room
    is_stepped: bool
    is_awaited: bool  # whether a core must wait while a single copy is filled or emptied
    is_in_dram: bool
    tensors: int  # that travel together, this one included
    row: tuple[Digit, ...]  # the digits of its tensor in memory, innermost first

    def nbytes(self, block: Block) -> float:
        nbytes = self.element_bytes * prod([block[dim] for dim in self.dims])
        for window in self.windows:
            extent = 1 + sum([abs(by) * (block.get(dim, 1) - 1) for dim, by in window.terms])
            nbytes *= extent / prod([block[dim] for dim in window.dims if dim in self.dims])
        return nbytes

    def rows(self, box: Block) -> tuple[int, int]:
        """Gives the length of the rows in which DRAM holds a box of the tensor, and their pitch."""
        run = pitch = self.local.dtype.bits
        for dim, size, step in self.row:
            run, pitch = run * min(size, -(-box.get(dim, size * step) // step)), pitch * size
            if run < pitch:
                return max(4, min(run // 8, _LONGEST_RUN)), min(pitch // 8, 2 * _LONGEST_RUN)
        return _LONGEST_RUN, _LONGEST_RUN


def cycles_in(terms: list[ScaledPart], block: Block) -> float:
    return sum([cycles * prod([block[dim] for dim in dims]) for dims, cycles in terms])


def terms_of(plan: Plan, calls: Iterable[Invocation]) -> list[ScaledPart]:
    """A kernel takes a fixed time, some for each of its points, and some for each of its sums."""
    device, choice, terms = plan.device, plan.choice, dict[Dims, float]()
    for call in (each for each in calls if not each.strip):
        cycles = kernel_cost(device, call.kernel).cycles
        fixed = min(cycles, device.timing.kernel.call_cycles + _FILL_CYCLES)
        shares = [((), fixed), (call.args, cycles - fixed)]
        if longer := _twice_as_deep(call.kernel):
            for_points = min(kernel_cost(device, longer).cycles - cycles, cycles - fixed)
            sums = call.args[-len(call.kernel.outputs) :][:1]
            shares[1:] = [(call.args, for_points), (sums, cycles - fixed - for_points)]
        for locals_, share in shares:
            dims = tuple(dim for dim in choice.extents if any(dim in e.dims for e in locals_))
            terms[dims] = terms.get(dims, 0) + share / choice.elements(dims)
    return [ScaledPart(*each) for each in terms.items()]


def _twice_as_deep(kernel: Kernel) -> Kernel | None:
    """Gives a reducing kernel with twice the terms in each sum, which serves only to be priced."""
    output, loops = kernel.outputs[0], [*kernel.loops]
    for at, stride in enumerate(output.parameter.strides if output.combiner else ()):
        if not stride and loops[at].size > 1:
            loops[at] = replace(loops[at], size=2 * loops[at].size)
            return replace(kernel, loops=tuple(loops))
    return None


def scaled_buffer(space: Space, plan: Plan, local: Local) -> ScaledBuffer:
    fifo, backing = local.fifo, local.backing
    may_double = fifo and backing and fifo.arrival != "once"
    is_stepped = bool(fifo and fifo.arrival == "step")
    buffer = ScaledBuffer(
        local,
        dims=tuple(dim for dim in local.dims if dim in space.units),
        element_bytes=1,
        windows=tuple(window.start for window in local.in_backing.windows),
        depth=space.fixed.buffers.get(backing.tensor) if may_double and backing else 1,
        is_stepped=is_stepped,
        is_awaited=bool(may_double and (is_stepped or local.sums or not space.group.roles["K"])),
        is_in_dram=bool(backing and backing.tensor not in space.on_chip),
        tensors=len(plan.fifos[fifo]) if fifo else 1,
        row=(*_row(space, plan, local),) if backing and backing.form != "tiles" else (),
    )
    return buffer._replace(element_bytes=local.nbytes / buffer.nbytes(plan.choice.extents))


def _row(space: Space, plan: Plan, local: Local) -> Iterator[Digit]:
    """The plan may be of a smaller problem, so each dim's outermost digit gets its true size."""
    for digit, _ in sorted(local.in_backing.layout.pairs, key=lambda pair: abs(pair[1])):
        if size := plan.tiling.sizes.get(digit.dim):
            whole = -(-space.graph.workload.sizes[digit.dim] // digit.step)
            yield digit._replace(size=whole) if digit.reach >= size else digit


class Rate(NamedTuple):
    """The cycles that a byte takes."""

    bus: float  # of DRAM, in its own direction
    other_bus: float
    link: float  # of one shim


class _Rates(dict[tuple[int, int], Rate]):
    """Gives the rate for rows of any length and pitch."""

    def __init__(self, device: Device, ports: Iterable[int]) -> None:
        self.device = device
        self.channels = [shim_channel(col, e) for e in ports for col in device.shim_dma_columns]

    def __missing__(self, rows: tuple[int, int]) -> Rate:
        device, timing, (run, pitch) = self.device, self.device.timing, rows
        pattern = [(_ROWS_PRICED, pitch), (run, 1)]
        prices = (dram.price(device, e, 0, _ROWS_PRICED * run, pattern, 8) for e in self.channels)
        traffic = [(price, 1) for price in prices]
        turning = timing.dram.turnaround_share * max(0, 1 - run / timing.dram.page_bytes)
        self[rows] = Rate(
            dram.steady_cycles(traffic) / len(traffic),
            turning / dram.peak_bytes_per_cycle(device),
            max(dram.steady_cycles(traffic[:1]), 1 / timing.stream.bytes_per_cycle),
        )
        return self[rows]


@lru_cache(maxsize=16)
def dram_rates(device: Device) -> tuple[_Rates, _Rates]:
    """Gives the rates of reads, and those of writes."""
    return _Rates(device, INPUT_PORTS), _Rates(device, [OUTPUT_PORT])

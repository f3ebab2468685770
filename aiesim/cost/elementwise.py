"""The cycles of an elementwise kernel: one pipelined loop, as long as its busiest slot."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from math import prod
from typing import NamedTuple

from aiesim.cost.memory import contiguous_run, shared_bank_chance, vectors
from aiesim.device.model import Device
from aiesim.dtypes import WORD_BITS
from aiesim.ops import OPS
from aiesim.program.fabric import Buffer
from aiesim.program.kernels import Kernel, Step, View


class _Walk(NamedTuple):
    """The cost of visiting every element of a view in the kernel's order."""

    transfers: int  # loads or stores
    shuffles: int  # of a layout conversion
    conflicts: int  # pairs of its own strided accesses that meet in a bank


def elementwise_cycles(
    device: Device, kernel: Kernel, buffers: Sequence[Buffer] | None
) -> tuple[float, float]:
    """The cycles of the loop, and those that bank conflicts add."""
    timing = device.timing.kernel
    walks = [_walk(device, access.view) for access in kernel.accesses() if access.view]
    inputs, outputs = walks[: len(kernel.inputs)], walks[len(kernel.inputs) :]
    lanes = device.core.vector_bits // WORD_BITS
    varying = zip(kernel.steps, kernel.variation()[len(inputs) :], strict=True)
    reductions = sum(output.combiner is not None for output in kernel.outputs)
    busiest = max(
        max(walk.transfers for walk in walks),  # a bank has one port
        sum(walk.transfers for walk in inputs) / timing.load_slots,
        sum(walk.transfers for walk in outputs) / timing.store_slots,
        sum(-(-kernel.extent(on) // lanes) * _step_cycles(device, step) for step, on in varying)
        + reductions * kernel.points / lanes,
    )
    # A shuffle stands between a load and its use, so conversions lengthen the loop.
    cycles = timing.block_cycles + busiest + sum(walk.shuffles for walk in walks)

    conflicts: float = sum(walk.conflicts for walk in walks)
    for (first, one), (second, other) in combinations(zip(walks, buffers or (), strict=False), 2):
        together = first.transfers * second.transfers / max(busiest, 1)
        together = min(together, first.transfers, second.transfers)
        conflicts += together * shared_bank_chance(device, one, other)
    return cycles, conflicts * timing.bank_conflict_cycles


def _step_cycles(device: Device, step: Step) -> float:
    ops = device.timing.kernel.ops
    if step.op == "constant":
        return 0
    multiply = ops.float_multiply if step.dtype.is_float else ops.integer_multiply
    other = ops.smooth if step.op in OPS and OPS[step.op].types == "float" else ops.simple
    cycles = {"mul": multiply, "div": ops.divide}.get(step.op, other)
    return cycles * max(1, step.dtype.bits // WORD_BITS)


def _walk(device: Device, view: View) -> _Walk:
    """A broadcast axis reuses what is in registers, so it costs nothing."""
    walked = [digit for axis in reversed(view.axes) for digit in reversed(axis) if digit.stride]
    elements = prod(digit.size for digit in walked)
    run = contiguous_run(walked)
    whole = vectors(device, view.dtype, elements)
    if run == elements:
        return _Walk(whole, 0, 0)
    # A layout conversion. Memory is read in its own runs, and a vector that draws on n of the
    # kernel's runs takes log2(n) shuffles. Its strided accesses go in pairs, to the same bank.
    stored_run = contiguous_run(sorted(walked, key=lambda digit: digit.stride))
    transfers = elements // stored_run * vectors(device, view.dtype, stored_run)
    runs_to_a_vector = -(-elements // (run * whole))
    return _Walk(transfers, whole * max(1, (runs_to_a_vector - 1).bit_length()), transfers // 2)

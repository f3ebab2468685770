"""A lower bound on a stage's cycles, host copies included. No simulation comes out below it.

It counts only work that must be done one piece after another: a core's kernels, the bytes of a
stream or of the DRAM bus, and what has to come before the first and after the last.
"""

from __future__ import annotations

from aiesim.cost.dram import least_cycles
from aiesim.device.model import Device
from codegen.search.work import Transfer, Work, task_cycles

# The simulator rounds DRAM's prices to fractions of a cycle.
_ROUNDING_SHARE = 1e-3


def lower_bound(work: Work) -> float:
    device, steps, blocks = work.device, work.steps, work.blocks
    width = device.timing.stream.bytes_per_cycle
    operands = [each for each in work.transfers if each.is_operand]
    output = next(each for each in work.transfers if each.is_output)
    start, drain = _first_operands(device, operands), output.tile_bytes / width
    end = work.after + drain * (1 + (output.l2_depth > 0))

    # A single buffer cannot be refilled, or emptied, while the core holds it.
    refill = max(
        (e.tile_bytes / width for e in operands if e.each_step and e.l1_depth == 1), default=0
    )
    block = steps * work.step + (steps - 1) * refill
    between = work.before + work.after + drain * (output.holds_sums and output.l1_depth == 1)
    core = start + blocks * block + (blocks - 1) * between + end

    first = _issue_cycles(device, 1) if operands and all(e.shims for e in operands) else 0
    feeding = blocks * max(map(_stream_bytes, operands), default=0) / width
    leaving = start + block + work.after + blocks * _stream_bytes(output) / width
    read = blocks * sum(each.dram_bytes for each in work.transfers if not each.is_output)
    written = blocks * output.dram_bytes
    bus = first + least_cycles(device, read, written)
    busiest = max(core, first + feeding + work.step + end, leaving, bus)
    return busiest * (1 - _ROUNDING_SHARE) + work.copy_cycles


def _stream_bytes(transfer: Transfer) -> float:
    """Gives what the busiest stream carries in a mean block, to the cores or to L2."""
    to_cores = transfer.turns * transfer.deliveries * transfer.tile_bytes
    to_l2 = transfer.shim_bytes / transfer.reuse.rounds if transfer.l2_depth else 0
    return max(to_cores, to_l2)


def _first_operands(device: Device, operands: list[Transfer]) -> float:
    """The host starts one channel at a time, and some core needs the last of them."""
    width = device.timing.stream.bytes_per_cycle
    fills = [
        ((each.tile_bytes + each.fetch_bytes * (each.l2_depth > 0)) / width, len(each.shims))
        for each in operands
        if each.shims
    ]
    return max(
        (
            fill + _issue_cycles(device, sum(shims for other, shims in fills if other >= fill))
            for fill, _ in fills
        ),
        default=0,
    )


def _issue_cycles(device: Device, channels: int) -> int:
    """Gives the time until the last of so many shim channels can read its first word."""
    return channels * task_cycles(device) + device.timing.dma.shim_read_task_cycles

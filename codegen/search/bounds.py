"""Lower bounds on a stage's cycles, host copies included. No simulation comes out below them.

Each counts only work that must be done one piece after another: a core's kernels, the bytes of a
stream or of the DRAM bus, and what has to come before the first and after the last.
"""

from __future__ import annotations

import numpy as np

from aiesim.device.model import Device
from aiesim.engine.dram import peak_bytes_per_cycle
from codegen.mapping.plan import OUTPUT_LANE, OUTPUTS
from codegen.search.cuts import Cuts
from codegen.search.demands import Floats
from codegen.search.work import Work, copy_cycles, task_cycles

# The simulator rounds each kernel call to whole cycles, and DRAM's prices to fractions of one.
_ROUNDING_CYCLES = 1
_ROUNDING_SHARE = 1e-3


def cut_bounds(cuts: Cuts) -> Floats:
    """For every choice that deals these tiles to these cores, however it feeds them."""
    device = cuts.space.graph.device
    width = device.timing.stream.bytes_per_cycle
    a, b, c = (cuts.lane_bytes(lane) / width for lane in (0, 1, OUTPUT_LANE))
    steps = cuts.blocks * cuts.tiles["K"]
    # A tile may take several of a batch in one call.
    calls = steps // cuts.space.sizes["Batch"]
    entering = len(cuts.space.group.products) * (
        device.timing.kernel.call_cycles - _ROUNDING_CYCLES
    )
    core = np.maximum(a, b) + steps * cuts.matmul_cycles + calls * entering + c
    streams = np.maximum(calls * np.maximum(a, b) + c, cuts.blocks * c)

    in_dram = [each for each in cuts.moved if each.in_dram]
    read = sum(each.nbytes for each in in_dram if each.lane != OUTPUT_LANE)
    written = sum(each.nbytes for each in in_dram if each.lane == OUTPUT_LANE)
    copied = sum(2 * each.nbytes * cuts.is_padded(each) for each in in_dram if each.is_fixed)
    busiest = np.maximum(np.maximum(core, streams), _bus_cycles(device, read, written))
    start = _issue_cycles(device, 1) if read and len(in_dram) == len(cuts.moved) else 0
    return np.asarray((start + busiest) * (1 - _ROUNDING_SHARE) + copy_cycles(device, 1) * copied)


def plan_bound(work: Work) -> float:
    plan, operands = work.plan, work.operands
    device, steps, blocks = plan.device, plan.tiling.steps, plan.tiling.block_count
    width = device.timing.stream.bytes_per_cycle
    start, drain = _first_operands(work), work.tile_bytes(OUTPUTS) / width
    end = work.after + drain * (1 + plan.is_staged(OUTPUT_LANE))

    # A single buffer cannot be refilled, or emptied, while the core holds it.
    refill = max((work.tile_bytes(e) / width for e in operands if work.is_single(e)), default=0)
    block = steps * work.step + (steps - 1) * refill
    sums_in_output = any(local.sums for local in plan.bundles[OUTPUTS])
    between = work.before + work.after + drain * (sums_in_output and work.is_single(OUTPUTS))
    core = start + blocks * block + (blocks - 1) * between + end

    first = _issue_cycles(device, 1) if operands and all(map(work.shims.get, operands)) else 0
    feeding = blocks * max(map(work.link_bytes, operands), default=0) / width
    leaving = start + block + work.after + blocks * work.link_bytes(OUTPUTS) / width
    read = sum(work.dram_bytes(bundle) for bundle in plan.bundles if bundle != OUTPUTS)
    bus = _bus_cycles(device, blocks * read, blocks * work.dram_bytes(OUTPUTS))
    busiest = max(core, first + feeding + work.step + end, leaving, first + bus)
    return busiest * (1 - _ROUNDING_SHARE) + work.copies


def _first_operands(work: Work) -> float:
    """The host starts one channel at a time, and some core needs the last of them."""
    plan = work.plan
    fills = {
        bundle: (work.tile_bytes(bundle) + work.fetch_bytes[bundle] * plan.is_staged(bundle.lane))
        / plan.device.timing.stream.bytes_per_cycle
        for bundle in work.operands
        if work.shims[bundle]
    }
    return max(
        (
            _issue_cycles(plan.device, sum(len(work.shims[e]) for e in fills if fills[e] >= fill))
            + fill
            for fill in fills.values()
        ),
        default=0,
    )


def _issue_cycles(device: Device, channels: int) -> int:
    """Until the last of so many shim channels can read its first word."""
    return channels * task_cycles(device) + device.timing.dma.shim_read_task_cycles


def _bus_cycles(device: Device, read: float, written: float) -> float:
    """The last write comes after every read, and so waits for its share of them."""
    nbytes = max(read, written + device.timing.dram.turnaround_share * read * (written > 0))
    return nbytes / peak_bytes_per_cycle(device)

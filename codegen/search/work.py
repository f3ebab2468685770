"""What a Plan asks of the cores, the streams, DRAM and the host.

The estimate and the lower bound see a stage only through this, and so know no kind of stage.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from math import prod

from aiesim.cost import dram, kernel_cost
from aiesim.device.model import Device, Tile
from aiesim.program.fabric import Channel, Stride
from codegen.lowering.sampling import HostLoad, host_load
from codegen.mapping.body import Body, body_of
from codegen.mapping.indexing import Pattern, factor_out, only, simplify, volume
from codegen.mapping.kernels import Invocation
from codegen.mapping.plan import OUTPUT_PORT, OUTPUTS, Fifo, Local, Plan, Reuse, Stream

# Around the kernels of one step: to choose the buffers, and to take and give their locks.
_STEP_OPERATIONS = 10
_OPERATIONS_FOR_A_POSITION = 8  # to find where a tile starts along a dim, and to branch on it
_HOST_PRICE, _STEP_PRICE = 0.03, 4


@dataclass(frozen=True)
class Transfer:
    """The way of some tensors' tiles between their places in memory and the cores."""

    port: int
    is_output: bool
    is_operand: bool  # whether a block cannot start without it
    each_step: bool
    holds_sums: bool
    buffers: int  # that travel together
    tile_bytes: int  # of one delivery to one core
    deliveries: float  # in a mean block
    turns: int  # the tiles that share the busiest stream to the cores
    l1_depth: int
    l2_depth: int  # 0 if it has no buffer in L2
    fetches: float  # in a block that does not find it in L2
    fetch_bytes: int  # of one fetch for one core
    reuse: Reuse
    shims: Counter[int]  # by column, for how many cores a shim fetches; empty if none does
    # For each shim and tensor, DRAM's prices, and the bytes of a block that fetches.
    requests: tuple[tuple[tuple[int, ...], float], ...]

    @property
    def dram_bytes(self) -> float:
        """Tells what all shims move in a mean block."""
        return sum(nbytes for _, nbytes in self.requests) / self.reuse.rounds

    @property
    def shim_bytes(self) -> float:
        """Tells what the busiest shim moves in a block that fetches."""
        return max(self.shims.values(), default=0) * self.fetches * self.fetch_bytes


@dataclass(frozen=True)
class Work:
    """A stage's demands. Kernels are priced without bank conflicts, as no buffer is placed yet."""

    device: Device
    body: Body
    blocks: int
    steps: float  # in a mean block
    before: int  # the cycles of the kernels before a block's first step
    step: int
    after: int
    masking: float  # of the kernels that run only at a tensor's edges, in a mean block
    cascade: int  # the cores that share a sum
    passing: int  # what one of them takes to add the sums that it receives, and to send them on
    transfers: tuple[Transfer, ...]
    copy_cycles: float  # of the host's copies before and after the stage
    host: HostLoad

    @property
    def is_led_by_host(self) -> bool:
        """Tells whether the host keeps writing descriptors for a ring that cannot loop."""
        return self.host.for_rings > self.blocks * task_cycles(self.device)


def work_of(plan: Plan, *, with_host: bool = True) -> Work:
    """Gives a stage's demands. Those on the host take longer to find than all the others."""
    body, device, blocks = body_of(plan), plan.device, plan.tiling.block_count
    steps = plan.total_steps / blocks
    return Work(
        device,
        body,
        blocks,
        steps,
        _cycles(device, body.before),
        _cycles(device, body.each_step),
        _cycles(device, body.after),
        _masking(plan, body.before + body.after) + steps * _masking(plan, body.each_step),
        volume(plan.tiling.k_cores),
        _cycles(device, body.receives + body.sends),
        tuple(_transfer(plan, fifo) for fifo in plan.fifos),
        _copied_bytes(plan) * device.clock_mhz / device.timing.host.copy_gb_per_s / 1000,
        host_load(plan) if with_host else HostLoad(),
    )


def task_cycles(device: Device) -> int:
    """Tells how long the host takes to start a channel on one descriptor."""
    return device.timing.host.descriptor_write_cycles + device.timing.host.task_push_cycles


def effort(host_cycles: float, steps: float) -> float:
    """Gives a small price in cycles, so that of two choices as fast the one with less code wins."""
    return _HOST_PRICE * host_cycles + _STEP_PRICE * steps


def step_overhead(device: Device) -> int:
    """Gives the cycles that a core spends in each step outside its kernels."""
    core = device.timing.core
    return _STEP_OPERATIONS * core.scalar_op_cycles + core.loop_iteration_cycles


def _cycles(device: Device, invocations: Iterable[Invocation]) -> int:
    return sum(kernel_cost(device, each.kernel).cycles for each in invocations if not each.strip)


def _masking(plan: Plan, invocations: Iterable[Invocation]) -> float:
    """Gives the mean cycles of the calls for edges, for which the whole array waits."""
    rounds = {loop.dim: len(loop.starts) for loop in plan.tiling.block_loops}
    rounds |= {digit.dim: digit.size for digit in plan.tiling.k_steps}
    test = _OPERATIONS_FOR_A_POSITION * plan.device.timing.core.scalar_op_cycles
    return sum(
        kernel_cost(plan.device, call.kernel).cycles
        / prod(rounds.get(dim, 1) for dim in call.strip.overrun.dims)
        + test * sum(rounds.get(dim, 1) > 1 for dim in call.strip.overrun.dims)
        for call in invocations
        if call.strip
    )


def _transfer(plan: Plan, fifo: Fifo) -> Transfer:
    locals_, is_staged = plan.fifos[fifo], plan.is_staged(fifo.port)
    each_step, is_output = fifo.arrival == "step", fifo == OUTPUTS
    blocks, is_once = plan.tiling.block_count, fifo.arrival == "once"
    deliveries = plan.total_steps / blocks if each_step else 1 / blocks if is_once else 1
    fetches = max(1, deliveries / plan.fetch_steps(fifo.port))
    sizes = [plan.l2_part_bytes(e) if is_staged else e.tile_bytes for e in locals_]
    streams = [stream for stream in plan.streams if fifo in stream.parts]
    shims = Counter[int]()
    for stream in () if locals_[0].is_on_chip else streams:
        shims[stream.channel.tile.col] += len(stream.parts[fifo])
    requests = []
    for local, nbytes in zip(locals_, sizes, strict=True) if shims else ():
        pattern = _shim_walk(plan, local, streams[0])[-plan.device.shim_tile.dma.dimensions :]
        length = local.dtype.bytes_of(prod(size for size, _ in pattern))
        for col, cores in shims.items():
            channel = shim_channel(col, fifo.port)
            price = dram.price(plan.device, channel, 0, length, pattern, local.dtype.bits)
            requests.append((price, cores * fetches * nbytes))
    is_needed_last = fifo.arrival in ("shared", "private") and bool(plan.group.roles["K"])
    return Transfer(
        port=fifo.port,
        is_output=is_output,
        is_operand=not (is_needed_last or is_output),
        each_step=each_step,
        holds_sums=any(local.sums for local in locals_),
        buffers=len(locals_),
        tile_bytes=sum(local.tile_bytes for local in locals_),
        deliveries=deliveries,
        turns=max(len(stream.parts[fifo]) for stream in streams),
        l1_depth=min(local.depth for local in locals_),
        l2_depth=plan.l2_depth(fifo) if is_staged else 0,
        fetches=fetches,
        fetch_bytes=sum(sizes),
        reuse=(plan.reuse(fifo.port) if each_step else None) or Reuse(1, blocks if is_once else 1),
        shims=shims,
        requests=tuple(requests),
    )


def _shim_walk(plan: Plan, local: Local, stream: Stream) -> Pattern:
    """Gives the pattern in which the shim of a stream visits a tensor in one block."""
    assert local.fifo
    layout, port, tiling = local.in_backing.layout, local.fifo.port, plan.tiling
    steps = tiling.k_steps if local.fifo.arrival == "step" else ()
    fetches = layout.walk(only(factor_out(steps, plan.fetch_steps(port))[0], local.dims))
    if not plan.is_staged(port):
        return simplify(fetches + layout.walk(local.layout.digits))
    own = (each for each in plan.streams if each.channel.tile == stream.channel.tile)
    parts = (part for each in own for part in each.parts.get(local.fifo, ()))
    offsets = [layout.offset(tiling.cores[part.cores[0]]) for part in parts]
    gaps = {later - earlier for earlier, later in pairwise(offsets)}
    # Tiles that lie at even distances are fetched in one move.
    across = [Stride(len(offsets), gap) for gap in gaps if len(gaps) == 1 and gap > 0]
    return simplify((*fetches, *across, *layout.walk(plan.l2_layout(local).digits)))


def shim_channel(col: int, port: int) -> Channel:
    shim = Tile(col, 0)
    return Channel(shim, "S2MM", 0) if port == OUTPUT_PORT else Channel(shim, "MM2S", port)


def _copied_bytes(plan: Plan) -> int:
    """Tells what the host reads and writes to pad or pack tensors for a stage."""
    workload, nbytes = plan.graph.workload, 0
    for local in (local for local in plan.locals if local.origin):
        target = local.origin if local.fifo == OUTPUTS else local.backing
        assert target is not None
        elements = prod(workload.shape(workload.tensors[target.tensor]))
        nbytes += local.dtype.bytes_of(elements) + local.dtype.bytes_of(target.layout.span)
    return nbytes

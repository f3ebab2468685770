"""The passes that decide how much of a core's memory each buffer takes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from aiesim.device.model import Device
from aiesim.errors import CapacityError
from aiesim.program.toolchain import MATMUL_STACK_BYTES, is_ryzen
from codegen.mapping.indexing import round_up, volume
from codegen.mapping.plan import OUTPUTS, Local, Plan

# A second copy of an epilogue input also repeats the k tiles that come between the two.
_DESCRIPTORS_FOR_A_DOUBLED_INPUT = 16


def privatize(plan: Plan) -> Plan:
    """Give each core room for its own tile of a result, and no more.

    C_local[2, 2, 16, 16, 4, 4]    ->    C_local[1, 1, 16, 16, 4, 4]

    Switched off, each core holds the whole array's tiles, counted from its own, which it uses.
    """
    if plan.graph.schedule.passes.privatize:
        return plan
    cores = volume(plan.tiling.rows), volume(plan.tiling.columns)

    def whole(local: Local) -> Local:
        if local.fifo != OUTPUTS and local.sums is None:
            return local
        return replace(local, shape=(*cores, *(digit.size for digit in local.layout.digits)))

    return replace(plan, locals=tuple(map(whole, plan.locals)))


def choose_depths(plan: Plan) -> Plan:
    """Double each buffer that the design leaves open while it fits: operands, outputs, the rest."""
    given = dict(plan.choice.buffers)
    locals_ = [
        replace(local, depth=given.get(local.backing.tensor, 1))
        if local.backing and local.fifo and local.fifo.arrival != "once"
        else local
        for local in plan.locals
    ]
    capacity = l1_capacity(plan.device)
    if l1_bytes(plan.device, locals_) > capacity:
        raise CapacityError(_overflow(plan, locals_), "L1 memory")
    for members in replace(plan, locals=tuple(locals_)).fifos.values():
        depth = min(local.depth for local in members)
        check_lock_value(plan.device, members[0], depth, "a core", "buffers")
    repeating = (fifo for fifo in plan.fifos if fifo.arrival != "once")
    worthwhile = (b for b in repeating if not plan.follows_operands(b) or _has_few_links(plan))
    for fifo in sorted(worthwhile, key=lambda b: (b.arrival != "step", b != OUTPUTS)):
        doubled = [
            replace(local, depth=2)
            if local.fifo == fifo and local.backing and local.backing.tensor not in given
            else local
            for local in locals_
        ]
        if l1_bytes(plan.device, doubled) <= capacity - _more_stack(plan):
            locals_ = doubled
    return replace(plan, locals=tuple(locals_))


def _more_stack(plan: Plan) -> int:
    """Gives the room to leave, so that a core has the stack that AMD's own matmul asks for."""
    is_wanted = plan.group.products and is_ryzen(plan.device)
    return max(0, MATMUL_STACK_BYTES - plan.device.core.stack_bytes) if is_wanted else 0


def _has_few_links(plan: Plan) -> bool:
    """Tells whether the descriptor chains have room for the epilogue's inputs twice."""
    links = sum(
        len(locals_) * (volume(plan.tiling.rows) if fifo.arrival == "private" else 1)
        for fifo, locals_ in plan.fifos.items()
        if plan.follows_operands(fifo)
    )
    return links <= plan.device.core_tile.dma.descriptors // _DESCRIPTORS_FOR_A_DOUBLED_INPUT


def check_lock_value(device: Device, local: Local, depth: int, place: str, key: str) -> None:
    """Refuses more copies of a buffer than a counting lock can count."""
    if not device.binary_locks and depth > device.max_lock_value:
        raise CapacityError(
            f"{depth} copies of {local.name} in {place} would share a lock, and a lock of "
            f"{device.name} counts to {device.max_lock_value}; change `schedule.{key}`",
            "locks",
        )


def l1_capacity(device: Device) -> int:
    assert device.core_tile.memory is not None
    return device.core_tile.memory.bytes


def l1_bytes(device: Device, locals_: Sequence[Local]) -> int:
    """Counts the bytes that some buffers take in a core, aligned and with the stack."""
    assert device.core_tile.memory is not None
    unit = device.core_tile.memory.alignment_bytes
    copies = [(1, device.core.stack_bytes), *((local.depth, local.nbytes) for local in locals_)]
    return sum(depth * round_up(nbytes, unit) for depth, nbytes in copies)


def _overflow(plan: Plan, locals_: Sequence[Local]) -> str:
    device = plan.device
    need, capacity = l1_bytes(device, locals_), l1_capacity(device)
    lines = [
        f"the buffers of {plan.group.name} need {need:,} B in each core "
        f"({need - device.core.stack_bytes:,} B and a stack of {device.core.stack_bytes:,} B), "
        f"and a core of {device.name} has {capacity:,} B: {need - capacity:,} B short"
    ]
    lines += [
        f"  {local.name}_local {'x'.join(map(str, local.shape))} {local.dtype}: "
        f"{local.nbytes:,} B at depth {local.depth}"
        for local in locals_
    ]
    return "\n".join(lines)

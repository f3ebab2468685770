"""Gives each core a stack of twice what we estimate it needs, and estimates its code.

Only Peano knows the real sizes, and it lets a stack run into the buffers unnoticed.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from aiesim.cpp.printing.footprint import footprint, table_bytes
from aiesim.device.model import Device, Tile
from aiesim.dtypes import DType
from aiesim.errors import CapacityError
from aiesim.program.allocation import allocate
from aiesim.program.code import Call, walk
from aiesim.program.fabric import Buffer
from aiesim.program.kernels import Kernel
from aiesim.program.model import Core, Program, Stage
from aiesim.program.program_size import program_bytes
from codegen.export.linkage import with_stages

MARGIN = 2
_FRAME_BYTES = 256  # for the scalar registers that the core's loop and a kernel save


class NoRoomError(CapacityError):
    """A stage's buffers leave less than the `room` that its stack and tables take."""

    def __init__(self, stage: str, room: int, cause: CapacityError) -> None:
        super().__init__(
            f"stage {stage} needs {room:,} B of each core for its stack and tables, and then "
            f"{cause}; use smaller tiles",
            cause.resource,
        )
        self.room = room


class Usage(NamedTuple):
    """The estimate and the room of the core that comes closest to its limit."""

    need: int
    room: int


def with_room_for_kernels(program: Program) -> Program:
    """Moves buffers where a stack is short of the margin, or a core's tables have no room."""
    return with_stages(program, partial(_with_room, program.device))


def _with_room(device: Device, stage: Stage) -> Stage:
    needed = {core.tile: _stack_need(device, stage, core, MARGIN) for core in stage.cores}
    # The linker puts a core's tables in the largest gap, so a stand-in buffer keeps one open.
    tables = [
        Buffer(f"the tables of core {core.tile}", core.tile, (size,), DType.U8)
        for core in stage.cores
        if (size := table_bytes(device, _called(stage, core)))
    ]
    if not tables and all(core.stack_bytes >= needed[core.tile] for core in stage.cores):
        return stage

    def around(stacks: dict[Tile, int]) -> Stage:
        buffers = [replace(b, address=None) if b.tile in stacks else b for b in stage.buffers]
        placed = allocate(device, [*buffers, *tables], stacks)[: len(buffers)]
        cores = tuple(replace(core, stack_bytes=stacks[core.tile]) for core in stage.cores)
        return replace(stage, buffers=placed, cores=cores)

    with suppress(CapacityError):
        return around({core.tile: max(core.stack_bytes, needed[core.tile]) for core in stage.cores})
    try:
        return around(needed)
    except CapacityError as error:
        room = max(needed.values()) + max((each.nbytes for each in tables), default=0)
        raise NoRoomError(stage.name, room, error) from None


def stack_usage(program: Program) -> Usage:
    each = (
        Usage(_stack_need(program.device, stage, core), core.stack_bytes)
        for stage in program.stages
        for core in stage.cores
    )
    return max(each, key=lambda usage: usage.need / usage.room, default=Usage(0, 0))


def program_memory_usage(program: Program) -> Usage:
    """Refuses a program whose code would not fit even without a margin."""
    room, need = program.device.core.program_bytes, 0
    for stage in program.stages:
        # A kernel with no steps stands for the code that enters and leaves one.
        entries = {
            each.name: replace(each, steps=(), instruction=None)
            for each in stage.kernels
            if isinstance(each, Kernel)
        }
        for core in stage.cores:
            bodies = sum(footprint(program.device, each).code for each in _called(stage, core))
            need = max(need, program_bytes(core.body, entries) + bodies)
            if need > room:
                raise CapacityError(
                    f"core {core.tile} of stage {stage.name} would have about {need:,} B of code, "
                    f"and has room for {room:,} B; use `math: fast`, or split the value over more "
                    "stages",
                    "program memory",
                )
    return Usage(need, room)


def _called(stage: Stage, core: Core) -> frozenset[Kernel]:
    names = {each.kernel for each in walk(core.body) if isinstance(each, Call)}
    return frozenset(k for k in stage.kernels if k.name in names and isinstance(k, Kernel))


def _stack_need(device: Device, stage: Stage, core: Core, margin: int = 1) -> int:
    """A kernel's own arrays have a known size, so the margin is only on the rest."""
    kernels = (footprint(device, kernel) for kernel in _called(stage, core))
    own = max((each.arrays + margin * each.spills for each in kernels), default=0)
    return margin * _FRAME_BYTES + own

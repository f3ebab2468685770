"""Which tensors in DRAM a program's shims read and write."""

from __future__ import annotations

from aiesim.program.fabric import Direction, Task
from aiesim.program.model import Program, Stage


def read_by_shims(program: Program) -> set[str]:
    return {name for stage in program.stages for name in moved_by_shims(stage, "MM2S")}


def written_by_shims(program: Program) -> set[str]:
    return {name for stage in program.stages for name in moved_by_shims(stage, "S2MM")}


def moved_by_shims(stage: Stage, direction: Direction) -> set[str]:
    return {
        descriptor.buffer
        for task in (*stage.tasks, *stage.sequence)
        if isinstance(task, Task) and task.channel.direction == direction
        for descriptor in (task.chain if task.channel.tile.row == 0 else ())
    }

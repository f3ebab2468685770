"""Which tensors in DRAM a program's shims read and write."""

from __future__ import annotations

from aiesim.program.fabric import Task
from aiesim.program.model import Program


def read_by_shims(program: Program) -> set[str]:
    return _moved(program, "MM2S")


def written_by_shims(program: Program) -> set[str]:
    return _moved(program, "S2MM")


def _moved(program: Program, direction: str) -> set[str]:
    return {
        descriptor.buffer
        for stage in program.stages
        for task in (*stage.tasks, *stage.sequence)
        if isinstance(task, Task) and task.channel.direction == direction
        for descriptor in (task.chain if task.channel.tile.row == 0 else ())
    }

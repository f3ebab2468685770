"""Elements of four bits, counted as the bytes that hold them.

MLIR-AIE counts a whole byte for each element of a memref of i4, in a buffer's size and in a
descriptor's length alike. So what AMD's compiler is given holds them as i8.
"""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import replace

from aiesim.dtypes import DType
from aiesim.program.fabric import Buffer, Descriptor, Stride, Task
from aiesim.program.model import Stage


def has_nibbles(dtype: DType) -> bool:
    return dtype.bits < DType.I8.bits


def in_bytes(descriptor: Descriptor) -> Descriptor:
    """Gives the same transfer of nibbles, counted in bytes."""
    return _recounted(descriptor, lambda nibbles: nibbles // 2)


def in_nibbles(descriptor: Descriptor) -> Descriptor:
    """Undoes `in_bytes`."""
    return _recounted(descriptor, lambda count: count * 2)


def _recounted(d: Descriptor, count: Callable[[int], int]) -> Descriptor:
    dims, padding = list(d.dims), list(d.padding)
    if dims:
        *outer, run = dims
        dims = [Stride(size, count(stride) if size > 1 else stride) for size, stride in outer]
        dims.append(Stride(count(run.size), run.stride))
    if padding:
        padding[-1] = count(padding[-1][0]), count(padding[-1][1])
    return replace(
        d,
        offset=count(d.offset),
        length=count(d.length),
        dims=tuple(dims),
        iteration=d.iteration and Stride(d.iteration.size, count(d.iteration.stride)),
        padding=tuple(padding),
    )


def with_byte_buffers(stage: Stage) -> Stage:
    """Declares a stage's buffers of nibbles as bytes. Its kernels still see nibbles in them."""
    packed = {buffer.name for buffer in stage.buffers if has_nibbles(buffer.dtype)}
    if not packed:
        return stage

    def declared(buffer: Buffer) -> Buffer:
        if buffer.name not in packed:
            return buffer
        return replace(buffer, shape=(buffer.nbytes,), dtype=DType.I8)

    ops = (_task_in_bytes(op, packed) if isinstance(op, Task) else op for op in stage.sequence)
    return replace(
        stage,
        buffers=tuple(map(declared, stage.buffers)),
        tasks=tuple(_task_in_bytes(task, packed) for task in stage.tasks),
        sequence=tuple(ops),
    )


def _task_in_bytes(task: Task, packed: Container[str]) -> Task:
    return replace(task, chain=tuple(in_bytes(d) if d.buffer in packed else d for d in task.chain))

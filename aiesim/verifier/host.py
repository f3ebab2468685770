"""The host's side: tensors in DRAM, copies between them, and a stage's sequence."""

from __future__ import annotations

from math import prod

from aiesim.dtypes import WORD_BITS
from aiesim.program.model import (
    Await,
    DramTensor,
    HostCopy,
    Program,
    ResetChannel,
    RestartCore,
    SetLock,
    WriteWord,
)
from aiesim.verifier.scope import Scope, by_name, look_up, refusal


def check_tensors(program: Program) -> None:
    for tensor in by_name("tensor", program.tensors).values():
        _check_tensor(tensor)


def _check_tensor(tensor: DramTensor) -> None:
    who, view, extents = f"tensor {tensor.name}", tensor.view, tensor.extents
    if min((*tensor.shape, *extents), default=1) < 1 or prod(extents) != prod(tensor.shape):
        raise refusal(
            tensor, f"{who} of shape {list(tensor.shape)} cannot be seen as {list(extents)}"
        )
    if len(view.shape) != len(extents) or any(map(int.__lt__, view.shape, extents)):
        raise refusal(
            tensor, f"{who} has the extents {list(extents)}, and room for {list(view.shape)}"
        )
    if any(size < 1 or stride < 0 for axis in view.axes for size, stride in axis):
        raise refusal(tensor, f"the layout of {who} needs positive sizes and no negative stride")
    if not 0 <= tensor.offset <= tensor.elements - view.span:
        raise refusal(
            tensor,
            f"the layout of {who} spans {tensor.offset + view.span:,} elements, and its buffer has "
            f"{tensor.elements:,}",
        )


def check_host_copy(program: Program, copy: HostCopy) -> None:
    tensors, who = by_name("tensor", program.tensors), f"the host step '{copy.what}'"
    source = look_up("tensor", tensors, copy.source, copy, who)
    target = look_up("tensor", tensors, copy.target, copy, who)
    if (prod(source.shape), source.view.dtype) != (prod(target.shape), target.view.dtype):
        raise refusal(
            copy,
            f"{who} copies {source.name}, {list(source.shape)} {source.view.dtype}, into "
            f"{target.name}, {list(target.shape)} {target.view.dtype}; a copy changes only the "
            "layout",
        )


def check_sequence(scope: Scope) -> None:
    """Checks all but the sequence's tasks, which are checked with the stage's own."""
    awaited = {op.channel: op for op in reversed(scope.stage.sequence) if isinstance(op, Await)}
    for channel, first in awaited.items():
        scope.check_channel(first, channel)
    for op in scope.stage.sequence:
        if isinstance(op, WriteWord):
            _check_write(scope, op)
        elif isinstance(op, ResetChannel):
            scope.check_channel(op, op.channel)
        elif isinstance(op, RestartCore):
            scope.check_tile(op, "the core that the host restarts", op.tile)
        elif isinstance(op, SetLock):
            lock = look_up("lock", scope.locks, op.lock, op, "the host")
            scope.check_lock_value(op, f"the host gives lock {lock.name}", op.value)


def _check_write(scope: Scope, write: WriteWord) -> None:
    buffer = look_up("buffer", scope.buffers, write.buffer, write, "the host")
    words = buffer.nbytes * 8 // WORD_BITS
    if not 0 <= write.word < words:
        raise refusal(
            write, f"the host writes word {write.word} of {buffer.name}, which has {words} words"
        )
    if not -(2 ** (WORD_BITS - 1)) <= write.value < 2**WORD_BITS:
        raise refusal(
            write, f"the host writes {write.value} to {buffer.name}, and a word has 32 bits"
        )

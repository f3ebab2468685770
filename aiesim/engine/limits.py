"""What a simulation may take of the machine that runs it."""

from __future__ import annotations

import os
from contextlib import suppress
from math import prod
from pathlib import Path

from aiesim.errors import RefusedError
from aiesim.program.model import Program

MAX_EVENTS = 1 << 31  # in one stage; a kernel call and its transfers take about ten
MAX_EVENTS_WITHOUT_PROGRESS = 1 << 24
MAX_TRACE_SPANS = 100_000

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def check_events(stage: str, events: int, done: float) -> None:
    """Refuses a stage as soon as its pace shows that it would pass the limit."""
    projected = events / done if done and events >= MAX_EVENTS_WITHOUT_PROGRESS else events
    if projected > MAX_EVENTS:
        raise RefusedError(
            f"stage {stage} needs about {projected:.2g} simulated events, and the limit is "
            f"{MAX_EVENTS:.2g}; use larger tiles or a smaller problem"
        )


def check_memory(program: Program, with_reference: bool = True) -> None:
    """Refuses a run with values whose tensors cannot fit this machine's memory.

    Beside DRAM there are the arrays that go in and come out. A reference holds them as f32.
    """
    need = sum(tensor.nbytes * 5 // 4 for tensor in program.tensors)  # with a mark for each word
    for each in (tensor for tensor in program.tensors if tensor.kind != "scratch"):
        need += prod(each.shape) * (4 if with_reference else each.view.dtype.bytes_of(1))
    memory = host_memory_bytes()
    if memory is not None and need > memory:
        raise RefusedError(
            f"a run with values needs {need / 2**30:,.1f} GiB of memory, and this machine has "
            f"{memory / 2**30:,.1f} GiB; use --timing-only, which allocates no tensor"
        )


def host_memory_bytes() -> int | None:
    """None where the system does not say."""
    limits = []
    with suppress(AttributeError, ValueError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(OSError, ValueError):  # it holds "max" where there is no limit
        limits.append(int(_CONTAINER_LIMIT.read_text()))
    return min(limits, default=None)

"""Does the copies of a log from inside the engine, which must not call C++ before they are done."""

from __future__ import annotations

from aiesim import jit
from aiesim.cores.work import COPY
from aiesim.cores.workers import copy_rows
from aiesim.jit.rows import Matrix, Row, row


@row
class DrainContext(Row):
    log: Matrix
    patterns: Matrix
    scratch: int  # the address of memory that the copies pass through


@jit.entry
def drain(context: DrainContext, rows: int) -> int:
    """Returns 0, having done nothing, if the log holds a generated kernel's call."""
    log, patterns = context.log, context.patterns
    for at in range(rows):
        if log[at, 0] != COPY:
            return 0
    for at in range(rows):
        copy_rows(log, at, at + 1, patterns, context.scratch)
    return 1

"""Does the copies of a log from inside the engine, which must not call C++ before they are done."""

from __future__ import annotations

import numpy as np

from aiesim import jit
from aiesim.cores.native.memory import table_at
from aiesim.cores.work import COPY, WIDTH, Table
from aiesim.cores.workers import copy_rows

_LOG, _PATTERNS, _PATTERN_ROWS, _PATTERN_WIDTH, _SCRATCH, _FIELDS = range(6)


def drain_for(log_address: int, patterns: Table, scratch: int) -> tuple[int, Table]:
    """The address of `_drain`, and the table whose address is its first argument."""
    context = [log_address, patterns.ctypes.data, *patterns.shape, scratch]
    return jit.c_address(_drain, 2), np.array(context, np.int64)


def _drain(address: int, rows: int) -> int:
    """Returns 0, having done nothing, if the log holds a generated kernel's call."""
    context = table_at(address, 1, _FIELDS)[0]
    log = table_at(context[_LOG], rows, WIDTH)
    patterns = table_at(context[_PATTERNS], context[_PATTERN_ROWS], context[_PATTERN_WIDTH])
    for row in range(rows):
        if log[row, 0] != COPY:
            return 0
    for row in range(rows):
        copy_rows(log, row, row + 1, patterns, context[_SCRATCH])
    return 1

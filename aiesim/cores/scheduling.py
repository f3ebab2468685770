"""Cuts a log into tasks, and sorts them into levels that threads may run in any order."""

from __future__ import annotations

import numpy as np

from aiesim import jit
from aiesim.cores.patterns import REGION
from aiesim.cores.routines.library import ARITY, FIRST_OUTPUT
from aiesim.cores.work import ARGUMENTS, CALL, COPY, SOURCE, TARGET, Table, argument
from aiesim.jit.rows import Matrix, Pointer, Row, matrix_over, row

# The columns of a task: its rows of the log, and how many tasks must end before it starts.
FIRST, END, GATE = range(3)


@row
class Tables(Row):
    """A stage, as compiled code sees it."""

    addresses: Pointer[int]  # of the buffers
    patterns: Matrix
    routines: Matrix
    instructions: Matrix
    regions: int


def in_order(log: Table) -> Table:
    """Makes a task for each call, and for each copy with all of its destinations."""
    kinds = log[:, 0]
    continues = kinds == ARGUMENTS
    continues[1:] |= (kinds[1:] == COPY) & (log[1:, :TARGET] == log[:-1, :TARGET]).all(axis=1)
    tasks = np.zeros((len(log) - np.count_nonzero(continues), 3), np.int64)
    tasks[:, FIRST] = np.flatnonzero(~continues)
    tasks[:, END] = np.append(tasks[1:, FIRST], len(log))
    return tasks


def in_levels(log: Table, tables: Tables) -> Table:
    """Puts each task as early as those that it conflicts with allow, and gates it on its level."""
    tasks, free = in_order(log), np.zeros((tables.regions, 2), np.int64)
    _assign_levels(matrix_over(log), tables, matrix_over(tasks), matrix_over(free))
    levels = tasks[:, GATE]
    # Calls go first in a level, so that short copies even out its end.
    order = np.argsort(2 * levels + (log[tasks[:, FIRST], 0] != CALL), kind="stable")
    tasks, levels = tasks[order], levels[order]
    tasks[:, GATE] = np.searchsorted(levels, levels)
    return tasks


@jit.entry
def _assign_levels(log: Matrix, tables: Tables, tasks: Matrix, free: Matrix) -> int:
    """Writes each task's level in the place of its gate.

    `free[region]` holds the first level that may read a region, and the first that may write it.
    """
    routines, patterns = tables.routines, tables.patterns
    for task in range(tasks.rows):
        first = tasks[task, FIRST]
        reads, accesses = 1, 1 + tasks[task, END] - first
        if log[first, 0] == CALL:
            reads = routines[log[first, 1], FIRST_OUTPUT]
            accesses = routines[log[first, 1], ARITY]
        level = 0
        for access in range(accesses):
            level = max(level, free[_region(log, patterns, first, access), int(access >= reads)])
        for access in range(accesses):
            region = _region(log, patterns, first, access)
            free[region, 1] = max(free[region, 1], level + 1)
            if access >= reads:
                free[region, 0] = level + 1
        tasks[task, GATE] = level
    return 0


@jit.inner
def _region(log: Matrix, patterns: Matrix, first: int, access: int) -> int:
    if log[first, 0] == COPY:
        descriptor = log[first + access - 1, TARGET] if access else log[first, SOURCE]
        return patterns[descriptor, REGION]
    return argument(log, first, access)

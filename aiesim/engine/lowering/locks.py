"""The lock tables: the program's locks, and the queues, tokens and ports that act as locks."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from aiesim.device.model import Device
from aiesim.engine import tables as t
from aiesim.jit.rows import Rows, table_over
from aiesim.program.fabric import Task, UseLock
from aiesim.program.model import Stage


class Supplier(NamedTuple):
    actor: int
    line: int | None


class Locks:
    def __init__(self, device: Device, stage: Stage, logical_names: dict[str, str]) -> None:
        self.rows = Rows(t.LockRow)
        self.uses = Rows(t.LockUse)
        self.names: list[str] = []  # of each lock, as a message calls it
        self.suppliers: dict[int, list[Supplier]] = defaultdict(list)  # who releases each lock
        self.reasons: dict[str, int] = {}  # for waiting, beyond the common ones
        self._device = device
        self._known_uses: dict[tuple[str, str, int, int], int] = {}
        self._numbers = {
            lock.name: self.add(
                f"lock {lock.name}", lock.initial, device.max_lock_value, device.binary_locks
            )
            for lock in stage.locks
        }
        self._guarded = _guarded_buffers(stage, logical_names)

    def add(self, name: str, value: int, limit: int = t.EVERYTHING, binary: bool = False) -> int:
        self.names.append(name)
        return self.rows.add(t.LockRow(value, limit, binary, first_waiter=t.NONE))

    def count(self, lock: int, reason: int) -> int:
        """Adds a use of a lock that takes or gives one unit, at no cost."""
        return self.uses.add(t.LockUse(lock, value=1, reason=reason))

    def resource(self, name: str, value: int, reason: int) -> int:
        """Adds a port or a queue's room, and returns its use."""
        lock = self.add(name, value)
        self.rows[lock].unordered = True
        return self.count(lock, reason)

    def reason(self, name: str) -> int:
        return self.reasons.setdefault(name, t.COMMON_REASONS + len(self.reasons))

    def use(self, use: UseLock | None, actor: int, line: int | None = None) -> int:
        if use is None:
            return t.NONE
        key = use.lock, use.action, use.value, actor
        number = self._known_uses.get(key)
        if number is not None:
            return number
        lock = self._numbers[use.lock]
        if use.action == "release":
            self.suppliers[lock].append(Supplier(actor, use.line or line))
        buffer = self._guarded.get(use.lock)
        row = t.LockUse(
            lock,
            use.value,
            exact=use.action == "acquire" or self._device.binary_locks,
            cycles=self._device.timing.dma.lock_cycles,
            reason=self.reason(f"buffer {buffer}" if buffer else self.names[lock]),
        )
        number = self._known_uses[key] = self.uses.add(row)
        return number

    def setting(self, name: str, value: int, line: int | None) -> int:
        """Adds the use with which the host sets a lock."""
        self.suppliers[self._numbers[name]].append(Supplier(t.HOST, line))
        return self.uses.add(t.LockUse(self._numbers[name], value, exact=True))

    def install(self, machine: t.Machine) -> None:
        machine.locks = self.rows.table
        machine.uses = self.uses.table
        releases = np.tile(np.array([t.EVERYTHING, 0, t.NONE]), self.rows.count * t.RECENT_RELEASES)
        machine.releases = table_over(releases, t.Release)


def _guarded_buffers(stage: Stage, logical: dict[str, str]) -> dict[str, str]:
    """Gives, for each lock that a descriptor uses, the logical buffer of the first that does."""
    guarded: dict[str, str] = {}
    for task in (*stage.tasks, *stage.sequence):
        for descriptor in task.chain if isinstance(task, Task) else ():
            for use in (descriptor.acquire, descriptor.release):
                if use is not None:
                    guarded.setdefault(use.lock, logical.get(descriptor.buffer, descriptor.buffer))
    return guarded

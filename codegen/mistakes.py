"""Mistakes that are found by key, away from the file. A design adds the file and the line."""

from __future__ import annotations

from typing import ClassVar

from aiesim.documents.model import KeyPath
from aiesim.errors import RefusedError


class KeyedError(RefusedError):
    """A mistake at `keys`, under one section of a design."""

    section: ClassVar[str]

    def __init__(self, keys: KeyPath, problem: str) -> None:
        super().__init__(keys, problem)
        self.path = (self.section, *keys)
        self.problem = problem

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.path))}: {self.problem}"


class WorkloadError(KeyedError):
    section = "workload"


class ScheduleError(KeyedError):
    section = "schedule"

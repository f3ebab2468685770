"""What tuning found."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from aiesim.report.model import Report
from codegen.design.model import Design

SCHEMA = 1


@dataclass(frozen=True)
class Candidate:
    design: Design  # with a schedule that leaves nothing open
    report: Report  # of its timing-only run

    def to_dict(self) -> dict[str, Any]:
        report = self.report
        return {
            "time_us": report.time_us,
            "cycles": report.cycles,
            "energy_uj": report.energy_uj,
            "utilization": report.utilization,
            "bound": report.bound,
            "schedule": self.design.to_dict()["schedule"],
        }


@dataclass(frozen=True)
class Tuning:
    ranking: tuple[Candidate, ...]  # all that were simulated, the best first
    baseline: Candidate | None  # the design as it was given, if that can be built
    rejected: dict[str, int]  # by reason; a tile that is rejected with all its variants counts once
    is_optimal: bool  # whether every other candidate was simulated, refused or bounded
    notes: tuple[str, ...]
    objective: str = "time"

    @property
    def design(self) -> Design:
        return self.ranking[0].design

    @property
    def report(self) -> Report:
        return self.ranking[0].report

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "objective": self.objective,
            "time_us": self.report.time_us,
            "cycles": self.report.cycles,
            "design": self.design.to_dict(),
            "baseline": self.baseline and self.baseline.to_dict(),
            "is_optimal": self.is_optimal,
            "simulated": len(self.ranking),
            "rejected": dict(self.rejected),
            "notes": list(self.notes),
            "ranking": [candidate.to_dict() for candidate in self.ranking],
        }

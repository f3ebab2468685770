"""The report of a model: a row for each layer, and their total."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from aiesim.report.model import Check, HostStep, Report, StageReport
from codegen.design.model import Design
from codegen.models.comparison import OutputComparison

SCHEMA = 1


@dataclass(frozen=True)
class LayerReport:
    """One stage of a design, and the nodes of the model that it computes."""

    name: str  # of its first product, or else of its first node
    ops: tuple[str, ...]
    design: int  # index into ModelReport.designs
    stage: int  # index into that design's stages
    figures: StageReport
    host_steps: tuple[HostStep, ...]  # copies that the host makes for it, which are timed

    @property
    def time_us(self) -> float:
        """Its cycles, the switch before it, and its host steps."""
        return (self.figures.time_us or 0) + sum(step.time_us for step in self.host_steps)


@dataclass(frozen=True)
class HostNode:
    name: str
    op: str


@dataclass(frozen=True)
class ModelReport:
    """A model is one design, unless a node of the host's stands between two parts of it."""

    designs: tuple[Design, ...]
    reports: tuple[Report, ...]  # of each design
    layers: tuple[LayerReport, ...]
    untimed: tuple[HostNode, ...]
    outputs: tuple[OutputComparison, ...]
    warnings: tuple[str, ...]

    def total(self, key: str) -> Any:
        return sum(getattr(report, key) for report in self.reports)

    @property
    def utilization(self) -> float:
        """The designs' own, weighted by their cycles."""
        busy = sum(report.utilization * report.cycles for report in self.reports)
        return busy / int(self.total("cycles"))

    @property
    def bound(self) -> str:
        """What limits the designs that take the most time."""
        times: dict[str, float] = {}
        for report in self.reports:
            times[report.bound] = times.get(report.bound, 0) + report.time_us
        return max(times, key=times.__getitem__)

    @property
    def check(self) -> Check | None:
        """Of each stage against NumPy on its own inputs, and of the outputs against onnxruntime."""
        checks = [report.check for report in self.reports if report.check]
        if not checks:
            return None
        failures = (*(each.failure for each in checks), *(each.failure for each in self.outputs))
        failure = next(filter(None, failures), None)
        largest = max(checks, key=lambda check: check.max_abs_error)
        return Check(failure is None, largest.max_abs_error, failure, largest.allowed_error)

    def to_dict(self) -> dict[str, Any]:
        traffic: Counter[str] = Counter()
        for report in self.reports:
            traffic.update(asdict(report.traffic))
        has_energy = all(report.energy_uj is not None for report in self.reports)
        return {
            "schema": SCHEMA,
            "kind": "model",
            "device": asdict(self.reports[0].device),
            **{key: self.total(key) for key in ("cycles", "time_us", "dispatch_us", "macs")},
            "utilization": self.utilization,
            "bound": self.bound,
            "energy_uj": self.total("energy_uj") if has_energy else None,
            "traffic": dict(traffic),
            "check": self.check and asdict(self.check),
            "outputs": [asdict(output) for output in self.outputs],
            "warnings": list(self.warnings),
            "layers": [self._row(layer) for layer in self.layers],
            "untimed": [asdict(node) for node in self.untimed],
            "designs": [design.to_dict() for design in self.designs],
        }

    def _row(self, layer: LayerReport) -> dict[str, Any]:
        stage, check = layer.figures, self.reports[layer.design].check
        return {
            "name": layer.name,
            "ops": list(layer.ops),
            "design": layer.design,
            "stage": layer.stage,
            "cycles": stage.cycles,
            "time_us": layer.time_us,
            "macs": stage.macs,
            "utilization": stage.utilization,
            "bound": stage.bound,
            "verdict": f"Bound by {stage.bound}.",
            "host_steps": [asdict(step) for step in layer.host_steps],
            "check": check and asdict(check),
        }

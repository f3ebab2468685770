"""The report of a model: a row for each layer, and their total."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from aiesim.report.model import Check, Report
from codegen.design.model import Design

SCHEMA = 1


@dataclass(frozen=True)
class LayerReport:
    name: str  # of its first node
    ops: tuple[str, ...]
    design: int  # index into ModelReport.designs; equal layers share one
    report: Report


@dataclass(frozen=True)
class HostNode:
    name: str
    op: str


@dataclass(frozen=True)
class ModelReport:
    """Layers run one after another, each with its own dispatch. The host's nodes are not timed."""

    designs: tuple[Design, ...]
    layers: tuple[LayerReport, ...]
    untimed: tuple[HostNode, ...]
    warnings: tuple[str, ...]

    def total(self, key: str) -> Any:
        return sum(getattr(layer.report, key) for layer in self.layers)

    @property
    def utilization(self) -> float:
        """The layers' own, weighted by their cycles."""
        busy = sum(layer.report.utilization * layer.report.cycles for layer in self.layers)
        return busy / int(self.total("cycles"))

    @property
    def bound(self) -> str:
        """What limits the layers that take the most time."""
        times: dict[str, float] = {}
        for report in (layer.report for layer in self.layers):
            times[report.bound] = times.get(report.bound, 0) + report.time_us
        return max(times, key=times.__getitem__)

    @property
    def check(self) -> Check | None:
        """Of each layer against NumPy, on the operands that the layer was given."""
        checks = [(each.name, each.report.check) for each in self.layers if each.report.check]
        if not checks:
            return None
        failures = (f"layer {name}: {check.failure}" for name, check in checks if not check.passed)
        failure = next(failures, None)
        return Check(failure is None, max(check.max_abs_error for _, check in checks), failure)

    def to_dict(self) -> dict[str, Any]:
        traffic: Counter[str] = Counter()
        for layer in self.layers:
            traffic.update(asdict(layer.report.traffic))
        return {
            "schema": SCHEMA,
            "kind": "model",
            "device": asdict(self.layers[0].report.device),
            **{key: self.total(key) for key in ("cycles", "time_us", "dispatch_us", "macs")},
            "utilization": self.utilization,
            "bound": self.bound,
            "traffic": dict(traffic),
            "check": self.check and asdict(self.check),
            "warnings": list(self.warnings),
            "layers": [_row(layer) for layer in self.layers],
            "untimed": [asdict(node) for node in self.untimed],
            "designs": [design.to_dict() for design in self.designs],
        }


def _row(layer: LayerReport) -> dict[str, Any]:
    report = layer.report
    figures = ("cycles", "time_us", "macs", "utilization", "bound", "verdict")
    return {
        "name": layer.name,
        "ops": list(layer.ops),
        "design": layer.design,
        **{key: getattr(report, key) for key in figures},
        "host_steps": [asdict(step) for step in report.host_steps],
        "check": report.check and asdict(report.check),
    }

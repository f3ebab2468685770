"""The report of a model: a row for each layer, and their total."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from aiesim.report.model import Check, Report
from codegen.design.model import Design
from codegen.models.comparison import OutputComparison
from codegen.models.layers import LayerReport

SCHEMA = 1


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
    def time_us(self) -> float:
        return float(self.total("time_us")) + sum(layer.load_us for layer in self.layers)

    @property
    def energy(self) -> dict[str, float] | None:
        """Sums the parts of the designs' energy. The static part lasts through their loads too."""
        parts: dict[str, float] = defaultdict(float)
        for report in self.reports:
            if not report.energy:
                return None
            for part, microjoules in report.energy.items():
                parts[part] += microjoules
        parts["static"] *= self.time_us / self.total("time_us")
        return dict(parts)

    @property
    def utilization(self) -> float:
        """Gives the mean of the designs' utilizations, weighted by their cycles."""
        busy = sum(report.utilization * report.cycles for report in self.reports)
        return busy / int(self.total("cycles"))

    @property
    def bound(self) -> str:
        """Tells what limits the layers that take the most time."""
        return next(iter(self.time_by(lambda layer: layer.bound)))

    def time_by(self, group_of: Callable[[LayerReport], str]) -> dict[str, float]:
        """Gives the microseconds of each group of layers, the slowest group first."""
        times: dict[str, float] = defaultdict(float)
        for layer in self.layers:
            times[group_of(layer)] += layer.time_us
        return dict(sorted(times.items(), key=lambda entry: -entry[1]))

    @property
    def check(self) -> Check | None:
        """Joins the checks of the stages against NumPy, and of the outputs against onnxruntime."""
        checks = [report.check for report in self.reports if report.check]
        if not checks:
            return None
        failed = (each for each in self.layers if each.check and each.check.failure)
        failures = (
            *(f"layer {each.name}, {each.check.failure}" for each in failed if each.check),
            *(each.failure for each in checks),
            *(each.failure for each in self.outputs),
        )
        failure = next(filter(None, failures), None)
        largest = max(checks, key=lambda check: check.max_abs_error)
        return Check(failure is None, largest.max_abs_error, failure, largest.allowed_error)

    def to_dict(self) -> dict[str, Any]:
        traffic: Counter[str] = Counter()
        for report in self.reports:
            traffic.update(asdict(report.traffic))
        energy = self.energy
        return {
            "schema": SCHEMA,
            "kind": "model",
            "device": asdict(self.reports[0].device),
            **{key: self.total(key) for key in ("cycles", "dispatch_us", "macs")},
            "time_us": self.time_us,
            "utilization": self.utilization,
            "bound": self.bound,
            "time_us_by_kind": self.time_by(lambda layer: layer.kind),
            "energy_uj": sum(energy.values()) if energy else None,
            "energy": energy,
            "traffic": dict(traffic),
            "check": self.check and asdict(self.check),
            "outputs": [asdict(output) for output in self.outputs],
            "warnings": list(self.warnings),
            "toolchain": [finding for report in self.reports for finding in report.toolchain],
            "kernels": [
                {**asdict(kernel), "design": design}
                for design, report in enumerate(self.reports)
                for kernel in report.kernels
            ],
            "layers": [_row(layer) for layer in self.layers],
            "untimed": [asdict(node) for node in self.untimed],
            "designs": [design.to_dict() for design in self.designs],
        }


def _row(layer: LayerReport) -> dict[str, Any]:
    stage = layer.figures
    return {
        "name": layer.name,
        "kind": layer.kind,
        "ops": list(layer.ops),
        "design": layer.design,
        "stage": layer.stage,
        "cycles": stage.cycles,
        "time_us": layer.time_us,
        "switch_us": layer.switch_us,
        "macs": stage.macs,
        "utilization": stage.utilization,
        "bound": layer.bound,
        "verdict": layer.verdict,
        "runs_during": layer.runs_during and layer.runs_during.name,
        "host_steps": [asdict(step) for step in layer.host_steps],
        "check": layer.check and asdict(layer.check),
    }

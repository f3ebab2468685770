"""Says which nodes of a model each stage of its design computes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import onnx

from aiesim.program.model import HostCopy
from aiesim.program.switching import load_after_another_us
from aiesim.report.model import Check, HostStep, StageReport
from codegen.frontends.onnx.model import node_name
from codegen.frontends.onnx.ops import moves
from codegen.graph.model import Graph, users_of
from codegen.mapping.plan import Plan
from codegen.running import Run

Nodes = Sequence[onnx.NodeProto]

# A layer is of the first kind of which it has an operator, by a part of the operator's name.
_KINDS = {
    "attention": ("Attention",),
    "convolution": ("Conv",),
    "matrix product": ("MatMul", "Gemm", "Einsum"),
    "softmax": ("Softmax",),
    "norm": ("Normalization",),
    "pooling": ("Pool",),
    "reduction": ("Reduce",),
    "quantisation": ("QuantizeLinear",),
}


@dataclass(frozen=True)
class LayerReport:
    """One stage of a design, and the nodes of the model that it computes."""

    name: str  # of the node that gives it its kind, or else of its first node
    kind: str
    ops: tuple[str, ...]
    design: int  # index into ModelReport.designs
    stage: int  # index into that design's stages
    figures: StageReport
    host_steps: tuple[HostStep, ...]  # copies that the host makes for it, which are timed
    check: Check | None
    # The layer that streams to it, whose time and MACs then include this one's.
    runs_during: LayerReport | None = None
    # The load of its configuration after another design's, which its own design does not count.
    load_us: float = 0.0

    @property
    def switch_us(self) -> float:
        return self.figures.reconfiguration_us + self.load_us

    @property
    def time_us(self) -> float:
        """Gives the time of its cycles, of the switch before it, and of its host steps."""
        copies = sum(step.time_us for step in self.host_steps)
        return (self.figures.time_us or 0) + self.load_us + copies

    @property
    def bound(self) -> str:
        layer = self.runs_during or self
        return (
            "overhead" if layer.load_us > (layer.figures.time_us or 0) else str(layer.figures.bound)
        )

    @property
    def verdict(self) -> str:
        if self.runs_during:
            return f"It runs at once with {self.runs_during.name}, whose time includes its own."
        switch = self.switch_us / self.time_us
        return f"Bound by {self.bound}; the switch to it is {switch:.0%} of its time."


def layers_of(run: Run, design: int, nodes: Mapping[str, Nodes]) -> Iterator[LayerReport]:
    """`nodes` has those behind each tensor. They count for the first stage that computes it."""
    nodes = {_computed_as(name, run.plans[0].graph): each for name, each in nodes.items()}
    unclaimed, report = dict(nodes), run.result.report
    head: LayerReport | None = None  # of the pipeline that is being walked
    for at, (plan, steps) in enumerate(zip(run.plans, _host_steps(run), strict=True)):
        names = [name for name in unclaimed if name in plan.group.computed]
        own = [node for name in names for node in unclaimed.pop(name)]
        if own:
            name, kind = _described(own)
        elif whole := _served(plan, nodes):
            name, kind = _described(whole)
            name += " (part)"
        else:
            name, kind = report.stages[at].name, "copy"
        ops, check = tuple(node.op_type for node in own), run.stage_checks.get(at)
        figures = report.stages[at]
        layer = LayerReport(name, kind, ops, design, at, figures, tuple(steps), check, head)
        head = (head or layer) if plan.choice.streams else None
        yield layer


def with_loads(layers: Iterable[LayerReport], runs: Sequence[Run]) -> Iterator[LayerReport]:
    """The designs of a model take turns on the array, so none finds its configuration there."""
    for layer in layers:
        if len(runs) > 1 and layer.stage == 0:
            load_us = load_after_another_us(runs[layer.design].program, layer.design == 0)
            yield replace(layer, load_us=load_us)
        else:
            yield layer


def _computed_as(name: str, graph: Graph) -> str:
    """A tensor that is only a reduction, as a pooling is, gives way to one named after it."""
    if name in graph.workload.tensors:
        return name
    added = (each.name for each in reversed(graph.workload.definitions))
    heirs = (e for e in added if e not in graph.written.tensors and e.startswith(f"{name}_"))
    return next(heirs, name)


def _described(nodes: Nodes) -> tuple[str, str]:
    """Gives the name and the kind of a layer that computes these nodes."""
    ops = [node.op_type for node in nodes]
    for kind, parts in _KINDS.items():
        for at, node in enumerate(nodes):
            if not any(part in node.op_type for part in parts):
                continue
            if kind == "matrix product" and _has_product_after_softmax(ops[at:]):
                return node_name(node), "attention"
            is_norm = kind == "reduction" and "ReduceMean" in ops and "Sqrt" in ops
            return node_name(node), "norm" if is_norm else kind
    return node_name(nodes[0]), "copy" if {*ops} <= {*moves.LOWERINGS} else "elementwise"


def _has_product_after_softmax(ops: Sequence[str]) -> bool:
    return "Softmax" in ops and not {"MatMul", "Einsum"}.isdisjoint(ops[ops.index("Softmax") :])


def _served(plan: Plan, nodes: Mapping[str, Nodes]) -> Nodes:
    """Gives the nodes for which a stage works, though it computes only a part of one."""
    graph, name = plan.graph, plan.group.outputs[0].name
    users = users_of(graph.workload)
    while not nodes.get(name):
        views = [name, *(each for each in graph.slices if graph.source_of(each) == name)]
        if not (readers := [user for each in views for user in users.get(each, ())]):
            return ()
        name = readers[0].name
    return nodes[name]


def _host_steps(run: Run) -> list[list[HostStep]]:
    """Lists the host's copies before each stage. The last stage also has those after it."""
    timed = iter(run.result.report.host_steps)
    found: list[list[HostStep]] = [[]]
    for step in run.program.steps:
        if isinstance(step, HostCopy):
            found[-1].append(next(timed))
        else:
            found.append([])
    return [*found[:-2], found[-2] + found[-1]]

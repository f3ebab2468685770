"""A candidate in shorthand, as the search varies it."""

from __future__ import annotations

from dataclasses import dataclass, replace

from codegen.graph.model import Graph, Group, Role
from codegen.mapping import planning
from codegen.mapping.choice import Axis, Choice
from codegen.mapping.plan import Plan
from codegen.mapping.settings import settings_of
from codegen.mapping.shorthand import RESIDENT_SIDES
from codegen.mapping.tile import dim_sizes, word_extents
from codegen.schedule import Cores, Dataflow, LoopOrder, TileSizes

RESIDENT_LANES = RESIDENT_SIDES


@dataclass(frozen=True)
class Draft:
    rows: int
    cols: int
    m: int
    n: int
    k: int
    l2_k: int
    l2_depth: int = 2
    dataflow: Dataflow = "output_stationary"
    loop_order: LoopOrder = "mn"
    buffers: tuple[tuple[str, int], ...] = ()
    on_chip: frozenset[str] = frozenset()

    @property
    def tile(self) -> dict[Role, int]:
        return {"M": self.m, "N": self.n, "K": self.k}


def spelled_out(graph: Graph, group: Group, draft: Draft) -> Choice:
    given = replace(
        graph.schedule.of_stage(group.name),
        cores=Cores(draft.rows, draft.cols),
        tile=TileSizes(draft.m, draft.n, draft.k),
        l2_k=None,
        dataflow=draft.dataflow,
        loop_order=draft.loop_order,
    )
    fixed = settings_of(graph, group, given, bool(draft.on_chip))
    words = word_extents(graph, group)
    block = ((dim, fixed.block.get(dim, words.get(dim, 1))) for dim in dim_sizes(graph, group))
    return Choice(
        tuple(block),
        Axis(draft.rows, fixed.spread.rows or ()),
        Axis(draft.cols, fixed.spread.cols or ()),
        fixed.order or (),
        max(1, draft.l2_k // draft.k),
        draft.l2_depth,
        fixed.resident or frozenset(),
        draft.buffers,
        draft.on_chip,
    )


def plan_stage(graph: Graph, group: Group, draft: Draft) -> Plan:
    return planning.plan_stage(graph, group, spelled_out(graph, group, draft))

"""The generator: every pass, in order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from operator import add

from aiesim.device.model import Device
from aiesim.errors import CapacityError
from aiesim.program.model import Program
from codegen import dumping
from codegen.compiled import Compiled, Reduction
from codegen.design.model import Design, require_design
from codegen.graph.broadcasts import fold_broadcast
from codegen.graph.dims import merge_dims
from codegen.graph.fusion import fuse
from codegen.graph.layouts import assign_layouts
from codegen.graph.model import Graph, products_in, value_of
from codegen.graph.online import defer_scales
from codegen.graph.products import name_operands
from codegen.graph.slices import name_slices
from codegen.lowering.assembly import allocate_buffers, assign_dma, route_flows
from codegen.lowering.readback import stage_results
from codegen.mapping.body import summation_order
from codegen.mapping.choice import Choice
from codegen.mapping.indexing import volume
from codegen.mapping.locating import locate
from codegen.mapping.plan import Plan
from codegen.mapping.planning import mapping_passes
from codegen.mapping.settings import check_names
from codegen.schedule import Schedule
from codegen.sharing.configurations import share_configurations
from codegen.sharing.streaming import stream_results
from codegen.switches.choosing import choose, streaming_only_as_asked
from codegen.workload.model import Reduce, Workload

Dump = Callable[[str, str], None]

GRAPH_PASSES = (
    name_operands,
    name_slices,
    fold_broadcast,
    defer_scales,
    merge_dims,
    fuse,
    assign_layouts,
)
PROGRAM_PASSES = (allocate_buffers, route_flows)


def generate(design: Design, sizes: Mapping[str, int] | None = None) -> Program:
    """Makes the program for a design. `sizes` binds the dims that it leaves `null`."""
    require_design(design)
    return compile_design(design, sizes).program


def compile_design(
    design: Design, sizes: Mapping[str, int] | None = None, dump: Dump | None = None
) -> Compiled:
    with design.placing_errors():
        return compile_workload(design.workload(sizes), design.schedule, design.device, dump)


def compile_workload(
    workload: Workload, schedule: Schedule, device: Device, dump: Dump | None = None
) -> Compiled:
    graph = build_graph(workload, schedule, device, dump)
    choices = choose(graph)
    if dump:
        dump("choose", dumping.choices_text(graph, choices))
    try:
        return compile_choices(graph, choices, dump)
    except CapacityError:
        # A pipeline was tried without its neighbours, whose layouts can still keep it from working.
        if (in_turn := streaming_only_as_asked(graph, choices)) == choices:
            raise
        return compile_choices(graph, in_turn, dump)


def build_graph(
    workload: Workload, schedule: Schedule, device: Device, dump: Dump | None = None
) -> Graph:
    graph = Graph(device, schedule, workload, workload)
    for graph_pass in GRAPH_PASSES:
        graph = graph_pass(graph)
        if dump:
            dump(graph_pass.__name__, dumping.graph_text(graph))
    check_names(graph)
    return graph


def compile_choices(graph: Graph, choices: Sequence[Choice], dump: Dump | None = None) -> Compiled:
    for name, plans in mapping_passes(graph, list(zip(graph.groups, choices, strict=True))):
        if dump:
            dump(name, dumping.plans_text(plans))
    program = assign_dma(plans)
    if dump:
        dump("assign_dma", dumping.program_text(program, "assign_dma"))
    for program_pass in PROGRAM_PASSES:
        program = program_pass(program)
        if dump:
            dump(program_pass.__name__, dumping.program_text(program, program_pass.__name__))
    program, shifts = stream_results(program, plans)
    if graph.schedule.passes.share:
        program, further = share_configurations(program)
        shifts = [*map(add, shifts, further)]
    if dump:
        dump("share_configurations", dumping.loads_text(program))
    results = tuple(stage_results(plans, program.stages))
    locator = partial(locate, plans, shifts)
    apart = [replace(choice, streams=False) for choice in choices]
    unstreamed = cache(partial(compile_choices, graph, apart)) if apart != [*choices] else None
    return Compiled(program, dict(_reductions(plans)), locator, plans, results, unstreamed)


def _reductions(plans: Sequence[Plan]) -> Iterator[tuple[tuple[str, Reduce], Reduction]]:
    for plan in plans:
        values = map(value_of, plan.group.computed.values())
        for product in (product for value in values for product in products_in(value)):
            digits = (digit for digit in summation_order(plan, product) if digit.size > 1)
            order = tuple((plan.graph.merged[dim], size, step) for dim, size, step in digits)
            tile_k = volume(plan.tiling.tile(product.over))
            parts = volume(plan.tiling.k_cores) if product in plan.group.products else 1
            wide, bfp16 = product.instruction.accumulator, product.instruction.bfp16
            online = plan.graph.online.values()
            late = product.lhs.name in online, product.rhs.name in online
            yield product.origin, Reduction(wide, product.stored, bfp16, tile_k, order, parts, late)

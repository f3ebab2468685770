"""The text that `--dump-passes` shows after each pass."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from aiesim.program.fabric import Descriptor, Task
from aiesim.program.model import HostCopy, Program, Stage
from codegen.graph.model import ROLES, Graph, Group, products_in
from codegen.mapping.choice import Choice
from codegen.mapping.indexing import Digit
from codegen.mapping.orders import instruction_loops
from codegen.mapping.plan import Local, Plan
from codegen.workload.model import Ref, Tensor
from codegen.workload.printing import show

_TASKS_SHOWN = 12


def graph_text(graph: Graph) -> str:
    workload = graph.workload
    used = dict.fromkeys(dim for tensor in workload.tensors.values() for dim in tensor.dims)
    lines = ["dims " + ", ".join(f"{dim} = {workload.sizes[dim]}" for dim in used)]
    for tensor in workload.inputs:
        if sliced := graph.slices.get(tensor.name):
            source = Ref(sliced.source, tuple(axis.subscript for axis in sliced.axes))
            lines.append(f"slice {_tensor(replace(tensor, value=source))}")
        else:
            lines.append(f"input {_tensor(tensor)}")
    if not graph.groups:
        lines += map(_tensor, workload.definitions)
    for group in graph.groups:
        lines += _indented(f"stage {group.name}", _group(graph, group))
    return "\n".join(lines)


def choices_text(graph: Graph, choices: Sequence[Choice]) -> str:
    lines = []
    for group, choice in zip(graph.groups, choices, strict=True):
        axes = {"rows": choice.rows, "columns": choice.cols}
        facts = [
            "block " + " ".join(f"{dim}={extent}" for dim, extent in choice.block),
            *(f"{e.cores} {name} of {' '.join(e.dims) or 'nothing'}" for name, e in axes.items()),
            f"loops over {' '.join(choice.order)}",
            f"L2 holds {choice.l2_depth} x {choice.l2_steps} k tiles",
            *(f"{name} resident" for side, name in group.operands if side in choice.resident),
            *(f"{name} on the chip" for name in sorted(choice.on_chip)),
        ]
        lines.append(f"stage {group.name}: {', '.join(facts)}")
    return "\n".join(lines)


def plans_text(plans: Sequence[Plan]) -> str:
    return "\n".join(
        e for plan in plans for e in _indented(f"stage {plan.group.name}", _plan(plan))
    )


def program_text(program: Program, pass_name: str) -> str:
    """Gives the part of the program that a pass has decided."""
    view = {"allocate_buffers": _addresses, "route_flows": _routes}.get(pass_name, _transfers)
    lines: list[str] = []
    for step in program.steps:
        if isinstance(step, HostCopy):
            lines.append(f"host: {step.what}")
        else:
            lines += _indented(f"stage {step.name}", view(step))
    return "\n".join(lines)


def loads_text(program: Program) -> str:
    """Tells which stages run on each configuration that the host loads."""
    lines = []
    for stage in program.stages:
        if not stage.continues:
            lines.append(f"load {len(stage.cores)} cores")
        lines.append(f"  run {stage.name}")
    return "\n".join(lines)


def _indented(title: str, lines: Iterable[str]) -> list[str]:
    return [title, *(f"  {line}" for line in lines)]


def _tensor(tensor: Tensor) -> str:
    declared = f"{tensor.name}[{', '.join(tensor.dims)}]: {tensor.dtype}"
    if tensor.value is None:
        return declared
    products = products_in(tensor.value)
    matched = (f"{'x'.join(map(str, e.instruction.shape))} into {e.stored}" for e in products)
    return f"{declared} = {show(tensor.value)}" + f"  # {', '.join(matched)}" * bool(products)


def _group(graph: Graph, group: Group) -> Iterator[str]:
    yield "; ".join(f"{role}: {', '.join(dims)}" for role, dims in group.roles.items() if dims)
    if group.whole:
        yield f"each tile holds all of {', '.join(group.whole)}"
    stored = [tensor.name for tensor in group.outputs]
    for tensor in graph.workload.definitions:
        if tensor.name in group.computed:
            yield f"{'store' if tensor.name in stored else 'fuse'} {_tensor(tensor)}"
    for loop, dims in group.loop_orders.items():
        yield f"{loop or 'the epilogue'} is computed in the order {', '.join(dims)}"


def _digits(digits: Iterable[Digit]) -> str:
    return ", ".join(f"{d.dim}:{d.size}" + f"*{d.step}" * (d.step > 1) for d in digits)


def _plan(plan: Plan) -> Iterator[str]:
    tiling = plan.tiling
    if not plan.locals:
        yield "blocks  " + ", ".join(f"{e.dim}:{len(e.starts)}" for e in tiling.block_loops)
        yield f"rows    {_digits(tiling.rows)}"
        yield f"columns {_digits(tiling.columns)}"
        yield f"k steps {_digits(tiling.k_steps)}"
        if not plan.group.products:
            yield f"tile    {_digits(tiling.tile([*tiling.tile_extents]))}"
        for product in plan.group.all_products:
            loops = instruction_loops(plan, product)
            outer, inner = zip(*(loops[role] for role in ROLES), strict=True)
            yield f"tile    {_digits(chain(*outer))}"
            yield f"instruction {_digits(chain(*inner))}"
    if not plan.streams:
        yield from map(_local, plan.locals)
    for stream in plan.streams:
        for fifo, parts in stream.parts.items():
            names = ", ".join(local.name for local in plan.fifos[fifo])
            ends = " | ".join(" ".join(map(str, part.cores)) for part in parts)
            yield f"{names}: {stream.channel} with {ends}"


def _local(local: Local) -> str:
    shape = "x".join(map(str, local.shape))
    text = f"{local.name}_local {shape} {local.dtype}, depth {local.depth}"
    return f"{text}, ordered [{_digits(local.layout.digits)}]"


def _descriptor(link: Descriptor) -> str:
    pattern = " ".join(f"{size}*{stride}" for size, stride in link.dims) or link.length
    return f"{link.buffer}+{link.offset} [{pattern}]"


def _task(task: Task) -> str:
    times = "for ever" if task.loop_to is not None else f"{task.repeat}x"
    return f"{task.channel}, {times}: {', '.join(map(_descriptor, task.chain))}"


def _transfers(stage: Stage) -> Iterator[str]:
    yield from map(_task, stage.tasks)
    queued = [op for op in stage.sequence if isinstance(op, Task)]
    yield from (f"host queues {_task(task)}" for task in queued[:_TASKS_SHOWN])
    if len(queued) > _TASKS_SHOWN:
        yield f"host queues {len(queued) - _TASKS_SHOWN} more"


def _addresses(stage: Stage) -> Iterator[str]:
    for buffer in sorted(stage.buffers, key=lambda each: (each.tile, each.address)):
        yield f"{buffer.tile} {buffer.address:#07x} {buffer.nbytes:>7,} B {buffer.name}"


def _routes(stage: Stage) -> Iterator[str]:
    for flow in stage.flows:
        yield f"{flow.source}: " + " ".join(f"{start}->{end}" for start, end in flow.links)

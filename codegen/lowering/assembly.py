"""Putting the Program together: stages, the tensors in DRAM, and the host's copies."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Literal

from aiesim.device.model import Device
from aiesim.errors import CapacityError
from aiesim.program.allocation import allocate
from aiesim.program.fabric import Cascade, Stride, Task
from aiesim.program.kernels import View
from aiesim.program.model import Await, DramTensor, HostCopy, Program, Stage
from aiesim.program.nibbles import with_byte_buffers
from aiesim.program.routing import route_stage
from aiesim.program.sharing import number_repeats, on_tensors, tensors_used, with_operands
from aiesim.program.toolchain import MATMUL_STACK_BYTES, is_ryzen, token_route
from codegen.graph.model import Graph
from codegen.lowering.channels import assign_descriptors
from codegen.lowering.core_code import core_program
from codegen.lowering.host import host_sequence
from codegen.lowering.labels.stage import stage_labels
from codegen.lowering.packets import order_packet_ids
from codegen.lowering.rings import lay_out_storage
from codegen.lowering.scripts import flows
from codegen.lowering.twins import find_twins
from codegen.mapping.body import body_of
from codegen.mapping.indexing import only
from codegen.mapping.plan import OUTPUTS, Backing, Local, Plan
from codegen.mapping.streams import connect


def assign_dma(plans: Sequence[Plan]) -> Program:
    """Give every transfer its channel, descriptors and locks, and write the code around them.

    Each stage stands between the host's copies of what its DMAs cannot take.
    """
    graph = plans[0].graph
    locals_ = [local for plan in plans for local in plan.locals]
    backings = {
        backing.name: backing for e in locals_ for backing in (e.origin, e.backing) if backing
    }
    in_dram = [backing for backing in backings.values() if backing.l2_address is None]
    interface = [*(tensor.name for tensor in graph.written.inputs), *graph.written.outputs]
    ordered = [backings[name] for name in interface] + [
        e for e in in_dram if e.name not in interface
    ]
    stages = zip(plans, _stages(plans), strict=True)
    steps = tuple(step for plan, stage in stages for step in _steps(plan, stage))
    tensors = tuple(_dram_tensor(graph, backing) for backing in ordered)
    return Program(graph.device, tensors, steps, switch=graph.schedule.switch)


def allocate_buffers(program: Program) -> Program:
    """Give every buffer an address, around the stacks and across the banks.

    A core that multiplies matrices gets the stack that AMD's own kernel asks for, if there is room.
    """

    def around(stage: Stage, least_stack: int) -> Stage:
        cores = [replace(c, stack_bytes=max(c.stack_bytes, least_stack)) for c in stage.cores]
        buffers = allocate(program.device, stage.buffers, {c.tile: c.stack_bytes for c in cores})
        return replace(stage, buffers=buffers, cores=tuple(cores))

    def allocated(stage: Stage) -> Stage:
        if is_ryzen(program.device) and stage.labels.macs:
            with suppress(CapacityError):
                return around(stage, MATMUL_STACK_BYTES)
        return around(stage, 0)

    return _with_stages(program, allocated)


def route_flows(program: Program) -> Program:
    """Give every flow its path through the switches."""
    return _with_stages(program, partial(routed, program.device))


def routed(device: Device, stage: Stage) -> Stage:
    stage = route_stage(device, stage, exclusive=True)
    return order_packet_ids(stage) if is_ryzen(device) else stage


def _with_stages(program: Program, change: Callable[[Stage], Stage]) -> Program:
    """Changes every stage. One that repeats an earlier stage takes over that one's change."""
    tensors = {tensor.name for tensor in program.tensors}
    changed: list[Stage] = []
    for stage, first in zip(program.stages, number_repeats(program), strict=True):
        if first == len(changed):
            changed.append(change(stage))
            continue
        model, operands = changed[first], tensors_used(stage.sequence, tensors)
        sequence = with_operands(model.sequence, operands, tensors)
        changed.append(replace(model, name=stage.name, labels=stage.labels, sequence=sequence))
    return program.with_stages(changed)


def _stages(plans: Sequence[Plan]) -> Iterator[Stage]:
    """Lowers the first of each set of equal plans. The others run its stage on their tensors."""
    lowered: dict[int, tuple[Stage, int]] = {}
    for plan, twin in zip(plans, find_twins(plans), strict=True):
        stage, period = lowered.get(twin.first) or lower_plan(plan)
        if len(plans) > 1:
            stage = replace(stage, sequence=on_tensors(stage.sequence, twin.tensors))
        lowered.setdefault(twin.first, (stage, period))
        yield replace(stage, name=plan.group.name, labels=stage_labels(plan, period))


def _steps(plan: Plan, stage: Stage) -> Iterator[Stage | HostCopy]:
    copied = [local for local in plan.locals if local.origin]
    yield from (_copy(plan, local) for local in copied if local.fifo != OUTPUTS)
    yield stage
    yield from (_copy(plan, local) for local in copied if local.fifo == OUTPUTS)


def lower_plan(plan: Plan) -> tuple[Stage, int]:
    """Gives a stage without its labels, and the k steps between two deliveries to its epilogue."""
    storage, calls = lay_out_storage(plan), body_of(plan)
    channels = assign_descriptors(plan, storage)
    if is_ryzen(plan.device) and channels.leads_cores(plan):
        # The tokens of the cores' channels need a port of their own on their way to the shim.
        plan = connect(plan, spare_port=True)
        storage = lay_out_storage(plan)
        channels = assign_descriptors(plan, storage)
    cores = (core_program(plan, storage, calls, channels, c) for c in plan.tiling.cores)
    sequence = host_sequence(plan, channels.hosted)
    storage.add_idle_locks([*channels.looping, *(op for op in sequence if isinstance(op, Task))])
    awaited = {op.channel.tile for op in sequence if isinstance(op, Await)}
    # AMD's compiler routes only the tokens of shims by itself.
    unrouted = sorted(tile for tile in awaited if tile.row > 0 and is_ryzen(plan.device))
    stage = Stage(
        plan.group.name,
        buffers=tuple(storage.buffers),
        locks=tuple(lock for locks in storage.locks.values() for lock in locks),
        flows=tuple(flows(plan)),
        tasks=tuple(channels.looping),
        kernels=tuple(dict.fromkeys(call.kernel for call in calls.all)),
        cores=tuple(cores),
        sequence=sequence,
        cascades=tuple(Cascade(*ends) for ends in plan.tiling.cascades.items()),
        token_routes=tuple(map(token_route, unrouted)),
    )
    return with_byte_buffers(stage), channels.period


def _copy(plan: Plan, local: Local) -> HostCopy:
    assert local.backing and local.origin
    padded, tensor = plan.is_padded(local), local.backing.tensor
    if local.backing.form == "dense":
        return HostCopy(f"pad the rows of {tensor}", local.origin.name, local.backing.name)
    if local.fifo == OUTPUTS:
        what = f"unpack and crop {tensor}" if padded else f"unpack {tensor}"
        return HostCopy(what, local.backing.name, local.origin.name)
    what = f"pad and pack {tensor}" if padded else f"pack {tensor}"
    return HostCopy(what, local.origin.name, local.backing.name)


def _dram_tensor(graph: Graph, backing: Backing) -> DramTensor:
    tensor, layout = graph.workload.tensors[backing.tensor], backing.layout
    in_order = (sorted(only(layout.digits, [dim]), key=lambda d: -d.step) for dim in tensor.dims)
    axes = tuple(
        tuple(Stride(digit.size, layout.stride(digit)) for digit in digits if digit.size > 1)
        for digits in in_order
    )
    extents = shape = graph.workload.shape(tensor)
    if backing.tensor in graph.written.tensors and not graph.is_temporary(backing.tensor):
        shape = graph.written.shape(graph.written.tensors[backing.tensor])
    kind: Literal["input", "output", "scratch"] = "input" if tensor.value is None else "output"
    if backing.name != backing.tensor or graph.is_temporary(backing.name):
        kind = "scratch"
    view, elements = View(tensor.dtype, axes), layout.span + sum(backing.margins)
    return DramTensor(backing.name, kind, shape, extents, view, elements, backing.margins[0])

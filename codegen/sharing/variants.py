"""One configuration for stages that move their data alike, and differ in their cores' code.

Each core holds the code of every such stage. The host writes the number of the one to run as a
run-time parameter, and then sets the lock on which the core waits, as IRON's programs do.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from aiesim.device.model import Device
from aiesim.dtypes import DType
from aiesim.errors import CapacityError
from aiesim.program.allocation import allocate
from aiesim.program.code import Branch, BufferRef, For, Let, Load, Switch, Var, forever, walk
from aiesim.program.fabric import Buffer, Lock, Task, UseLock
from aiesim.program.kernels import AnyKernel
from aiesim.program.model import Core, HostOp, SetLock, Stage, WriteWord
from aiesim.program.program_size import program_bytes
from codegen.graph.model import fresh_name
from codegen.lowering.renaming import renamed, signature
from codegen.lowering.rings import placed
from codegen.sharing.rotation import with_ring_counters

_PARAMETER, _START = "variant", "variant_ready"


def fabric_key(stage: Stage) -> Hashable:
    """Gives all of a configuration but its code and its names."""
    buffers = [replace(buffer, allocation=None) for buffer in stage.buffers]
    stacks = [(core.tile, core.stack_bytes) for core in stage.cores]
    parts = buffers, stage.locks, stage.flows, stage.tasks, stage.token_routes, stage.cascades
    return signature((stacks, *parts), {*_memory_names(stage)}).key


def code_key(stage: Stage) -> Hashable:
    """Gives a stage's code without its names. It is for stages that have the same fabric."""
    memories, kernels = _memory_names(stage), [kernel.name for kernel in stage.kernels]
    names = {*memories, *kernels, *(name for core in stage.cores for name in _variables(core))}
    unnamed = [replace(kernel, name="") for kernel in stage.kernels]
    return *unnamed, signature((memories, kernels, stage.cores), names).key


def memory_renaming(stage: Stage, model: Stage) -> dict[str, str]:
    """Maps a stage's buffers and locks to those of another with the same fabric."""
    return dict(zip(_memory_names(stage), _memory_names(model), strict=True))


def merge_variants(device: Device, variants: Sequence[Stage]) -> Stage:
    """Makes the configuration that can run any of some stages, in the names of the first."""
    model = variants[0]
    kernels: dict[str, AnyKernel] = {}
    codes = []
    for number, stage in enumerate(variants):
        names = memory_renaming(stage, model) | add_kernels(kernels, stage.kernels)
        names |= {name: f"v{number}_{name}" for core in stage.cores for name in _variables(core)}
        codes.append(renamed(stage.cores, names))
    looped = {descriptor.buffer for task in model.tasks for descriptor in task.chain}
    cores = [_choosing_core(same_tile, looped) for same_tile in zip(*codes, strict=True)]
    parameters, locks = [], []
    for core in cores:
        tile, taken = core.tile, sum(lock.tile == core.tile for lock in model.locks)
        if program_bytes(core.body, kernels) > device.core.program_bytes:
            raise CapacityError(f"the stages' code does not fit in core {tile}", "program memory")
        if taken == device.core_tile.locks:
            raise CapacityError(f"tile {tile} has no lock left for a run-time parameter", "locks")
        parameters.append(Buffer(placed(_PARAMETER, tile), tile, (1,), DType.I32))
        locks.append(Lock(placed(_START, tile), tile, taken))
    stacks = {core.tile: core.stack_bytes for core in cores}
    return replace(
        model,
        buffers=allocate(device, [*model.buffers, *parameters], stacks),
        locks=(*model.locks, *locks),
        kernels=tuple(kernels.values()),
        cores=tuple(cores),
    )


def selecting(stage: Stage, sequence: Sequence[HostOp], variant: int) -> tuple[HostOp, ...]:
    """Adds to a sequence what starts the cores on a variant, once every channel has work."""
    started, at = set(), 0
    for op in sequence:
        if not isinstance(op, Task) or op.channel in started:
            break
        started.add(op.channel)
        at += 1
    writes = (
        op
        for core in stage.cores
        for op in (
            WriteWord(placed(_PARAMETER, core.tile), 0, variant),
            SetLock(placed(_START, core.tile), 1),
        )
    )
    return (*sequence[:at], *writes, *sequence[at:])


def add_kernels(kernels: dict[str, AnyKernel], added: Sequence[AnyKernel]) -> dict[str, str]:
    """Adds those that are new, and gives the name that each has among `kernels`."""
    names = {}
    for kernel in added:
        same = (name for name, other in kernels.items() if other == replace(kernel, name=name))
        name = next(same, None) or fresh_name(kernel.name, kernels)
        kernels[name], names[kernel.name] = replace(kernel, name=name), name
    return names


def _choosing_core(variants: Sequence[Core], looped: set[str]) -> Core:
    tile, number, index = variants[0].tile, Var("variant_number"), Var("variant")
    *branches, last = map(_one_run, variants)
    body = (
        UseLock(placed(_START, tile), "acquire_ge"),
        Load(number, BufferRef(placed(_PARAMETER, tile)), (0,)),
        Let(index, "index_cast", (number,), "index", "i32"),
        Switch(index, tuple(enumerate(branches)), last),
    )
    return replace(variants[0], body=(with_ring_counters(forever(Var("run"), body), looped),))


def _one_run(core: Core) -> Branch:
    """Takes the body of a core's endless loop. What that carried only told the rings' turns."""
    (loop,) = core.body
    assert isinstance(loop, For) and loop.is_endless
    starts = (Let(each.var, "addi", (each.initial, 0)) for each in loop.carried)
    return Branch((*starts, *loop.body))


def _memory_names(stage: Stage) -> list[str]:
    return [*(buffer.name for buffer in stage.buffers), *(lock.name for lock in stage.locks)]


def _variables(core: Core) -> Iterator[str]:
    for statement in walk(core.body):
        carried = (v for each in getattr(statement, "carried", ()) for v in (each.var, each.result))
        single = (getattr(statement, key, None) for key in ("result", "var"))
        yield from (v.name for v in (*single, *getattr(statement, "results", ()), *carried) if v)

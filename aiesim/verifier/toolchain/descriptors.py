"""The compiler's rules for descriptors, which differ between a configuration and a host task."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from math import prod

from aiesim.device.model import DmaSpec
from aiesim.dtypes import WORD_BITS, DType
from aiesim.program.fabric import Descriptor, Task
from aiesim.program.toolchain import HOST_TASK_DIMENSIONS, LARGEST_STATIC_SIZE
from aiesim.verifier.scope import Scope
from aiesim.verifier.toolchain.findings import Finding

_Faults = Iterator[tuple[str, str]]  # what a descriptor does, and the rule against that


def descriptor_findings(scope: Scope, *, from_host: bool) -> Iterator[Finding]:
    stage = scope.stage
    tasks = [op for op in stage.sequence if isinstance(op, Task)] if from_host else stage.tasks
    known: dict[Hashable, list[tuple[str, str]]] = {}  # most differ only in their offsets
    for task in tasks:
        tile = task.channel.tile
        for d in (each for each in task.chain if not each.is_lowered):
            form = tile, d.buffer, d.dims, d.iteration, d.padding, d.acquire, d.release
            if form not in known:
                known[form] = [*_lock_faults(d), *_pattern_faults(scope, task, d, from_host)]
            for fault, rule in known[form]:
                yield Finding(d, f"descriptor {d.id} of {task.channel} {fault}", rule)


def _lock_faults(d: Descriptor) -> _Faults:
    if (d.acquire is None) != (d.release is None):
        yield (
            "only acquires a lock" if d.acquire else "only releases a lock",
            "AMD's compiler takes two lock operations in a descriptor or none; add a release of 0, "
            "or an acquire of 0 on a lock that stays 0",
        )
    if d.acquire and (d.acquire.action, d.acquire.value) == ("acquire_ge", 0):
        yield (
            "waits for a lock to be at least 0",
            "AMD's compiler makes that a wait for exactly 0; acquire a lock that stays 0",
        )


def _pattern_faults(scope: Scope, task: Task, d: Descriptor, from_host: bool) -> _Faults:
    tile = task.channel.tile
    if tile.row == 0:
        tensor = scope.tensors[d.buffer]
        dtype, elements = tensor.view.dtype, tensor.elements
    else:
        buffer = scope.buffers[d.buffer]
        dtype, elements = buffer.dtype, prod(buffer.shape)
    if from_host:
        return _host_faults(d, dtype, scope.device.spec(tile).dma, on_shim=tile.row == 0)
    return _static_faults(d, dtype, elements, on_shim=tile.row == 0)


def _host_faults(d: Descriptor, dtype: DType, dma: DmaSpec, on_shim: bool) -> _Faults:
    if len(d.dims) > HOST_TASK_DIMENSIONS and d.dims[0].size > 1:
        yield (
            f"has {len(d.dims)} dimensions of its own",
            f"AMD's compiler gives a host task {HOST_TASK_DIMENSIONS}, as it takes the fourth for "
            "the iteration; split the transfer, or load it with the configuration",
        )
    elif d.iteration and (d.padding or len(d.dims) > HOST_TASK_DIMENSIONS):
        yield (
            "needs an `iteration` attribute",
            "AMD's compiler takes none in a host task; queue a task for each iteration",
        )
    if all(size == 1 for size, _ in d.dims[:-1]) and all(s == 1 for _, s in d.dims[-1:]):
        return  # it is linear, and needs only its length
    if on_shim and _is_contiguous(d):
        return
    most = 2**dma.wrap_bits - 1
    for index, (size, stride) in enumerate(d.dims[::-1][:2]):
        steps = size * dtype.bits // WORD_BITS if index == 0 and stride == 1 else size
        if steps > most:
            yield (
                f"has the size {steps:,} in dimension {index} (0 is innermost, and counts words)",
                f"AMD's lowering takes at most {most:,} in a host task's two inner dimensions, "
                "even in the outermost, unless aiecc can split the transfer; split it yourself",
            )


def _static_faults(d: Descriptor, dtype: DType, elements: int, on_shim: bool) -> _Faults:
    if not d.dims:
        return
    largest = max(size for size, _ in d.dims)
    if largest > LARGEST_STATIC_SIZE and not (on_shim and _is_contiguous(d)):
        yield (
            f"has a dimension of {largest:,} elements",
            f"AMD's verifier takes at most {LARGEST_STATIC_SIZE} in any dimension of a "
            "configuration's descriptor; split that dimension in two",
        )
    for stride in {stride for _, stride in d.dims if not 1 <= stride <= elements}:
        yield (
            f"has a stride of {stride:,} in a buffer of {elements:,} elements",
            "AMD's verifier takes strides from 1 to the buffer's length, even where the size is 1",
        )
    if dtype.bits != WORD_BITS and d.dims[-1].stride != 1:
        yield (
            f"has an innermost stride of {d.dims[-1].stride:,} in {dtype}",
            "AMD's verifier takes that only for elements of 32 bits; add a dimension of stride 1",
        )


def _is_contiguous(d: Descriptor) -> bool:
    dims = [dim for dim in d.dims if dim.size > 1]
    return all(dim.stride == prod(e.size for e in dims[at + 1 :]) for at, dim in enumerate(dims))

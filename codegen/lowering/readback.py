"""How the check reads what each stage leaves in DRAM or in the mem tiles."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from aiesim.arrays import Array, numpy_dtype
from aiesim.program.model import Stage
from codegen.compiled import StageResult
from codegen.graph.model import Graph, Product, products_in, value_of
from codegen.mapping.plan import OUTPUTS, Local, Plan
from codegen.workload.model import Expr, Tensor, children

if TYPE_CHECKING:
    from aiesim.cores.datapath import Datapath


def stage_results(plans: Sequence[Plan], stages: Sequence[Stage]) -> Iterator[StageResult]:
    graph, parts = plans[0].graph, _written_parts(plans)
    for index, (plan, stage) in enumerate(zip(plans, stages, strict=True)):
        for local in plan.locals:
            if local.fifo != OUTPUTS or not local.backing or plan.choice.streams:
                continue
            name = local.backing.tensor
            if name in graph.written.tensors:
                tensor, owner = graph.written.tensors[name], None
            elif name in parts:
                owner, value = parts[name]
                tensor = Tensor(name, graph.written.dims_of(value), local.dtype, value=value)
            else:
                continue
            yield StageResult(tensor, index, partial(_read, plan, stage, local, tensor), owner)


def _written_parts(plans: Sequence[Plan]) -> dict[str, tuple[str, Expr]]:
    """Finds the tensor and the expression where each named operand or product was written."""
    parts: dict[str, tuple[str, Expr]] = {}
    for tensor in plans[0].graph.workload.definitions:
        for product in products_in(value_of(tensor)):
            owner, written = product.origin
            parts |= {name: (owner, children(written.body)[at]) for at, name in product.operands}
        if isinstance(tensor.value, Product):
            parts[tensor.name] = tensor.value.origin
    return parts


def _read(plan: Plan, stage: Stage, local: Local, written: Tensor, memory: Datapath) -> Array:
    assert local.backing
    tensor = plan.graph.workload.tensors[written.name]
    if local.is_on_chip:
        array = _gathered(plan, stage, local, tensor, memory)
    else:
        array = memory.dram(local.backing.name)
    return _as_written(array, tensor, written, plan.graph)


def _gathered(plan: Plan, stage: Stage, local: Local, tensor: Tensor, memory: Datapath) -> Array:
    """Each column's mem tile holds the rows that its cores made."""
    assert local.backing
    layout, shape = local.backing.layout, plan.graph.workload.shape(tensor)
    index = dict(zip(tensor.dims, np.indices(shape, sparse=True), strict=True))
    offsets = np.zeros(shape, np.intp)
    for (dim, size, step), stride in zip(layout.digits, layout.strides, strict=True):
        offsets += index.get(dim, 0) // step % size * stride
    # A stage that shares its configuration may have another stage's names for its buffers.
    names = {
        each.tile: each.name for each in stage.buffers if each.address == local.backing.l2_address
    }
    result = np.zeros(shape, numpy_dtype(tensor.dtype))
    for stream in (stream for stream in plan.streams if OUTPUTS in stream.parts):
        own, is_here = plan.tiling.cores[stream.cores[0]], np.ones(shape, bool)
        for dim, size, step in plan.tiling.columns:
            is_here &= index[dim] // step % size == own.get(dim, 0) // step % size
        elements = memory.buffer(names[stream.channel.tile])
        if tensor.dtype.bits == 4:
            elements = np.stack([elements & 15, elements >> 4], 1).ravel().view(result.dtype)
        result[is_here] = elements[offsets[is_here]]
    return result


def _as_written(array: Array, tensor: Tensor, written: Tensor, graph: Graph) -> Array:
    """Undoes the merging and the reordering of dims. A broadcast that was folded keeps size 1."""
    parts = [part for dim in tensor.dims for part in graph.merged[dim] if part in written.dims]
    sizes = [graph.written.sizes[dim] for dim in parts]
    missing = [dim for dim in written.dims if dim not in parts]
    split = array.reshape(sizes + [1] * len(missing))
    return split.transpose([(parts + missing).index(dim) for dim in written.dims]).copy()

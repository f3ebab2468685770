"""What the DMA's rule of whole 32-bit words asks of a stage's tiles."""

from __future__ import annotations

from collections.abc import Iterator
from math import gcd, lcm, prod

from codegen.graph.model import Graph, Group
from codegen.graph.roles import memory_order
from codegen.workload.model import Tensor


def word_extents(graph: Graph, group: Group) -> dict[str, int]:
    """What a tile's extent along each dim should be a multiple of, for DMAs to move whole words."""
    words = slice_extents(graph, group)
    for tensor in _moved(graph, group):
        for dim in memory_order(tensor)[-1:] if tensor.name not in graph.slices else ():
            is_whole = graph.workload.sizes[dim] % tensor.dtype.per_word == 0
            if is_whole or has_padded_rows(graph, tensor):
                words[dim] = lcm(words.get(dim, 1), tensor.dtype.per_word)
    return words


def slice_extents(graph: Graph, group: Group) -> dict[str, int]:
    """What a tile's extents must be multiples of, for every tile of a slice to start on a word."""
    units: dict[str, int] = {}
    for tensor in (each for each in _moved(graph, group) if each.name in graph.slices):
        per_word = tensor.dtype.per_word
        for dim, stride in _slice_strides(graph, tensor):
            units[dim] = lcm(units.get(dim, 1), per_word // gcd(per_word, stride))
    return {dim: unit for dim, unit in units.items() if unit > 1}


def undivided_dims(graph: Graph, group: Group) -> Iterator[str]:
    """The short dims of slices, such as a filter's taps, that no word boundary could divide."""
    for dim, unit in slice_extents(graph, group).items():
        size = graph.workload.sizes[dim]
        if size % unit and (size < unit or dim in group.roles["K"]):
            yield dim


def has_padded_rows(graph: Graph, tensor: Tensor) -> bool:
    """Whether a tensor's rows may be filled up to whole words without a user seeing it."""
    is_ours = len(tensor.dims) == 1 or graph.is_temporary(tensor.name)
    return is_ours and tensor.strides is None


def _moved(graph: Graph, group: Group) -> Iterator[Tensor]:
    for operand in (None, *(name for _, name in group.operands)):
        yield from (graph.workload.tensors[name] for name in group.reads(operand))
    yield from group.outputs


def _slice_strides(graph: Graph, tensor: Tensor) -> Iterator[tuple[str, int]]:
    """How far each dim of a slice moves in its source."""
    axes = graph.slices[tensor.name].axes
    source = graph.workload.tensors[graph.source_of(tensor.name)]
    dense = [prod(graph.workload.shape(source)[at + 1 :]) for at in range(len(source.dims))]
    strides = dict(zip(source.dims, source.strides or dense, strict=True))
    for axis in axes:
        stride = strides.get(axis.dim, 0)
        yield from ((dim, factor * stride) for dim, factor in axis.subscript.terms)

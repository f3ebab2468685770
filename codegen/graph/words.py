"""What the DMA's rule of whole 32-bit words asks of a stage's tiles."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from math import gcd, lcm, prod

from aiesim.dtypes import DType
from codegen.graph.model import Graph, Group
from codegen.graph.roles import memory_order
from codegen.workload.model import Tensor


def word_extents(graph: Graph, group: Group) -> dict[str, int]:
    """Gives the unit of a tile's extent along each dim, so that DMAs move whole words."""
    words = slice_extents(graph, group)
    for tensor in _moved(graph, group):
        for dim in memory_order(tensor)[-1:] if tensor.name not in graph.slices else ():
            is_whole = graph.workload.sizes[dim] % tensor.dtype.per_word == 0
            if is_whole or has_padded_rows(graph, tensor):
                words[dim] = lcm(words.get(dim, 1), tensor.dtype.per_word)
            elif tensor not in group.outputs and graph.workload.sizes[dim] > tensor.dtype.per_word:
                # Rows that split words are read in runs, after which they start on a word again.
                for each, unit in _units(tensor.dtype, _strides(graph, tensor).items()).items():
                    words[each] = lcm(words.get(each, 1), unit)
    return words


def slice_extents(graph: Graph, group: Group) -> dict[str, int]:
    """Gives the unit of a tile's extents, so that every tile of a slice starts on a word."""
    units: dict[str, int] = {}
    for tensor in (each for each in _moved(graph, group) if each.name in graph.slices):
        sliced = graph.slices[tensor.name]
        source = graph.workload.tensors[sliced.source]
        strides = _strides(graph, source)
        terms = [(axis.dim, *term) for axis in sliced.axes for term in axis.subscript.terms]
        moves = [(dim, factor * strides.get(own, 0)) for own, dim, factor in terms]
        # The host may have to copy a strided source, and the copy's last dim is contiguous.
        moves += [(dim, factor) for own, dim, factor in terms if own in source.dims[-1:]]
        units |= {e: lcm(units.get(e, 1), unit) for e, unit in _units(tensor.dtype, moves).items()}
    return units


def undivided_dims(graph: Graph, group: Group) -> Iterator[str]:
    """Yields the short dims of slices, such as a filter's taps, that no word boundary divides."""
    for dim, unit in slice_extents(graph, group).items():
        size = graph.workload.sizes[dim]
        if size % unit and (size < unit or dim in group.roles["K"]):
            yield dim


def has_padded_rows(graph: Graph, tensor: Tensor) -> bool:
    """Tells whether a tensor's rows may be filled up to whole words without a user seeing it."""
    is_ours = len(tensor.dims) == 1 or graph.is_temporary(tensor.name)
    return is_ours and tensor.strides is None


def _moved(graph: Graph, group: Group) -> Iterator[Tensor]:
    for operand in (None, *(name for _, name in group.operands)):
        yield from (graph.workload.tensors[name] for name in group.reads(operand))
    yield from group.outputs


def _strides(graph: Graph, tensor: Tensor) -> dict[str, int]:
    shape = graph.workload.shape(tensor)
    dense = [prod(shape[at + 1 :]) for at in range(len(shape))]
    return dict(zip(tensor.dims, tensor.strides or dense, strict=True))


def _units(dtype: DType, strides: Iterable[tuple[str, int]]) -> dict[str, int]:
    """After how many strides along each dim a word begins again, where that is more than one."""
    units: dict[str, int] = {}
    for dim, stride in (each for each in strides if each[1] % dtype.per_word):
        units[dim] = lcm(units.get(dim, 1), dtype.per_word // gcd(dtype.per_word, stride))
    return units

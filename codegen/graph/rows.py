"""What a tile can afford to hold whole: the rows of a softmax or a norm, and attention's heads."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from math import prod

from aiesim.device.model import MemorySpec
from aiesim.dtypes import DType
from aiesim.ops import OPS
from codegen.graph.model import Graph, Group, products_in, reached, reduction_of, value_of
from codegen.graph.repeating import is_worth_repeating
from codegen.graph.words import word_extents
from codegen.workload.model import Apply, Expr, Ref, Tensor, walk

# Beside a longer row, an operand's tile is so thin that the streams cannot keep a core busy.
_LONGEST_ROW_OF_RESULTS = 256
_LONGEST_ROW_OF_AN_OPERAND = 512
# With more queries, attention has no room to prepare them, and would prepare its keys repeatedly.
_FEW_QUERIES = 16
# A costly term is kept for its second use if a row of it takes at most this share of L1.
_SHARE_FOR_A_KEPT_ROW = 1 / 4


def fits_beside_product(graph: Graph, dims: Iterable[str]) -> bool:
    return graph.volume(dims) <= _LONGEST_ROW_OF_RESULTS


def must_be_stored(graph: Graph, group: Group) -> Iterator[str]:
    """Yields the temporaries that a stage has inlined, and that need stages of their own."""
    if not group.products:
        loops = (None, *(name for _, name in group.operands))
        if _row_bytes(graph, group) > _l1(graph).bytes - graph.device.core.stack_bytes:
            yield from (each.name for loop in loops for each in group.tile_reductions(loop))
        return
    if not fits_beside_product(graph, _rows(group, None)):
        yield from _normed_inputs(graph, group) or (e.name for e in group.tile_reductions(None))
    for _, name in group.operands:
        if name in group.computed and not _suits_its_products(graph, group, name):
            reductions = (each.name for each in group.tile_reductions(name))
            yield from reductions if name in graph.online else [name]


def kept_term(graph: Graph, group: Group, operand: str | None) -> Expr | None:
    """Finds the terms of a sum that a later kernel uses again, such as a softmax's."""
    room = _l1(graph).bytes * _SHARE_FOR_A_KEPT_ROW
    if group.products or DType.F32.bytes_of(graph.volume(group.whole)) > room:
        return None
    results = [group.computed[name] for name in group.reached(operand) if name in group.computed]
    for reduction in reversed(group.tile_reductions(operand)):
        term = reduction_of(reduction).body
        users = (value_of(tensor) for tensor in results if tensor is not reduction)
        if _is_costly(term) and any(term in walk(value) for value in users):
            return term
    return None


def _normed_inputs(graph: Graph, group: Group) -> list[str]:
    """Gives the temporaries, such as a residual's norm, that bring reductions into an epilogue.

    To store one of them takes a single stage, where each of its reductions would take its own.
    """
    computed, rows = group.computed, _rows(group, None)
    reductions = {each.name for each in group.tile_reductions(None)}
    summed = {name for name, tensor in computed.items() if products_in(value_of(tensor))}
    found: list[str] = []
    inside: set[str] = set()
    for name in (each for each in group.reached(None) if each in computed):
        behind = {*reached([Ref(name)], computed)}
        is_norm = rows <= {*computed[name].dims} and behind & reductions and not behind & summed
        if is_norm and name not in inside and graph.is_temporary(name):
            found.append(name)
            inside |= behind
    return found


def _is_costly(expr: Expr) -> bool:
    return isinstance(expr, Apply) and OPS[expr.op].types == "float"


def _suits_its_products(graph: Graph, group: Group, name: str) -> bool:
    operand = group.computed[name]
    if any(name == each.name for product in group.tile_products for each in product.operands):
        return graph.volume(group.roles["M"]) <= _FEW_QUERIES
    rows = _rows(group, name)
    products = (e for e in group.products if name in (e.lhs.name, e.rhs.name))
    is_short = graph.volume(rows) <= _LONGEST_ROW_OF_AN_OPERAND
    return not rows or (is_short and is_worth_repeating(graph, operand, products))


def _rows(group: Group, operand: str | None) -> set[str]:
    return {dim for each in group.tile_reductions(operand) for dim in reduction_of(each).over}


def _row_bytes(graph: Graph, group: Group) -> int:
    """Counts the bytes of the smallest tile of a stage with no product, with no second copies."""
    loops = (None, *(name for _, name in group.operands))
    tensors = [graph.workload.tensors[name] for loop in loops for name in group.reads(loop)]
    tensors += [*group.outputs, *(e for loop in loops for e in group.tile_reductions(loop))]
    terms = filter(None, (kept_term(graph, group, loop) for loop in loops))
    tensors += [Tensor("", graph.workload.dims_of(term), DType.F32) for term in terms]
    words = word_extents(graph, group)
    sizes = graph.workload.sizes
    extents = words | {dim: sizes[dim] + -sizes[dim] % words.get(dim, 1) for dim in group.whole}
    elements = ((e.dtype, prod(extents.get(dim, 1) for dim in e.dims)) for e in tensors)
    return sum(dtype.bytes_of(count) + _l1(graph).alignment_bytes for dtype, count in elements)


def _l1(graph: Graph) -> MemorySpec:
    assert graph.device.core_tile.memory is not None
    return graph.device.core_tile.memory

"""The pass that leaves as few dims as the tensors' memory allows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from codegen.graph.model import Graph, Slice, fresh_name, value_of
from codegen.graph.subscripts import substitute
from codegen.workload.model import (
    Affine,
    Expr,
    Index,
    Number,
    Reduce,
    Tensor,
    Workload,
    rewrite,
    walk,
)


def merge_dims(graph: Graph) -> Graph:
    """Drop dims of size 1, and merge those that are always adjacent and contiguous.

    Y[b, s, n] = X[b, s, k] @ W[n, k]    ->    Y[b*s, n] = X[b*s, k] @ W[n, k]

    A dim that a subscript or an index names is merged with no other.
    """
    workload = graph.workload
    merged: dict[str, tuple[str, ...]] = {dim: (dim,) for dim in workload.sizes}
    reductions = {frozenset(node.over) for node in _nodes(workload) if isinstance(node, Reduce)}
    dropped = {dim for dim, size in workload.sizes.items() if size == 1}
    # A reduction keeps one dim to run along.
    dropped -= {max(over) for over in reductions if over <= dropped}
    workload = _rename(workload, dict.fromkeys(dropped))
    slices = {name: _without(each, dropped) for name, each in graph.slices.items()}
    axes = (axis for each in slices.values() for axis in each.axes)
    named = {dim for axis in axes for dim in (axis.dim, *axis.subscript.dims)}
    named |= {node.dim for node in _nodes(workload) if isinstance(node, Index)}
    while pair := _mergeable_pair(workload, named):
        outer, inner = pair
        name = fresh_name(f"{outer}*{inner}", merged)
        merged[name] = merged[outer] + merged[inner]
        sizes = {**workload.sizes, name: workload.sizes[outer] * workload.sizes[inner]}
        workload = _rename(replace(workload, sizes=sizes), {outer: None, inner: name})
    return replace(graph, workload=workload, merged=merged, slices=slices)


def _nodes(workload: Workload) -> Iterator[Expr]:
    return (node for tensor in workload.definitions for node in walk(value_of(tensor)))


def _without(whole: Slice, dims: set[str]) -> Slice:
    zeros = dict.fromkeys(dims, Affine(()))
    axes = (axis._replace(subscript=substitute(axis.subscript, zeros)) for axis in whole.axes)
    return replace(whole, axes=tuple(axes))


def _mergeable_pair(workload: Workload, named: set[str]) -> tuple[str, str] | None:
    def adjoin(tensor: Tensor, outer: str, inner: str) -> bool:
        if (outer, inner) not in pairwise(tensor.dims):
            return outer not in tensor.dims and inner not in tensor.dims
        at, strides = tensor.dims.index(outer), tensor.strides
        return strides is None or strides[at] == strides[at + 1] * workload.sizes[inner]

    tensors = workload.tensors.values()
    reductions = {node.over for node in _nodes(workload) if isinstance(node, Reduce)}
    pairs = dict.fromkeys(pair for tensor in tensors for pair in pairwise(tensor.dims))
    for outer, inner in filter(named.isdisjoint, pairs):
        reduced_alike = all((outer in over) == (inner in over) for over in reductions)
        if reduced_alike and all(adjoin(tensor, outer, inner) for tensor in tensors):
            return outer, inner
    return None


def _rename(workload: Workload, names: dict[str, str | None]) -> Workload:
    """Rename dims everywhere, and remove those renamed to None."""

    def renamed(dims: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for dim in dims if (name := names.get(dim, dim)) is not None)

    def in_value(expr: Expr) -> Expr:
        if isinstance(expr, Index) and expr.dim in names:
            return Number(0)
        return replace(expr, over=renamed(expr.over)) if isinstance(expr, Reduce) else expr

    def in_tensor(tensor: Tensor) -> Tensor:
        kept = [at for at, dim in enumerate(tensor.dims) if renamed((dim,))]
        strides = tensor.strides and tuple(tensor.strides[at] for at in kept)
        value = tensor.value and rewrite(tensor.value, in_value)
        return replace(tensor, dims=renamed(tensor.dims), strides=strides, value=value)

    inputs, definitions = map(in_tensor, workload.inputs), map(in_tensor, workload.definitions)
    return replace(workload, inputs=tuple(inputs), definitions=tuple(definitions))

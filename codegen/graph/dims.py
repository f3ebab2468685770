"""The pass that leaves as few dims as the tensors' memory allows."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

from codegen.graph.model import Graph, Product, fresh_name, products_in, value_of
from codegen.workload.model import Expr, Tensor, Workload, rewrite


def merge_dims(graph: Graph) -> Graph:
    """Drop dims of size 1, and merge those that are always adjacent and contiguous.

    Y[b, s, n] = X[b, s, k] @ W[n, k]    ->    Y[b*s, n] = X[b*s, k] @ W[n, k]
    """
    workload = graph.workload
    merged: dict[str, tuple[str, ...]] = {dim: (dim,) for dim in workload.sizes}
    for dim in graph.workload.sizes:
        is_whole_sum = any(over == (dim,) for over in _sums(workload))
        if workload.sizes[dim] == 1 and not is_whole_sum:
            workload = _rename(workload, {dim: None})
    while pair := _mergeable_pair(workload):
        outer, inner = pair
        name = fresh_name(f"{outer}*{inner}", merged)
        merged[name] = merged[outer] + merged[inner]
        sizes = {**workload.sizes, name: workload.sizes[outer] * workload.sizes[inner]}
        workload = _rename(replace(workload, sizes=sizes), {outer: None, inner: name})
    return replace(graph, workload=workload, merged=merged)


def _sums(workload: Workload) -> list[tuple[str, ...]]:
    return [p.over for tensor in workload.definitions for p in products_in(value_of(tensor))]


def _mergeable_pair(workload: Workload) -> tuple[str, str] | None:
    def adjoin(tensor: Tensor, outer: str, inner: str) -> bool:
        if (outer, inner) not in pairwise(tensor.dims):
            return outer not in tensor.dims and inner not in tensor.dims
        at, strides = tensor.dims.index(outer), tensor.strides
        return strides is None or strides[at] == strides[at + 1] * workload.sizes[inner]

    tensors = workload.tensors.values()
    for outer, inner in (pair for tensor in tensors for pair in pairwise(tensor.dims)):
        summed_alike = all((outer in over) == (inner in over) for over in _sums(workload))
        if summed_alike and all(adjoin(tensor, outer, inner) for tensor in tensors):
            return outer, inner
    return None


def _rename(workload: Workload, names: dict[str, str | None]) -> Workload:
    """Rename dims everywhere, and remove those renamed to None."""

    def renamed(dims: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for dim in dims if (name := names.get(dim, dim)) is not None)

    def in_sum(expr: Expr) -> Expr:
        return replace(expr, over=renamed(expr.over)) if isinstance(expr, Product) else expr

    def in_tensor(tensor: Tensor) -> Tensor:
        kept = [at for at, dim in enumerate(tensor.dims) if renamed((dim,))]
        strides = tensor.strides and tuple(tensor.strides[at] for at in kept)
        value = tensor.value and rewrite(tensor.value, in_sum)
        return replace(tensor, dims=renamed(tensor.dims), strides=strides, value=value)

    inputs, definitions = map(in_tensor, workload.inputs), map(in_tensor, workload.definitions)
    return replace(workload, inputs=tuple(inputs), definitions=tuple(definitions))

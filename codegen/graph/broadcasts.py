"""The pass that keeps broadcasts from being materialised."""

from __future__ import annotations

from dataclasses import replace

from codegen.graph.model import Graph, products_in, value_of
from codegen.workload.model import Expr, Ref, Tensor, rewrite


def fold_broadcast(graph: Graph) -> Graph:
    """Let consumers read what a temporary broadcasts, or merely renames.

    Wb[b, n, k] = W[n, k]              ->    Y[b, m, n] = X[b, m, k] @ W[n, k]
    Y[b, m, n] = X[b, m, k] @ Wb

    Only X then carries b, so the batch runs as more rows of one plain matmul, and the DMAs pack
    W itself. A dim that is summed over stays, as each of its copies adds to the sum.
    """
    values = [value_of(tensor) for tensor in graph.workload.definitions]
    summed = {dim for value in values for product in products_in(value) for dim in product.over}
    aliases: dict[Expr, Expr] = {}
    kept: list[Tensor] = []
    for tensor in graph.workload.definitions:
        value = rewrite(value_of(tensor), lambda expr: aliases.get(expr, expr))
        if graph.is_temporary(tensor.name):
            so_far = graph.redefine(kept).workload
            copied = {*tensor.dims} - {*so_far.dims_of(value)}
            folded = copied - summed if graph.schedule.passes.fold_broadcast else set()
            same_type = isinstance(value, Ref) and so_far.tensors[value.name].dtype == tensor.dtype
            if same_type and folded == copied:
                aliases[Ref(tensor.name)] = value
                continue
            if folded:
                dims = tuple(dim for dim in tensor.dims if dim not in folded)
                tensor = replace(tensor, dims=dims, strides=None)
        kept.append(replace(tensor, value=value))
    return graph.redefine(kept)

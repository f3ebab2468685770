"""The pass that keeps broadcasts from being materialised."""

from __future__ import annotations

from dataclasses import replace

from codegen.graph.model import Graph, value_of
from codegen.workload.model import Expr, Reduce, Ref, Tensor, rewrite, walk


def fold_broadcast(graph: Graph) -> Graph:
    """Let consumers read what a temporary broadcasts, or merely renames.

    Wb[b, n, k] = W[n, k]              ->    Y[b, m, n] = X[b, m, k] @ W[n, k]
    Y[b, m, n] = X[b, m, k] @ Wb

    Only X then carries b, so the batch runs as more rows of one plain matmul, and the DMAs pack
    W itself. A dim that is reduced over stays, as each of its copies adds to a sum.
    """
    nodes = (node for tensor in graph.workload.definitions for node in walk(value_of(tensor)))
    reduced = {dim for node in nodes if isinstance(node, Reduce) for dim in node.over}
    aliases: dict[Expr, Expr] = {}
    so_far = graph.redefine(()).workload  # its table of tensors grows in place
    kept: list[Tensor] = []
    for tensor in graph.workload.definitions:
        value = rewrite(value_of(tensor), lambda expr: aliases.get(expr, expr))
        if graph.is_free(tensor.name):
            copied = {*tensor.dims} - {*so_far.dims_of(value)}
            folded = copied - reduced if graph.schedule.passes.fold_broadcast else set()
            same_type = isinstance(value, Ref) and so_far.tensors[value.name].dtype == tensor.dtype
            if same_type and folded == copied:
                aliases[Ref(tensor.name)] = value
                continue
            if folded:
                dims = tuple(dim for dim in tensor.dims if dim not in folded)
                tensor = replace(tensor, dims=dims, strides=None)
        kept.append(replace(tensor, value=value))
        so_far.tensors[tensor.name] = kept[-1]
    return graph.redefine(kept)

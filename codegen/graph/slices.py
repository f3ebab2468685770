"""The pass that gives every subscripted tensor a name of its own."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from aiesim.ops import OPS
from codegen.graph.model import Graph, Slice, SliceAxis, fresh_name, value_of
from codegen.graph.subscripts import axes_of, leaves_tensor, substitute
from codegen.workload.model import Affine, Expr, Reduce, Ref, Tensor, rewrite


def name_slices(graph: Graph) -> Graph:
    """Turn subscripts into slices, so that the later passes see plain names over plain dims.

    Y[h] = X[2*h + r - 1] @ W[r]    ->    Y[h] = X_slice[h, r] @ W[r]

    A slice is no copy: the DMAs read its source.
    """
    slicer = _Slicer(graph)
    definitions = [
        replace(tensor, value=rewrite(value_of(tensor), slicer.name))
        for tensor in graph.workload.definitions
    ]
    inputs = (*graph.workload.inputs, *slicer.tensors.values())
    slices = {tensor.name: each for each, tensor in slicer.tensors.items()}
    workload = replace(graph.workload, inputs=inputs)
    return replace(graph, workload=workload, slices=slices).redefine(definitions).pruned()


def swapped_dims(graph: Graph, name: str) -> list[str]:
    """Lists the dims of a slice that only exchanges or picks the halves of pairs, as RoPE does."""
    if name not in graph.slices:
        return []
    axes, sizes = graph.slices[name].axes, graph.workload.sizes
    moved = [axis for axis in axes if axis.size > 1 and axis.subscript != Affine.of(axis.dim)]
    dims = [*dict.fromkeys(dim for axis in moved for dim in (axis.dim, *axis.subscript.dims))]
    # No layout splits a dim of two, so a kernel can subscript it with one stride.
    is_inside = all(sizes[e] == 2 for e in dims) and not any(leaves_tensor(e, sizes) for e in axes)
    return dims if is_inside else []


class _Slicer:
    def __init__(self, graph: Graph) -> None:
        self.workload = graph.workload
        self.tensors: dict[Slice, Tensor] = {}

    def name(self, expr: Expr) -> Expr:
        match expr:
            case Ref(_, tuple()):
                ref = self._through_renames(expr)
                axes = axes_of(ref, self.workload)
                is_plain = all(axis.subscript == Affine.of(axis.dim) for axis in axes)
                return Ref(ref.name) if is_plain else self._named(Slice(ref.name, axes))
            case Reduce("maximum" | "minimum" as op, Ref(name)):
                for each, tensor in self.tensors.items():
                    if tensor.name == name and self._leaves_tensor(each.axes):
                        filled = replace(each, fill=OPS[op].identity(tensor.dtype))
                        return replace(expr, body=self._named(filled))
        return expr

    def _named(self, wanted: Slice) -> Ref:
        if wanted not in self.tensors:
            taken = (*self.workload.tensors, *(each.name for each in self.tensors.values()))
            terms = (sorted(e.subscript.terms, key=lambda term: -abs(term[1])) for e in wanted.axes)
            dims = tuple(dict.fromkeys(dim for each in terms for dim, _ in each))
            dtype = self.workload.tensors[wanted.source].dtype
            self.tensors[wanted] = Tensor(fresh_name(f"{wanted.source}_slice", taken), dims, dtype)
        return Ref(self.tensors[wanted].name)

    def _through_renames(self, ref: Ref) -> Ref:
        """Subscripts on a mere reshape or transpose apply to the tensor behind it."""
        tensor, axes = self.workload.tensors[ref.name], axes_of(ref, self.workload)
        inner = tensor.value
        if not isinstance(inner, Ref) or self.workload.tensors[inner.name].dtype != tensor.dtype:
            return ref
        behind = axes_of(inner, self.workload)
        is_broadcast = {*tensor.dims} != {*self.workload.dims_of(inner)}
        if is_broadcast or self._leaves_tensor(behind):
            return ref
        # An edge carries over only where the tensor behind ends at the same place.
        same_ends = {(axis.subscript, axis.size) for axis in behind}
        open_axes = (axis for axis in axes if self._leaves_tensor((axis,)))
        if any((Affine.of(axis.dim), axis.size) not in same_ends for axis in open_axes):
            return ref
        composed = partial(substitute, values={axis.dim: axis.subscript for axis in axes})
        return self._through_renames(Ref(inner.name, tuple(composed(e.subscript) for e in behind)))

    def _leaves_tensor(self, axes: tuple[SliceAxis, ...]) -> bool:
        return any(leaves_tensor(axis, self.workload.sizes) for axis in axes)

"""Arrays with one axis for each dim that a value involves, so that they broadcast by name."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import prod

import numpy as np

from aiesim.arrays import Array
from codegen.reference.blocks import BlockSpans
from codegen.reference.bounds import Bounds
from codegen.workload.model import Affine

_ALL = slice(None)


class Axes:
    """Along a dim that it does not vary with, an array has one element."""

    def __init__(self, dims: Iterable[str], sizes: Mapping[str, int]) -> None:
        self.dims = list(dict.fromkeys(dims))
        self.sizes = sizes
        # NumPy turns arrays with no axes into scalars, so there is always one more.
        self.rank = len(self.dims) + 1

    def of(self, dims: Iterable[str]) -> tuple[int, ...]:
        return tuple(map(self.dims.index, dims))

    def aligned(self, bounds: Bounds, dims: Sequence[str]) -> Bounds:
        """Lines up a tensor whose axes are `dims` with these axes."""
        order = [dims.index(dim) for dim in self.dims if dim in dims]
        missing = tuple(set(range(self.rank)) - set(self.of(dims)))
        return bounds.map(lambda array: np.expand_dims(array.transpose(order), missing))

    def within(self, bounds: Bounds, window: BlockSpans) -> Bounds:
        sizes = zip(self.dims, bounds.value.shape, strict=False)
        spans = tuple(window.get(dim, _ALL) if size > 1 else _ALL for dim, size in sizes)
        return bounds.map(lambda array: array[spans])

    def spread(self, bounds: Bounds, dims: Sequence[str]) -> Bounds:
        """Gives the bounds every element along `dims`, even if those are all the same."""
        shape = list(bounds.value.shape)
        for axis, dim in zip(self.of(dims), dims, strict=True):
            shape[axis] = self.sizes[dim]
        return bounds.map(lambda array: np.broadcast_to(array, shape))

    def positions(self, subscript: Affine, window: BlockSpans) -> Array:
        total: Array = np.full((1,) * self.rank, subscript.constant)
        for dim, factor in subscript.terms:
            span = range(self.sizes[dim])[window.get(dim, _ALL)]
            shape = [-1 if each == dim else 1 for each in (*self.dims, None)]
            total = total + factor * np.arange(span.start, span.stop).reshape(shape)
        return total

    def inside(
        self, subscripts: Sequence[Affine], shape: Sequence[int], window: BlockSpans
    ) -> Array:
        """Marks where subscripts are within the edges of a tensor of this shape."""
        mask: Array = np.ones((1,) * self.rank, bool)
        for subscript, size in zip(subscripts, shape, strict=True):
            at = self.positions(subscript, window)
            if at.min() < 0 or at.max() >= size:
                mask = mask & (at >= 0) & (at < size)
        return mask

    def gathered(
        self, source: Bounds, subscripts: Sequence[Affine], shape: Sequence[int], window: BlockSpans
    ) -> Bounds:
        """Gives the elements at the subscripts, and 0 beyond the edges of `shape`."""
        spans = zip(subscripts, source.value.shape, strict=True)
        index = tuple(self.positions(each, window).clip(0, size - 1) for each, size in spans)
        found = source.map(lambda array: array[index])
        inside = self.inside(subscripts, shape, window)
        if inside.all():
            return found
        return found.map(lambda array: np.where(inside, array, np.zeros(1, array.dtype)))

    def as_matrices(
        self, a: Bounds, b: Bounds, over: Sequence[str]
    ) -> tuple[Bounds, Bounds, Callable[[Array], Array]]:
        """Operands as [batch, m, k] and [batch, k, n], and the way back for their product."""
        k = list(self.of(over))
        free = [axis for axis in range(self.rank) if axis not in k]
        n = [axis for axis in free if a.value.shape[axis] == 1]
        m = [axis for axis in free if axis not in n and b.value.shape[axis] == 1]
        batch = [axis for axis in free if axis not in m + n]
        extents = dict(enumerate(np.broadcast_shapes(a.value.shape, b.value.shape)))
        extents |= {axis: self.sizes[dim] for axis, dim in zip(k, over, strict=True)}

        def grouped(array: Array, *groups: list[int]) -> Array:
            kept = [axis for group in groups for axis in group]
            full = [size if axis in kept else 1 for axis, size in extents.items()]
            array = np.moveaxis(np.broadcast_to(array, full), kept, range(len(kept)))
            return array.reshape([prod(extents[axis] for axis in group) for group in groups])

        def ungrouped(array: Array) -> Array:
            kept = batch + m + n
            array = array.reshape([extents[axis] for axis in kept] + [1] * len(k))
            return array.transpose(np.argsort(kept + k))

        left = a.map(lambda array: grouped(array, batch, m, k))
        return left, b.map(lambda array: grouped(array, batch, k, n)), ungrouped

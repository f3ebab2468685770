"""Access patterns as host tasks write them, where a fourth dimension is the iteration."""

from __future__ import annotations

from dataclasses import replace
from math import prod

from aiesim.program.fabric import Descriptor, Stride

HOST_DIMENSIONS = 4
_FILLER = Stride(1, 0)


def fold_iteration(descriptor: Descriptor) -> Descriptor:
    """Gives the iteration as a fourth dimension, wherever `unfold_iteration` would undo that."""
    if descriptor.iteration is None:
        return descriptor
    dims = descriptor.dims or (Stride(descriptor.length, 1),)
    fillers = (_FILLER,) * (HOST_DIMENSIONS - 1 - len(dims))
    folded = replace(descriptor, dims=(descriptor.iteration, *fillers, *dims), iteration=None)
    return folded if unfold_iteration(folded) == descriptor else descriptor


def unfold_iteration(descriptor: Descriptor) -> Descriptor:
    """Takes the outermost of four dimensions as the iteration, if the length leaves it out."""
    if len(descriptor.dims) != HOST_DIMENSIONS or descriptor.iteration or descriptor.padding:
        return descriptor
    outer, *dims = descriptor.dims
    if outer.size == 1 or descriptor.length != prod(dim.size for dim in dims):
        return descriptor
    while len(dims) > 1 and dims[0] == _FILLER:
        del dims[0]
    linear = dims == [Stride(descriptor.length, 1)]
    iteration = outer if outer.stride else None  # stride 0 is how a plain repeat is written
    return replace(descriptor, dims=() if linear else tuple(dims), iteration=iteration)


def simplified(descriptor: Descriptor) -> Descriptor:
    """Without dimensions of size 1, and linear if it is contiguous, as AMD's compiler makes it."""
    if descriptor.padding or descriptor.length != prod(dim.size for dim in descriptor.dims):
        return descriptor
    dims = tuple(dim for dim in descriptor.dims if dim.size != 1)
    contiguous = all(
        dim.stride == prod(inner.size for inner in dims[axis + 1 :])
        for axis, dim in enumerate(dims)
    )
    return replace(descriptor, dims=() if contiguous else dims)

"""Reading a slice: the DMAs move a box of its source, and the kernels subscript that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from math import gcd
from typing import NamedTuple

from aiesim.dtypes import DType
from codegen.graph.model import Graph, Group, Slice, SliceAxis
from codegen.graph.subscripts import extremes, leaves_tensor
from codegen.mapping.indexing import Digit, Digits, Layout, round_up
from codegen.mapping.tiling import Tiling
from codegen.workload.model import Affine


class Window(NamedTuple):
    """The run of positions along one dim of a tensor that a buffer holds."""

    dim: str  # as the buffer's layout calls it
    extent: int
    start: Affine  # the position of its first element, by where the tile starts along each dim
    size: int  # of the tensor; a position outside it holds whatever lay there in DRAM
    lead: int = 0  # the elements before the one that the tile's first subscript names


class Addressing(NamedTuple):
    """Where a stage finds the elements of a tensor, by the stage's own dims and the windows'."""

    layout: Layout
    offset: int = 0
    windows: tuple[Window, ...] = ()


def windowed_dims(graph: Graph, group: Group) -> set[str]:
    """The dims of a stage along which neighbouring tiles of a slice overlap or run backwards."""
    if not graph.slices:
        return set()
    names = (name for _, operand in group.operands for name in group.reads(operand))
    slices = (graph.slices[name] for name in names if name in graph.slices)
    axes = (axis for each in slices for axis in _windowed_axes(each, graph.workload.sizes))
    return {dim for axis in axes for dim in axis.subscript.dims}


def addressings(
    sliced: Slice, source: Layout, dtype: DType, tiling: Tiling
) -> Iterator[Addressing]:
    """The ways to address a slice, with the fewest windows first.

    X[2*h + r - 1, c], tile h = 4 and r = 3    ->    a window of 9 rows from 2*h - 1, by c

    A DMA can take any other subscript as a stride, unless that splits its words.
    """
    needed = _windowed_axes(sliced, tiling.sizes)
    strides = {axis: source.stride(Digit(axis.dim, 2)) for axis in sliced.axes}
    yield _addressing(strides, needed, dtype, tiling)
    splitting = [axis for axis, stride in strides.items() if stride % dtype.per_word]
    for count in range(1, len(splitting) + 1):
        yield _addressing(strides, needed + splitting[-count:], dtype, tiling)


def with_windows(order: Digits, windows: tuple[Window, ...]) -> Digits:
    """Put each window in the place of the innermost digit that moves along it."""
    digits = list(order)
    for window in windows:
        places = [at for at, digit in enumerate(digits) if digit.dim in window.start.dims]
        moving = [at for at in places if digits[at].size > 1] or places or [len(digits)]
        digits.insert(moving[-1], Digit(window.dim, window.extent))
    inside = {dim for window in windows for dim in window.start.dims}
    return tuple(digit for digit in digits if digit.dim not in inside)


def subscripted(buffer: Layout, windows: tuple[Window, ...], tiling: Tiling) -> Addressing:
    """How a kernel's loops over the stage's dims address a buffer that holds windows."""
    strides, offset = Counter[str](), 0
    for window in windows:
        stride = buffer.stride(Digit(window.dim, 2))
        strides.update({dim: factor * stride for dim, factor in window.start.terms})
        offset += window.lead * stride
    digits = buffer.digits + tiling.tile([*strides])
    return Addressing(Layout(digits, (*buffer.strides, *strides.values())), offset)


def _windowed_axes(sliced: Slice, sizes: Mapping[str, int]) -> list[SliceAxis]:
    uses = Counter(dim for axis in sliced.axes for dim in axis.subscript.dims)

    def is_stride(axis: SliceAxis) -> bool:
        covered = 1
        for dim, factor in sorted(axis.subscript.terms, key=lambda term: term[1]):
            if factor < covered or uses[dim] > 1:
                return False
            covered += factor * (sizes[dim] - 1)
        return not leaves_tensor(axis, sizes)

    return [axis for axis in sliced.axes if not is_stride(axis)]


def _addressing(
    strides: dict[SliceAxis, int], windowed: list[SliceAxis], dtype: DType, tiling: Tiling
) -> Addressing:
    moves, offset, windows = Counter[str](), 0, []
    digits: dict[Digit, int] = {}
    for axis, stride in strides.items():
        moves.update({dim: factor * stride for dim, factor in axis.subscript.terms})
        first = axis.subscript.constant
        if axis in windowed:
            low, high = extremes(axis.subscript, tiling.tile_extents)
            unit = dtype.per_word // gcd(dtype.per_word, stride)
            first = low - low % unit
            extent, lead = round_up(high + 1 - first, unit), axis.subscript.constant - first
            start = Affine(axis.subscript.terms, first)
            windows.append(Window(f"({axis.dim})", extent, start, axis.size, lead))
            digits[Digit(windows[-1].dim, extent)] = stride
        offset += first * stride
    # A window already spans the tile, so along its dims only whole tiles move.
    inside = {dim for axis in windowed for dim in axis.subscript.dims}
    for dim, stride in moves.items():
        step = tiling.tile_extents[dim] if dim in inside else 1
        digits[Digit(dim, tiling.reach[dim] // step, step)] = stride * step
    return Addressing(Layout(tuple(digits), tuple(digits.values())), offset, tuple(windows))

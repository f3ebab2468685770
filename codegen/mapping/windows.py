"""Reading a slice: the DMAs move a box of its source, and the kernels subscript that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from math import gcd
from typing import NamedTuple

from aiesim.dtypes import DType
from codegen.graph.model import Graph, Group, Slice, SliceAxis
from codegen.graph.subscripts import extremes, leaves_tensor
from codegen.mapping.indexing import Digit, Digits, Layout, cut, round_up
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
    # For rows that split words: how much later in its window a row starts, for each of these.
    skews: tuple[tuple[Digit, int], ...] = ()


def windowed_dims(graph: Graph, group: Group) -> set[str]:
    """Finds the dims along which neighbouring tiles of a slice overlap or run backwards."""
    if not graph.slices:
        return set()
    names = (name for _, operand in group.operands for name in group.reads(operand))
    slices = (graph.slices[name] for name in names if name in graph.slices)
    axes = (axis for each in slices for axis in _windowed_axes(each, graph.workload.sizes))
    return {dim for axis in axes for dim in axis.subscript.dims}


def taps(graph: Graph, group: Group) -> Iterator[str]:
    """Yields the summed dims whose last tile could not be masked, as their windows overlap."""
    for product in group.products if graph.slices else ():
        for sliced in (graph.slices[name] for _, name in product.operands if name in graph.slices):
            subscripts = [axis.subscript for axis in sliced.axes]
            if any(len(each.terms) > 1 for each in subscripts):
                moved = (
                    each for each in subscripts if each.dims and each != Affine.of(each.dims[0])
                )
                yield from (dim for each in moved for dim in each.dims if dim in product.over)


def addressings(
    sliced: Slice, source: Layout, dtype: DType, tiling: Tiling
) -> Iterator[Addressing]:
    """Yields the ways to address a slice, with the fewest windows first.

    X[2*h + r - 1, c], tile h = 4 and r = 3    ->    a window of 9 rows from 2*h - 1, by c

    A DMA can take any other subscript as a stride, unless that splits its words.
    """
    needed = _windowed_axes(sliced, tiling.sizes)
    strides = {axis: source.stride(Digit(axis.dim, 2)) for axis in sliced.axes}
    # A dim of size 1 has no stride. Any will do, as all its other positions are beyond the edge.
    is_lone = not any(strides.values())
    strides |= {e: round_up(source.span, dtype.per_word) for e in needed if not strides[e]}
    strides |= {sliced.axes[-1]: 1} if is_lone else {}
    yield _addressing(strides, needed, dtype, tiling)
    splitting = [axis for axis, stride in strides.items() if stride % dtype.per_word]
    for count in range(1, len(splitting) + 1):
        yield _addressing(strides, needed + splitting[-count:], dtype, tiling)


def skewed(source: Layout, dtype: DType, tiling: Tiling) -> Addressing | None:
    """Address rows that start inside a word, by windows that start on the word before.

    B[k, 51] of bf16    ->    rows 0, 2, 4 from their first element; 1, 3, 5 from one before it
    """
    tile, per_word = tiling.tile_extents, dtype.per_word
    *outer, (row, stride) = sorted(source.pairs, key=lambda pair: -pair[1])
    if stride != 1 or any(each < per_word for _, each in outer):
        return None
    digits, skews = {}, []
    for (dim, *_), stride in outer:
        unit = min(tiling.reach[dim], per_word // gcd(per_word, stride))
        if tile[dim] % unit:
            return None
        digits[Digit(dim, tiling.reach[dim] // unit, unit)] = stride * unit
        digits[Digit(dim, unit)] = stride - stride % per_word
        skews += [(Digit(dim, unit), stride % per_word)] if unit > 1 else []
    extent = round_up(tile[row.dim] + sum((e.size - 1) * by for e, by in skews), per_word)
    window = Window(f"({row.dim})", extent, Affine.of(row.dim), row.size)
    digits[Digit(row.dim, tiling.tiles_along(row.dim), tile[row.dim])] = tile[row.dim]
    digits[Digit(window.dim, extent)] = 1
    return Addressing(Layout((*digits,), (*digits.values(),)), 0, (window,), tuple(skews))


def with_windows(order: Digits, windows: tuple[Window, ...]) -> Digits:
    """Put each window in the place of the innermost digit that moves along it."""
    digits = list(order)
    for window in windows:
        places = [at for at, digit in enumerate(digits) if digit.dim in window.start.dims]
        moving = [at for at in places if digits[at].size > 1] or places or [len(digits)]
        digits.insert(moving[-1], Digit(window.dim, window.extent))
    inside = {dim for window in windows for dim in window.start.dims}
    return tuple(digit for digit in digits if digit.dim not in inside)


def subscripted(buffer: Layout, source: Addressing, tiling: Tiling) -> Addressing:
    """Tells how a kernel's loops over the stage's dims address a buffer that holds windows."""
    skews = dict(source.skews)
    pieces = cut(buffer.digits, (Digit(digit.dim, 2, digit.size) for digit in skews))
    windows = {window.dim for window in source.windows}
    digits = {e: buffer.stride(e) for e in pieces if e.dim not in windows}
    for piece in digits:
        skew = (by for e, by in source.skews if e.dim == piece.dim and piece.step < e.size)
        digits[piece] += piece.step * next(skew, 0)
    offset = 0
    for window in source.windows:
        stride = buffer.stride(Digit(window.dim, 2))
        offset += window.lead * stride
        for digit, (_, by) in zip(tiling.tile(window.start.dims), window.start.terms, strict=True):
            digits[digit] = digits.get(digit, 0) + by * stride
    return Addressing(Layout((*digits,), (*digits.values(),)), offset)


def shuffled(tile: Addressing, axes: tuple[SliceAxis, ...], tiling: Tiling) -> Addressing:
    """Tells how a kernel addresses a slice that lies inside the tile of its source."""
    moved = (axis for axis in axes if axis.subscript != Affine.of(axis.dim))
    windows = tuple(Window(e.dim, e.size, e.subscript, e.size, e.subscript.constant) for e in moved)
    found = subscripted(tile.layout, Addressing(tile.layout, 0, windows), tiling)
    return found._replace(offset=found.offset + tile.offset)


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

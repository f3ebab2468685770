"""Cuts the chip's memory into cells, so that every access covers whole ones."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from aiesim.device.model import Device
from aiesim.engine.tables import Extent, Machine, MemoryCell
from aiesim.jit.rows import table_over
from aiesim.program.fabric import Buffer, Stride

_CELL = np.dtype(MemoryCell)
_TILE_BITS = 40  # a place on the chip is `tile << _TILE_BITS | address`

# Sorted places at which bytes that hold something begin and end, in turn.
Written = NDArray[np.int64]
NOTHING_WRITTEN: Written = np.zeros(0, np.int64)


class Footprints:
    """Numbers the sets of bytes that a stage's accesses cover."""

    def __init__(self, device: Device) -> None:
        self._rows = device.rows
        self._bounds: list[int] = []  # the first place and the stop of each extent
        self._first_extents = [0]
        self._known: dict[object, int] = {}
        self._initialized: list[int] = []
        self._cuts: list[int] = []
        self._extents = np.zeros(0, np.int64)  # the first cell and the stop of each
        self._edges = NOTHING_WRITTEN  # of the cells

    def place(self, buffer: Buffer) -> int:
        tile = buffer.tile.col * self._rows + buffer.tile.row
        return tile << _TILE_BITS | (buffer.address or 0)

    def add(
        self,
        buffer: Buffer,
        bits: int,
        dims: tuple[Stride, ...],
        offset: int = 0,
        iteration: Stride | None = None,
    ) -> int:
        """Numbers a pattern of elements. Its further iterations get the following numbers."""
        key = buffer.name, bits, dims, offset, iteration
        if key in self._known:
            return self._known[key]
        number = self._known[key] = len(self._first_extents) - 1
        place = self.place(buffer)
        starts, length = _runs(dims)
        count, step = iteration or (1, 0)
        for shift in (offset + index * step for index in range(count)):
            for start in starts:
                first = (start + shift) * bits
                self._bounds += place + first // 8, place - (-first - length * bits) // 8
            self._first_extents.append(len(self._bounds) // 2)
        return number

    def split(self, buffer: Buffer) -> None:
        """Gives each element of a buffer a cell, for accesses that are not known beforehand."""
        size = buffer.dtype.bytes_of(1)
        self._cuts += range(self.place(buffer), self.place(buffer) + buffer.nbytes, size)

    def of_bytes(self, buffer: Buffer, ranges: ArrayLike) -> int:
        """Numbers the cells that hold (first, stop) ranges of bytes, while the stage runs."""
        bounds = self.place(buffer) + np.asarray(ranges, np.int64).reshape(-1, 2)
        first = np.searchsorted(self._edges, bounds[:, 0], side="right") - 1
        extents = np.stack([first, np.searchsorted(self._edges, bounds[:, 1])], axis=1)
        key = self._edges[extents].tobytes()  # as places, which outlast a new set of cells
        if key not in self._known:
            self._known[key] = len(self._first_extents) - 1
            self._bounds += self._edges[extents].ravel().tolist()
            self._extents = np.append(self._extents, extents)
            self._first_extents.append(len(self._extents) // 2)
            self._install_extents()
        return self._known[key]

    def cell_starts(self, buffer: Buffer) -> NDArray[np.int64]:
        """Gives the byte at which each cell of a buffer starts, if some access covers all of it."""
        place = self.place(buffer)
        first, stop = np.searchsorted(self._edges, (place, place + buffer.nbytes))
        return self._edges[first:stop] - place

    def initialize(self, buffer: Buffer, size: int) -> None:
        """Counts a buffer's first bytes as written from the start."""
        self._initialized += self.place(buffer), self.place(buffer) + size

    def install(self, machine: Machine, written: Written) -> None:
        bounds = np.array(self._bounds, np.int64)
        edges = self._edges = _distinct(bounds, written, self._initialized, self._cuts)
        cells = np.zeros(len(edges), _CELL)
        epochs = self._write_epochs = cells["write_epoch"]
        epochs[:] = np.searchsorted(written, edges, side="right") % 2
        for first, stop in np.searchsorted(edges, self._initialized).reshape(-1, 2):
            epochs[first:stop] = 1
        machine.cells = table_over(cells, MemoryCell)
        self._machine, self._extents = machine, np.searchsorted(edges, bounds).astype(np.int64)
        self._install_extents()

    def _install_extents(self) -> None:
        self._machine.extents = table_over(self._extents, Extent)
        self._machine.footprints = table_over(np.array(self._first_extents, np.int64))

    def written(self) -> Written:
        """Tells what the cells say now, for the next stage to start from."""
        edges: Written = self._edges[np.diff(self._write_epochs > 0, prepend=False)]
        return edges

    def overlaps(self, buffer: Buffer, written: Written) -> bool:
        place = self.place(buffer)
        first, last = np.searchsorted(written, (place, place + buffer.nbytes - 1), side="right")
        return bool(first % 2 or first != last)

    def locate(self, cell: int, buffers: Iterable[Buffer]) -> tuple[Buffer, range]:
        """Gives the buffer that holds a cell, and the cell's bytes in it."""
        first, stop = map(int, self._edges[cell : cell + 2])
        buffer = next(each for each in buffers if 0 <= first - self.place(each) < each.nbytes)
        return buffer, range(first - self.place(buffer), stop - self.place(buffer))


def _distinct(*places: NDArray[np.int64] | list[int]) -> NDArray[np.int64]:
    ordered = np.sort(np.concatenate([np.asarray(each, np.int64) for each in places]))
    return ordered[np.diff(ordered, prepend=-1) > 0]


def _runs(dims: Iterable[Stride]) -> tuple[list[int], int]:
    """Gives the starts of a pattern's longest contiguous runs, and their length."""
    starts, length = [0], 1
    for size, stride in sorted(dims, key=lambda dim: dim.stride):
        if stride <= length:
            length += (size - 1) * stride
        else:
            starts = sorted({start + index * stride for index in range(size) for start in starts})
    return starts, length

"""Tensors in DRAM: arrays go in and come out through their views."""

from __future__ import annotations

import numpy as np

from aiesim.arrays import Array, numpy_dtype
from aiesim.cores.dma import WORD_BYTES
from aiesim.faults import UnwrittenError
from aiesim.program.model import DramTensor


class HostBuffer:
    """A tensor's bytes, and a mark for each word of them that has been written."""

    def __init__(self, tensor: DramTensor) -> None:
        self.tensor = tensor
        words = -(-tensor.nbytes // WORD_BYTES)
        self.bytes = np.zeros(words * WORD_BYTES, np.uint8)
        self.marks = np.zeros(words, np.bool_)
        self._dtype = tensor.view.dtype

    def clear(self) -> None:
        self.bytes[:] = self.marks[:] = 0

    def place(self, array: Array) -> None:
        """Lays the array out on bytes that are zero."""
        elements = self._elements()
        target, shape = self._digits(elements)
        values = array.view(elements.dtype).reshape(self.tensor.extents)
        if values.shape != shape:
            padding = [(0, full - size) for full, size in zip(shape, values.shape, strict=True)]
            values = np.pad(values, padding)
        target[...] = values.reshape(target.shape)
        if self._dtype.bits == 4:
            self.bytes[:] = elements[::2] & 15 | elements[1::2] << 4

    def read(self) -> Array:
        """Gives the logical array. It shares the buffer's bytes where it lies in them in order."""
        return self._logical(self._elements()).view(numpy_dtype(self._dtype))

    def require_written(self) -> None:
        if self.marks.all():
            return
        written = self._logical(self.marks.repeat(self._dtype.per_word))
        if not written.all():
            first = [int(index) for index in np.unravel_index(written.argmin(), written.shape)]
            raise UnwrittenError(
                f"{self.tensor.kind} {self.tensor.name}: no DMA wrote "
                f"{written.size - np.count_nonzero(written):,} of its {written.size:,} elements, "
                f"the first at {first}. Check that the host queues and awaits all of its transfers"
            )

    def _elements(self) -> Array:
        """Views the buffer as unsigned integers, which NumPy moves fastest. An i4 is unpacked."""
        if self._dtype.bits == 4:
            return np.stack([self.bytes & 15, self.bytes >> 4], axis=1).ravel()
        return self.bytes.view(f"u{self._dtype.bytes_of(1)}")

    def _logical(self, elements: Array) -> Array:
        digits, shape = self._digits(elements)
        cropped = digits.reshape(shape)[tuple(map(slice, self.tensor.extents))]
        return np.ascontiguousarray(cropped).reshape(self.tensor.shape)

    def _digits(self, elements: Array) -> tuple[Array, tuple[int, ...]]:
        """Gives a view with a dimension for each digit, and the axes' lengths that it covers."""
        sizes: list[int] = []
        strides: list[int] = []
        shape: list[int] = []
        for axis, extent in zip(self.tensor.view.axes, self.tensor.extents, strict=True):
            covered, first = 1, len(sizes)
            for size, stride in reversed(axis):
                sizes.insert(first, min(size, -(-extent // covered)))  # none that is all padding
                strides.insert(first, stride * elements.itemsize)
                covered *= sizes[first]
            shape.append(covered)
        first_byte = self.tensor.offset * elements.itemsize
        return np.ndarray(sizes, elements.dtype, elements, first_byte, strides), tuple(shape)

"""A shim's descriptor, and the words of DRAM that it covers."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aiesim.dtypes import WORD_BITS
from aiesim.program.fabric import Descriptor, Stride, Task
from aiesim.program.model import DramTensor


class ShimDescriptor(NamedTuple):
    """`row` is its number in the table, and `tensor` the one that it moves in this stage."""

    row: int
    task: Task
    source: Descriptor
    tensor: DramTensor

    @property
    def reads(self) -> bool:
        return self.task.channel.direction == "MM2S"

    def words_in(self, words: NDArray[Any]) -> NDArray[Any]:
        """Views an array that has an item for each of the tensor's words, a run to each row."""
        descriptor, bits = self.source, self.tensor.view.dtype.bits
        dims = [descriptor.iteration or Stride(1, 0)]
        dims += descriptor.dims or [Stride(descriptor.length, 1)]
        run = 1
        while len(dims) > 1 and (dims[-1].stride == run or dims[-1].size == 1):
            run *= dims.pop().size
        shape = [*(size for size, _ in dims), run * bits // WORD_BITS]
        steps = [*(stride * bits // WORD_BITS for _, stride in dims), 1]
        offset = descriptor.offset * bits // WORD_BITS * words.itemsize
        return np.ndarray(shape, words.dtype, words, offset, [s * words.itemsize for s in steps])

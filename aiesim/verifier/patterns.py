"""A descriptor's access pattern against the fields of a DMA, which count 32-bit words."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from aiesim.device.model import DmaSpec
from aiesim.dtypes import WORD_BITS, DType
from aiesim.errors import RefusedError
from aiesim.program.fabric import Descriptor
from aiesim.verifier.scope import refusal

_NO_PADDING = (0, 0)


class _Dimension(NamedTuple):
    size: int
    stride: int
    padding: tuple[int, int]


class PatternChecks:
    """The checks of one descriptor that do not depend on where it starts."""

    def __init__(self, descriptor: Descriptor, dtype: DType, dma: DmaSpec, who: str) -> None:
        self.descriptor = descriptor
        self.dtype = dtype
        self.dma = dma
        self.who = who

    def check(self) -> None:
        dimensions = self._in_elements()
        if not _is_linear(dimensions):
            self._check_dimensions(self._in_words(dimensions))
        words, most = self._words("a length", self.descriptor.length), 2**self.dma.length_bits - 1
        if words > most:
            raise self._beyond(f"moves {words:,} words", f"moves at most {most:,}")
        self._check_iteration()

    @property
    def span(self) -> int:
        """Elements from the first to the last that one run touches."""
        if not self.descriptor.dims:
            return self.descriptor.length
        return 1 + sum((size - 1) * stride for size, stride in self.descriptor.dims)

    def _in_elements(self) -> list[_Dimension]:
        """Gives the dimensions that have an effect, innermost first."""
        dims, length = self.descriptor.dims, self.descriptor.length
        padding = self.descriptor.padding or (_NO_PADDING,) * len(dims)
        if len(padding) != len(dims):
            raise self._fault(f"has {len(dims)} dimensions, and padding for {len(padding)}")
        if min([length, *(size for size, _ in dims)]) < 1:
            raise self._fault("moves nothing: its length and its sizes must be at least 1")
        dimensions = [_Dimension(*dim, pad) for dim, pad in zip(dims, padding, strict=True)]
        covered = prod(dim.size + sum(dim.padding) for dim in dimensions)
        if dims and covered != length:
            raise self._fault(
                f"has a length of {length:,} elements, and its dimensions cover {covered:,}; "
                "make them equal"
            )
        return [
            dim._replace(stride=1) if dim.size == 1 else dim
            for dim in reversed(dimensions)
            if dim.size > 1 or dim.padding != _NO_PADDING
        ]

    def _in_words(self, dimensions: list[_Dimension]) -> list[_Dimension]:
        for size, stride, _ in dimensions:
            if stride < 1:
                raise self._fault(
                    f"has a stride of {stride} in a dimension of size {size:,}; strides are "
                    "positive, and only the outermost stride of a transfer, which repeats it, "
                    "may be 0"
                )
        if dimensions[0].stride != 1:
            dimensions = [_Dimension(1, 1, _NO_PADDING), *dimensions]
        (elements, _, (before, after)), *outer = dimensions
        run = _Dimension(
            self._words("a contiguous run", elements),
            1,
            (self._words("padding", before), self._words("padding", after)),
        )
        outer = [
            dim._replace(stride=self._words("a stride", dim.stride)) if dim.size > 1 else dim
            for dim in outer
        ]
        return outer if run == _Dimension(1, 1, _NO_PADDING) else [run, *outer]

    def _check_dimensions(self, dimensions: list[_Dimension]) -> None:
        dma = self.dma
        if dma.dimensions == 1:
            raise self._beyond("has a strided pattern", "makes only linear transfers")
        if len(dimensions) > dma.dimensions:
            raise self._beyond(f"has {len(dimensions)} dimensions", f"has {dma.dimensions}")
        most = 2**dma.wrap_bits - 1
        for index, (size, stride, padding) in enumerate(dimensions):
            if size > most and index < len(dimensions) - 1:
                raise self._beyond(
                    f"takes {size:,} steps in dimension {index} (0 is innermost, and counts words)",
                    f"takes at most {most:,} in any but the outermost",
                )
            self._check_step("a stride", stride)
            zeros = dma.zero_padding[index] if index < len(dma.zero_padding) else 0
            if not 0 <= min(padding) <= max(padding) <= zeros:
                raise self._beyond(
                    f"pads dimension {index} (0 is innermost, and counts words) by "
                    f"{padding[0]} before and {padding[1]} after",
                    f"pads it by 0 to {zeros}",
                )

    def _check_iteration(self) -> None:
        size, stride = self.descriptor.iteration or (1, 0)
        if not 1 <= size <= self.dma.iterations:
            raise self._beyond(f"has {size:,} iterations", f"has 1 to {self.dma.iterations}")
        if size > 1:
            self._check_step("an iteration stride", self._words("an iteration stride", stride))

    def _check_step(self, what: str, words: int) -> None:
        most = 2**self.dma.step_bits
        if not 0 <= words <= most:
            raise self._beyond(f"has {what} of {words:,} words", f"steps forward at most {most:,}")

    def _words(self, what: str, elements: int) -> int:
        words, rest = divmod(elements * self.dtype.bits, WORD_BITS)
        if rest:
            raise self._fault(
                f"has {what} of {elements:,} {self.dtype} ({elements * self.dtype.bits / 8:g} B), "
                f"and a DMA moves 32-bit words: runs, strides and lengths must be multiples of "
                f"4 bytes, which is {self.dtype.per_word} elements"
            )
        return words

    def _fault(self, fault: str) -> RefusedError:
        return refusal(self.descriptor, f"{self.who} {fault}")

    def _beyond(self, need: str, limit: str) -> RefusedError:
        message = f"{self.who} {need}, and this DMA {limit}; split the transfer"
        return refusal(self.descriptor, message, "DMA pattern")


def _is_linear(dimensions: list[_Dimension]) -> bool:
    run = 1
    for size, stride, padding in dimensions:
        if stride != run or padding != _NO_PADDING:
            return False
        run *= size
    return True

"""Evaluates one tensor's value a block at a time, so that memory stays near that of the tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from itertools import product
from math import prod
from typing import TypeVar

import numpy as np

from aiesim.arrays import Array, numpy_dtype
from aiesim.dtypes import DType
from aiesim.program.kernels import Narrowing
from codegen.compiled import Reduction
from codegen.reference.bounds import Bounds, convert
from codegen.reference.operations import apply
from codegen.reference.products import contract, summation_order
from codegen.workload.model import (
    Apply,
    Expr,
    Number,
    Reduce,
    Ref,
    Tensor,
    Workload,
    children,
    walk,
)

Block = tuple[slice, ...]
T = TypeVar("T")

_BLOCK_ELEMENTS = 2**17
_BLOCK_SIDE = 4096
_ALL = slice(None)


class Evaluation:
    """Every array here has an axis for each dim that the value involves, the tensor's own first.

    Along a dim that it does not vary with, an array has one element, and so has each of `known`.
    """

    def __init__(
        self,
        workload: Workload,
        tensor: Tensor,
        known: Mapping[str, Bounds],
        reductions: Mapping[tuple[str, Reduce], Reduction],
        narrowing: Narrowing,
    ) -> None:
        assert tensor.value is not None
        self.workload, self.tensor, self.expr = workload, tensor, tensor.value
        self.reductions, self.narrowing = reductions, narrowing
        used = [workload.tensors[node.name] for node in walk(self.expr) if isinstance(node, Ref)]
        dims = [dim for source in (tensor, *used) for dim in source.dims]
        # NumPy turns arrays with no axes into scalars, so there is always one more.
        self.axes = [*dict.fromkeys(dims), None]
        self.sources = {source.name: self._aligned(known[source.name], source) for source in used}
        shapes = [source.value.shape for source in self.sources.values()]
        self.shape = np.broadcast_shapes((1,) * len(self.axes), *shapes)[: len(tensor.dims)]
        self._operand_products: dict[tuple[Reduce, str], Bounds] = {}

    def each_block(self, pool: Executor, use: Callable[[Block, Bounds], T]) -> Iterator[T]:
        """Applies `use` to each piece of the tensor, which is one element wide where it repeats."""
        rank = max(len(self.shape), 1)

        @np.errstate(all="ignore")
        def work(block: Block) -> T:
            value = convert(self._evaluate(self.expr, block), self.tensor.dtype, self.narrowing)
            return use(block, value.map(lambda array: array.reshape(array.shape[:rank])))

        return pool.map(work, _split(self.shape))

    def whole(self, pool: Executor) -> Bounds:
        """The tensor in its own type, with its broadcasts left implicit."""
        rank = len(self.shape)
        if isinstance(self.expr, Ref) and self.sources[self.expr.name].dtype is self.tensor.dtype:
            return self.sources[self.expr.name].map(lambda a: a.reshape(a.shape[:rank]))
        value = low = high = np.empty(self.shape or 1, numpy_dtype(self.tensor.dtype))
        for block, piece in self.each_block(pool, lambda block, piece: (block, piece)):
            if not piece.is_exact and low is high:
                low, high = value.copy(), value.copy()
            value[block] = piece.value
            if low is not high:
                low[block], high[block] = piece.low, piece.high
        return Bounds(self.tensor.dtype, value, low, high).map(lambda a: a.reshape(self.shape))

    def _aligned(self, bounds: Bounds, source: Tensor) -> Bounds:
        order = [source.dims.index(dim) for dim in self.axes if dim in source.dims]
        missing = tuple(axis for axis, dim in enumerate(self.axes) if dim not in source.dims)
        return bounds.map(lambda array: np.expand_dims(array.transpose(order), missing))

    def _evaluate(self, expr: Expr, block: Block, in_operand: bool = False) -> Bounds:
        if isinstance(expr, Ref):
            source = self.sources[expr.name]
            spans = zip(block, source.value.shape, strict=False)
            window = tuple(span if size > 1 else _ALL for span, size in spans)
            return source.map(lambda array: array[window])
        if isinstance(expr, Number):
            dtype = DType.F32 if isinstance(expr.value, float) else DType.I32
            number = np.full((1,) * len(self.axes), expr.value, numpy_dtype(dtype))
            return Bounds.exactly(dtype, number)
        if isinstance(expr, Apply):
            return apply(expr.op, [self._evaluate(arg, block, in_operand) for arg in expr.args])
        assert isinstance(expr, Reduce)
        if not in_operand:
            return self._product(expr, block)
        # Many blocks need the same piece of an operand, and a product is too dear to repeat.
        dims = self.workload.dims_of(expr)
        spans_used = [span for dim, span in zip(self.axes, block, strict=False) if dim in dims]
        key = (expr, repr(spans_used))
        if key not in self._operand_products:
            self._operand_products[key] = self._product(expr, block)
        return self._operand_products[key]

    def _product(self, expr: Reduce, block: Block) -> Bounds:
        a, b = (self._evaluate(side, block, in_operand=True) for side in children(expr.body))
        summed = {dim: self.workload.sizes[dim] for dim in expr.over}
        k = [self.axes.index(dim) for dim in summed]
        free = [axis for axis in range(len(self.axes)) if axis not in k]
        n = [axis for axis in free if a.value.shape[axis] == 1]
        m = [axis for axis in free if axis not in n and b.value.shape[axis] == 1]
        batch = [axis for axis in free if axis not in m + n]
        extents = dict(enumerate(np.broadcast_shapes(a.value.shape, b.value.shape)))
        extents |= dict(zip(k, summed.values(), strict=True))

        def grouped(array: Array, *groups: list[int]) -> Array:
            kept = [axis for group in groups for axis in group]
            full = [size if axis in kept else 1 for axis, size in extents.items()]
            array = np.moveaxis(np.broadcast_to(array, full), kept, range(len(kept)))
            return array.reshape([prod(extents[axis] for axis in group) for group in groups])

        def ungrouped(array: Array) -> Array:
            kept = batch + m + n
            array = array.reshape([extents[axis] for axis in kept] + [1] * len(k))
            return array.transpose(np.argsort(kept + k))

        reduction = self.reductions[self.tensor.name, expr]
        left = a.map(lambda array: grouped(array, batch, m, k))
        right = b.map(lambda array: grouped(array, batch, k, n))
        order = summation_order(reduction, summed)
        return contract(left, right, order, reduction, self.narrowing).map(ungrouped)


def _split(shape: tuple[int, ...]) -> Iterator[Block]:
    """Blocks that are nearly cubes, as those read the fewest operand elements."""
    sides = [min(size, _BLOCK_SIDE) if len(shape) > 1 else size for size in shape]
    while prod(sides) > _BLOCK_ELEMENTS:
        longest = sides.index(max(sides))
        sides[longest] = -(-sides[longest] // 2)
    spans = [
        [slice(start, start + side) for start in range(0, size, side)] if side < size else [_ALL]
        for size, side in zip(shape, sides, strict=True)
    ]
    return product(*spans)

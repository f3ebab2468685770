"""Evaluates one tensor's value a block at a time, so that memory stays near that of the tensors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from aiesim.arrays import Array, numpy_dtype
from aiesim.dtypes import DType
from aiesim.ops.model import working_type
from aiesim.program.kernels import Narrowing
from codegen.compiled import Reduction
from codegen.reference.axes import Axes
from codegen.reference.blocks import BlockSpans, split
from codegen.reference.bounds import Bounds, convert
from codegen.reference.operations import apply, extreme, perhaps_rounded
from codegen.reference.products import contract
from codegen.reference.scales import split_scale
from codegen.reference.softmax import rounded_before_division, softmax
from codegen.schedule import Schedule
from codegen.workload.model import (
    Affine,
    Apply,
    Expr,
    Index,
    Number,
    Reduce,
    Ref,
    Tensor,
    Workload,
    children,
    factors,
    varying_dims,
    walk,
)
from codegen.workload.scope import softmax_of

BlockIndex = tuple[slice, ...]
T = TypeVar("T")


@dataclass(frozen=True)
class _Place:
    """Says in which tensor's value a node is evaluated, and for which elements."""

    owner: str
    window: BlockSpans
    shared: dict[object, Bounds] = field(default_factory=dict)  # the block's nodes that recur


class Evaluation:
    """A tensor that the value uses is taken from `known`, or else computed where it is used."""

    def __init__(
        self,
        workload: Workload,
        tensor: Tensor,
        known: Mapping[str, Bounds],
        reductions: Mapping[tuple[str, Reduce], Reduction],
        schedule: Schedule,
    ) -> None:
        assert tensor.value is not None
        self.workload, self.tensor, self.expr, self.known = workload, tensor, tensor.value, known
        self.reductions = reductions
        self.fast = schedule.rounding if schedule.math == "fast" else None
        self.narrowing = Narrowing(schedule.rounding, schedule.saturate)
        self.varying: dict[Expr, tuple[str, ...]] = {}
        self.uses: Counter[Expr] = Counter()
        self._survey(self.expr)

        reduces = [node for node in self.varying if isinstance(node, Reduce)]
        reduced = [dim for node in reduces for dim in node.over]
        plain = [node for node in self.varying if isinstance(node, Ref) and not node.subscripts]
        dims = [dim for node in plain for dim in workload.tensors[node.name].dims]
        dims += [dim for each in self.varying.values() for dim in each]
        self.axes = Axes([*tensor.dims, *dims, *reduced], workload.sizes)
        own = [dim for dim in tensor.dims if dim in self.varying[self.expr]]
        self.shape = tuple(workload.sizes[dim] if dim in own else 1 for dim in tensor.dims)
        never_held = {node.body for node in reduces if factors(node)}
        held = {dims for node, dims in self.varying.items() if node not in never_held}
        self.windows = split(workload.sizes, own, reduced, sorted(held))
        self._kept: dict[object, Bounds] = {}

    def each_block(self, pool: Executor, use: Callable[[BlockIndex, Bounds], T]) -> Iterator[T]:
        """Applies `use` to each piece of the tensor, which is one element wide where it repeats."""
        rank = max(len(self.shape), 1)

        @np.errstate(all="ignore")
        def work(window: BlockSpans) -> T:
            value = self._evaluate(self.expr, _Place(self.tensor.name, window))
            value = convert(value, self.tensor.dtype, self.narrowing)
            block = tuple(window.get(dim, slice(None)) for dim in self.tensor.dims)
            return use(block, value.map(lambda array: array.reshape(array.shape[:rank])))

        return pool.map(work, self.windows)

    def whole(self, pool: Executor) -> Bounds:
        """Gives the tensor in its own type, with its broadcasts left implicit."""
        if isinstance(self.expr, Ref) and not self.expr.subscripts and self.expr.name in self.known:
            source = self._tensor(self.expr, _Place(self.tensor.name, {}))
            if source.dtype is self.tensor.dtype:
                return source.map(lambda array: array.reshape(self.shape))
        value = low = high = np.empty(self.shape or 1, numpy_dtype(self.tensor.dtype))
        for block, piece in self.each_block(pool, lambda block, piece: (block, piece)):
            if not piece.is_exact and low is high:
                low, high = value.copy(), value.copy()
            value[block] = piece.value
            if low is not high:
                low[block], high[block] = piece.low, piece.high
        return Bounds(self.tensor.dtype, value, low, high).map(lambda a: a.reshape(self.shape))

    def _survey(self, expr: Expr) -> None:
        """Finds the dims along which each node really varies, and how often each is used."""
        for node in (node for node in walk(expr) if node not in self.varying):
            self.uses.update(children(node))
            below = [self.varying[child] for child in children(node)]
            dims = varying_dims(node, below, self.workload.tensors)
            if (value := self._unknown(node)) is not None:
                self._survey(value)
                dims = self.varying[value]
            elif isinstance(node, Ref) and not node.subscripts:
                sizes = zip(dims, self.known[node.name].value.shape, strict=True)
                dims = tuple(dim for dim, size in sizes if size > 1)
            self.varying[node] = dims

    def _unknown(self, expr: Expr) -> Expr | None:
        """Gives the value of a temporary that is computed where it is used, if `expr` names one."""
        if isinstance(expr, Ref) and expr.name not in self.known:
            return self.workload.tensors[expr.name].value
        return None

    def _evaluate(self, expr: Expr, place: _Place) -> Bounds:
        if expr not in self.varying:  # one that was made here, of nodes that were surveyed
            return self._compute(expr, place)
        dims = self.varying[expr]
        # Many blocks need the same piece of a reduction that lacks one of their dims.
        recurs = isinstance(expr, Reduce) and not all(dim in dims for dim in place.window)
        if not recurs and self.uses[expr] < 2:
            return self._compute(expr, place)
        key = place.owner, expr, *(span.start for dim, span in place.window.items() if dim in dims)
        store = self._kept if recurs else place.shared
        if key not in store:
            store[key] = self._compute(expr, place)
        return store[key]

    def _compute(self, expr: Expr, place: _Place) -> Bounds:
        if self._is_softmax(expr):
            return self._softmax(expr, place)[0]
        match expr:
            case Ref():
                return self._tensor(expr, place)
            case Index(dim):
                return Bounds.exactly(DType.I32, self.axes.positions(Affine.of(dim), place.window))
            case Number(value):
                dtype = DType.F32 if isinstance(value, float) else DType.I32
                return Bounds.exactly(
                    dtype, np.full((1,) * self.axes.rank, value, numpy_dtype(dtype))
                )
            case Apply(op, args):
                return apply(op, [self._argument(op, arg, place) for arg in args], self.fast)
            case Reduce("add"):
                return self._sum(expr, place)
        body = self._evaluate(expr.body, place)
        return extreme(
            expr.op, body, self._inside(expr.body, place.window), self.axes.of(expr.over)
        )

    def _argument(self, op: str, arg: Expr, place: _Place) -> Bounds:
        """A literal factor is narrowed when its kernel is compiled, and so always to nearest."""
        bounds = self._evaluate(arg, place)
        if self.fast and op == "mul" and isinstance(arg, Number) and bounds.dtype.is_float:
            return perhaps_rounded(bounds, "nearest_even")
        return bounds

    def _tensor(self, ref: Ref, place: _Place) -> Bounds:
        tensor = self.workload.tensors[ref.name]
        if (value := self._unknown(ref)) is not None:
            computed = self._evaluate(value, replace(place, owner=ref.name))
            return convert(computed, tensor.dtype, self.narrowing)
        source = self.known[ref.name]
        if ref.subscripts:
            shape = self.workload.shape(tensor)
            return self.axes.gathered(source, ref.subscripts, shape, place.window)
        return self.axes.within(self.axes.aligned(source, tensor.dims), place.window)

    def _inside(self, expr: Expr, window: BlockSpans) -> Array:
        """Marks where no tensor that is read elementwise has a subscript beyond its edge."""
        inside: Array = np.ones((1,) * self.axes.rank, bool)
        pending, seen = [expr], set[Expr]()
        while pending:
            seen.add(node := pending.pop())
            if isinstance(node, Apply):
                pending += {*node.args} - seen
            elif isinstance(node, Ref) and node.subscripts:
                shape = self.workload.shape(self.workload.tensors[node.name])
                inside = inside & self.axes.inside(node.subscripts, shape, window)
        return inside

    def _is_softmax(self, expr: Expr) -> bool:
        """A softmax that reads beyond an edge does not count, as its maximum leaves terms out."""
        arguments = softmax_of(expr)
        return arguments is not None and bool(self._inside(arguments[0], {}).all())

    def _softmax(self, expr: Expr, place: _Place) -> tuple[Bounds, tuple[int, ...]]:
        arguments = softmax_of(expr)
        assert arguments is not None
        x, over = arguments
        axes = self.axes.of(over)
        # The expansion uses x twice, but here it is used once and need not be kept.
        return softmax(self.axes.spread(self._compute(x, place), over), axes, self.fast), axes

    def _sum(self, expr: Reduce, place: _Place) -> Bounds:
        reduction = self.reductions.get((place.owner, expr))
        sides = factors(expr) or (expr.body, Number(1))
        late = reduction.scaled_late if reduction else (False, False)
        (a, left_scale), (b, right_scale) = (
            self._operand(side, expr.over if is_late else (), place, reduction)
            for side, is_late in zip(sides, late, strict=True)
        )
        if (
            self.fast
            and factors(expr)
            and not reduction
            and working_type(a.dtype, b.dtype).is_float
        ):
            a, b = perhaps_rounded(a, self.fast), perhaps_rounded(b, self.fast)
        left, right, ungrouped = self.axes.as_matrices(a, b, expr.over)
        summed = {dim: self.workload.sizes[dim] for dim in expr.over}
        total = contract(left, right, summed, reduction, self.narrowing).map(ungrouped)
        for op, scale in (*left_scale, *right_scale):
            total = apply(op, [total, scale], self.fast)
        return total

    def _operand(
        self, side: Expr, scaled_along: tuple[str, ...], place: _Place, reduction: Reduction | None
    ) -> tuple[Bounds, list[tuple[str, Bounds]]]:
        """Gives an operand as it is multiplied, and the factors that are left for the sum."""
        rounds = self.fast and not isinstance(side, Ref)
        value, dtype, inside = side, DType.BF16 if rounds else DType.F32, place
        if isinstance(side, Ref) and (defined := self._unknown(side)) is not None:
            value, dtype = defined, self.workload.tensors[side.name].dtype
            inside = replace(place, owner=side.name)
        narrowed = dtype, self.narrowing.rounding, reduction is not None and reduction.bfp16
        if dtype.is_float and self._is_softmax(value):
            weights, axes = self._softmax(value, inside)
            return rounded_before_division(weights, axes, *narrowed), []
        if scaled_along:
            rest, scale = split_scale(value, scaled_along, self.workload)
            if isinstance(rest, Apply) and rest.op == "exp":  # a softmax that is spelt out
                weights = self._evaluate(value, inside)
                return rounded_before_division(weights, self.axes.of(scaled_along), *narrowed), []
            operand = convert(self._evaluate(rest, inside), dtype, self.narrowing)
            return operand, [(op, self._evaluate(each, inside)) for op, each in scale]
        operand = self._evaluate(side, place)
        if rounds and reduction is not None and operand.dtype is DType.F32:
            return convert(operand, DType.BF16, self.narrowing), []
        return operand, []

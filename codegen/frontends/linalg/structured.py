"""Lines up the operands of a loop nest, and turns what its body yields into a value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf

from aiesim.ops.model import Combiner
from codegen.frontends import idioms
from codegen.frontends.linalg.arithmetic import Arithmetic
from codegen.frontends.linalg.loops import Indexing, LinalgNest
from codegen.frontends.linalg.reshapes import joined_again, split_loops
from codegen.frontends.linalg.tensors import (
    ACCUMULATOR,
    UNSUPPORTED_REDUCTION,
    Dim,
    LinalgTensors,
    LinalgTerm,
    LinalgValue,
    UnsupportedError,
    kept_apart,
)
from codegen.workload.model import Apply, Expr, Index, Reduce
from codegen.workload.scope import call, softmax

# From an element of each operand, and the position along each loop, to one of each result. A loop
# over a collapsed axis has no position.
NestBody = Callable[[list[LinalgTerm], list[Expr | None]], list[LinalgTerm]]

_COMBINERS: tuple[Combiner, ...] = ("add", "maximum", "minimum")


def run_nest(
    math: Arithmetic, nest: LinalgNest, operands: Sequence[LinalgValue], outs: int, body: NestBody
) -> list[LinalgValue]:
    """Operands that the body does not read must not hold a tensor: they only give sizes."""
    split, operands, became = split_loops(math.tensors, nest, operands)
    loops = kept_apart(Dim(None) for _ in range(split.count))
    positions: list[Expr | None] = [
        Index(math.tensors.key(loops[span[0]])) if len(span) == 1 else None for span in became
    ]
    results = _run(math, split, loops, operands, outs, lambda terms: body(terms, positions))
    return [
        joined_again(result, [1 if loop is None else len(became[loop]) for loop in indexing])
        for result, indexing in zip(results, nest.indexings[-outs:], strict=True)
    ]


def softmax_along(tensors: LinalgTensors, x: LinalgValue, at: int) -> LinalgValue:
    over = x.axes[at].parts or (x.axes[at],)
    expr = softmax(tensors.spread(x.term.expr, over), [tensors.key(dim) for dim in over])
    dims = [part for axis in x.axes for part in axis.parts or (axis,)]
    return LinalgValue(x.axes, LinalgTerm(tensors.define(expr, x.term.dtype, dims), x.term.dtype))


def _run(
    math: Arithmetic,
    nest: LinalgNest,
    loops: Sequence[Dim],
    operands: Sequence[LinalgValue],
    outs: int,
    body: Callable[[list[LinalgTerm]], list[LinalgTerm]],
) -> list[LinalgValue]:
    tensors = math.tensors
    # What is computed goes first, so that where something must be copied, it is an input.
    terms = [operand.term for operand in operands]
    for at in sorted(
        range(len(operands)), key=lambda at: -len(tensors.needed_by([terms[at].expr]))
    ):
        terms[at] = _line_up(tensors, operands[at], nest.indexings[at], loops)
    axes = [tuple(Dim(1) if i is None else loops[i] for i in each) for each in nest.indexings]
    if not nest.summed:
        results = zip(axes[-outs:], body(terms), strict=True)
        return [LinalgValue(dims, math.rounded(term)) for dims, term in results]

    _name_roles(nest, loops)
    ins = [_stored_broadcast(tensors, *pair) for pair in zip(terms[:-outs], axes, strict=False)]
    so_far = [replace(term, expr=Apply(ACCUMULATOR, ())) for term in terms[-outs:]]
    summed = [loops[loop].root for loop in sorted(nest.summed)]
    return [
        LinalgValue(dims, _reduced(tensors, start, step, dims, summed))
        for dims, start, step in zip(axes[-outs:], terms[-outs:], body(ins + so_far), strict=True)
    ]


def _line_up(
    tensors: LinalgTensors, operand: LinalgValue, indexing: Indexing, loops: Sequence[Dim]
) -> LinalgTerm:
    varying = tensors.dims_of(operand.term.expr)
    pairs = [
        (axis, axis.root in varying, at) for axis, at in zip(operand.axes, indexing, strict=True)
    ]
    for axis, varies, at in pairs:
        if at is None:
            if axis.root.size != 1 and varies:
                raise UnsupportedError("the index 0 is supported only on an axis of size 1")
        elif not varies:
            loops[at].take_size(axis)
        elif not loops[at].merge(axis):
            return _line_up(tensors, tensors.over_new_dims(operand), indexing, loops)
    return operand.term


def _stored_broadcast(tensors: LinalgTensors, term: LinalgTerm, axes: Sequence[Dim]) -> LinalgTerm:
    """A broadcast operand stays a tensor, and `passes.fold_broadcast` decides if it is stored."""
    varying = tensors.dims_of(term.expr)
    if not varying or all(axis.root in varying or axis.root.size == 1 for axis in axes):
        return term
    return replace(term, expr=tensors.define(term.expr, tensors.type_of(term.expr), axes))


def _reduced(
    tensors: LinalgTensors,
    start: LinalgTerm,
    step: LinalgTerm,
    dims: Sequence[Dim],
    over: list[Dim],
) -> LinalgTerm:
    """Gives the result of taking `step` from `start`, for every index of `over`.

    A step that is no reduction of a design is refused only if its result is used: torch-mlir
    finds a row's maximum together with its place.
    """
    accumulator = Apply(ACCUMULATOR, ())
    op = next((op for op in _COMBINERS if accumulator in idioms.arguments(step.expr, op)), None)
    if op is None:
        return replace(start, expr=Apply(UNSUPPORTED_REDUCTION, ()))
    terms = list(idioms.arguments(step.expr, op))
    terms.remove(accumulator)
    total: Expr = Reduce(op, tensors.spread(terms[0], over), tuple(map(tensors.key, over)))
    least, most = (-inf, inf) if start.dtype.is_float else start.dtype.limits
    if not idioms.is_number(start.expr, {"add": 0, "maximum": least, "minimum": most}[op]):
        total = call(op, total, start.expr)
    return LinalgTerm(tensors.define(total, start.dtype, dims), start.dtype)


def _name_roles(nest: LinalgNest, loops: Sequence[Dim]) -> None:
    """Dims are named after their role in the first contraction that has them."""
    for at, loop in enumerate(loops):
        left, right = at in nest.indexings[0], any(at in each for each in nest.indexings[1:-1])
        role = "k" if at in nest.summed else "b" if left and right else "m" if left else "n"
        loop.root.role = role if loop.root.role == "d" else loop.root.role

"""Lines up the operands of a loop nest, and turns what its body yields into a value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from codegen.frontends import idioms
from codegen.frontends.linalg.arithmetic import Arithmetic
from codegen.frontends.linalg.loops import Indexing, LoopNest
from codegen.frontends.linalg.reshapes import joined_again, split_loops
from codegen.frontends.linalg.tensors import (
    ACCUMULATOR,
    Dim,
    Tensors,
    Term,
    UnsupportedError,
    Value,
    kept_apart,
)
from codegen.workload.model import Apply, Expr, Number, product

Body = Callable[[list[Term]], list[Term]]  # from an element of each operand to one of each result


def run_nest(
    math: Arithmetic, nest: LoopNest, operands: Sequence[Value], outs: int, body: Body
) -> list[Value]:
    """Operands that the body does not read must not hold a tensor: they only give sizes."""
    split, operands, became = split_loops(math.tensors, nest, operands)
    results = _run(math, split, operands, outs, body)
    return [
        joined_again(result, [1 if loop is None else len(became[loop]) for loop in indexing])
        for result, indexing in zip(results, nest.indexings[-outs:], strict=True)
    ]


def _run(
    math: Arithmetic, nest: LoopNest, operands: Sequence[Value], outs: int, body: Body
) -> list[Value]:
    tensors = math.tensors
    loops = kept_apart(Dim(None) for _ in range(nest.count))
    # What is computed goes first, so that where something must be copied, it is an input.
    terms = [operand.term for operand in operands]
    for at in sorted(
        range(len(operands)), key=lambda at: -len(tensors.needed_by([terms[at].expr]))
    ):
        terms[at] = _line_up(tensors, operands[at], nest.indexings[at], loops)
    axes = [tuple(Dim(1) if i is None else loops[i] for i in each) for each in nest.indexings]
    if not nest.summed:
        results = zip(axes[-outs:], body(terms), strict=True)
        return [Value(dims, math.rounded(term)) for dims, term in results]

    _name_roles(nest, loops)
    ins = [_stored_broadcast(tensors, *pair) for pair in zip(terms[:-outs], axes, strict=False)]
    so_far = [replace(term, expr=Apply(ACCUMULATOR, ())) for term in terms[-outs:]]
    summed = [loops[loop].root for loop in sorted(nest.summed)]
    return [
        Value(dims, _sum(tensors, start, step, dims, summed))
        for dims, start, step in zip(axes[-outs:], terms[-outs:], body(ins + so_far), strict=True)
    ]


def _line_up(tensors: Tensors, operand: Value, indexing: Indexing, loops: Sequence[Dim]) -> Term:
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
            return _line_up(tensors, tensors.copy(operand), indexing, loops)
    return operand.term


def _stored_broadcast(tensors: Tensors, term: Term, axes: Sequence[Dim]) -> Term:
    """A broadcast operand stays a tensor, and `passes.fold_broadcast` decides if it is stored."""
    varying = tensors.dims_of(term.expr)
    if not varying or all(axis.root in varying or axis.root.size == 1 for axis in axes):
        return term
    return replace(term, expr=tensors.define(term.expr, tensors.type_of(term.expr), axes))


def _sum(tensors: Tensors, start: Term, step: Term, dims: Sequence[Dim], over: list[Dim]) -> Term:
    """The result of adding `step`'s addend to `start`, for every index of `over`."""
    accumulator = Apply(ACCUMULATOR, ())
    addends = list(idioms.arguments(step.expr, "add"))
    if accumulator not in addends:
        raise UnsupportedError("only sums are supported as reductions; this body is not one")
    addends.remove(accumulator)
    factors = idioms.arguments(addends[0], "mul") or (addends[0], Number(1))

    def along_the_sum(factor: Expr) -> Expr:
        varying = tensors.dims_of(factor)
        if set(over) <= set(varying):
            return factor
        dtype = tensors.type_of(addends[0] if factor == Number(1) else factor)
        return tensors.define(factor, dtype, list(dict.fromkeys([*varying, *over])))

    total: Expr = product(along_the_sum(factors[0]), along_the_sum(factors[1]))
    if not idioms.is_number(start.expr, 0):
        total = idioms.call("add", total, start.expr)
    return Term(tensors.define(total, start.dtype, dims), start.dtype)


def _name_roles(nest: LoopNest, loops: Sequence[Dim]) -> None:
    """Dims are named after their role in the first contraction that has them."""
    for at, loop in enumerate(loops):
        left, right = at in nest.indexings[0], any(at in each for each in nest.indexings[1:-1])
        role = "k" if at in nest.summed else "b" if left and right else "m" if left else "n"
        loop.root.role = role if loop.root.role == "d" else loop.root.role

"""Arithmetic on affine subscripts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce

from codegen.graph.model import SliceAxis
from codegen.workload.model import Affine, Apply, Expr, Index, Number, Ref, Workload


def extremes(subscript: Affine, extents: Mapping[str, int]) -> tuple[int, int]:
    """Gives a subscript's least and greatest value while each dim runs over its extent."""
    spans = [factor * (extents[dim] - 1) for dim, factor in subscript.terms]
    low, high = sum(min(0, span) for span in spans), sum(max(0, span) for span in spans)
    return subscript.constant + low, subscript.constant + high


def leaves_tensor(axis: SliceAxis, sizes: Mapping[str, int]) -> bool:
    low, high = extremes(axis.subscript, sizes)
    return low < 0 or high >= axis.size


def substitute(subscript: Affine, values: Mapping[str, Affine]) -> Affine:
    """Gives the subscript with some of its dims replaced by other subscripts."""
    terms = (values.get(dim, Affine.of(dim)) * factor for dim, factor in subscript.terms)
    return sum(terms, Affine((), subscript.constant))


def axes_of(ref: Ref, workload: Workload) -> tuple[SliceAxis, ...]:
    dims = workload.tensors[ref.name].dims
    subscripts = map(Affine.of, dims) if ref.subscripts is None else ref.subscripts
    pairs = zip(dims, subscripts, strict=True)
    return tuple(SliceAxis(dim, workload.sizes[dim], subscript) for dim, subscript in pairs)


def always_meets_tensor(axis: SliceAxis, over: Sequence[str], sizes: Mapping[str, int]) -> bool:
    """Tells whether each window along the dims `over` has a position inside the tensor."""
    window = Affine(tuple(term for term in axis.subscript.terms if term[0] in over))
    low, high = extremes(axis.subscript + window * -1, sizes)
    first, last = extremes(window, sizes)
    may_straddle = any(abs(factor) > axis.size for _, factor in window.terms)
    return low + last >= 0 and high + first < axis.size and not may_straddle


def edge_tests(axis: SliceAxis, sizes: Mapping[str, int]) -> Iterator[Expr]:
    """Yields the conditions under which a subscript that can leave its tensor is inside."""
    terms = (Apply("mul", (Index(dim), Number(factor))) for dim, factor in axis.subscript.terms)
    start: Expr = Number(axis.subscript.constant)
    position = reduce(lambda total, term: Apply("add", (total, term)), terms, start)
    low, high = extremes(axis.subscript, sizes)
    if low < 0:
        yield Apply("greater_equal", (position, Number(0)))
    if high >= axis.size:
        yield Apply("less", (position, Number(axis.size)))


def as_affine(expr: Expr) -> Affine | None:
    """Gives an expression of indices and integers as a subscript, if it is affine."""
    match expr:
        case Index(dim):
            return Affine.of(dim)
        case Number(int(value)):
            return Affine((), value)
        case Apply("add" | "sub" | "mul" as op, (first, second)):
            a, b = as_affine(first), as_affine(second)
            if a is None or b is None or (op == "mul" and a.terms and b.terms):
                return None
            if op == "mul":
                return a * b.constant if a.terms else b * a.constant
            return a + b * (1 if op == "add" else -1)
    return None

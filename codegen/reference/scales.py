"""Splits an operand into the scale of its rows, which may wait for the sum, and the rest."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import reduce

from codegen.workload.model import Apply, Expr, Reduce, Ref, Workload, children

Factor = tuple[str, Expr]  # "mul" or "div", and by what


def split_scale(expr: Expr, over: Collection[str], workload: Workload) -> tuple[Expr, list[Factor]]:
    """A scale is a factor that does not vary along `over`, but comes of a reduction along it.

    X * rsqrt(mean(X * X, k)) * gamma    ->    X * gamma, and the root
    """
    (_, first), *others = _factors(expr, "mul")
    constant = [each for each in others if {*workload.dims_of(each[1])}.isdisjoint(over)]
    scale = [each for each in constant if _reduces(each[1], {*over}, workload)]
    rest = (each for each in others if each not in scale)
    return reduce(lambda total, each: Apply(each[0], (total, each[1])), rest, first), scale


def _factors(expr: Expr, op: str) -> Iterator[Factor]:
    if op == "mul" and isinstance(expr, Apply) and expr.op in ("mul", "div"):
        yield from _factors(expr.args[0], "mul")
        yield from _factors(expr.args[1], expr.op)
    else:
        yield op, expr


def _reduces(expr: Expr, over: set[str], workload: Workload) -> bool:
    pending, seen = [expr], {expr}
    while pending:
        node = pending.pop()
        if isinstance(node, Reduce) and over & {*node.over}:
            return True
        below = children(node) if isinstance(node, Apply) else ()
        if isinstance(node, Ref) and over.isdisjoint((tensor := workload.tensors[node.name]).dims):
            below = (tensor.value,) if tensor.value else ()
        pending += {*below} - seen
        seen.update(below)
    return False

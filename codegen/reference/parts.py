"""Decides which tensors the reference holds whole, and names the parts that stages have stored."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from math import prod

from aiesim.dtypes import DType
from codegen.compiled import Compiled, Reduction
from codegen.workload.model import (
    Expr,
    Reduce,
    Ref,
    Tensor,
    Workload,
    children,
    factors,
    product,
    walk,
    with_children,
)
from codegen.workload.scope import softmax_of

Reductions = dict[tuple[str, Reduce], Reduction]

_MOST_HELD_ELEMENTS = 2**24
_LONGEST_UNHELD_CHAIN = 3


def with_parts_named(
    workload: Workload, compiled: Compiled, observed: Collection[str]
) -> tuple[Workload, Reductions]:
    """Makes a temporary of each part of a value that a stage of its own has computed.

    Y = relu(X @ W1) @ W2    ->    Y_operand = relu(X @ W1)
                                   Y = Y_operand @ W2
    """
    stored = (each for each in compiled.results if each.part_of and each.tensor.name in observed)
    parts = {(each.part_of, each.tensor.value): each.tensor for each in stored}
    definitions: dict[str, Tensor] = {}
    reductions: Reductions = {}

    def define(tensor: Tensor, owner: str) -> None:
        done: dict[Expr, Expr] = {}

        def visit(node: Expr, is_operand: bool = False) -> Expr:
            part = None if node is tensor.value else parts.get((owner, node))
            # An operand may have been rounded to bf16, and then stands for no other use.
            if part and (is_operand or (isinstance(node, Reduce) and part.dtype is not DType.BF16)):
                if part.name not in definitions:
                    define(part, owner)
                return Ref(part.name)
            if node in done:
                return done[node]
            if isinstance(node, Reduce) and (owner, node) in compiled.reductions:
                lhs, rhs = (visit(side, is_operand=True) for side in children(node.body))
                done[node] = new = product(lhs, rhs, node.over)
                reductions[tensor.name, new] = compiled.reductions[owner, node]
            else:
                done[node] = with_children(node, [visit(each) for each in children(node)])
            return done[node]

        assert tensor.value is not None
        value = visit(tensor.value)
        definitions[tensor.name] = replace(tensor, value=value)

    for tensor in workload.definitions:
        define(tensor, tensor.name)
    return replace(workload, definitions=tuple(definitions.values())), reductions


def computed_where_used(
    workload: Workload, reductions: Reductions, observed: Collection[str]
) -> set[str]:
    """Gives the temporaries that are too large to hold, and operands that may be scaled late."""
    nodes = {t.name: list(walk(t.value)) for t in workload.definitions if t.value is not None}
    refs = {name: [e for e in each if isinstance(e, Ref)] for name, each in nodes.items()}
    held = {*observed, *(ref.name for each in refs.values() for ref in each if ref.subscripts)}
    scaled_late = {
        side
        for (_, node), reduction in reductions.items()
        for side, is_late in zip(factors(node) or (), reduction.scaled_late, strict=True)
        if is_late
    }
    depths: dict[str, int] = {}
    for tensor in (tensor for tensor in workload.definitions if tensor.name not in held):
        depth = 1 + max((depths.get(ref.name, 0) for ref in refs[tensor.name]), default=0)
        is_large = prod(workload.shape(tensor)) > _MOST_HELD_ELEMENTS
        is_better_unheld = is_large or softmax_of(nodes[tensor.name][-1])
        if Ref(tensor.name) in scaled_late or (is_better_unheld and depth <= _LONGEST_UNHELD_CHAIN):
            depths[tensor.name] = depth
    return set(depths)

"""The pass that lets a product take a softmax or a norm of rows that it never holds whole."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

from aiesim.dtypes import DType
from codegen.graph.model import (
    Graph,
    Product,
    is_reduction,
    products_in,
    reached,
    reduction_of,
    users_of,
    value_of,
)
from codegen.graph.repeating import is_worth_repeating
from codegen.workload.model import Apply, Expr, Reduce, Ref, Tensor, rewrite

# The most terms that a product inside a tile may sum: twice the largest common head size.
_LONGEST_HEAD = 256


class _Factor(NamedTuple):
    op: str  # "mul" or "div"
    value: Expr


def defer_scales(graph: Graph) -> Graph:
    """Move a row's scale behind the product, so that its sum can grow in the product's own steps.

    P = exp(S - max(S, s)) / total    ->    P = exp(S - max(S, s))
    O = P @ V                               O = (P @ V) / total

    This is the online softmax: a core keeps the maximum so far, and rescales its sums when that
    rises. If S is itself a short product, each step computes its tile, and S is never stored.
    The same rule moves the scale of an RMS norm behind the product that takes it.
    """
    users = users_of(graph.workload)
    changed: dict[str, Tensor] = {}
    scaled: dict[Expr, Expr] = {}
    online: dict[str, str] = {}
    for operand in graph.workload.definitions:
        products = _products_taking(operand, users[operand.name])
        if not products or not graph.is_free(operand.name):
            continue
        deferral = _Deferral(graph, users, operand, products)
        if inside := deferral.online_tensors():
            changed[operand.name] = replace(operand, value=deferral.rest)
            scaled |= {each: _times(scaled.get(each, each), deferral.scale) for each in products}
            online |= dict.fromkeys(inside, operand.name)

    def rescaled(node: Expr) -> Expr:
        # Equal products may have different origins, and each must keep its own.
        return rewrite(scaled[node], lambda e: node if e == node else e) if node in scaled else node

    definitions = (changed.get(tensor.name, tensor) for tensor in graph.workload.definitions)
    redefined = graph.redefine(
        replace(e, value=rewrite(value_of(e), rescaled)) for e in definitions
    )
    return replace(redefined, online=online)


def shifted_by(expr: Expr, tensors: Mapping[str, Tensor]) -> tuple[str, Expr] | None:
    """Gives, for `exp(x - max(x))`, the name of that maximum and x."""
    match expr:
        case Apply("exp", (Apply("sub", (x, Ref(name))),)) if name in tensors:
            match tensors[name].value:
                case Reduce("maximum", body) if body == x:
                    return name, x
    return None


def _products_taking(operand: Tensor, users: list[Tensor]) -> list[Product]:
    """Gives the products that take a float tensor on one side, if it has no other use."""
    ref, values = Ref(operand.name), [value_of(user) for user in users]
    products = [e for value in values for e in products_in(value) if ref in (e.lhs, e.rhs)]
    is_alike = len({(e.lhs == ref, e.rhs == ref, frozenset(e.over)) for e in products}) == 1
    is_wide = all(each.stored is DType.F32 and each.lhs != each.rhs for each in products)
    # A scale may be so large that only a type with the exponents of f32 can do without it.
    has_range = operand.dtype in (DType.BF16, DType.F32)
    only_products = operand.name not in reached(values, {})
    return products if is_alike and is_wide and has_range and only_products else []


def _nest(first: Product, second: Product) -> bool:
    """Tells whether one instruction's blocks of results nest with the other's operands."""
    sizes = (*first.instruction.shape, *second.instruction.shape)
    return all(larger % smaller == 0 for smaller, larger in pairwise(sorted(sizes)))


def _factors(expr: Expr, op: str = "mul") -> Iterator[_Factor]:
    match expr:
        case Apply("mul" | "div" as inner, (first, second)) if op == "mul":
            yield from _factors(first)
            yield from _factors(second, inner)
        case _:
            yield _Factor(op, expr)


def _times(start: Expr, factors: list[_Factor]) -> Expr:
    return reduce(lambda total, each: Apply(each.op, (total, each.value)), factors, start)


class _Deferral:
    """One operand, split into the scale of its rows and the rest."""

    def __init__(
        self, graph: Graph, users: dict[str, list[Tensor]], operand: Tensor, products: list[Product]
    ) -> None:
        self.graph = graph
        self.users = users
        self.operand = operand
        self.products = products
        self.over = {*products[0].over}
        self.tensors = graph.workload.tensors
        first, *others = _factors(value_of(operand))
        self.scale = [each for each in others if self._is_scale(each.value)]
        self.rest = _times(first.value, [each for each in others if each not in self.scale])

    def online_tensors(self) -> list[str]:
        """Lists the temporaries that would live in the product's steps, if the rule holds."""
        inside = dict.fromkeys(name for each in self.scale for name in self._statistics(each.value))
        if not inside:
            return []
        sums = [self.tensors[name] for name in inside if is_reduction(self.tensors[name])]
        terms = [self.rest, *(reduction_of(each).body for each in sums)]
        if not all(self._is_row_sum(each) for each in sums):
            return []
        scores: list[str] = []
        if shifted := shifted_by(self.rest, self.tensors):
            maximum, x = shifted
            if {*terms} != {self.rest} or {*reduction_of(self.tensors[maximum]).over} != self.over:
                return []
            inside[maximum] = None
            terms, scores = [x], self._scores(x)
        names = [*inside, self.operand.name]
        if not self._are_private(names) or any(map(self._statistics, terms)):
            return []
        if scores and self._are_private(names + scores):
            return names + scores
        return names if is_worth_repeating(self.graph, self.operand, self.products) else []

    def _is_scale(self, expr: Expr) -> bool:
        dims = self.graph.workload.dims_of(expr)
        return self.over.isdisjoint(dims) and bool(self._statistics(expr))

    def _statistics(self, expr: Expr) -> list[str]:
        """Gives the temporaries behind an expression that stand for whole rows of the operand."""
        found: list[str] = []
        for name in reached([expr], {}):
            tensor = self.tensors[name]
            if tensor.value is None or not self.over.isdisjoint(tensor.dims):
                continue
            if is_reduction(tensor):
                found += [name] if {*reduction_of(tensor).over} & self.over else []
            elif behind := self._statistics(tensor.value):
                found += [*behind, name]
        return found

    def _is_row_sum(self, tensor: Tensor) -> bool:
        reduction = reduction_of(tensor)
        is_along_k = {*reduction.over} == self.over and {*tensor.dims} <= {*self.operand.dims}
        return reduction.op == "add" and is_along_k

    def _scores(self, x: Expr) -> list[str]:
        """Lists the temporaries between x and the short product behind it, if there is one."""
        tiles = {
            name: tensor
            for name, tensor in self.tensors.items()
            if self.graph.is_free(name) and {*tensor.dims} == {*self.operand.dims}
        }
        names = [name for name in reached([x], tiles) if name in tiles]
        products = {each for name in names for each in products_in(value_of(tiles[name]))}
        is_short = [self.graph.volume(each.over) <= _LONGEST_HEAD for each in products] == [True]
        is_plain = not any(is_reduction(tiles[name]) for name in names)
        fits = len({*self.products}) == 1 and all(_nest(e, self.products[0]) for e in products)
        return names if is_short and is_plain and fits else []

    def _are_private(self, names: list[str]) -> bool:
        """Tells whether the operand is all that anything else sees of these temporaries."""
        others = (name for name in names if name != self.operand.name)
        return all(
            self.graph.is_free(name) and all(user.name in names for user in self.users[name])
            for name in others
        )

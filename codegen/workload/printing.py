"""An expression as the text of a `value`."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from aiesim.ops import OPS
from codegen.workload.model import Affine, Apply, Expr, Index, Number, Reduce, Ref, factors, walk
from codegen.workload.scope import ExprScope, softmax_of

# How tightly each operator binds. The order is Python's.
COMPARISON, PREFIX = 1, 5
LEVELS = {
    **{op.symbol: COMPARISON for op in OPS.values() if op.types == "comparison"},
    ">>": 2, "+": 3, "-": 3, "*": 4, "/": 4, "@": 4,
}  # fmt: skip
REDUCTIONS = {"add": "sum", "maximum": "max", "minimum": "min"}


def show(expr: Expr, scope: ExprScope | None = None, kept: Collection[str] = ()) -> str:
    """Text that parses back to `expr`.

    Only with a scope, and the dims `kept` by the tensor that is defined, can it tell where a
    product may be written with @, and where an expansion may be written as the norm that it is.
    """
    return _Printer(scope, frozenset(kept)).text(expr)


def show_affine(subscript: Affine) -> str:
    terms = [
        (factor < 0, dim if abs(factor) == 1 else f"{abs(factor)}*{dim}")
        for dim, factor in subscript.terms
    ]
    if subscript.constant or not terms:
        terms.append((subscript.constant < 0, str(abs(subscript.constant))))
    text = "".join(f" {'-' if is_negative else '+'} {term}" for is_negative, term in terms)
    return ("-" if terms[0][0] else "") + text[3:]


@dataclass(frozen=True)
class _Printer:
    scope: ExprScope | None
    kept: frozenset[str]

    def text(self, expr: Expr, at_least: int = 0) -> str:
        """The text is in parentheses if it binds less tightly than `at_least`."""
        for name, expansion, body, over, rest in self.expansions(expr):
            if expansion == expr:
                return self.reduction(name, body, over, *rest)
        match expr:
            case Ref(name, None):
                return name
            case Ref(name, tuple(subscripts)):
                return f"{name}[{', '.join(map(show_affine, subscripts))}]"
            case Index(dim):
                return f"index({dim})"
            case Number(value):
                return repr(value)
            case Apply(op, (Number() as number,)) if OPS[op].symbol:
                return f"{OPS[op].symbol}({self.text(number)})"  # -2 would be a number of its own
            case Apply(op, (only,)) if OPS[op].symbol:
                return OPS[op].symbol + self.text(only, PREFIX)
            case Apply(op, (left, right)) if OPS[op].symbol:
                return self.infix(left, OPS[op].symbol, right, at_least)
            case Apply(op, args):
                return f"{op}({', '.join(map(self.text, args))})"
        assert isinstance(expr, Reduce)
        sides = factors(expr)
        if sides and (self.scope.summed_dims(*sides, self.kept) if self.scope else ()) == expr.over:
            return self.infix(sides[0], "@", sides[1], at_least)
        return self.reduction(REDUCTIONS[expr.op], expr.body, expr.over)

    def infix(self, left: Expr, symbol: str, right: Expr, at_least: int) -> str:
        level = LEVELS[symbol]
        first = self.text(left, level + (level == COMPARISON))  # comparisons do not chain
        text = f"{first} {symbol} {self.text(right, level + 1)}"
        return f"({text})" if level < at_least else text

    def reduction(self, name: str, body: Expr, over: tuple[str, ...], *rest: Expr) -> str:
        inside = _Printer(self.scope, self.kept | {*over})
        return f"{name}({', '.join([inside.text(body), *over, *map(self.text, rest)])})"

    def expansions(
        self, expr: Expr
    ) -> Iterator[tuple[str, Expr, Expr, tuple[str, ...], tuple[Expr, ...]]]:
        """Functions that `expr` may be: each name, its expansion, and then its arguments."""
        if arguments := softmax_of(expr):
            x, over = arguments
            yield "softmax", self.scope.softmax(x, over) if self.scope else expr, x, over, ()
        if self.scope is None:
            return
        match expr:
            case Apply("mul", (Reduce("add", x, over), Number())) if self.is_sized(over):
                yield "mean", self.scope.mean(x, over), x, over, ()
            case Apply("mul", (x, Apply("rsqrt", (Apply("add", (square, epsilon)),)))):
                sums = [node for node in walk(square) if isinstance(node, Reduce)]
                if not sums or factors(sums[-1]) != (x, x) or not self.is_sized(sums[-1].over):
                    return
                over = sums[-1].over
                if isinstance(x, Apply) and {*over} <= {*self.scope.dims_of(x.args[0])}:
                    norm = self.scope.layer_norm(x.args[0], over, epsilon)
                    yield "layer_norm", norm, x.args[0], over, (epsilon,)
                yield "rms_norm", self.scope.rms_norm(x, over, epsilon), x, over, (epsilon,)

    def is_sized(self, dims: tuple[str, ...]) -> bool:
        return self.scope is not None and all(self.scope.sizes[dim] for dim in dims)

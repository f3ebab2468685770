"""The parser of a tensor's `value`. Precedence is Python's, but nothing here is evaluated.

A product sums over the dims that both sides have and that nothing around it keeps: neither the
defined tensor, nor a reduction that names them. That holds for each product of a nest too: in
`Y[m, n] = (X[m, k] @ W1[k, h]) @ W2[h, n]` the inner one sums over k and the outer one over h.
Had Y a dim k, the inner one would sum over nothing, and is refused.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from difflib import get_close_matches
from functools import partial
from typing import TypeVar

from aiesim.documents.model import suggestion
from aiesim.errors import RefusedError
from aiesim.ops import OPS
from codegen.workload.model import Affine, Apply, Expr, Index, Number, Reduce, Ref, Tensor, children
from codegen.workload.printing import COMPARISON, LEVELS, show
from codegen.workload.scope import ExprScope, call
from codegen.workload.tokens import Token, Tokens

T = TypeVar("T")

MAX_LENGTH = 10_000
MAX_DEPTH = 100

_OPERATORS = {op.symbol: op.name for op in OPS.values() if op.symbol and op.arity == 2}
_ARITY = {op.name: op.arity for op in OPS.values() if not op.symbol} | {"clip": 3}
_OVER_DIMS = ("sum", "mean", "max", "min", "softmax")
_NORMS = ("rms_norm", "layer_norm")
FUNCTIONS = (*_ARITY, "index", *_OVER_DIMS, *_NORMS)

_OTHER_SPELLINGS = {"clamp": "clip", "swish": "silu", "select": "where", "ln": "log"}
_ELEMENTWISE_TWINS = {"max": "maximum", "min": "minimum"}
_F32_OVERFLOW = 2.0**128 - 2.0**103  # the least magnitude that rounds to infinity
_I32 = range(-(2**31), 2**31)


def parse_value(text: str, scope: ExprScope, target: Tensor) -> Expr:
    """Parses the expression in `text`, as the value of `target`."""
    if len(text) > MAX_LENGTH:
        raise RefusedError(
            f"the expression has {len(text):,} characters and the limit is {MAX_LENGTH:,}; "
            "move a part of it into a temporary"
        )
    return _Parser(text, scope, target).parse()


class _Parser(Tokens):
    def __init__(self, text: str, scope: ExprScope, target: Tensor) -> None:
        super().__init__(text)
        self.scope = scope
        self.kept = dict.fromkeys(target.dims, target.name)  # each dim, and what keeps it
        self.in_subscript = False
        self.nesting = 0
        self.depths: dict[Expr, int] = {}
        self.shared: dict[Expr, Expr] = {}

    def parse(self) -> Expr:
        expr = self.binary()
        if self.next.kind != "end":
            raise self.unexpected("an operator (@ + - * / >> or a comparison)")
        return expr

    def binary(self, at_least: int = COMPARISON) -> Expr:
        left = self.operand()
        while LEVELS.get(self.next.text, 0) >= at_least:
            token = self.take()
            right = self.binary(LEVELS[token.text] + 1)
            if LEVELS[token.text] == LEVELS.get(self.next.text) == COMPARISON:
                problem = "comparisons do not chain; write (a < b) * (b < c)"
                raise self.mistake(problem, self.next)
            if token.text == "@":
                left = self.made(self.matmul(left, right, token), token)
            else:
                left = self.made(call(_OPERATORS[token.text], left, right), token)
        return left

    def matmul(self, lhs: Expr, rhs: Expr, token: Token) -> Expr:
        shared = self.scope.summed_dims(lhs, rhs, kept=())
        if shared and all(dim in self.kept for dim in shared):
            keeper = self.kept[shared[0]]
            raise self.mistake(
                f"this product is ambiguous: both sides have {', '.join(shared)}, but so has "
                f"{keeper}, which leaves nothing to sum over. Give the summed dim a name that "
                f"{keeper} lacks, make this product a temporary, write sum(x * y, {shared[-1]}), "
                "or write * to multiply elementwise",
                token,
            )
        return self.scope.matmul(lhs, rhs, self.kept)

    def operand(self) -> Expr:
        first = self.next
        self.nesting += 1
        self.limit_depth(self.nesting, first)
        expr = self.signed()
        self.nesting -= 1
        return self.made(expr, first)

    def signed(self) -> Expr:
        if not self.accept("-"):
            return self.operand() if self.accept("+") else self.atom()
        if self.next.kind == "number":
            return self.number(sign=-1)
        operand = self.operand()
        return Number(-math.inf) if operand == Number(math.inf) else call("neg", operand)

    def atom(self) -> Expr:
        if self.next.kind == "number":
            return self.number(sign=1)
        if self.next.kind == "name":
            if self.in_subscript:
                return Index(self.dim())
            name = self.take()
            return self.function(name) if self.accept("(") else self.tensor(name)
        if not self.accept("("):
            wanted = (
                "a dim or a number" if self.in_subscript else "a tensor, a number or a function"
            )
            raise self.unexpected(wanted)
        expr = self.binary()
        self.expect(")")
        return expr

    def number(self, sign: int) -> Number:
        token = self.take()
        value = sign * float(token.text)
        if not token.text.isdigit():
            if abs(value) >= _F32_OVERFLOW:
                raise self.mistake("this number is beyond the range of f32", token)
            return Number(value)
        if not _I32.start <= value < _I32.stop:
            raise self.mistake("this integer is beyond i32; add '.0' to make it a float", token)
        return Number(int(value))

    def tensor(self, name: Token) -> Expr:
        if name.text not in self.scope.tensors:
            if name.text == "inf":
                return Number(math.inf)
            hint = suggestion(name.text, self.scope.tensors)
            if name.text in self.scope.sizes and name.text.upper() not in self.scope.tensors:
                hint = f"for the position along that dim, write index({name.text})"
            raise self.mistake(f"there is no tensor {name.text}; {hint}", name)
        if not self.accept("["):
            return Ref(name.text)
        self.in_subscript = True
        subscripts = self.listed(self.subscript, until="]")
        self.in_subscript = False
        with self.pointing_at(name):
            return self.scope.element(name.text, subscripts)

    def subscript(self) -> Affine:
        first = self.next
        expr = self.binary()
        with self.pointing_at(first):
            return _affine(expr)

    def dim(self, hint: str | None = None) -> str:
        if self.next.text not in self.scope.sizes:
            if self.next.kind == "name":
                hint = hint or suggestion(self.next.text, self.scope.sizes)
                raise self.mistake(f"{self.next.text} is not in workload.dims; {hint}", self.next)
            wanted = hint or f"choose from {', '.join(self.scope.sizes)}"
            raise self.mistake(f"expected the name of a dim; {wanted}", self.next)
        return self.take().text

    def function(self, name: Token) -> Expr:
        if name.text == "index":
            position = Index(self.dim())
            self.expect(")")
            return position
        if name.text in (*_OVER_DIMS, *_NORMS):
            return self.reduction(name)
        if name.text not in _ARITY:
            lowered = name.text.lower()
            close = get_close_matches(_OTHER_SPELLINGS.get(lowered, lowered), FUNCTIONS, n=1)
            hint = f"did you mean {close[0]}?" if close else f"there are {', '.join(FUNCTIONS)}"
            raise self.mistake(f"unknown function {name.text}; {hint}", name)
        args = self.listed(self.binary, until=")")
        if len(args) != (arity := _ARITY[name.text]):
            wanted = "1 argument" if arity == 1 else f"{arity} arguments"
            raise self.mistake(f"{name.text} takes {wanted}, not {len(args)}", name)
        if name.text == "clip":
            return call("minimum", call("maximum", args[0], args[1]), args[2])
        return call(name.text, *args)

    def reduction(self, name: Token) -> Expr:
        """Its dims come after its body, but the products in the body must know them."""
        is_norm = name.text in _NORMS
        named = self.later_arguments()[: -1 if is_norm else None]
        if not named:
            usage = f"{name.text}(x, d, 1e-5)" if is_norm else f"{name.text}(x, d)"
            needs = "one or more dims and an epsilon" if is_norm else "one or more dims"
            raise self.mistake(f"{name.text} takes a value and then {needs}, as in {usage}", name)
        outside = self.kept
        self.kept = {each[0].text: f"the {name.text} around it" for each in named if each} | outside
        body = self.binary()
        self.kept = outside
        twin = _ELEMENTWISE_TWINS.get(name.text)
        hint = twin and f"{name.text} reduces over dims. For two values, did you mean {twin}?"
        over = []
        for _ in named:
            self.expect(",")
            over.append(self.dim(hint))
        rest = [self.binary()] if is_norm and self.accept(",") else []
        if not self.accept(")"):
            raise self.unexpected("',' or ')'")
        builders: dict[str, Callable[..., Expr]] = {
            "sum": partial(self.scope.reduce, "add"),
            "max": partial(self.scope.reduce, "maximum"),
            "min": partial(self.scope.reduce, "minimum"),
            "mean": self.scope.mean,
            "softmax": self.scope.softmax,
            "rms_norm": self.scope.rms_norm,
            "layer_norm": self.scope.layer_norm,
        }
        with self.pointing_at(name):
            return builders[name.text](body, over, *rest)

    def listed(self, item: Callable[[], T], until: str) -> list[T]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        self.expect(until)
        return items

    def made(self, expr: Expr, token: Token) -> Expr:
        """Equal subtrees become one object, so that comparing them takes no time."""
        self.limit_depth(self.depth(expr), token)
        return self.shared.setdefault(expr, expr)

    def depth(self, expr: Expr) -> int:
        """A reduction adds nothing to the depth of the step that it reduces."""
        if expr not in self.depths:
            below = children(expr)
            is_free = isinstance(expr, Reduce) and isinstance(expr.body, Apply)
            self.depths[expr] = max(map(self.depth, below), default=0) + (not is_free)
        return self.depths[expr]

    def limit_depth(self, depth: int, token: Token) -> None:
        if depth > MAX_DEPTH:
            raise self.mistake(
                f"the expression nests more than {MAX_DEPTH} deep; "
                "move a part of it into a temporary",
                token,
            )


def _affine(expr: Expr) -> Affine:
    match expr:
        case Index(dim):
            return Affine.of(dim)
        case Number(int(value)):
            return Affine((), value)
        case Apply("neg", (x,)):
            return _affine(x) * -1
        case Apply("add" | "sub" as op, (x, y)):
            return _affine(x) + _affine(y) * (1 if op == "add" else -1)
        case Apply("mul", args):
            x_times, y_times = map(_affine, args)
            if not (x_times.terms and y_times.terms):
                return x_times * y_times.constant if x_times.terms else y_times * x_times.constant
    text = re.sub(r"index\((\w+)\)", r"\1", show(expr))
    raise RefusedError(
        f"the subscript is not affine, as it has {text}; it may only add whole numbers and dims "
        "times whole numbers, as in 2*h + r - 1"
    )

"""The parser of a tensor's `value`. Precedence is Python's, but nothing here is evaluated."""

from __future__ import annotations

import re
from difflib import get_close_matches
from typing import NamedTuple, get_args

from aiesim.errors import RefusedError
from aiesim.program.kernels import Operation
from codegen.workload.model import Apply, Expr, Number, Ref, children, factors, product

MAX_LENGTH = 10_000
MAX_DEPTH = 100
NAME = re.compile(r"[^\W\d]\w*")

_TOKEN = re.compile(
    rf"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<name>{NAME.pattern})"
    r"|(?P<symbol>>>|<<|\*\*|//|\S)"
)
_BINARY: dict[str, tuple[int, Operation | None]] = {
    ">>": (1, "shr"),
    "+": (2, "add"),
    "-": (2, "sub"),
    "*": (3, "mul"),
    "/": (3, "div"),
    "@": (3, None),
}
_ARITY = {
    "relu": 1, "gelu": 1, "silu": 1, "sigmoid": 1, "tanh": 1, "minimum": 2, "maximum": 2, "clip": 3,
}  # fmt: skip
_OPERATIONS: dict[str, Operation] = {op: op for op in get_args(Operation)}
_OTHER_SPELLINGS = {"min": "minimum", "max": "maximum", "clamp": "clip", "swish": "silu"}
_HINTS = {
    ".": "tensors line up by dim name, so a transpose needs no .T",
    "[": "tensors line up by dim name, so they need no indices",
    "=": "write only the right-hand side",
}
_F32_OVERFLOW = 2.0**128 - 2.0**103  # the least magnitude that rounds to infinity
_ERROR_CONTEXT = 40


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


def parse_value(text: str) -> Expr:
    """The expression in `text`. Its products do not yet say which dims they sum over."""
    if len(text) > MAX_LENGTH:
        raise RefusedError(
            f"the expression has {len(text):,} characters and the limit is {MAX_LENGTH:,}; "
            "move a part of it into a temporary"
        )
    return _Parser(text).parse()


def show(expr: Expr, at_least: int = 0) -> str:
    """Text that parses back to `expr`, in parentheses if it binds less tightly than `at_least`."""
    if isinstance(expr, Ref):
        return expr.name
    if isinstance(expr, Number):
        return repr(expr.value)
    op = expr.op if isinstance(expr, Apply) else None
    args = factors(expr) or children(expr)
    for symbol, (level, operation) in _BINARY.items():
        if operation == op:
            text = f"{show(args[0], level)} {symbol} {show(args[1], level + 1)}"
            return f"({text})" if level < at_least else text
    if op == "neg":
        return f"-{show(args[0], at_least=4)}"
    return f"{op}({', '.join(map(show, args))})"


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = re.sub(r"\s", " ", text)
        matches = _TOKEN.finditer(self.text)
        self.tokens = [_Token(str(match.lastgroup), match[0], match.start()) for match in matches]
        self.tokens.append(_Token("end", "", len(self.text.rstrip())))
        self.position = 0
        self.nesting = 0

    def parse(self) -> Expr:
        expr = self.binary()
        if self.next.kind != "end":
            raise self.unexpected("an operator (@ + - * / >>)")
        return expr

    @property
    def next(self) -> _Token:
        return self.tokens[self.position]

    def take(self) -> _Token:
        self.position += 1
        return self.tokens[self.position - 1]

    def accept(self, symbol: str) -> bool:
        found = self.next.text == symbol
        self.position += found
        return found

    def binary(self, at_least: int = 1) -> Expr:
        left = self.operand()
        while self.next.text in _BINARY and _BINARY[self.next.text][0] >= at_least:
            token = self.take()
            level, op = _BINARY[token.text]
            right = self.binary(level + 1)
            left = product(left, right) if op is None else Apply(op, (left, right))
            self.limit_depth(_depth(left), token)
        return left

    def operand(self) -> Expr:
        self.nesting += 1
        self.limit_depth(self.nesting, self.next)
        expr = self.signed()
        self.nesting -= 1
        return expr

    def signed(self) -> Expr:
        if self.accept("-"):
            if self.next.kind == "number":
                return self.number(sign=-1)
            return Apply("neg", (self.operand(),))
        return self.operand() if self.accept("+") else self.atom()

    def atom(self) -> Expr:
        if self.next.kind == "number":
            return self.number(sign=1)
        if self.next.kind == "name":
            name = self.take()
            return self.call(name) if self.accept("(") else Ref(name.text)
        if not self.accept("("):
            raise self.unexpected("a tensor, a number or a function")
        expr = self.binary()
        self.close()
        return expr

    def close(self) -> None:
        if not self.accept(")"):
            raise self.unexpected("an operator or ')'")

    def number(self, sign: int) -> Number:
        token = self.take()
        value = sign * float(token.text)
        if not token.text.isdigit():
            if abs(value) >= _F32_OVERFLOW:
                raise self.mistake("this number is beyond the range of f32", token)
            return Number(value)
        if not -(2**31) <= value < 2**31:
            raise self.mistake("this integer is beyond i32; add '.0' to make it a float", token)
        return Number(int(value))

    def call(self, name: _Token) -> Expr:
        if name.text not in _ARITY:
            lowered = name.text.lower()
            close = get_close_matches(_OTHER_SPELLINGS.get(lowered, lowered), _ARITY, n=1)
            hint = f"did you mean {close[0]}?" if close else f"there are {', '.join(_ARITY)}"
            raise self.mistake(f"unknown function {name.text}; {hint}", name)
        args = [self.binary()]
        while self.accept(","):
            args.append(self.binary())
        self.close()
        if len(args) != (arity := _ARITY[name.text]):
            wanted = "1 argument" if arity == 1 else f"{arity} arguments"
            raise self.mistake(f"{name.text} takes {wanted}, not {len(args)}", name)
        if name.text == "clip":
            return Apply("minimum", (Apply("maximum", (args[0], args[1])), args[2]))
        return Apply(_OPERATIONS[name.text], tuple(args))

    def limit_depth(self, depth: int, token: _Token) -> None:
        if depth > MAX_DEPTH:
            raise self.mistake(
                f"the expression nests more than {MAX_DEPTH} deep; "
                "move a part of it into a temporary",
                token,
            )

    def unexpected(self, wanted: str) -> RefusedError:
        token = self.next
        found = "the end" if token.kind == "end" else repr(token.text)
        hint = f"; {_HINTS[token.text]}" if token.text in _HINTS else ""
        return self.mistake(f"expected {wanted}, found {found}{hint}", token)

    def mistake(self, message: str, token: _Token) -> RefusedError:
        first = max(0, token.start - _ERROR_CONTEXT)
        excerpt = self.text[first : token.start + _ERROR_CONTEXT].rstrip()
        return RefusedError(f"{message}\n  {excerpt}\n  {' ' * (token.start - first)}^")


def _depth(expr: Expr) -> int:
    return 1 + max([_depth(child) for child in children(expr)], default=0)

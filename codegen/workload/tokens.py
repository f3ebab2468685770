"""The tokens of a `value`, and mistakes that point at one."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from aiesim.errors import RefusedError

NAME = re.compile(r"[^\W\d]\w*")

_TOKEN = re.compile(
    rf"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<name>{NAME.pattern})"
    r"|(?P<symbol>>>|<<|\*\*|//|[<>=!]=|\S)"
)
_NO_DIVISION = "to split a dim in two, give the tensor both dims"
_HINTS = {
    ".": "tensors line up by dim name, so a transpose needs no .T",
    "[": "only a tensor's name takes subscripts; make this a temporary",
    ":": "name a dim of the size that you want, and add the start to it, as in X[i + 8]",
    "=": "write only the right-hand side",
    "**": "write x * x for a square, and sqrt(x) for a root",
    "&": "multiply two conditions to ask for both",
    "|": "take the maximum of two conditions to ask for either",
    "//": _NO_DIVISION,
    "%": _NO_DIVISION,
}
_ERROR_CONTEXT = 40


class Token(NamedTuple):
    kind: str
    text: str
    start: int


class Tokens:
    """A text's tokens, and a position among them."""

    def __init__(self, text: str) -> None:
        self.text = re.sub(r"\s", " ", text)
        matches = _TOKEN.finditer(self.text)
        self.tokens = [Token(str(match.lastgroup), match[0], match.start()) for match in matches]
        self.tokens.append(Token("end", "", len(self.text.rstrip())))
        self.position = 0

    @property
    def next(self) -> Token:
        return self.tokens[self.position]

    def take(self) -> Token:
        self.position += 1
        return self.tokens[self.position - 1]

    def accept(self, symbol: str) -> bool:
        found = self.next.text == symbol
        self.position += found
        return found

    def expect(self, symbol: str) -> None:
        if not self.accept(symbol):
            raise self.unexpected(f"an operator or '{symbol}'")

    def later_arguments(self) -> list[list[Token]]:
        """Within a call, the tokens of each argument after this one. The position stays."""
        arguments: list[list[Token]] = [[]]
        depth = 0
        for token in self.tokens[self.position : -1]:
            depth += (token.text in "([") - (token.text in ")]")
            if depth < 0:
                break
            if depth == 0 and token.text == ",":
                arguments.append([])
            else:
                arguments[-1].append(token)
        return arguments[1:]

    def unexpected(self, wanted: str) -> RefusedError:
        token = self.next
        found = "the end" if token.kind == "end" else repr(token.text)
        hint = f"; {_HINTS[token.text]}" if token.text in _HINTS else ""
        return self.mistake(f"expected {wanted}, found {found}{hint}", token)

    def mistake(self, message: str, token: Token) -> RefusedError:
        first = max(0, token.start - _ERROR_CONTEXT)
        excerpt = self.text[first : token.start + _ERROR_CONTEXT].rstrip()
        return RefusedError(f"{message}\n  {excerpt}\n  {' ' * (token.start - first)}^")

    @contextmanager
    def pointing_at(self, token: Token) -> Iterator[None]:
        try:
            yield
        except RefusedError as error:
            raise self.mistake(str(error), token) from None

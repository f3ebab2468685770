"""xDSL's lexer, with one regular expression for the tokens that make up most of a program."""

from __future__ import annotations

import re

from xdsl.utils.lexer import Span, Token
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind

_COMMON_TOKEN = re.compile(
    r"""\s*+(?: ([A-Za-z_][\w$.]*) | (%(?:\d+|[A-Za-z$._-][\w$.-]*)) | (\d++(?![.x]))
    | ([]:,()}[<>=]) )""",
    re.ASCII | re.VERBOSE,
)
_KINDS = {1: MLIRTokenKind.BARE_IDENT, 2: MLIRTokenKind.PERCENT_IDENT, 3: MLIRTokenKind.INTEGER_LIT}
_PUNCTUATION = {kind.value: kind for kind in MLIRTokenKind}


class QuickLexer(MLIRLexer):
    # xDSL's own pattern backtracks for exponential time on a string that is never closed.
    _unescaped_characters_regex = re.compile(r'"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+"')

    def lex(self) -> MLIRToken:
        match = _COMMON_TOKEN.match(self.input.content, self.pos)
        if match is None or match.lastindex is None:
            return super().lex()
        start, self.pos = match.span(match.lastindex)
        kind = _KINDS.get(match.lastindex) or _PUNCTUATION[match[4]]
        return Token(kind, Span(start, self.pos, self.input))

"""What can be said of MLIR text without parsing it. This module does not import xDSL."""

from __future__ import annotations

import re

from aiesim.errors import RefusedError

MAX_CHARACTERS = 64_000_000
MAX_NESTING = 64

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|//[^\n]*')
_BRACKET_OR_NEWLINE = re.compile(r"[][(){}\n]")
_AIE_OPERATION = re.compile(r"(?<![\w.%@$#!^])(?:aiex?|AIEX?)\.[a-z]")


class TextError(RefusedError):
    """A refusal that concerns a file, or one line of it."""

    def __init__(self, reason: str, line: int | None = None, source: str | None = None) -> None:
        place = ", ".join(filter(None, [source, f"line {line}" if line else None]))
        super().__init__(f"{place}: {reason}" if place else reason)


def is_mlir_aie(text: str) -> bool:
    """Tells whether the text uses the AIE dialects, as opposed to linalg alone."""
    return '"aie.device"(' in text or bool(_AIE_OPERATION.search(_STRING_OR_COMMENT.sub("", text)))


def check_limits(text: str, source: str) -> None:
    """Refuses text that is too long or too deeply nested for a recursive parser."""
    if len(text) > MAX_CHARACTERS:
        reason = f"the text has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}"
        raise TextError(reason, source=source)
    line, depth = 1, 0
    for character in _BRACKET_OR_NEWLINE.findall(_STRING_OR_COMMENT.sub("", text)):
        if character == "\n":
            line += 1
        else:
            depth += 1 if character in "[({" else -1
            if depth > MAX_NESTING:
                raise TextError(f"brackets are nested more than {MAX_NESTING} deep", line, source)

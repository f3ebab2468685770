"""Where a part of a Program came from."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Located:
    """`line` is set for parts that were parsed from text, and never affects equality."""

    line: int | None = field(default=None, compare=False, repr=False, kw_only=True)

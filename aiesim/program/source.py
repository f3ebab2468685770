"""Where a part of a Program came from."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from aiesim.errors import RefusedError


@dataclass(frozen=True, slots=True)
class Located:
    """`line` is set for parts that were parsed from text, and never affects equality."""

    line: int | None = field(default=None, compare=False, repr=False, kw_only=True)


@contextmanager
def refusals_in(source: str | None) -> Iterator[None]:
    """Puts a file's name before each refusal: `line 3: ...` becomes `a.mlir, line 3: ...`."""
    try:
        yield
    except RefusedError as error:
        if source is not None:
            separator = "," if str(error).startswith("line ") else ":"
            error.args = (f"{source}{separator} {error}",)
        raise

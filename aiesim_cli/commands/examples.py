"""`aiesim examples`."""

from itertools import takewhile
from pathlib import Path
from typing import Annotated

import typer

from aiesim.errors import RefusedError
from aiesim_cli.console import show_table

_COMMENT_MARKS = "#", "//"


def examples(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Print this example's file.")
    ] = None,
) -> None:
    """List the shipped examples, or print one."""
    from aiesim.documents.model import suggestion
    from codegen.design.examples import examples as shipped

    files = shipped()
    if name is None:
        show_table(("Example", "Shows"), [(each, _summary(files[each])) for each in files])
    elif name.lower() in files:
        typer.echo(files[name.lower()].read_bytes(), nl=False)
    else:
        raise RefusedError(f"there is no example {name}; {suggestion(name, files)}")


def _summary(path: Path) -> str:
    """Gives the first sentence of the comment that opens the file."""
    lines = path.read_text(encoding="utf-8", errors="replace").splitlines()
    comment = takewhile(lambda line: line.startswith(_COMMENT_MARKS), lines)
    return " ".join(line.lstrip("#/ ") for line in comment).partition(". ")[0].rstrip(". ")

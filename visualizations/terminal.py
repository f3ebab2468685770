"""Lines and tables for the terminal. Every string becomes a `Text`, which is never markup."""

from collections.abc import Iterable

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table as RichTable
from rich.text import Text

from visualizations.text import printable
from visualizations.views.tables import Table

LABEL_WIDTH = 10


def line(text: str, style: str = "") -> Text:
    return Text("\n".join(map(printable, text.split("\n"))), style)


def labelled(lines: Iterable[tuple[str, str | Text]]) -> RichTable:
    grid = RichTable.grid(padding=(0, 1))
    grid.add_column(style="dim", min_width=LABEL_WIDTH)
    grid.add_column(overflow="fold")
    for label, text in lines:
        grid.add_row(line(label), line(text) if isinstance(text, str) else text)
    return grid


def tabulated(table: Table) -> RichTable:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for index, heading in enumerate(table.header):
        is_text = index < table.text_columns
        drawn.add_column(line(heading), justify="left" if is_text else "right", overflow="fold")
    for row in table.rows:
        drawn.add_row(*map(line, row))
    return drawn


def paragraphs(parts: Iterable[RenderableType]) -> Group:
    """Puts blank lines between the parts, and leaves out empty tables."""
    shown = (part for part in parts if not isinstance(part, RichTable) or part.row_count)
    return Group(*[each for part in shown for each in (Text(), part)][1:])

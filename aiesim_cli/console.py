"""Printing. Results go to standard output and all else to standard error; no text is markup."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from functools import cache, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TextIO, cast

from aiesim.errors import RefusedError

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

_SECONDS_BEFORE_A_BAR = 0.5


class _OutputError(RefusedError):
    """Standard output has refused a write."""


class _Output:
    """A stream whose failed writes are refusals that name standard output."""

    def __init__(self, stream: IO[Any]) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._stream, name)
        if name in ("write", "flush"):
            return partial(self._guarded, found)
        return _Output(found) if name == "buffer" else found

    def _guarded(self, method: Callable[..., object], *args: object) -> object:
        try:
            return method(*args)
        except BrokenPipeError:
            raise  # a reader such as `head` has had enough
        except OSError as error:
            raise _OutputError(f"standard output: cannot be written: {error.strerror}") from None


@contextmanager
def checked_output() -> Iterator[None]:
    """Makes sure that all that is printed inside arrives, whichever library prints it."""
    if sys.stdout is None:
        raise RefusedError("standard output: cannot be written: it is closed")
    try:
        with redirect_stdout(cast(TextIO, _Output(sys.stdout))) as output:
            try:
                yield
            finally:
                with suppress(BrokenPipeError):
                    output.flush()
    except _OutputError:
        # Python flushes once more as it exits, and a failure then would replace the exit status.
        with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        raise


def show(renderable: RenderableType) -> None:
    _console().print(renderable)


def stream(text: str) -> None:
    """Prints a piece of a longer text at once, with no line end."""
    from visualizations.terminal import line

    print(line(text).plain, end="", flush=True)


def show_json(data: object) -> None:
    print(json.dumps(data, indent=2), flush=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints a table of left-aligned text."""
    from visualizations.terminal import tabulated
    from visualizations.views.tables import Table

    show(tabulated(Table(tuple(header), [tuple(row) for row in rows], text_columns=len(header))))


def note(message: str) -> None:
    from visualizations.terminal import line

    _console(stderr=True).print(line(message), soft_wrap=True)


def complain(message: str) -> None:
    from visualizations.terminal import line

    _console(stderr=True).print(line("error:", "bold red"), line(message), soft_wrap=True)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the share that is done, from 0 to 1.

    The bar appears only on a terminal, and only once the work has proved to be long.
    """
    with ExitStack() as cleanup:
        started = cache(time.monotonic)  # at the first report, so that compiling does not count
        bar = cache(lambda: cleanup.enter_context(_visible_bar()))

        def report(done: float) -> None:
            if time.monotonic() - started() > _SECONDS_BEFORE_A_BAR and sys.stderr.isatty():
                bar()(description, done)

        yield report


@contextmanager
def progress_by_phase() -> Iterator[Callable[[str, float | None], None]]:
    """Yields a function to call with what is being done, and its share done if that is known.

    The bar appears only on a terminal.
    """
    if not sys.stderr.isatty():
        yield lambda description, done: None
        return
    with _visible_bar() as show_phase:
        yield show_phase


@contextmanager
def _visible_bar() -> Iterator[Callable[[str, float | None], None]]:
    from rich.markup import escape
    from rich.progress import Progress

    def show_phase(description: str, done: float | None) -> None:
        if [task.description for task in progress.tasks] != [escape(description)]:
            for task in progress.task_ids:
                progress.remove_task(task)
            progress.add_task(escape(description), total=None if done is None else 1)
        progress.update(progress.task_ids[0], completed=done)

    with Progress(console=_console(stderr=True), transient=True, redirect_stdout=False) as progress:
        yield show_phase


def _console(*, stderr: bool = False) -> Console:
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)

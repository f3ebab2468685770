"""The list of commands, and the one place where errors become messages and exit statuses."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from enum import IntEnum
from typing import Annotated, NoReturn

import typer

import aiesim
from aiesim_cli.commands.calibrate import calibrate
from aiesim_cli.commands.compare import compare
from aiesim_cli.commands.compile import compile_file
from aiesim_cli.commands.devices import devices
from aiesim_cli.commands.examples import examples
from aiesim_cli.commands.export import export
from aiesim_cli.commands.llm import llm
from aiesim_cli.commands.run import run
from aiesim_cli.commands.schema import schema
from aiesim_cli.commands.sweep import sweep
from aiesim_cli.commands.tune import tune
from aiesim_cli.commands.validate import validate
from aiesim_cli.console import checked_output, complain

# Plain help starts quicker than rich's, and reads no bracket as markup.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command()(run)
app.command("compile")(compile_file)
app.command()(export)
app.command()(llm)
app.command()(compare)
app.command()(tune)
app.command()(sweep)
app.command()(calibrate)
app.command()(validate)
app.command()(devices)
app.command()(examples)
app.command()(schema)


class Status(IntEnum):
    FAILED = 1
    REFUSED = 2
    BUG = 70  # EX_SOFTWARE


def _print_version(asked: bool) -> None:
    if asked:
        print(f"aiesim {aiesim.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Generate programs for AMD AI Engine arrays, and simulate them.

    Start with: aiesim run matmul_bias
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs one command, and exits with its status."""
    if arguments is None:  # the process is ours, and ends with the command
        _start_quickly()
    try:
        with checked_output():
            app(arguments, prog_name="aiesim")
    except aiesim.RefusedError as error:
        _exit(Status.REFUSED, str(error))
    except aiesim.Error as error:
        _exit(Status.FAILED, str(error))
    except OSError as error:
        subject = error.filename or "the system refused a file or a process that the command needs"
        _exit(Status.REFUSED, f"{subject}: {error.strerror or error}")
    except MemoryError:
        _exit(Status.REFUSED, "this computer ran out of memory; --timing-only needs very little")
    except Exception as error:
        if os.environ.get("AIESIM_TRACEBACK"):
            raise
        _exit(
            Status.BUG,
            f"this is a bug in aiesim: {type(error).__name__}: {error}\n"
            "Run again with AIESIM_TRACEBACK=1 to see where.",
        )


def _start_quickly() -> None:
    """A short run need not search its objects for cycles, nor every package for plugins."""
    gc.set_threshold(400_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")


def _exit(status: Status, message: str) -> NoReturn:
    complain(message)
    sys.exit(status)

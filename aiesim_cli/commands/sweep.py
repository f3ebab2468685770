"""`aiesim sweep`."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aiesim.errors import RefusedError, RunError
from aiesim_cli import console, options, sources

if TYPE_CHECKING:
    from codegen.sweep.results import Row

ROWS_SHOWN = 10
PLOTS = "pareto.png", "effects.png"


def sweep(
    file: options.DesignFile,
    vary: Annotated[
        list[str],
        typer.Option(metavar="KEY=V1,V2", help="Try each value of a design or device key."),
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Write results.csv and plots here, or resume here.")
    ],
    settings: options.Settings = None,
    shapes: options.Shapes = None,
    device: options.DeviceName = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster at this address.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Local processes.  [default: all cores]")
    ] = None,
) -> None:
    """Predict a design's time at every combination of some values."""
    from codegen.sweep import workers
    from codegen.sweep.points import make_points
    from codegen.sweep.running import Sweep

    if scheduler == "":
        raise RefusedError("--scheduler is empty; give an address, as in tcp://HOST:8786")
    if scheduler is not None and jobs is not None:
        raise RefusedError("--jobs counts local processes, and --scheduler uses none; give one")
    options.refuse_file_as_folder(out)
    design = sources.open_design(file, settings, device, shapes)
    points = make_points(design, _lists(vary), options.overrides(settings, device))
    work = Sweep(points, out)
    console.note(f"Points: {len(points):,}, with {len(work.pending):,} still to simulate.")
    pool = (
        workers.dask_cluster(scheduler, console.note)
        if scheduler
        else workers.local_processes(jobs)
    )
    with pool as executor, console.progress_bar("Sweeping") as progress:
        for name in PLOTS:
            (out / name).unlink(missing_ok=True)  # they show the table that is about to change
        work.run(executor, progress)
    _draw(out)
    _print(work.rows, out)


def _lists(vary: list[str]) -> dict[str, list[object]]:
    """Each key's values, read as the items of a list in a design would be."""
    from aiesim.documents.reading import parse_document

    texts = options.pairs("--vary", "schedule.tile.m=32,64", vary)
    lists = {key: parse_document(f"[{text}]", f"--vary {key}").data for key, text in texts.items()}
    for key, values in lists.items():
        if not isinstance(values, list):
            raise RefusedError(f"--vary {key}: write values with commas between, as in 32,64")
    return lists


def _draw(out: Path) -> None:
    from aiesim.documents.files import write_atomically
    from visualizations.plots.canvas import png
    from visualizations.plots.sweep import plot_effects, plot_pareto

    for name, plot in zip(PLOTS, (plot_pareto, plot_effects), strict=True):
        write_atomically(out / name, png(plot(out)))


def _print(rows: list[Row], out: Path) -> None:
    from codegen.sweep.results import pareto_front, spelled
    from visualizations.text import duration, size

    if front := pareto_front(rows)[::-1]:
        keys = front[0].values
        console.show_table(
            ["Predicted time", "Memory", "Bound", *(key.partition(".")[2] or key for key in keys)],
            (
                [
                    duration(row.outcome.time_us or 0),
                    size(row.outcome.memory_bytes or 0),
                    str(row.outcome.bound),
                    *(str(spelled(value)) for value in row.values.values()),
                ]
                for row in front[:ROWS_SHOWN]
            ),
        )
        shown = f"the fastest {ROWS_SHOWN} points of " if len(front) > ROWS_SHOWN else ""
        console.note(f"\nThat is {shown}the Pareto front of time against memory.")
    statuses = Counter(row.outcome.status for row in rows)
    tally = ", ".join(f"{number:,} {status}" for status, number in sorted(statuses.items()))
    console.note(f"Wrote {out / 'results.csv'}: {tally}.")
    if not front:
        console.note(f"No point ran; the first: {rows[0].outcome.reason}")
    if failed := [row for row in rows if row.outcome.status == "failed"]:
        raise RunError(f"point {failed[0].point} failed: {failed[0].outcome.reason}")

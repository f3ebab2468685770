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
    schedule: options.ScheduleFile = None,
    shapes: options.Shapes = None,
    device: options.DeviceName = None,
    dtype: options.FloatType = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster at this address.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Local processes.  [default: all cores]")
    ] = None,
    tune: Annotated[
        bool,
        typer.Option("--tune", help="Tune each point's schedule, but for what you set or vary."),
    ] = False,
    budget: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="With --tune: simulations for each point."),
    ] = None,
    pareto: Annotated[
        str, typer.Option(metavar="COLUMN,COLUMN", help="The axes of the Pareto front.")
    ] = "time_us,memory_bytes",
) -> None:
    """Predict a design's time at every combination of some values."""
    from aiesim.documents.files import remove
    from codegen.sweep import workers
    from codegen.sweep.points import PointTuning, make_points
    from codegen.sweep.results import check_axes
    from codegen.sweep.running import Sweep

    if scheduler == "":
        raise RefusedError("--scheduler is empty; give an address, as in tcp://HOST:8786")
    if scheduler is not None and jobs is not None:
        raise RefusedError("--jobs counts local processes, and --scheduler uses none; give one")
    if budget is not None and not tune:
        raise RefusedError("--budget limits the tuning of each point; add --tune")
    options.refuse_file_as_folder(out)
    design = sources.open_design(file, settings, device, shapes, dtype, schedule)
    lists, fixed = _lists(vary), options.overrides(settings, device)
    axes = [axis.strip() for axis in pareto.split(",")]
    check_axes(axes, lists)
    points = make_points(design, lists, fixed, PointTuning(budget, tuple(fixed)) if tune else None)
    work = Sweep(points, out, axes)
    console.note(f"Points: {len(points):,}, with {len(work.pending):,} still to simulate.")
    pool = (
        workers.dask_cluster(scheduler, console.note)
        if scheduler
        else workers.local_processes(jobs)
    )
    with pool as executor, console.progress_bar("Sweeping") as progress:
        for name in PLOTS:
            remove(out / name)  # they show the table that is about to change
        work.run(executor, progress)
    _draw(out)
    _print(work.rows, out, axes)


def _lists(vary: list[str]) -> dict[str, list[object]]:
    """Gives each key's values, read as the items of a list in a design would be."""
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


def _print(rows: list[Row], out: Path, axes: list[str]) -> None:
    from codegen.sweep.results import pareto_front, spelled
    from visualizations.views.sweep import axis_of

    ran = [row for row in rows if row.outcome.status == "ok"]
    if front := pareto_front(rows, axes)[::-1]:
        keys = [key for key in front[0].values if key not in axes]
        # The end of a key is enough of a heading, where no other ends alike.
        ends = [key.rpartition(".")[2] for key in keys]
        labels = [e if ends.count(e) == 1 else key for key, e in zip(keys, ends, strict=True)]
        headings = [axis_of(axis).heading for axis in axes]
        console.show_table(
            [*headings, "Bound", *labels],
            (
                [
                    *(axis_of(axis).spell(row.cell(axis)) for axis in axes),
                    str(row.outcome.bound),
                    *(str(spelled(row.values[key])) for key in keys),
                ]
                for row in front[:ROWS_SHOWN]
            ),
        )
        shown = f"the first {ROWS_SHOWN} points of " if len(front) > ROWS_SHOWN else ""
        names = " against ".join(axis_of(axis).name for axis in axes)
        console.note(f"\nThat is {shown}the Pareto front of {names}.")
    for axis in axes:
        if lacking := sum(row.cell(axis) is None for row in ran):
            console.note(f"Left off the front, as their device gives no {axis}: {lacking:,}.")
    statuses = Counter(row.outcome.status for row in rows)
    tally = ", ".join(f"{number:,} {status}" for status, number in sorted(statuses.items()))
    console.note(f"Wrote {out / 'results.csv'}: {tally}.")
    if not ran:
        console.note(f"No point ran; the first: {rows[0].outcome.reason}")
    if failed := [row for row in rows if row.outcome.status == "failed"]:
        raise RunError(f"point {failed[0].point} failed: {failed[0].outcome.reason}")

"""`aiesim tune`."""

from __future__ import annotations

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aiesim.errors import RefusedError
from aiesim_cli import console, options, sources

if TYPE_CHECKING:
    from codegen.schedule import Mapping
    from codegen.tuning.result import Candidate, Tuning

STAGES_SHOWN = 4
ROWS_SHOWN = 10
_COLUMNS = "Cycles", "Cores", "m,n,k", "Dataflow", "L2", "Single"


class Objective(StrEnum):
    TIME = "time"
    ENERGY = "energy"


def tune(
    file: options.DesignFile,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write the best design here."),
    ] = None,
    budget: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Simulate at most N candidates.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="Leave this key of the schedule as it is, as in tile.k."),
    ] = None,
    objective: Annotated[Objective, typer.Option(help="What to minimise.")] = Objective.TIME,
    settings: options.Settings = None,
    shapes: options.Shapes = None,
    device: options.DeviceName = None,
    dtype: options.FloatType = None,
    as_json: options.AsJson = False,
) -> None:
    """Search for the schedule with the least predicted time, or energy."""
    from codegen.tuning import tuner

    options.refuse_overwriting(file, output)
    if output is not None and output.is_dir():
        raise RefusedError(f"-o {output}: is a folder; give a file, such as best.yaml")
    design = sources.open_design(file, settings, device, shapes, dtype)
    keys = [key for item in keep or () for key in item.split(",")]
    with console.progress_bar("Tuning") as progress:
        tuning = tuner.tune(
            design, budget=budget, keep=keys, progress=progress, objective=objective.value
        )
    try:
        if output is not None:
            _write(tuning, output)
    finally:  # a file that cannot be written should not lose the search
        if as_json:
            console.show_json(tuning.to_dict())
        else:
            _print(tuning)
    if not as_json:
        console.note(f"Wrote {output}." if output else "To keep the best, add -o best.yaml.")
        if output and design.constants:
            console.note(
                f"It holds no weights. To use its schedule with them, give {file} the same "
                f"options as here, and --schedule {output}."
            )


def _write(tuning: Tuning, output: Path) -> None:
    import yaml

    from aiesim.documents.files import write_atomically

    heading = f"# Written by `aiesim tune`, which predicted {tuning.report.cycles:,} cycles.\n"
    data = tuning.design.to_dict()
    text = yaml.safe_dump(data, sort_keys=False, default_flow_style=None, allow_unicode=True)
    write_atomically(output, heading + text)


def _print(tuning: Tuning) -> None:
    from visualizations.terminal import line
    from visualizations.text import count

    shown = [
        (rank, candidate)
        for rank, candidate in enumerate(tuning.ranking, 1)
        if rank <= ROWS_SHOWN or candidate is tuning.baseline
    ]
    console.show_table(
        ("#", tuning.objective.capitalize(), *_COLUMNS),
        (row for rank, each in shown for row in _rows(tuning, rank, each)),
    )
    sentences = [
        "A spread that the dataflow does not imply is in brackets.",
        "L2 is l2_depth x l2_k. Single names the buffers of depth 1 in L1.",
    ]
    if len(tuning.design.schedule.stages) > STAGES_SHOWN:
        other = "the design as given" if tuning.baseline else "the best"
        sentences.append(f"Only the stages that differ from {other} are listed.")
    sentences += ["", _outcome(tuning)]
    proof = "; no other can be better" if tuning.is_optimal else ""
    sentences.append(f"Simulated {count(len(tuning.ranking), 'candidate')}{proof}.")
    if tuning.rejected:
        reasons = (f"{number:,} for {reason}" for reason, number in tuning.rejected.items())
        sentences.append(f"Rejected {', '.join(reasons)}.")
    for sentence in (*sentences, *tuning.notes):
        console.show(line(sentence))


def _outcome(tuning: Tuning) -> str:
    from visualizations.text import duration

    is_time = tuning.objective == "time"
    reports = (each.report for each in (tuning.ranking[0], tuning.baseline) if each)
    best, *given = (each.time_us if is_time else each.energy_uj or 0 for each in reports)
    shown = duration if is_time else "{:,.1f} uJ".format
    winner, more = ("fastest", "long") if is_time else ("thriftiest", "much")
    sentence = f"The {winner} is predicted to take {shown(best)}."
    for cost in given:
        ratio = f"{cost / best:.3f}x as {more}" if cost > best else "no more"
        sentence += f" The design as given (*) takes {shown(cost)}, {ratio}."
    return sentence


def _rows(tuning: Tuning, rank: int, candidate: Candidate) -> Iterator[list[str]]:
    """Yields a candidate's total, and under it its stages, or of many the longest that changed."""
    from visualizations.text import duration, energy

    schedule, report = candidate.design.schedule, candidate.report
    is_time = tuning.objective == "time"
    cost = duration(report.time_us) if is_time else energy(report.energy_uj or 0)
    totals = [f"{rank}{'*' * (candidate is tuning.baseline)}", cost, f"{report.cycles:,}"]
    yield totals if schedule.stages else [*totals, *_cells(schedule)]
    cycles = dict(zip(schedule.stages, (stage.cycles for stage in report.stages), strict=False))
    names = [*cycles]
    if len(names) > STAGES_SHOWN:
        before = (tuning.baseline or tuning.ranking[0]).design.schedule.stages
        changed = (name for name in names if schedule.stages[name] != before[name])
        names = sorted(changed, key=cycles.__getitem__, reverse=True)
    for name in names[:STAGES_SHOWN]:
        place = " in L2" if schedule.stages[name].on_chip else ""
        yield ["", f" {name}{place}", f"{cycles[name]:,}", *_cells(schedule.stages[name])]
    if more := names[STAGES_SHOWN:]:
        yield ["", f" and {len(more)} more"]


def _cells(mapping: Mapping) -> list[str]:
    tile, dataflow = mapping.tile, str(mapping.dataflow or "")
    lines = zip(vars(mapping.cores).values(), vars(mapping.spread).values(), strict=True)
    return [
        "x".join(f"{cores}({','.join(dims)})" if dims else f"{cores}" for cores, dims in lines),
        ",".join(str(side) for side in (tile.m, tile.n, tile.k) if side),
        f"{dataflow} {mapping.loop_order}" if dataflow.endswith("resident") else dataflow,
        "x".join(str(factor) for factor in (mapping.l2_depth, mapping.l2_k) if factor),
        " ".join(name for name, depth in mapping.buffers.items() if depth == 1),
    ]

"""A report for the terminal, verdict first."""

from collections.abc import Iterator
from dataclasses import replace

from rich.console import Group, RenderableType
from rich.text import Text

from aiesim.report.model import Report, StageReport
from visualizations.terminal import labelled, line, paragraphs, tabulated
from visualizations.text import count, percent, settings
from visualizations.views import facts, tables

# The report and the page have the whole schedule.
SCHEDULE_KEYS = ("cores", "tile", "block", "spread", "dataflow", "l2_k")
MOST_STAGES_IN_FULL = 4
ROWS_SHOWN = 10


def summary(report: Report) -> RenderableType:
    """Makes what `aiesim run` prints: `rich.print(summary(report))`."""
    return paragraphs(_parts(report))


def _parts(report: Report) -> Iterator[RenderableType]:
    yield Group(line(facts.headline(report), "bold"), line(report.verdict))
    yield labelled(_judgement(report))
    yield labelled(facts.run_facts(report).items())
    several = len(report.stages) > 1
    if len(report.stages) > MOST_STAGES_IN_FULL:
        yield from _slowest_stages(report)
    else:
        if several:
            yield tabulated(tables.stages(report))
        for index in range(len(report.stages)):
            yield from _stage(report, index)
    yield tabulated(tables.traffic(report.traffic))
    steps = tables.host_steps(report)
    yield tabulated(replace(steps, rows=steps.rows[:ROWS_SHOWN]))
    if len(steps.rows) > ROWS_SHOWN:
        yield line(f"The report has {count(len(steps.rows) - ROWS_SHOWN, 'more host step')}.")


def _stage(report: Report, index: int) -> Iterator[RenderableType]:
    stage = report.stages[index]
    heading = [("Stage", line(stage.name, "bold"))] if len(report.stages) > 1 else []
    yield labelled([*heading, *_schedule(stage), *facts.stage_facts(stage)])
    yield tabulated(tables.allocations(report, index))


def _slowest_stages(report: Report) -> Iterator[RenderableType]:
    """Yields a row for each of the slowest stages, and the details of the very slowest."""
    table, times = tables.stages(report), [stage.time_us or 0 for stage in report.stages]
    ranked = sorted(range(len(times)), key=lambda index: -times[index])
    rows = [table.rows[index] for index in ranked[:ROWS_SHOWN]]
    yield tabulated(replace(table, header=("Slowest stages", *table.header[1:]), rows=rows))
    if rest := ranked[ROWS_SHOWN:]:
        share = percent(sum(times[index] for index in rest) / report.time_us)
        yield line(f"Not shown: {count(len(rest), 'stage')}, with {share} of the time.")
    yield from _stage(report, ranked[0])
    yield line("--json and --out give these details for every stage.")


def _judgement(report: Report) -> Iterator[tuple[str, str | Text]]:
    style = "" if report.check is None else "green" if report.check.passed else "bold red"
    yield "Check", line(facts.check(report), style)
    yield "Accuracy", report.device.accuracy
    for warning in report.all_warnings:
        yield "Warning", line(warning, "yellow")
    for advice in report.advice:
        yield "Advice", advice


def _schedule(stage: StageReport) -> list[tuple[str, str]]:
    chosen = settings(stage.schedule)
    text = ", ".join(f"{key}: {chosen[key]}" for key in SCHEDULE_KEYS if key in chosen)
    return [("Schedule", text)] if text else []

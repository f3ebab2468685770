"""A report for the terminal, verdict first."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from aiesim.report.model import Report, StageReport
from visualizations.terminal import labelled, line, paragraphs, tabulated
from visualizations.text import settings
from visualizations.views import facts, tables

# The report and the page have the whole schedule.
SCHEDULE_KEYS = ("cores", "tile", "block", "spread", "dataflow", "l2_k")


def summary(report: Report) -> RenderableType:
    """What `aiesim run` prints: `rich.print(summary(report))`."""
    return paragraphs(_parts(report))


def _parts(report: Report) -> Iterator[RenderableType]:
    yield Group(line(facts.headline(report), "bold"), line(report.verdict))
    yield labelled(_judgement(report))
    yield labelled(facts.run_facts(report).items())
    several = len(report.stages) > 1
    if several:
        yield tabulated(tables.stages(report))
    for index, stage in enumerate(report.stages):
        heading = [("Stage", line(stage.name, "bold"))] if several else []
        yield labelled([*heading, *_schedule(stage), *facts.stage_facts(stage)])
        yield tabulated(tables.allocations(report, index))
    yield tabulated(tables.traffic(report.traffic))
    yield tabulated(tables.host_steps(report))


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

"""Fills the page's templates. Jinja escapes every value, so names stay text."""

from collections.abc import Mapping, Sequence
from functools import cache
from math import floor, log10

from jinja2 import Environment, PackageLoader, StrictUndefined

from aiesim.report.model import Report, Trace
from visualizations import palette, text
from visualizations.page.data import packed, page_data
from visualizations.views import array, facts, memory, roofline, stalls, tables, timeline
from visualizations.views.stages import by_stage

FIRST_CODE_LINES = 40  # that stand in the page as text, for a browser that runs no script
RANKED_LINKS = 8


def report_html(
    report: Report,
    program_text: str | None = None,
    notices: Sequence[str] = (),
    trace: Trace | None = None,
    name: str = "",
    values: Mapping[str, str] | None = None,
    layers: Sequence[Mapping[str, object]] = (),
) -> str:
    """Renders the report as one page, which needs no other file and no network."""
    code, parts = program_text or "", by_stage(report)
    splits = [stalls.group_splits(part) for part in parts]
    colours = stalls.lasting_colours([stalls.group_splits(each, with_idle=True) for each in parts])
    page = environment().get_template("report.html")
    return page.render(
        report=report,
        parts=parts,
        group_splits=splits,
        reason_colours=colours,
        name=name,
        values=values or {},
        layers=layers,
        notices=notices,
        traced=trace is not None,
        code="\n".join(code.split("\n", FIRST_CODE_LINES)[:FIRST_CODE_LINES]),
        data=page_data(report, trace, code, colours),
    )


def ticks_past(highest: float, most: int) -> list[float]:
    """Round ticks, the last of which is at or above `highest`."""
    ticks = round_ticks(highest, most)
    return ticks if ticks[-1] >= highest * (1 - 1e-9) else [*ticks, ticks[-1] + ticks[1]]


def round_ticks(highest: float, most: int) -> list[float]:
    """Counts up to `highest` in at most `most` steps of 1, 2 or 5 times a power of ten."""
    power = 10.0 ** floor(log10(highest / most))
    step = next(power * digit for digit in (1, 2, 5, 10) if highest < power * digit * (most + 1))
    return [step * index for index in range(floor(highest / step) + 1)]


@cache
def environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("visualizations.page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: f"{value:.5g}" if isinstance(value, float) else value,
    )
    environment.globals.update(
        array=array,
        facts=facts,
        memory=memory,
        palette=palette,
        roofline=roofline,
        stalls=stalls,
        tables=tables,
        text=text,
        timeline=timeline,
        packed=packed,
        round_ticks=round_ticks,
        ticks_past=ticks_past,
        log10=log10,
        RANKED_LINKS=RANKED_LINKS,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment

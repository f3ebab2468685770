"""Fills the page's templates. Jinja escapes every value, so names stay text."""

from collections.abc import Sequence
from functools import cache
from math import floor, log10

from jinja2 import Environment, PackageLoader, StrictUndefined

from aiesim.report.model import Report
from visualizations import palette, text
from visualizations.views import array, facts, memory, roofline, stalls, tables, timeline

MAX_CODE_LINES = 20_000


def report_html(
    report: Report, program_text: str | None = None, notices: Sequence[str] = ()
) -> str:
    """The report as one page, which needs no other file and no network."""
    code = (program_text or "").splitlines()
    page = _environment().get_template("report.html")
    return page.render(
        report=report, notices=notices, code=code[:MAX_CODE_LINES], code_lines=len(code)
    )


def round_ticks(highest: float, most: int) -> list[float]:
    """From 0 up to `highest`, in at most `most` steps of 1, 2 or 5 times a power of ten."""
    power = 10.0 ** floor(log10(highest / most))
    step = next(power * digit for digit in (1, 2, 5, 10) if highest < power * digit * (most + 1))
    return [step * index for index in range(floor(highest / step) + 1)]


@cache
def _environment() -> Environment:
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
        round_ticks=round_ticks,
        log10=log10,
    )
    return environment

"""Two reports side by side."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from typing import TypeVar

from rich.console import RenderableType

from aiesim.report.model import Report
from visualizations.terminal import labelled, line, paragraphs, tabulated
from visualizations.text import duration, percent, settings
from visualizations.views import facts
from visualizations.views.memory import fullest_tile
from visualizations.views.stalls import group_splits
from visualizations.views.tables import ROUTES, Table

ABSENT = "-"

Number = TypeVar("Number", int, float)


def comparison(a: Report, b: Report, names: tuple[str, str] = ("A", "B")) -> RenderableType:
    """Makes what `aiesim compare` prints: `rich.print(comparison(a, b))`."""
    runs = [("A", names[0], a), ("B", names[1], b)]
    return paragraphs(
        [
            line(outcome((a.time_us, a.macs), (b.time_us, b.macs)), "bold"),
            *(labelled(_introduction(*run)) for run in runs),
            tabulated(_differences(_choices(a), _choices(b))),
            tabulated(ratios("Time", _times(a), _times(b), duration)),
            tabulated(ratios("Work", _work(a), _work(b), "{:,}".format)),
            tabulated(ratios("Share of the cores' time", _shares(a), _shares(b), percent)),
            tabulated(ratios("Bytes", _bytes(a), _bytes(b), "{:,}".format)),
        ]
    )


def outcome(a: tuple[float, int], b: tuple[float, int]) -> str:
    """Says which of two runs is faster, from each one's microseconds and MACs."""
    (a_us, a_macs), (b_us, b_macs) = a, b
    if a_us == b_us:
        sentence = f"A and B are predicted to take the same time, {duration(a_us)}"
    else:
        (fast, winner), (slow, loser) = sorted([(a_us, "A"), (b_us, "B")])
        sentence = (
            f"{winner} is predicted to take {percent(1 - fast / slow)} less time than {loser}: "
            f"{duration(fast)} against {duration(slow)}"
        )
    return sentence if a_macs == b_macs else f"{sentence}. They do different amounts of work."


def _introduction(label: str, name: str, report: Report) -> Iterator[tuple[str, str]]:
    if name != label:
        yield label, name
    yield label if name == label else "", facts.headline(report)
    yield "", report.verdict
    yield "Check", facts.check(report)
    yield "Accuracy", report.device.accuracy
    for warning in report.all_warnings:
        yield "Warning", warning


def _differences(a: Mapping[str, str], b: Mapping[str, str]) -> Table:
    rows: list[tuple[str, ...]] = [
        (key, a.get(key, ABSENT), b.get(key, ABSENT))
        for key in {**a, **b}
        if a.get(key) != b.get(key)
    ]
    return Table(("What differs", "A", "B"), rows, 3)


def ratios(
    title: str, a: Mapping[str, Number], b: Mapping[str, Number], show: Callable[[Number], str]
) -> Table:
    rows: list[tuple[str, ...]] = []
    for key in {**a, **b}:
        left, right = a.get(key, 0), b.get(key, 0)
        if left or right:
            rows.append((key, show(left), show(right), f"{right / left:.2f}" if left else ABSENT))
    return Table((title, "A", "B", "B / A"), rows)


def _choices(report: Report) -> dict[str, str]:
    chosen = {"device": report.device.name, "clock": f"{report.device.clock_mhz:g} MHz"}
    for stage in report.stages:
        prefix = f"{stage.name}: " if len(report.stages) > 1 else ""
        chosen |= {prefix + key: text for key, text in settings(stage.schedule).items()}
    return chosen


def _times(report: Report) -> dict[str, float]:
    return {"total": report.time_us} | facts.time_parts(report)


def _work(report: Report) -> dict[str, int]:
    return {
        "cycles": report.cycles,
        "useful MACs": report.macs,
        "executed MACs": sum(stage.executed_macs for stage in report.stages),
        "cores": facts.cores_used(report),
        "stages": len(report.stages),
        "layout conversions": report.layout_conversions,
    }


def _shares(report: Report) -> dict[str, float]:
    cores = (each.shares for each in group_splits(report) if each.name == "cores")
    return {"utilization": report.utilization} | next(cores, {})


def _bytes(report: Report) -> dict[str, int]:
    return {ROUTES[route]: nbytes for route, nbytes in asdict(report.traffic).items()} | {
        "fullest core tile": fullest_tile(report, "core"),
        "fullest mem tile": fullest_tile(report, "mem"),
        "DRAM scratch": report.l3_scratch_bytes,
    }

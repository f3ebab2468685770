"""A report, stage by stage."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

from aiesim.report.model import Activity, LinkTraffic, PlacedBuffer, Report

Row = TypeVar("Row", Activity, LinkTraffic, PlacedBuffer)


def by_stage(report: Report) -> list[Report]:
    """Splits a report into one for each stage, with only its activity, buffers and links.

    A view of every stage then reads each row once, and not once for each stage.
    """
    count = len(report.stages)
    parts = zip(
        _grouped(report.activity, count),
        _grouped(report.buffers, count),
        _grouped(report.links, count),
        strict=True,
    )
    return [replace(report, activity=a, buffers=b, links=links) for a, b, links in parts]


def _grouped(rows: Iterable[Row], stages: int) -> list[tuple[Row, ...]]:
    groups: list[list[Row]] = [[] for _ in range(stages)]
    for row in rows:
        groups[row.stage].append(row)
    return [tuple(group) for group in groups]

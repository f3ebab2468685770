"""What the page's script draws for itself: the units, their spans, and the code."""

import base64
import gzip
import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from aiesim.report.model import Activity, Report, StageReport, Trace
from visualizations.views.stalls import BUSY, family, in_order


def page_data(
    report: Report, trace: Trace | None, code: str, colours: Sequence[Mapping[str, str]]
) -> dict[str, Any]:
    """Spans and code are packed by stage, so that a browser unpacks only what it shows."""
    units: list[list[dict[str, Any]]] = [[] for _ in report.stages]
    for index, each in enumerate(report.activity):
        units[each.stage].append(_unit(index, each))
    spans: list[defaultdict[int, list[Any]]] = [defaultdict(list) for _ in report.stages]
    for span in trace.spans if trace else ():
        row = span.start_cycle, span.cycles, span.name, family(span.name) if span.waiting else BUSY
        spans[report.activity[span.activity].stage][span.activity].append([*row, span.ended_by])
    lines = code.splitlines()
    devices = _devices(lines)
    ranges = [
        _code_range(stage, index, devices) if devices else range(len(lines))
        for index, stage in enumerate(report.stages)
    ]
    distinct = list(dict.fromkeys(ranges))
    return {
        "clockMhz": report.device.clock_mhz,
        "cutAt": trace.cut_at_cycle if trace else None,
        "listings": [
            {"firstLine": each.start + 1, "lines": _packed(lines[each.start : each.stop])}
            for each in distinct
        ],
        "stages": [
            {
                "start": stage.start_cycle,
                "cycles": stage.cycles,
                "colours": colours[index],
                "units": units[index],
                "spans": _packed(spans[index]),
                "listing": distinct.index(ranges[index]),
            }
            for index, stage in enumerate(report.stages)
        ],
    }


def _unit(index: int, activity: Activity) -> dict[str, Any]:
    cycles = {BUSY: activity.busy, **activity.waits}
    return {
        "id": index,
        "name": activity.name,
        "kind": activity.kind,
        "tile": activity.tile and str(activity.tile),
        "cycles": [(why, family(why), cycles[why]) for why in in_order(cycles) if cycles[why]],
    }


def _devices(lines: list[str]) -> list[tuple[str, range]]:
    """The name and the lines of each `aie.device`. The first also has the module's heading."""
    starts = [number for number, line in enumerate(lines) if line.startswith("  aie.device(")]
    names = [re.sub(r'^[^@]*@"?|"? \{$', "", lines[start]) for start in starts]
    edges = [0, *starts[1:], len(lines)]
    return list(zip(names, map(range, edges, edges[1:]), strict=False))


def _code_range(stage: StageReport, index: int, devices: list[tuple[str, range]]) -> range:
    named = (lines for name, lines in devices if name == stage.name)
    return next(named, devices[min(index, len(devices) - 1)][1])


def _packed(data: object) -> str:
    text = json.dumps(data, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=3, mtime=0)).decode()

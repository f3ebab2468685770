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
    """Units, spans and code are packed by stage, so that a browser unpacks only what it shows."""
    units: list[list[dict[str, Any]]] = [[] for _ in report.stages]
    for index, each in enumerate(report.activity):
        units[each.stage].append(_unit(index, each))
    spans: list[defaultdict[int, list[Any]]] = [defaultdict(list) for _ in report.stages]
    for span in trace.spans if trace else ():
        row = span.start_cycle, span.cycles, span.name, family(span.name) if span.waiting else BUSY
        spans[report.activity[span.activity].stage][span.activity].append([*row, span.ended_by])
    cuts = {gap.stop: gap.start for gap in trace.gaps} if trace else {}
    lines = code.splitlines()
    ranges = _code_ranges(report.stages, lines)
    distinct = list(dict.fromkeys(ranges))
    return {
        "clockMhz": report.device.clock_mhz,
        "listings": [
            {"firstLine": each.start + 1, "lines": packed(lines[each.start : each.stop])}
            for each in distinct
        ],
        "stages": [
            {
                "start": stage.start_cycle,
                "cycles": stage.cycles,
                "cutAt": cuts.get(stage.start_cycle + stage.cycles) if stage.cycles else None,
                "colours": colours[index],
                "packedUnits": packed(units[index]),
                "spans": packed(spans[index]),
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


def _code_ranges(stages: Sequence[StageReport], lines: list[str]) -> list[range]:
    """Finds the lines of each stage's `aie.device`. The first also has the module's heading.

    Stages may share a device, and then only the driver's `aiex.run`s tell whose it is.
    """
    starts = [number for number, line in enumerate(lines) if line.startswith("  aie.device(")]
    edges = [0, *starts[1:], len(lines)]
    names = [_symbol(lines[start]) for start in starts]
    devices = dict(zip(names, map(range, edges, edges[1:]), strict=False))
    runs, configured = [], ""
    for line in (line.lstrip() for line in lines if "aiex." in line):
        if line.startswith("aiex.configure "):
            configured = _symbol(line)
        elif line.startswith("aiex.run "):
            runs.append(configured)
    owners = runs if len(runs) == len(stages) else [stage.name for stage in stages]
    return [devices.get(owner, range(len(lines))) for owner in owners]


def _symbol(line: str) -> str:
    found = re.search(r'@(?:"((?:[^"\\]|\\.)*)"|([\w$.-]+))', line)
    return found[1] or found[2] or "" if found else ""


def packed(data: object) -> str:
    """Compresses data into text that the script's `unpack` reads."""
    text = json.dumps(data, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=3, mtime=0)).decode()

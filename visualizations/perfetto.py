"""A run's trace in the Trace Event JSON format, which ui.perfetto.dev opens.

Each tile is a process, and its core and DMA channels are that process's threads.
"""

import json
from collections.abc import Iterator
from dataclasses import replace

from aiesim.device.model import Tile
from aiesim.report.model import Report, Span, Trace
from visualizations.text import percent, shorten
from visualizations.views.stalls import by_tile

VERSION = 1
MAX_SPANS = 100_000
MAX_NAME = 80

Track = tuple[Tile | None, str]

STAGES: Track = None, "stages"
CUT: Track = None, "trace cut"


def bounded(trace: Trace) -> Trace:
    """The trace's first MAX_SPANS spans, all of them ending by the cycle at which it is cut."""
    spans = sorted(trace.spans, key=lambda span: span.start_cycle)
    cuts = [span.start_cycle for span in spans[MAX_SPANS : MAX_SPANS + 1]]
    if trace.cut_at_cycle is not None:
        cuts.append(trace.cut_at_cycle)
    if not cuts:
        return Trace(tuple(spans), None)
    cut = min(cuts)
    return Trace(tuple(_until(span, cut) for span in spans if span.start_cycle < cut), cut)


def _until(span: Span, cut: int) -> Span:
    if span.start_cycle + span.cycles <= cut:
        return span
    return replace(span, cycles=cut - span.start_cycle, ended_by=None)


def cut_notice(report: Report, cut: int) -> str:
    return (
        f"The trace reached its size bound and is cut at cycle {cut:,} of {report.cycles:,} "
        f"({percent(cut / report.cycles)} of the run). The report covers the whole run."
    )


def trace_json(report: Report, trace: Trace) -> str:
    """The text of trace.json. Its time is the array's: dispatch and host steps are not on it."""
    trace = bounded(trace)
    about = {
        "aiesim_trace": VERSION,
        "clock_mhz": report.device.clock_mhz,
        "cut_at_cycle": trace.cut_at_cycle,
    }
    events = ",\n".join(_events(report, trace))
    return f'{{"traceEvents":[\n{events}\n],\n"otherData":{json.dumps(about)}}}\n'


def _events(report: Report, trace: Trace) -> Iterator[str]:
    ids = _track_ids(report, [STAGES] if trace.cut_at_cycle is None else [STAGES, CUT])
    yield from _names(report, ids)

    def complete(heading: str, start: int, cycles: int, ended_by: int | None = None) -> str:
        # Both ends fall on whole nanoseconds, Perfetto's unit, so neighbours never overlap.
        begin = round(start * 1e3 / report.device.clock_mhz)
        end = round((start + cycles) * 1e3 / report.device.clock_mhz)
        times = f'"ts":{begin / 1e3},"dur":{(end - begin) / 1e3}'
        by = "" if ended_by is None else f',"ended by":{json.dumps(report.activity[ended_by].name)}'
        return f'{{"ph":"X",{heading},{times},"args":{{"cycles":{cycles}{by}}}}}'

    for stage in report.stages:
        heading = _heading(shorten(stage.name, MAX_NAME), "stage", *ids[STAGES])
        yield complete(heading, stage.start_cycle, stage.cycles)
    if (cut := trace.cut_at_cycle) is not None:
        heading = _heading(cut_notice(report, cut), "cut", *ids[CUT])
        yield complete(heading, cut, report.cycles - cut)

    headings: dict[tuple[int, str, bool], str] = {}
    for span in trace.spans:
        key = span.activity, span.name, span.waiting
        if key not in headings:
            unit = report.activity[span.activity]
            name = "wait: " * span.waiting + shorten(span.name, MAX_NAME)
            category = "stall" if span.waiting else "busy"
            headings[key] = _heading(name, category, *ids[unit.tile, unit.name])
        yield complete(headings[key], span.start_cycle, span.cycles, span.ended_by)


def _heading(name: str, category: str, pid: int, tid: int) -> str:
    return f'"name":{json.dumps(name)},"cat":"{category}","pid":{pid},"tid":{tid}'


def _track_ids(report: Report, first: list[Track]) -> dict[Track, tuple[int, int]]:
    """Each track's pid and tid. A unit keeps its track from stage to stage."""
    tracks = dict.fromkeys([*first, *((each.tile, each.name) for each in by_tile(report))])
    pids = {tile: pid for pid, tile in enumerate(dict.fromkeys(tile for tile, _ in tracks), 1)}
    # A thread that shared a process's id would be taken for that process's main thread.
    return {track: (pids[track[0]], tid) for tid, track in enumerate(tracks, len(pids) + 1)}


def _names(report: Report, ids: dict[Track, tuple[int, int]]) -> Iterator[str]:
    def metadata(kind: str, name: str, pid: int, tid: int) -> str:
        args = {"name": shorten(name, MAX_NAME)}
        return json.dumps({"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": args})

    for tile, (pid, tid) in {tile: pair for (tile, _), pair in ids.items()}.items():
        name = "run" if tile is None else f"{report.device.row_kinds[tile.row]} tile {tile}"
        yield metadata("process_name", name, pid, tid)
    for (_, name), (pid, tid) in ids.items():
        yield metadata("thread_name", name, pid, tid)

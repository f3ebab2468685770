"""A run's trace in the Trace Event JSON format, which ui.perfetto.dev opens.

Each tile is a process, and its core and DMA channels are that process's threads.
"""

import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace

from aiesim.device.model import Tile
from aiesim.report.model import Report, Span, Trace
from visualizations.text import percent, shorten
from visualizations.views.stalls import by_tile

VERSION = 1
MAX_NAME = 80

Track = tuple[Tile | None, str]

STAGES: Track = None, "stages"
CUT: Track = None, "trace cut"


def trimmed(report: Report, trace: Trace) -> Trace:
    """Puts the spans in order, and ends those of a stage that was cut at one cycle."""
    gaps = trace.gaps
    if not gaps and trace.cut_at_cycle is not None:
        gaps = (range(trace.cut_at_cycle, report.cycles),)
    ends, spans = [gap.stop for gap in gaps], []
    for span in sorted(trace.spans, key=lambda span: span.start_cycle):
        following = bisect_right(ends, span.start_cycle)
        if following == len(gaps):
            spans.append(span)
        elif span.start_cycle < gaps[following].start:
            spans.append(_until(span, gaps[following].start))
    return Trace(tuple(spans), trace.cut_at_cycle, gaps)


def _until(span: Span, cut: int) -> Span:
    if span.start_cycle + span.cycles <= cut:
        return span
    return replace(span, cycles=cut - span.start_cycle, ended_by=None)


def cut_notice(report: Report, gaps: Sequence[range]) -> str:
    """Says how much of the run a trace with these gaps holds."""
    first = f"cycle {gaps[0].start:,} of {report.cycles:,}"
    where = f"at {first}" if len(gaps) == 1 else f"in {len(gaps)} stages, first at {first}"
    share = percent(1 - sum(map(len, gaps)) / report.cycles)
    return (
        f"The trace reached its size bound and is cut {where}, so it holds {share} of the run. "
        "The report covers the whole run."
    )


def trace_json(report: Report, trace: Trace) -> str:
    """Writes the text of trace.json, whose clock leaves out dispatch and host steps."""
    trace = trimmed(report, trace)
    about = {
        "aiesim_trace": VERSION,
        "clock_mhz": report.device.clock_mhz,
        "cut_at_cycle": trace.cut_at_cycle,
    }
    events = ",\n".join(_events(report, trace))
    return f'{{"traceEvents":[\n{events}\n],\n"otherData":{json.dumps(about)}}}\n'


def _events(report: Report, trace: Trace) -> Iterator[str]:
    ids = _track_ids(report, [STAGES, CUT] if trace.gaps else [STAGES])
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
    if trace.gaps:
        heading = _heading(cut_notice(report, trace.gaps), "cut", *ids[CUT])
        yield from (complete(heading, gap.start, len(gap)) for gap in trace.gaps)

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
    """Gives each track's pid and tid. A unit keeps its track from stage to stage."""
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

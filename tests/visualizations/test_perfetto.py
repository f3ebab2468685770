"""trace.json against the Trace Event Format, as far as Perfetto documents its support for it."""

import json
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import pairwise

import aiesim
import visualizations
from visualizations.perfetto import trace_json


def tracks(text):
    """Slices by the name of their thread."""
    events = json.loads(text)["traceEvents"]
    threads = {
        (event["pid"], event["tid"]): event["args"]["name"]
        for event in events
        if event["name"] == "thread_name"
    }
    slices = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            slices[threads[event["pid"], event["tid"]]].append(event)
    return slices


def nanoseconds(event):
    return round(event["ts"] * 1e3), round(event["ts"] * 1e3) + round(event["dur"] * 1e3)


def test_every_event_has_the_documented_fields(result):
    events = json.loads(trace_json(result.report, result.trace))["traceEvents"]
    named = {event["pid"] for event in events if event["name"] == "process_name"}
    for event in events:
        assert event["pid"] in named
        assert type(event["pid"]) is type(event["tid"]) is int
        if event["ph"] == "M":
            assert event["name"] in ("process_name", "thread_name")
            assert isinstance(event["args"]["name"], str)
        else:
            assert event.keys() == {"ph", "name", "cat", "pid", "tid", "ts", "dur", "args"}
            assert event["ph"] == "X"
            assert min(event["ts"], event["dur"]) >= 0


def test_slices_of_a_track_never_overlap(result):
    # Perfetto needs them to nest. At this clock no cycle is a whole number of nanoseconds.
    report = replace(result.report, device=replace(result.report.device, clock_mhz=1777))
    slices = tracks(trace_json(report, result.trace))
    for track in slices.values():
        assert all(a[1] <= b[0] for a, b in pairwise(map(nanoseconds, track)))
    assert nanoseconds(slices["stages"][-1])[1] == round(report.cycles / 1.777)


def test_each_track_adds_up_to_its_activity(result):
    slices = tracks(trace_json(result.report, result.trace))
    expected = defaultdict(Counter)
    for unit in result.report.activity:
        expected[unit.name].update({f"wait: {why}": cycles for why, cycles in unit.waits.items()})
        expected[unit.name]["busy"] += unit.busy
    for name, cycles in expected.items():
        found = Counter()
        for event in slices[name]:
            found[event["name"] if event["cat"] == "stall" else "busy"] += event["args"]["cycles"]
        # The trace leaves out short overheads, a core's scalar code among them, and final idleness.
        partial = {"wait: idle", "wait: set-up", "wait: locks"}
        partial |= {"busy"} if name.startswith("core") else set()
        assert found <= cycles
        assert (cycles - found).keys() <= partial
        assert found["busy"] > 0


def test_a_long_trace_is_cut_and_says_so(simulated, generated, monkeypatch, tmp_path):
    bound = len(simulated("npu2").trace.spans) // 2
    monkeypatch.setattr("aiesim.engine.recording.MAX_TRACE_SPANS", bound)
    result = aiesim.simulate(generated("npu2"), timing_only=True, trace=True)

    (notice,) = visualizations.write_views(tmp_path, result.report, result.trace, None)

    text = (tmp_path / "trace.json").read_text()
    slices = tracks(text)
    (marker,) = slices.pop("trace cut")
    del slices["stages"]
    kept = [event for track in slices.values() for event in track]
    assert 0.9 * bound < len(kept) <= bound
    assert max(nanoseconds(event)[1] for event in kept) == nanoseconds(marker)[0]
    assert f"cut at cycle {json.loads(text)['otherData']['cut_at_cycle']:,} of" in notice
    assert marker["name"] == notice
    assert notice in (tmp_path / "report.html").read_text()


def test_every_stage_of_a_long_run_has_the_start_of_its_trace(generated, monkeypatch):
    monkeypatch.setattr("aiesim.engine.recording.MAX_TRACE_SPANS", 200)
    result = aiesim.simulate(generated("two stages"), timing_only=True, trace=True)
    slices = tracks(trace_json(result.report, result.trace))
    stages, gaps = (list(map(nanoseconds, slices.pop(name))) for name in ("stages", "trace cut"))
    kept = [nanoseconds(event) for track in slices.values() for event in track]
    assert len(kept) <= 200
    traced = [
        [span for span in kept if start <= span[0] and span[1] <= cut]
        for (start, _), (cut, _) in zip(stages, gaps, strict=True)
    ]
    assert min(map(len, traced)) > 30
    assert sum(map(len, traced)) == len(kept)
    assert [end for _, end in gaps] == [end for _, end in stages]


def test_a_trace_that_the_engine_cut_says_so(simulated):
    result = simulated("one core")
    text = trace_json(result.report, replace(result.trace, cut_at_cycle=500))
    assert "cut at cycle 500 of" in tracks(text)["trace cut"][0]["name"]

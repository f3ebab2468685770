import json
from collections import Counter
from dataclasses import replace

import pytest

from aiesim.device.timing import Calibration
from aiesim.engine import recording
from aiesim.errors import RefusedError
from aiesim.program.kernels import External
from aiesim.report.model import Report, Traffic
from aiesim.simulation import simulate
from tests.aiesim.engine import rig
from tests.aiesim.engine.rig import CORE, MEM, SHIM


def report_of(program):
    return simulate(program, timing_only=True).report


@pytest.fixture(scope="module")
def matmul():
    return simulate(rig.generated(60, 64, 64, 2, 2), trace=True)


def test_json_round_trip(matmul):
    stored = json.loads(json.dumps(matmul.report.to_dict(), allow_nan=False))
    assert stored["buffers"][0] == {
        **{"name": "stack", "allocation": None, "tile": [0, 2]},
        **{"address": 0, "bytes": 3328, "stage": 0},
    }
    assert Report.from_dict({**stored, "from_a_later_release": 1}).to_dict() == stored


def test_a_newer_or_broken_report_is_refused(matmul):
    stored = matmul.report.to_dict()
    with pytest.raises(RefusedError, match="has schema 2, and this aiesim reads up to 1"):
        Report.from_dict({**stored, "schema": 2})
    with pytest.raises(RefusedError, match="not an aiesim report: cycles: "):
        Report.from_dict({**stored, "cycles": "many"})


def test_macs_and_utilization_leave_out_padding(matmul):
    report = matmul.report
    assert (report.macs, report.stages[0].executed_macs) == (60 * 64 * 64, 64**3)
    assert report.roofline.peak_macs_per_cycle == 4 * 256
    assert report.utilization == pytest.approx(report.macs / report.cycles / (4 * 256))
    assert report.roofline.cycles < report.cycles


def test_the_kernel_rate_is_that_inside_matmul_calls(matmul):
    calls = [span for span in matmul.trace.spans if span.name.startswith("matmul")]
    assert len(calls) == 64
    ends = {(span.activity, span.start_cycle + span.cycles) for span in calls}
    conflicts = [
        span
        for span in matmul.trace.spans
        if span.name == "bank conflict" and (span.activity, span.start_cycle) in ends
    ]
    working, lost = (sum(span.cycles for span in spans) for spans in (calls, conflicts))
    cycles = round(64**3 / matmul.report.kernel_macs_per_cycle)
    assert working <= cycles < working + lost  # the trace also has what DMAs took from the calls


def test_traffic_and_links():
    report = report_of(rig.relay(64))
    assert report.traffic == Traffic(l3_to_l2=256, l2_to_l3=256)
    links = {(link.source, link.target): link.bytes for link in report.links}
    assert links == {(SHIM, MEM): 256, (MEM, SHIM): 256}


def test_the_series_add_up_to_the_totals():
    result = simulate(rig.pipeline(tiles=1000), timing_only=True)
    series = result.report.series
    bins = len(series.l1_bytes)
    assert 128 <= bins <= 256 and bins == -(-result.report.cycles // series.bin_cycles)
    assert sum(series.dram_read_bytes) == sum(series.dram_write_bytes) == 256_000
    assert (sum(series.l1_bytes), sum(series.l2_bytes)) == (512_000, 0)
    assert sum(series.core_busy_cycles) == rig.activity(result, CORE).busy
    assert all(0.9 < busy / series.bin_cycles <= 1 for busy in series.core_busy_cycles[1:-1])


def test_the_trace_agrees_with_the_activity(matmul):
    traced, ends = Counter(), Counter()
    for span in matmul.trace.spans:
        assert span.start_cycle >= ends[span.activity]
        ends[span.activity] = span.start_cycle + span.cycles
        traced[span.activity, span.name if span.waiting else "busy"] += span.cycles
    for index, each in enumerate(matmul.report.activity):
        for reason in each.waits.keys() - {"idle", "locks", "set-up"}:
            assert traced[index, reason] == each.waits[reason]
        assert each.kind == "core" or traced[index, "busy"] == each.busy
    assert matmul.trace.cut_at_cycle is None


def test_a_long_trace_is_cut(monkeypatch):
    monkeypatch.setattr(recording, "MAX_TRACE_SPANS", 100)
    result = simulate(rig.pipeline(tiles=100), timing_only=True, trace=True)
    assert len(result.trace.spans) == 100
    assert 0 < result.trace.cut_at_cycle < result.report.cycles / 4


def lasting(cycles):
    return External("add_one", rig.add_one, cycles)


@pytest.mark.parametrize(
    ("options", "bound", "resource"),
    [
        ({}, "compute", "core (0, 2) is busy 96% of the time"),
        ({"kernel": lasting(5)}, "stream", "moves its 4 B a cycle 94% of the time"),
        ({"device": rig.retimed(dram={"gb_per_s": 1})}, "dram", "98% of its peak"),
        ({"device": rig.retimed(dram={"request_ns": 300})}, "dram", "of tile (0, 0)"),
        ({"tiles": 1}, "overhead", "74% of the time goes to dispatch"),
        (
            {"depth": 1, "device": rig.retimed(dma={"lock_cycles": 40})},
            "overhead",
            "mostly wait for each other",
        ),
    ],
)
def test_the_verdict_names_the_bound_and_its_resource(options, bound, resource):
    report = report_of(rig.pipeline(**{"tiles": 1000, **options}))
    assert report.bound == bound
    assert resource in report.verdict
    gap = report.cycles / report.roofline.cycles
    assert report.verdict.endswith(f"{gap:,.2f}x the roofline's {report.roofline.cycles:,} cycles.")


def test_a_time_over_two_seconds_warns():
    assert not report_of(rig.pipeline(kernel=lasting(490_000_000))).warnings
    (warning,) = report_of(rig.pipeline(kernel=lasting(600_000_000))).warnings
    assert "2.4 s is over 2 s" in warning


def test_the_devices_accuracy_is_stated():
    assert "rig is uncalibrated" in report_of(rig.relay()).device.accuracy
    measured = replace(rig.DEVICE, calibration=Calibration("a laptop", 12, 4.25))
    summary = report_of(rig.relay(device=measured)).device
    assert summary.mean_error_percent == 4.25
    assert "off by 4.2% on average, over 12 measurements of a laptop" in summary.accuracy

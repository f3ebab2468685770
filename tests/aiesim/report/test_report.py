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
    cycles = sum(span.cycles for span in calls + conflicts)
    assert matmul.report.kernel_macs_per_cycle == 64**3 / cycles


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
    ("options", "bound", "resource", "advice"),
    [
        ({}, "compute", "core (0, 2) is busy 96% of the time", "Use more cores"),
        ({"kernel": lasting(5)}, "stream", "moves its 4 B a cycle 94% of the time", "larger tiles"),
        ({"device": rig.retimed(dram={"gb_per_s": 1})}, "dram", "98% of its peak", "just once"),
        (
            {"device": rig.retimed(dram={"request_ns": 300})},
            "dram",
            "of tile (0, 0)",
            "longer rows",
        ),
        ({"tiles": 1}, "overhead", "74% of the time goes to dispatch", "more work"),
        (
            {"depth": 1, "device": rig.retimed(dma={"lock_cycles": 40})},
            "overhead",
            "mostly wait for each other",
            "depth of 2",
        ),
    ],
)
def test_the_verdict_names_the_bound_and_its_resource(options, bound, resource, advice):
    report = report_of(rig.pipeline(**{"tiles": 1000, **options}))
    assert report.bound == bound
    assert resource in report.verdict and advice in report.advice[0]
    gap = report.cycles / report.roofline.cycles
    assert report.verdict.endswith(f"{gap:,.2f}x the roofline's {report.roofline.cycles:,} cycles.")


def test_a_single_buffer_that_stalls_the_cores_is_pointed_out():
    report = report_of(rig.generated(2048, 2048, 64, 1, 1, tile=64, buffers={"C": 1}))
    assert any(advice.startswith("Give C_local a depth of 2") for advice in report.advice)


def test_an_operand_that_is_read_again_and_again_is_pointed_out():
    slow = {"base": "npu1", "timing": {"dram": {"gb_per_s": 0.1}}}
    report = report_of(rig.generated(256, 256, 256, 1, 1, device=slow, tile=32))
    assert report.bound == "dram" and report.advice[0].startswith("Read less from DRAM")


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


def advice_on(*sizes, device="npu1", timing=(), **options):
    device = {"base": device, "timing": {"host": {"dispatch_us": 0}, **dict(timing)}}
    return " ".join(report_of(rig.generated(*sizes, device=device, **options)).advice)


def test_advice_on_host_copies_mentions_padding_only_if_there_is_some():
    whole, ragged = (advice_on(m, 256, 64, 8, 8, device="vc1902", tile=32) for m in (256, 250))
    assert "schedule.prepacked" in whole and "multiples of the tile" not in whole
    assert "multiples of the tile" in ragged


def test_advice_names_no_mem_tiles_on_a_device_without_them():
    slow = {"dram": {"gb_per_s": 0.1}}
    advice = advice_on(128, 128, 128, 1, 1, device="vc1902", timing=slow, tile=32)
    assert "Read less from DRAM" in advice and "mem tiles" not in advice


def test_a_larger_k_is_advised_only_while_the_problem_has_more():
    assert "schedule.tile.k" in advice_on(256, 256, 128, 1, 1, tile=64)
    assert "schedule.tile.k" not in advice_on(256, 256, 64, 1, 1, tile=64)

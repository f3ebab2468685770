"""The summary and the comparison."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
from rich.console import Console

import aiesim
import codegen
from aiesim.report.model import Check
from visualizations.comparison import comparison
from visualizations.summary import summary
from visualizations.text import duration, printable
from visualizations.views import facts


def printed(renderable):
    """Its lines, with single spaces."""
    console = Console(width=400, color_system=None)
    with console.capture() as capture:
        console.print(renderable)
    return [" ".join(line.split()) for line in capture.get().splitlines()]


def test_the_summary_opens_with_the_prediction_and_the_verdict(result):
    report = result.report
    lines = printed(summary(report))
    assert lines[0].startswith(f"Predicted {duration(report.time_us)} on {report.device.name}:")
    assert lines[1] == report.verdict
    assert f"Accuracy {report.device.accuracy}" in lines
    assert "Check values not checked against a reference" in lines


def test_the_summary_lists_allocations_and_traffic(simulated):
    lines = printed(summary(simulated("one core").report))
    assert "A_local L1 1x1x4x8x4x8 bf16 2,048 2 4,096" in lines
    assert "DRAM to L2 32,768 32 KiB" in lines
    assert "L2 to DRAM 16,384 16 KiB" in lines


def test_the_summary_gives_the_cost_of_padding_idle_cores_and_host_steps(simulated):
    report = simulated("ragged").report
    (stage,) = report.stages
    text = "\n".join(printed(summary(report)))
    assert f"Padding {stage.executed_macs - 13 * 19 * 17:,} extra MACs" in text
    assert f"Idle {len(stage.idle_cores)} cores without work" in text
    report = simulated("400 cores").report
    text = "\n".join(printed(summary(report)))
    assert report.host_steps
    assert all(step.what in text for step in report.host_steps)


def test_the_summary_gives_stages_reconfiguration_and_scratch(simulated):
    report = simulated("two stages").report
    text = "\n".join(printed(summary(report)))
    last = report.stages[1]
    assert f" {duration(last.reconfiguration_us)} {last.cycles:,} 4 " in text
    assert f"{last.name} {duration(last.time_us)} " in text
    assert "Scratch 32,768 B of DRAM" in text


def test_the_summary_shows_a_failed_check_and_warnings(simulated):
    check = Check(False, 3.0, "tile (0, 1) is wrong")
    report = replace(simulated("one core").report, check=check, warnings=("A lost digits",))
    lines = printed(summary(report))
    assert "Check FAILED: tile (0, 1) is wrong" in lines
    assert "Warning A lost digits" in lines


def test_names_stay_text(oddly_named, odd_name, simulated):
    other = simulated("one core").report
    for renderable in summary(oddly_named), comparison(oddly_named, other, (odd_name, "b")):
        text = "\n".join(printed(renderable))
        assert f"on {printable(odd_name)}:" in text
        assert "\x1b" not in text


def test_the_terminal_needs_no_matplotlib():
    code = "import sys, visualizations.summary, visualizations.comparison; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"matplotlib", "jinja2", "numba"} & set(modules) == set()


def test_compare_takes_folders_and_files(cli, tmp_path):
    reports = []
    for cols in 1, 2:
        run = cli(
            "run", "matmul_bias", "--timing-only", "--json", "--set", f"schedule.cores.cols={cols}"
        )
        (tmp_path / str(cols)).mkdir()
        (tmp_path / str(cols) / "report.json").write_text(run.out, encoding="utf-8-sig")
        reports.append(json.loads(run.out))
    slow, fast = reports

    status, out, _ = cli("compare", "1", "2/report.json")

    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert status == 0
    saving = 1 - fast["time_us"] / slow["time_us"]
    assert lines[0].startswith(f"B is predicted to take {saving:.1%} less time than A")
    assert "cores {rows: 2, cols: 1} {rows: 2, cols: 2}" in lines
    assert "cores 2 4 2.00" in lines
    assert not any(line.startswith("tile ") for line in lines)


def test_a_comparison_of_different_work_says_so(simulated):
    small, large = simulated("one core").report, simulated("npu2").report
    assert printed(comparison(small, large))[0].endswith("They do different amounts of work.")
    assert "take the same time" in printed(comparison(small, small))[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "a.json: cannot be read"),
        ("device: npu1", "a.json: is not JSON"),
        ('{"kind": "model"}', "a.json: is not the whole report of a model"),
        ("[1]", "a.json: not an aiesim report"),
        ('{"schema": 99}', "a.json: the report has schema 99"),
    ],
)
def test_compare_refuses_what_is_no_report(cli, tmp_path, content, message):
    if content is not None:
        (tmp_path / "a.json").write_text(content)
    status, _, err = cli("compare", "a.json", "a.json")
    assert status == 2
    assert message in err


def test_work_without_a_matmul_shows_busy_time_and_no_utilization():
    report = aiesim.simulate(codegen.generate(codegen.load_design("pointwise"))).report
    share, measure = facts.core_load(report)
    assert 0 < float(share.rstrip("%")) <= 100 and measure.startswith("busy time on ")
    assert "utilization" not in facts.headline(report)


def test_the_summary_of_100_stages_is_short_and_has_the_slowest(simulated):
    report = simulated("two stages").report
    stages = [replace(report.stages[1], name=f"S{at}", time_us=1 + at % 60) for at in range(100)]
    lines = printed(summary(replace(report, stages=tuple(stages), time_us=3000)))
    assert len(lines) < 60
    first = next(at for at, line in enumerate(lines) if line.startswith("Slowest stages")) + 2
    assert [line.split()[0] for line in lines[first : first + 2]] == ["S59", "S58"]
    assert "Not shown: 90 stages, with 69.8% of the time." in lines
    assert "Stage S59" in lines

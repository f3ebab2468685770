import json
import shlex
from pathlib import Path

import pytest
import yaml

from aiesim import Report
from benchmarks.problems import product
from benchmarks.tuning_problems import mlp
from codegen import load_design, run_design
from codegen.tuning.advice import with_advice

FEW = {"rows": 2, "cols": 2}
SMALL = {"m": 16, "n": 16, "k": 16}


def advised(design):
    run = run_design(load_design(design), timing_only=True)
    return with_advice(run.design, run.plans, run.result.report)


@pytest.mark.parametrize(
    "design",
    [
        product("npu1", 256, 256, 256, cores=FEW, tile=SMALL, buffers={"A": 1}, l2_k=32),
        product("npu1", 256, 256, 128, cores=FEW, block=SMALL, spread={"rows": []}, order=["m"]),
        mlp("npu1", 256, 256, 512, 64, cores=FEW, tile=SMALL, on_chip=False),
    ],
    ids=["tile", "block", "two stages"],
)
def test_every_suggestion_is_faster_and_takes_the_time_that_it_says(design):
    report = advised(design)
    assert report.suggestions
    assert report.advice == tuple(each.text for each in report.suggestions)
    for each in report.suggestions:
        followed = run_design(load_design(design, each.set), timing_only=True).result.report
        assert followed.time_us == each.time_us < report.time_us
    assert Report.from_dict(report.to_dict()).suggestions == report.suggestions


def test_the_text_of_a_suggestion_can_be_pasted_into_a_shell(cli):
    Path("d.yaml").write_text(yaml.safe_dump(product("npu1", 256, 256, 256, cores=FEW, tile=SMALL)))
    best = json.loads(cli("run", "d.yaml", "--timing-only", "--json").out)["suggestions"][0]
    flags = shlex.split(best["text"].split("`")[1])
    followed = json.loads(cli("run", "d.yaml", "--timing-only", "--json", *flags).out)
    assert followed["time_us"] == best["time_us"]


def test_a_suggestion_overrules_a_setting_on_the_same_command_line():
    design, given = product("npu1", 256, 256, 256, cores=FEW, tile=SMALL), {"schedule.buffers.A": 1}
    best = advised(load_design(design, given).to_dict()).suggestions[0]
    followed = run_design(load_design(design, given | best.set), timing_only=True).result.report
    assert followed.time_us == best.time_us


def test_it_says_so_where_it_finds_nothing():
    report = advised(product("npu1", 32, 32, 32))
    assert not report.suggestions
    assert "found no faster schedule" in report.advice[0]


def test_it_does_not_simulate_what_would_add_half_to_the_run(monkeypatch):
    monkeypatch.setattr("codegen.tuning.advice._TO_START", 0)
    report = advised(product("npu1", 256, 256, 256, cores=FEW, tile=SMALL))
    assert not report.suggestions
    assert "No other schedule was simulated" in report.advice[0]


def test_a_setting_that_leaves_another_buffer_single_is_pointed_out():
    def notes(**schedule):
        design = product("npu1", 128, 128, 128, tile={"m": 64, "n": 64, "k": 64}, **schedule)
        return " ".join(
            run_design(load_design(design), timing_only=True).result.report.stages[0].notes
        )

    assert "B has one copy: a second does not fit beside buffers.C" in notes(buffers={"C": 2})
    assert "C has one copy: a second does not fit with this tile" in notes()
    assert "one copy" not in notes(buffers={"C": 1})

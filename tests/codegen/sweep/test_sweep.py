"""Rows, refusals and reuse. Points run in a thread here; test_workers.py has real processes."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from matplotlib.text import Text

import aiesim
import codegen
import visualizations
from codegen.sweep.outcome import Outcome, evaluate
from codegen.sweep.results import Row, pareto_front
from tests.codegen.sweep.rig import DESIGN, rows, saved

K = "--vary=schedule.tile.k=32,64"


@pytest.fixture
def sweep(cli, monkeypatch):
    monkeypatch.setattr("codegen.sweep.workers.local_processes", lambda _: ThreadPoolExecutor(1))
    Path("design.yaml").write_text(DESIGN)
    return lambda *options: cli("sweep", "design.yaml", "--out", "out", *options)


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr("aiesim_cli.commands.sweep._draw", lambda _: None)


def test_each_point_of_the_product_is_a_run_or_a_refusal(sweep):
    memory = "device.core_tile.memory.bytes"
    status, out, err = sweep("--vary", f"{memory}=65536,131072", "--vary=schedule.tile.k=32,256,0")

    table = rows("out")
    assert status == 0
    assert [(row[memory], row["schedule.tile.k"], row["status"]) for row in table] == [
        ("65536", "32", "ok"),
        ("65536", "256", "ok"),
        ("65536", "0", "refused"),
        ("131072", "32", "ok"),
        ("131072", "256", "ok"),
        ("131072", "0", "refused"),
    ]
    assert "schedule.tile.k: must be from 1" in table[2]["reason"]
    design = codegen.load_design("design.yaml", {memory: 131072, "schedule.tile.k": 256})
    report = aiesim.simulate(codegen.generate(design), timing_only=True).report
    assert float(table[4]["time_us"]) == report.time_us
    assert int(table[4]["memory_bytes"]) == sum(buffer.bytes for buffer in report.buffers)
    assert int(table[1]["l1_bytes"]) <= 65536 < int(table[4]["l1_bytes"])
    assert "Predicted time" in out
    assert "4 ok, 2 refused" in err
    assert Path("out/pareto.png").read_bytes().startswith(b"\x89PNG")
    assert Path("out/effects.png").read_bytes().startswith(b"\x89PNG")


def test_a_sweep_in_which_nothing_fits_gives_the_reasons(sweep):
    status, _, err = sweep("--vary=device.core_tile.memory.bytes=2048,4096")
    assert status == 0
    assert [row["status"] for row in rows("out")] == ["refused"] * 2
    assert "4,096" in rows("out")[1]["reason"]
    assert "No point ran" in err
    assert len(Path("out/results.csv").read_text().splitlines()) == 3


def test_a_setting_holds_inside_a_key_that_is_varied_whole(sweep, undrawn):
    sweep("--vary=device=npu1,npu2", "--set=device.timing.host.dispatch_us=1e6")
    assert [float(row["time_us"]) > 1e6 for row in rows("out")] == [True, True]


def test_a_longer_list_reuses_the_saved_points(sweep, undrawn):
    sweep(K)
    assert "Points: 3, with 1 still to simulate" in sweep("--vary=schedule.tile.k=16,32,64").err
    assert len(saved("out")) == len(rows("out")) == 3


def test_a_changed_design_device_file_or_release_reuses_nothing(sweep, undrawn, monkeypatch):
    def times():
        assert "with 2 still to simulate" in sweep(K).err
        assert "with 0 still to simulate" in sweep(K).err
        return [float(row["time_us"]) for row in rows("out")]

    Path("chip.yaml").write_text("{base: npu1, name: chip, clock_mhz: 1000}")
    Path("design.yaml").write_text(DESIGN.replace("npu1", "chip.yaml"))
    first = times()
    Path("design.yaml").write_text(Path("design.yaml").read_text().replace("m: 256", "m: 512"))
    larger = times()
    Path("chip.yaml").write_text("{base: npu1, name: chip, clock_mhz: 500}")
    slower = times()
    assert all(a < b < c for a, b, c in zip(first, larger, slower, strict=True))

    monkeypatch.setattr(aiesim, "__version__", "9.9")
    try:
        codegen.sweep.points.code_version.cache_clear()
        assert times() == slower
    finally:
        codegen.sweep.points.code_version.cache_clear()


def test_a_line_that_was_cut_short_runs_again(sweep, undrawn):
    sweep(K)
    whole = rows("out")
    journal = Path("out/points.jsonl")
    journal.write_bytes(journal.read_bytes()[:-40])
    assert "with 1 still to simulate" in sweep(K).err
    assert "with 0 still to simulate" in sweep(K).err
    assert rows("out") == whole


def test_a_point_whose_worker_breaks_stays_pending(sweep, undrawn, monkeypatch):
    def breaks_once(design, version):
        if json.loads(design)["schedule"]["tile"]["k"] == 32:
            raise MemoryError("too big")
        return evaluate(design, version)

    with monkeypatch.context() as patch:
        patch.setattr("codegen.sweep.running.evaluate", breaks_once)
        status, _, err = sweep(K)
    assert status == 1
    assert "1 of the points did not finish; the first: MemoryError: too big" in err
    assert [row["point"] for row in rows("out")] == ["1"]
    assert "with 1 still to simulate" in sweep(K).err


def test_a_worker_with_other_code_is_an_error():
    with pytest.raises(aiesim.RunError, match=r"this command has 0\.0; install the same on both"):
        evaluate("{}", "0.0")


def test_names_stay_text_in_the_table_and_the_plots(sweep):
    names = ["=1+1", "@x", "-y", "007", "$\\x{$"]
    assert sweep(f"--vary=device.name={json.dumps(names)[1:-1]}").status == 0
    assert [row["device.name"] for row in rows("out")] == ["'=1+1", "'@x", "'-y", "'007", "$\\x{$"]
    drawn = {text.get_text() for text in visualizations.plot_effects("out").findobj(Text)}
    assert set(names) <= drawn


def test_the_front_is_the_points_that_nothing_beats():
    costs = [(4, 9.0), (4, 7.0), (6, 7.0), (8, 2.0), (8, 2.0), (2, 11.0), (9, 3.0)]
    table = [
        Row(index, {}, Outcome("ok", memory_bytes=memory, time_us=time))
        for index, (memory, time) in enumerate(costs)
    ]
    table.append(Row(7, {}, Outcome("refused")))
    assert [row.point for row in pareto_front(table)] == [5, 1, 3, 4]


def test_newer_formats_are_refused(sweep, undrawn):
    sweep(K)
    table = Path("out/results.csv")
    table.write_text(table.read_text().replace("\n1,", "\n2,"))
    with pytest.raises(aiesim.Error, match="has format 2, and this aiesim reads up to 1"):
        visualizations.plot_pareto(table)
    Path("out/points.jsonl").write_text('{"version": 2}')
    assert "has format 2, and this aiesim reads up to 1" in sweep(K).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--vary=schedule.tile.k"], "write a name and a value"),
        (["--vary=schedule.tiles.k=8,16"], "did you mean 'tile'?"),
        (["--vary=schedule.tile.k=8,8"], "repeats a value"),
        ([K, "--set=schedule.tile.k=8"], "both set and varied"),
        ([K, "--scheduler", ""], "--scheduler is empty"),
        ([K, "--jobs=2", "--scheduler=tcp://127.0.0.1"], "give one"),
        ([f"--vary={key}={str(list(range(50)))[1:-1]}" for key in "abc"], "125,000 points"),
    ],
)
def test_a_mistake_is_refused_and_writes_nothing(sweep, options, message):
    status, _, err = sweep(*options)
    assert status == 2
    assert message in err
    assert not Path("out").exists()


def test_on_an_axis_of_what_was_built_more_bandwidth_is_not_free(sweep):
    vary = "--vary=device.timing.dram.gb_per_s=1,2,4"
    status, out, _ = sweep(vary, "--pareto", "time_us, energy_uj,device_gb_per_s")
    table = rows("out")
    assert (status, [row["pareto"] for row in table]) == (0, ["1", "1", "1"])
    assert float(table[0]["energy_uj"]) > float(table[2]["energy_uj"])
    assert (table[0]["device_cores"], table[0]["device_memory_bytes"]) == ("16", str(3 << 20))
    assert "Estimated energy" in out
    assert sweep(vary, "--pareto", "time_us,energy_uj")[0] == 0
    assert [row["pareto"] for row in rows("out")] == ["0", "0", "1"]
    assert len(saved("out")) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--pareto=time_us,energy"], "did you mean 'energy_uj'?"),
        (["--pareto=time_us,device"], "'device' is not a column of numbers"),
        (["--pareto=time_us"], "two or more different columns"),
        (["--budget=3"], "add --tune"),
    ],
)
def test_senseless_axes_are_refused_before_anything_runs(sweep, options, message):
    status, _, err = sweep("--vary=device=npu1,npu2", *options)
    assert (status, Path("out").exists()) == (2, False)
    assert message in err


def test_tuning_improves_each_point_and_keeps_what_is_varied(sweep, undrawn):
    poor = "--vary=schedule.tile.k=16,32", "--set=workload.dims.m=32"  # which idles a row
    sweep(*poor)
    plain = rows("out")
    assert sweep(*poor, "--tune", "--budget=3")[0] == 0
    for before, tuned in zip(plain, rows("out"), strict=True):
        assert float(tuned["time_us"]) < float(before["time_us"])
        tile = json.loads(tuned["chosen_schedule"])["C"]["tile"]
        assert tile["k"] == int(tuned["schedule.tile.k"])

"""A model's page, in headless Chromium, and its summary."""

import json
import os
import re
import sys
from pathlib import Path

import onnx
import pytest
from playwright.sync_api import expect

from aiesim_cli import console
from aiesim_cli.main import main
from tests.visualizations.conftest import ODD_NAME
from tests.visualizations.test_terminal import printed
from visualizations.model import model_comparison, model_summary
from visualizations.page.model import model_html
from visualizations.text import duration

# The host's Sin parts it into two designs.
MODEL = """<ir_version: 10, opset_import: ["" : 21]>
g (float[16, 16] x, float[16, 256] w, float[256, 16] v) => (float[16, 16] y) {
  wide = MatMul(x, w) r = Relu(wide) narrow = MatMul(r, v) s = Sin(narrow) y = Softmax(s)
}"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out, model = tmp_path_factory.mktemp("model"), onnx.parser.parse_model(MODEL)
    model.graph.node[2].name = ODD_NAME
    onnx.save(model, out / "net.onnx")
    small = "--set=schedule.cores={rows: 1, cols: 1}"
    with pytest.raises(SystemExit, match="0"):
        main(["run", str(out / "net.onnx"), small, "--out", str(out)])
    return out


@pytest.fixture
def model(folder):
    return json.loads((folder / "report.json").read_text())


def test_each_layer_leads_to_a_page_that_names_it_and_leads_back(browse, folder, model):
    page = browse("")
    page.goto((folder / "report.html").as_uri())
    expect(page.locator(".figures b").first).to_have_text(duration(model["time_us"]))
    expect(page.locator("#host td")).to_have_text(["s", "Sin"])
    ranked = sorted(model["layers"], key=lambda layer: -layer["time_us"])
    assert {layer["name"] for layer in ranked} == {"wide", ODD_NAME, "y"}
    for at, layer in enumerate(ranked):
        row = page.locator("#layers tr").nth(at + 1)
        expect(row).to_contain_text(duration(layer["time_us"]))
        expect(row).to_contain_text(re.compile(layer["bound"], re.IGNORECASE))
        row.get_by_role("link").click()
        expect(page.locator("header .staged .design")).to_have_text(layer["name"])
        expect(page.locator(".figures b:visible").first).to_have_text(duration(layer["time_us"]))
        assert f"design{layer['design']}/report.html#stage={layer['stage'] + 1}" in page.url
        page.get_by_role("link", name="All layers of the model").click()
        expect(page.locator("tr:target a")).to_have_text(layer["name"])


def test_the_times_by_kind_and_by_bound_sum_to_the_whole(browse, model):
    page = browse(model_html(model))
    for table in page.locator("#kinds table").all():
        shares = table.locator("td:nth-child(4)").all_inner_texts()
        assert sum(float(share.rstrip("%")) for share in shares) == pytest.approx(100, abs=0.3)
    kinds = page.locator("#kinds table").first.locator("td:first-child")
    expect(kinds).to_have_text(["matrix product", "softmax", "dispatch"])


def test_a_failed_layer_stands_out_on_a_narrow_page(browse, model):
    failed = {"passed": False, "failure": "layer wide, stage r: 3 are wrong"}
    model["check"] |= failed
    model["layers"][0]["check"] |= failed
    page = browse(model_html(model))
    page.set_viewport_size({"width": 400, "height": 800})
    expect(page.locator(".alert.failed")).to_contain_text(failed["failure"])
    expect(page.locator("#layers tr:has(.failed) a")).to_have_text("wide")
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert not re.search(r"src=|url\(|@import|https?:|<script", model_html(model))


def test_the_summary_of_300_layers_has_the_slowest_ten(model):
    layers = [model["layers"][0] | {"name": f"n{at}", "time_us": 1 + at} for at in range(300)]
    lines = printed(model_summary(model | {"layers": layers, "time_us": 50_000}))
    assert len(lines) < 35
    assert lines[0] == "Predicted 50 ms on npu1 for 300 layers, without the host's nodes"
    assert lines[2].startswith("Warning the time leaves out Sin")
    assert [line.split()[0] for line in lines if re.match(r"n\d", line)][::9] == ["n299", "n290"]
    assert "290 more 42.2 ms 84.4%" in lines


def test_a_comparison_names_the_layers_that_differ(model):
    slower = [model["layers"][0] | {"time_us": 2 * model["layers"][0]["time_us"]}]
    other = model | {"layers": slower + model["layers"][1:], "time_us": 2 * model["time_us"]}
    lines = printed(model_comparison(model, other, ("a", "b")))
    assert lines[0].startswith("A is predicted to take 50.0% less time than B")
    assert [line.split()[-1] for line in lines if line.startswith(("wide ", "y "))] == ["2.00"]


def test_a_damaged_report_is_refused(cli, model):
    del model["layers"][0]["time_us"]
    Path("a.json").write_text(json.dumps(model))
    status, _, err = cli("compare", "a.json", "a.json")
    assert (status, "is not the whole report of a model" in err) == (2, True)


def test_a_terminal_shows_each_phase_with_a_bar(monkeypatch):
    reader, writer = os.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with os.fdopen(writer, "w") as terminal, os.fdopen(reader, "rb", 0) as screen:
        monkeypatch.setattr(sys, "stderr", terminal)
        with console.progress_by_phase() as progress:
            progress("Generating", None)
            progress("Simulating", 0.5)
        print("ended", file=terminal, flush=True)
        shown = b""
        while b"ended" not in shown:
            shown += screen.read(4096)
    assert re.search(rb"Generating.*Simulating.* 50%", shown, re.DOTALL)

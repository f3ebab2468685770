"""report.html, in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from visualizations.page.rendering import report_html, round_ticks

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1280,800",
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
PROBE = """<script>
const all = (selector) => [...document.querySelectorAll(selector)];
const text = (selector) => document.querySelector(selector).innerText;
const click = (tile) => all(`[data-tile="${tile}"]`).find((cell) => cell.checkVisibility())
  .dispatchEvent(new MouseEvent("click"));
document.body.dataset.answer = JSON.stringify((() => { %s })());
</script></body>"""


@pytest.fixture
def browse(tmp_path):
    """Opens a page, runs the body of a function in it, and gives what that returns."""
    if CHROMIUM is None:
        pytest.skip("needs chromium on the PATH")

    def run(page, script):
        file = tmp_path / "report.html"
        file.write_text(page.replace("</body>", PROBE % script), encoding="utf-8")
        command = [CHROMIUM, *FLAGS, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
        dom = subprocess.run([*command, file.as_uri()], capture_output=True, timeout=300).stdout
        return json.loads(html.unescape(re.search(r'data-answer="(.*?)"', dom.decode())[1]))

    return run


def test_the_page_has_its_sections_in_order_and_loads_nothing(result):
    page = report_html(result.report, "module {}")
    sections = re.findall(r'<(?:header|section) id="(\w+)"', page)
    assert " ".join(sections) == "verdict array memory timeline stalls roofline loops code"
    assert not re.search(r"""src=|href="[^#]|url\(|@import|https?:""", page)
    assert not re.search(r"\b(nan|inf)\b", page)


def test_400_cores_fit_the_window_and_any_can_be_chosen(browse, simulated):
    report = simulated("400 cores").report
    seen = browse(
        report_html(report),
        """
        const verdict = document.querySelector("h1").getBoundingClientRect().bottom;
        const boxes = all("[data-tile]").map((cell) => cell.getBoundingClientRect());
        click("(49, 8)");
        return {
          verdictOnFirstScreen: verdict < innerHeight,
          overflow: document.documentElement.scrollWidth > innerWidth,
          legible: boxes.filter((box) => box.width >= 10 && box.right < innerWidth).length,
          verdict: text("h1"),
          tile: text("#tile"),
        };
        """,
    )
    assert seen["verdictOnFirstScreen"]
    assert not seen["overflow"]
    assert seen["legible"] >= 400
    assert seen["verdict"] == report.verdict
    assert seen["tile"].startswith("core tile (49, 8)")
    assert "400 core tiles" in seen["tile"]
    assert all(unit.name in seen["tile"] for unit in report.activity if unit.tile == (49, 8))


def test_the_picker_switches_stages_and_names_stay_text(browse, oddly_named, odd_name):
    code = "</pre><script>document.title = 'ran'</script>"
    seen = browse(
        report_html(oddly_named, code),
        """
        const first = text("#memory");
        const picker = document.getElementById("stage");
        picker.selectedIndex = 1;
        picker.dispatchEvent(new Event("change"));
        click("(0, 2)");
        return {
          first,
          second: text("#memory"),
          tile: text("#tile"),
          brand: text(".brand"),
          code: text(".code pre:last-child"),
          injected: all("i:not([style])").length + all("script").length - 2,
        };
        """,
    )
    assert "A_local" in seen["first"]
    assert "W_local" not in seen["first"]
    assert "W_local" in seen["second"]
    assert "A_local" not in seen["second"] + seen["tile"]
    assert seen["brand"] == f"aiesim on {odd_name}"
    assert seen["code"] == code
    assert seen["injected"] == 0


def test_long_code_is_cut_and_says_so(simulated):
    page = report_html(simulated("one core").report, "op\n" * 20_000 + "the_last_op")
    assert "Cut after line 20,000" in page
    assert "the_last_op" not in page


def test_ticks_are_round():
    assert round_ticks(27.3, 3) == [0, 10, 20]
    assert round_ticks(1, 3) == [0, 0.5, 1]

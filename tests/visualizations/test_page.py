"""report.html, in headless Chromium, with real keys and clicks."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import aiesim
from aiesim.report.model import Check
from visualizations.page.rendering import report_html, round_ticks, ticks_past


@pytest.fixture
def visit(browse, generated, simulated):
    """Opens the whole page of a design, by its name."""

    def open_design(name):
        result, code = simulated(name), aiesim.print_program(generated(name))
        page = browse(report_html(result.report, code, trace=result.trace))
        expect(page.locator("#tile")).to_be_visible()
        return page

    return open_design


def choose_stage(page, index):
    page.select_option("#stage", index=index)
    expect(page.locator("#array .stage-name")).to_contain_text(f"Stage {index + 1} of")


def is_in_view(page, selector):
    box = page.locator(selector).bounding_box()
    return box["y"] >= 0 and box["y"] + box["height"] <= page.viewport_size["height"] + 1


def test_the_page_has_its_sections_in_order_and_loads_nothing(result):
    page = report_html(result.report, "module {}")
    sections = re.findall(r'<(?:header|section) id="(\w+)"', page)
    assert " ".join(sections) == "verdict array memory timeline stalls roofline loops code"
    assert not re.search(r"""src=|href="[^#]|url\(|@import|https?:""", page)
    assert not re.search(r"\b(nan|inf)\b", page.split("<script>")[0])


def test_any_of_400_cores_is_quick_to_reach_and_shows_its_code(visit, simulated):
    page = visit("400 cores")
    assert is_in_view(page, "h1")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.locator("[data-tile][tabindex='0']").count() == 1
    assert page.locator("polygon:visible").count() < 20
    page.fill("#go input", "37 6")
    page.keyboard.press("Enter")
    expect(page.locator("#tile .code")).to_contain_text("aie.core(%tile_37_6)")
    for key in ("PageDown", "End", "ArrowUp", "ArrowUp"):
        page.keyboard.press(key)
    focused, chosen = page.locator("rect:focus"), page.locator("rect.chosen")
    assert [each.get_attribute("data-tile") for each in (focused, chosen)] == ["(49, 8)", "(37, 6)"]
    expect(focused).to_have_css("outline-style", "dotted")
    expect(chosen).to_have_css("outline-style", "none")
    page.keyboard.press("Space")
    expect(page.locator("#code .code")).to_contain_text("aie.core(%tile_49_8)")
    assert is_in_view(page, "#tile")
    panel = page.inner_text("#tile")
    assert panel.startswith("core tile (49, 8)")
    assert "B free" in panel
    units = [unit for unit in simulated("400 cores").report.activity if unit.tile == (49, 8)]
    assert all(unit.name in panel for unit in units)
    core = next(unit for unit in units if unit.kind == "core")
    for place in "#tile .splits", "#tile > .key":
        assert max(core.waits, key=core.waits.get) in page.inner_text(place)


def test_a_wait_is_listed_with_its_start_its_length_and_who_ended_it(visit, simulated):
    result, page = simulated("two stages"), visit("two stages")
    units = result.report.activity
    core = next(i for i, unit in enumerate(units) if (unit.kind, unit.tile) == ("core", (0, 2)))
    waits = (s for s in result.trace.spans if s.activity == core and s.name.startswith("buffer"))
    wait = max(waits, key=lambda span: span.cycles)
    ender = "" if wait.ended_by is None else units[wait.ended_by].name
    row = [units[core].name, wait.name, f"{wait.start_cycle:,}", f"{wait.cycles:,}", ender]
    expect(page.locator("#waits tr").nth(1).locator("td")).to_have_text(row)
    page.locator("#waits button").first.click()
    expect(page.locator("#span")).to_contain_text(f"from cycle {row[2]} for {row[3]} cycles")
    assert "trace.json" in page.inner_text("#timeline")


def test_the_lanes_zoom_and_pan_and_a_click_reads_a_span(visit):
    page = visit("two stages")
    expect(page.locator("#waits button").first).to_be_visible()
    page.locator("#lanes-view").focus()
    page.locator("#lanes-view").scroll_into_view_if_needed()
    pictures = []
    for key in ("0", "+", "ArrowRight", "0"):
        page.keyboard.press(key)
        pictures.append(page.locator("canvas").evaluate("canvas => canvas.toDataURL()"))
    assert len(set(pictures)) == 3
    assert pictures[0] == pictures[-1]
    page.locator("canvas").click(position={"x": 600, "y": 34})
    expect(page.locator("#span")).to_contain_text("core (0, 2)")


def test_a_buffer_and_a_stage_lead_to_their_code(visit):
    page = visit("two stages")
    page.locator("#memory [title^='B_local']").first.click()
    expect(page.locator("#code mark").first).to_contain_text("aie.buffer(%tile_0_2)")
    assert all("%B_local" in line for line in page.locator("#code mark").all_inner_texts())
    assert "aie.dma_bd" in page.inner_text("#code .code")
    page.locator(".stages button").nth(1).click()
    expect(page.locator("#code .code")).to_contain_text("W_local")
    assert "B_local" not in page.inner_text("#code .code")


def test_a_reload_keeps_the_choice_and_dark_mode_is_dark(visit):
    page = visit("two stages")
    choose_stage(page, 1)
    page.click("[data-tile='(1, 3)']")
    page.click("nav >> text=Stalls")
    page.emulate_media(color_scheme="dark")
    page.reload()
    expect(page.locator("#tile h3")).to_contain_text("(1, 3)")
    assert "W_local" in page.inner_text("#memory")
    paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert max(map(int, re.findall(r"\d+", paper))) < 50


def test_a_stage_opens_on_a_core_of_its_own(visit, simulated):
    page = visit("side by side")
    choose_stage(page, 1)
    assert page.inner_text("#tile h3").endswith("% busy")
    page.click("[data-tile='(0, 2)']")
    assert page.inner_text("#tile h3") == "core tile (0, 2), without work in this stage"


def test_a_narrow_window_keeps_labels_whole(visit):
    page = visit("npu2")
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    labels = page.locator(".banks i, .chart span")
    assert "0x4000" in labels.all_inner_texts()
    assert labels.evaluate_all(
        """labels => labels.every((label) => {
          const box = label.getBoundingClientRect();
          const room = label.matches("i") ? label.parentNode.clientWidth : Infinity;
          return box.height >= 12 && box.left >= 0 && box.right <= innerWidth && box.width <= room;
        })"""
    )


def test_a_failed_check_and_warnings_are_on_the_first_screen(browse, simulated):
    failed = Check(passed=False, max_abs_error=3, failure="C[1, 2] is 0, not 3")
    report = replace(simulated("one core").report, check=failed, warnings=("A was rounded",))
    page = browse(report_html(report, name="mine", values={"C": "A @ B"}))
    assert page.title().startswith("mine: Predicted")
    for text in "C[1, 2] is 0, not 3", "A was rounded", "C = A @ B":
        assert is_in_view(page, f"header :text('{text}') >> nth=0")


def test_each_of_100_stages_shows_the_code_that_it_shares(browse, generated):
    program = generated("two stages")
    stages = tuple(replace(program.stages[index % 2], name=f"s{index}") for index in range(100))
    program = replace(program, steps=stages)
    result = aiesim.simulate(program, timing_only=True, trace=True)
    html = report_html(result.report, aiesim.print_program(program), trace=result.trace)
    assert len(html) < 2_000_000
    page = browse(html)
    for index, own, other in (99, "W_local", "A_local"), (2, "A_local", "W_local"):
        choose_stage(page, index)
        assert page.locator(".grid").count() == 1
        assert page.inner_text("#array .stage-name") == f"Stage {index + 1} of 100: s{index}"
        expect(page.locator("#code .code")).to_contain_text(own)
        assert other not in page.inner_text("#code .code")
        expect(page.locator("#waits")).to_contain_text(own)


def test_stages_show_their_time_share_and_bound_in_a_narrow_window(visit, simulated):
    page, report = visit("two stages"), simulated("two stages").report
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.locator(".stages th").all_inner_texts()[1:4] == ["Time", "Share", "Bound"]
    bound = page.locator(".stages th").nth(3).bounding_box()
    assert bound["x"] + bound["width"] <= 400
    shares = re.findall(
        r"([\d.]+)%", page.inner_text("header .long") + page.inner_text(".long + p")
    )
    assert len(shares) == len(report.stages) + 1
    assert sum(map(float, shares)) == pytest.approx(100, abs=0.2)


def test_the_picker_switches_stages_and_names_stay_text(browse, oddly_named, odd_name):
    code = "</pre><script>document.title = 'ran'</script>"
    page = browse(report_html(oddly_named, code, name=code, values={odd_name: code}))
    assert "A_local" in page.inner_text("#memory")
    assert "W_local" not in page.inner_text("#memory")
    choose_stage(page, 1)
    page.click("[data-tile='(0, 2)']")
    page.click("#whole-stage")
    assert "W_local" in page.inner_text("#memory")
    assert "A_local" not in page.inner_text("#memory") + page.inner_text("#tile")
    assert page.inner_text(".brand") == f"aiesim on {odd_name}"
    expect(page.locator("#code pre").last).to_have_text(code)
    assert page.locator("script").count() == 1
    assert page.locator(":not(.banks span) > i:not([style])").count() == 0


def test_ticks_are_round_and_an_axis_reaches_its_peak():
    assert round_ticks(27.3, 3) == [0, 10, 20]
    assert round_ticks(1, 3) == [0, 0.5, 1]
    assert ticks_past(27.3, 3) == [0, 10, 20, 30]
    assert ticks_past(1, 3) == [0, 0.5, 1]


def test_a_stage_that_runs_at_once_with_another_says_so(visit):
    page = visit("streamed")
    assert page.locator(".stages tr").nth(2).locator("td").nth(1).inner_text() == "with Hidden"
    choose_stage(page, 1)
    assert "runs at once with the one before it" in page.inner_text("#array")

"""Real runs, each made once: one core, a whole npu2, 400 cores, and two stages."""

import json
import shutil
from functools import cache

import pytest
from playwright.sync_api import expect, sync_playwright

import aiesim
import codegen

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
expect.set_options(timeout=30_000)

# Markup for HTML, rich and mathtext, and an escape sequence for a terminal.
ODD_NAME = "<i>[red]$\\x{$\x1b[2J"


def matmul(device, rows, cols, dims, dtypes=("bf16", "f32"), tile=32):
    operand, output = dtypes
    return {
        "device": device,
        "workload": {
            "dims": dict(zip("mnk", dims, strict=True)),
            "inputs": {
                "A": {"dims": ["m", "k"], "dtype": operand},
                "B": {"dims": ["k", "n"], "dtype": operand},
            },
            "outputs": {"C": {"dims": ["m", "n"], "dtype": output, "value": "A @ B"}},
        },
        "schedule": {"cores": {"rows": rows, "cols": cols}, "tile": dict.fromkeys("mnk", tile)},
    }


def two_stages(share, **schedule):
    design = matmul("npu1", 2, 2, (128, 128, 128))
    workload = design["workload"]
    workload["dims"]["p"] = 64
    workload["inputs"]["W"] = {"dims": ["n", "p"], "dtype": "bf16"}
    workload["temporaries"] = {
        "Hidden": {"dims": ["m", "n"], "dtype": "bf16", "value": "relu(A @ B)"}
    }
    workload["outputs"] = {"Y": {"dims": ["m", "p"], "dtype": "f32", "value": "Hidden @ W"}}
    design["schedule"] |= {"on_chip": False, "passes": {"share": share}} | schedule
    return design


def pointwise():
    tensor = {"dims": ["m", "n"], "dtype": "f32"}
    outputs = {"Y": {**tensor, "value": "relu(X)"}}
    workload = {"dims": {"m": 64, "n": 64}, "inputs": {"X": tensor}, "outputs": outputs}
    return {"device": "npu1", "workload": workload}


DESIGNS = {
    "one core": matmul("npu1", 1, 1, (64, 64, 64)),
    "npu2": matmul("npu2", 4, 8, (256, 256, 128)),
    "400 cores": matmul("vc1902", 8, 50, (128, 800, 32), ("i8", "i32"), tile=16),
    "two stages": two_stages(share=False),
    "side by side": two_stages(share=True),
    "ragged": matmul("npu1", 4, 4, (13, 19, 17), tile=8),
    "pointwise": pointwise(),
}
# Its second stage has no time or traffic of its own, so the tests of every design leave it out.
STREAMED = {"streamed": two_stages(share=True, on_chip=None, stream=True)}


@cache
def _generate(name):
    return codegen.generate(codegen.load_design((DESIGNS | STREAMED)[name]))


@cache
def _simulate(name):
    return aiesim.simulate(_generate(name), timing_only=True, trace=True)


@pytest.fixture
def generated():
    """The program of a design, by its name."""
    return _generate


@pytest.fixture
def simulated():
    """The result of a design, by its name."""
    return _simulate


@pytest.fixture(params=DESIGNS)
def result(request):
    return _simulate(request.param)


@pytest.fixture
def odd_name():
    return ODD_NAME


@pytest.fixture
def oddly_named():
    """The report of two stages, with ODD_NAME for its device, its first stage and a tensor."""
    stored = json.dumps(_simulate("two stages").report.to_dict())
    for name in "Hidden", "npu1":
        stored = stored.replace(name, json.dumps(ODD_NAME)[1:-1])
    return aiesim.Report.from_dict(json.loads(stored))


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def browse(browser, tmp_path):
    """Opens a page's text offline. An error in its script fails the test."""
    context = browser.new_context(offline=True, viewport={"width": 1280, "height": 800})
    errors = []
    context.on("weberror", lambda error: errors.append(error.error))

    def open_page(html):
        file = tmp_path / "report.html"
        file.write_text(html, encoding="utf-8")
        page = context.new_page()
        page.goto(file.as_uri())
        return page

    yield open_page
    context.close()
    assert not errors

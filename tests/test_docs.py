"""Runs the `sh` and `python` examples of the manual as a reader would, a page in each folder.

A page's examples run in order and share their files, and its Python examples share their names.
An example whose first line starts with `# needs`, as in `# needs the network`, is left out.
"""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path
from textwrap import dedent

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^ *```(sh|python)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:|#)([^)#\s]+)[^)]*\)")


def script(page):
    """One Python script that runs all of a page's examples."""
    parts = []
    for language, code in EXAMPLE.findall(page.read_text(encoding="utf-8")):
        code = dedent(code)
        if code.startswith("# needs"):
            continue
        shell = ["bash", "-euxo", "pipefail", "-c", code]
        parts.append(code if language == "python" else f"_shell({shell!r})")
    return "\n".join(["from subprocess import check_call as _shell", *parts]) if parts else None


def run_page(page, folder):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    return subprocess.run(
        [sys.executable, "-c", script(page)],
        cwd=folder,
        env={**os.environ, "PATH": path, "MPLBACKEND": "agg"},
        capture_output=True,
        text=True,
        timeout=600,
    )


@pytest.mark.parametrize(
    "page", [page for page in PAGES if script(page)], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path):
    finished = run_page(page, tmp_path)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.parametrize("example", ["```sh\nfalse | cat\ntrue\n```", "```python\n1 / 0\n```"])
def test_a_broken_example_is_noticed(example, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(example)
    assert run_page(page, tmp_path).returncode != 0


def test_links_lead_to_files():
    broken = [
        f"{page.name}: {target}"
        for page in PAGES
        for target in LINK.findall(page.read_text(encoding="utf-8"))
        if not (page.parent / target).exists()
    ]
    assert not broken

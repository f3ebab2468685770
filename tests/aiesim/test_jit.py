import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import aiesim

SOURCE = Path(aiesim.__file__).parent
PROGRAM = """
from aiesim import jit
from aiesim.rules import scaled

@jit.entry
def answer(x: int) -> int:
    return scaled(x)
"""
RULES = """
from aiesim import (
    jit,
    numbers,
)

@jit.inner
def scaled(x):
    return x * numbers.FACTOR
"""


@pytest.fixture
def package(tmp_path):
    """A small aiesim whose entry reaches a constant through two imports."""
    folder = tmp_path / "aiesim"
    folder.mkdir()
    for name in ("jit", "documents"):
        shutil.copytree(SOURCE / name, folder / name)
    shutil.copy(SOURCE / "errors.py", folder)
    for name, text in {
        "__init__": "",
        "main": PROGRAM,
        "rules": RULES,
        "numbers": "FACTOR = 2",
    }.items():
        (folder / f"{name}.py").write_text(text)
    return folder


def run(package, home=None):
    """The answer, and what was said on standard error."""
    home = str(home or package.parent / "home")
    environment = {**os.environ, "HOME": home, "XDG_CACHE_HOME": home}
    for name in ("NUMBA_CACHE_DIR", "AIESIM_CACHE_DIR"):
        environment.pop(name, None)
    command = [sys.executable, "-B", "-c", "from aiesim.main import answer; print(answer(21))"]
    done = subprocess.run(
        command, cwd=package.parent, env=environment, capture_output=True, text=True, check=True
    )
    return int(done.stdout), done.stderr


def test_code_is_cached_until_a_source_changes_or_the_cache_is_damaged(package):
    answer, message = run(package)
    assert answer == 42
    assert message.startswith("aiesim: compiling the simulator") and message.count("\n") == 1
    assert run(package) == (42, "")

    (package / "numbers.py").write_text("FACTOR = 3")
    assert run(package) == (63, message)

    for path in package.parent.glob("home/aiesim/simulator/*"):
        path.write_bytes(path.read_bytes()[:-9])
    assert run(package) == (63, message)
    assert run(package) == (63, "")


def test_a_cache_that_cannot_be_written_to(package):
    blocked = package.parent / "blocked"
    blocked.touch()  # stops root too, as permissions would not
    assert run(package, home=blocked)[0] == 42
    assert run(package, home=blocked) == (42, "")

    shutil.rmtree(package / "__pycache__")
    (package / "__pycache__").touch()
    answer, message = run(package, home=blocked)
    assert answer == 42
    assert "set NUMBA_CACHE_DIR to a writable folder" in message


def test_code_that_needs_numbas_runtime_does_not_compile(package):
    (package / "rules.py").write_text(RULES.replace("x * numbers.FACTOR", "len([0] * x)"))
    with pytest.raises(subprocess.CalledProcessError) as failure:
        run(package)
    assert "compiled code may raise or allocate" in failure.value.stderr


def test_a_run_with_values_imports_no_numba():
    code = (
        "import aiesim, sys; from tests.aiesim.engine import rig; "
        "aiesim.simulate(rig.pipeline()); sys.exit('numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=SOURCE.parent, check=True)


def test_the_digest_sees_every_import():
    """It follows `from aiesim... import` alone."""
    sources = [path.read_text() for path in SOURCE.rglob("*.py")]
    assert not [text for text in sources if "\nimport aiesim" in text or "\nfrom ." in text]

"""Installs a peer in a virtual environment of its own."""

from __future__ import annotations

import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.problems import DEMO_SHAPE


class Peer(NamedTuple):
    script: str
    requirements: tuple[str, ...]
    python: str  # the version that it needs
    repeats: int


PEERS = {
    # Both fail after a plain install: one forgets six, and the other cannot use a later NumPy.
    "Stream": Peer("stream_gemm.py", ("stream-dse==2.1.1", "six"), "3.12", repeats=3),
    "SCALE-Sim": Peer("scalesim_gemm.py", ("scalesim==3.0.0", "numpy==2.3.5"), "3.11", repeats=1),
}


def install_peer(name: str, folder: Path) -> tuple[list[str | Path], int]:
    """The command that runs the peer, and how often to time it."""
    peer = PEERS[name]
    base = shutil.which(f"python{peer.python}")
    if base is None or subprocess.run([base, "-m", "venv", folder / name]).returncode:
        sys.exit(f"{name} needs a working python{peer.python} on the PATH")
    python = folder / name / "bin" / "python"
    install = [python, "-m", "pip", "install", "-q", "--disable-pip-version-check"]
    subprocess.run([*install, *peer.requirements], check=True)
    return [python, Path(__file__).with_name(peer.script), *map(str, DEMO_SHAPE)], peer.repeats

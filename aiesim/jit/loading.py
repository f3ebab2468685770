"""Loads the machine code of entries, from a cache on disk that is filled when it has to be."""

from __future__ import annotations

import hashlib
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

from llvmlite import binding as llvm  # type: ignore[import-untyped]

from aiesim.documents.files import cache_folder, replace_file
from aiesim.jit import ENTRIES, Entry
from aiesim.jit.host import cpu_features, target_machine

_ROOT = Path(__file__).parents[2]
_COMPILER = "aiesim.jit.compiler"
_IMPORT = re.compile(r"\nfrom (aiesim[\w.]*) import (\([^)]*|.*)")
_CHECKSUM_BYTES = 32

_addresses: dict[str, int] = {}
_engines: list[Any] = []  # they own the memory of the loaded code
_loading = Lock()


def address_of(entry: Entry[...]) -> int:
    """Loads all the entries that have been imported, so that they can compile side by side."""
    with _loading:
        if entry.name not in _addresses:
            units = [unit for unit in ENTRIES.values() if unit[-1].name not in _addresses]
            for unit, code in zip(units, _object_codes(units), strict=True):
                _link(unit, code)
    return _addresses[entry.name]


def _object_codes(units: Sequence[Sequence[Entry[...]]]) -> list[bytes]:
    names = list(map(_file_name, units))
    codes = list(map(_read, names))
    if missing := [at for at, code in enumerate(codes) if not code]:
        _say("compiling the simulator for this CPU, which takes seconds; later runs will skip this")
        with ThreadPoolExecutor() as pool:
            compiled = list(pool.map(_compile, (units[at] for at in missing)))
        for at, code in zip(missing, compiled, strict=True):
            codes[at] = code
            if _file_name(units[at]) == names[at]:  # No source has been edited meanwhile.
                _write(names[at], code)
    return codes


def _compile(unit: Iterable[Entry[...]]) -> bytes:
    environment = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}
    environment["PYTHONPATH"] = os.pathsep.join([str(_ROOT), *sys.path])
    # Numba would optimize each function again with every caller. The compiler does it once.
    environment["NUMBA_OPT"] = "0"
    command = [sys.executable, "-P", "-m", _COMPILER, *(each.name for each in unit)]
    done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise RuntimeError(
            f"the simulator did not compile:\n{done.stderr.decode(errors='replace')}"
        )
    return done.stdout


def _link(unit: Iterable[Entry[...]], code: bytes) -> None:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    _addresses.update({each.name: engine.get_function_address(each.name) for each in unit})


def _folders() -> list[Path]:
    """Lists the places of the cache, of which the first that can be written to is used."""
    given = os.environ.get("NUMBA_CACHE_DIR")
    return [Path(given)] if given else [cache_folder("simulator"), _ROOT / "aiesim" / "__pycache__"]


def _read(name: str) -> bytes:
    """Gives nothing for a file that is missing or damaged, as LLVM would crash on the latter."""
    for folder in _folders():
        with suppress(OSError):
            stored = (folder / name).read_bytes()
            checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if hashlib.sha256(code).digest() == checksum:
                return code
    return b""


def _write(name: str, code: bytes) -> None:
    for folder in _folders():
        with suppress(OSError):
            return replace_file(folder / name, hashlib.sha256(code).digest() + code)
    return _say("the result cannot be kept; set NUMBA_CACHE_DIR to a writable folder")


def _file_name(unit: Sequence[Entry[...]]) -> str:
    """Names the code by all that decides it, so that a stale file is never found."""
    texts = _with_imports([_COMPILER, *(each.function.__module__ for each in unit)])
    host = llvm.get_process_triple(), llvm.get_host_cpu_name(), cpu_features()
    key = "\0".join([*host, *(each.name for each in unit), *texts])
    return f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.bin"


def _with_imports(pending: list[str]) -> Iterable[str]:
    """Reads some modules, and every one of aiesim's that they import, directly or not."""
    texts: dict[str, str] = {}
    while pending:
        if (module := pending.pop()) in texts:
            continue
        texts[module] = _source(module)
        for imported, names in _IMPORT.findall(f"\n{texts[module]}"):
            pending.append(imported)
            if _is_package(imported):
                pending += (f"{imported}.{name}" for name in re.findall(r"\w+", names))
    return texts.values()


def _source(module: str) -> str:
    """Gives nothing for a name that a package defines, and that is no module."""
    stem = module.replace(".", "/") + "/__init__" * _is_package(module)
    try:
        return (_ROOT / f"{stem}.py").read_text(encoding="utf-8")
    except FileNotFoundError:
        return ""


@cache
def _is_package(module: str) -> bool:
    return (_ROOT / module.replace(".", "/")).is_dir()


@cache
def _say(message: str) -> None:
    print(f"aiesim: {message}", file=sys.stderr)

"""The one place that sets Numba's options and its cache on disk.

Compiled code releases the GIL and allocates nothing: callers pass in every array. That spares
it all reference counting, and much of the time that Numba takes to compile it.
"""

from __future__ import annotations

import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_ROOT = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from (aiesim[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def entry(function: Function) -> Function:
    """Compiles a function that Python calls, at its first call, and keeps the result on disk."""
    dispatcher = njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def inner(function: Function) -> Function:
    """Leaves a function plain for Python callers, and compiles it into compiled ones."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


class _Cache(FunctionCache):
    """Numba's cache watches a function's own file. This one also watches all that it imports."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._source = Path(function.__code__.co_filename)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        self._cache_file._source_stamp = source_digest(self._source)
        loaded = super().load_overload(sig, target_context)
        if loaded is None:
            _announce_compilation()
        return loaded


def source_digest(source: Path, root: Path = _ROOT) -> str:
    """A hash of a file and of every aiesim module that it imports, directly or not."""
    texts: dict[Path, str] = {}
    pending = [source]
    while pending:
        path = pending.pop()
        if path in texts or not path.is_file():
            continue
        texts[path] = path.read_text(encoding="utf-8")
        for module, names in _IMPORT.findall(texts[path]):
            folder = root.joinpath(*module.split("."))
            pending.append(folder.with_suffix(".py"))
            if folder.is_dir():
                pending.extend(folder / f"{name}.py" for name in re.findall(r"\w+", names))
    return hashlib.sha256("".join(texts.values()).encode()).hexdigest()


@cache
def _announce_compilation() -> None:
    print(
        "aiesim: compiling the simulator for this CPU. It takes a few seconds, and is then cached.",
        file=sys.stderr,
    )

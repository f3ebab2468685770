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

from numba import njit, types
from numba.core.caching import FunctionCache, NullCache

from aiesim import linking

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_ROOT = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from (aiesim[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def entry(function: Function) -> Function:
    """Compiles a function that Python calls, at its first call, and keeps the result on disk."""
    return _cached(njit(nogil=True, **_OPTIONS)(function), function)


def _cached(dispatcher: Any, function: Function) -> Function:
    try:
        dispatcher._cache = _Cache(function)
    except RuntimeError:  # neither the package's folder nor the user's cache is writable
        dispatcher._cache = _NoCache()
    return cast(Function, dispatcher)


def c_address(function: Function, arity: int) -> int:
    """Compiles a function of 64-bit integers, for compiled code to call without linking it."""
    dispatcher = _entry_for_c(function)
    dispatcher.compile((types.int64,) * arity)
    [result] = dispatcher.overloads.values()
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name))


@cache
def _entry_for_c(function: Callable[..., Any]) -> Any:
    options: dict[str, Any] = _OPTIONS | {"no_cfunc_wrapper": False}
    return _cached(njit(**options)(function), function)


def inner(function: Function) -> Function:
    """Leaves a function plain for Python callers, and compiles it into compiled ones."""
    linking.register(function, _OPTIONS)
    return function


class _Cache(FunctionCache):
    """Numba's cache watches a function's own file. This one also watches all that it imports."""

    def __init__(self, function: Callable[..., Any]) -> None:
        FunctionCache.__init__(self, function)
        self._cache_file._source_stamp = source_digest(Path(function.__code__.co_filename))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            # Not through Numba's own method, which first imports the whole of its compiler.
            loaded = FunctionCache._load_overload(self, sig, target_context)
        except Exception:  # unpickling a damaged or an older release's file can raise anything
            loaded = None
            with suppress(OSError):
                FunctionCache.flush(self)
        if loaded is None:
            _announce("later runs will take it from a cache")
        return loaded

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs the next run time, and should not end this one
            FunctionCache.save_overload(self, sig, data)


class _NoCache(NullCache):
    def load_overload(self, sig: Any, target_context: Any) -> None:
        _announce("set NUMBA_CACHE_DIR to a writable folder to do that only once")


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
def _announce(outlook: str) -> None:
    print(
        f"aiesim: compiling the simulator for this CPU, which takes seconds; {outlook}",
        file=sys.stderr,
    )

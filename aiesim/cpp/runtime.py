"""The cores of one configuration as runtime/runtime.cc holds them, ready to call C++ kernels."""

from __future__ import annotations

import ctypes
import shutil
import weakref
from collections.abc import Mapping, Sequence
from ctypes import c_char_p, c_int64, c_uint, c_void_p
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

import numpy as np

from aiesim.arrays import Array
from aiesim.cpp.building import runtime_library
from aiesim.device.model import Tile
from aiesim.errors import RefusedError
from aiesim.program.kernels import CppFunction

# What a call returns in place of a profile's number.
FAULTED, STARVED = -1, -2
# The limits of the one signature through which every kernel is called.
MAX_ARGUMENTS, MAX_FLOAT_ARGUMENTS = 32, 8
MAX_BUFFER_BYTES = 1_000_000  # which leaves room in the upper half of a window

_SIGNATURES = {
    "aiesim_operation_names": (c_char_p,),
    "aiesim_open": (c_void_p,),
    "aiesim_close": (None, c_void_p),
    "aiesim_set_buffers": (None, c_void_p, c_void_p),
    "aiesim_add_core": (c_void_p, c_void_p, c_uint, c_uint),
    "aiesim_add_cascade": (None, c_void_p, c_void_p),
    "aiesim_add_site": (c_void_p, c_void_p, c_void_p, c_void_p, c_void_p, c_char_p),
    "aiesim_call": (c_int64, c_void_p, c_void_p),
    "aiesim_profile": (ctypes.POINTER(c_int64), c_void_p, c_int64),
    "aiesim_fault": (c_char_p, c_void_p),
}


class Profile(NamedTuple):
    """What a call did. Calls that did the same share a number, and so are priced only once."""

    counts: Mapping[str, int]  # by the classes of include/aiesim/core.hpp
    read: tuple[range, ...]  # for each buffer argument, from the first byte to the last
    written: tuple[range, ...]
    transfers: tuple[int, ...]  # for each buffer argument, its loads and stores of vectors


class HostCores:
    """Each core has its own modes and its own copy of each library, with the statics in it."""

    def __init__(self) -> None:
        self._runtime = _load_runtime(runtime_library())
        self._array = self._runtime.aiesim_open()
        self._cores: dict[Tile, int] = {}
        self._copies: dict[tuple[Tile, Path], ctypes.CDLL] = {}
        self._sites: dict[tuple[Tile, CppFunction], int] = {}
        self._operations = self._runtime.aiesim_operation_names().decode().split()
        weakref.finalize(self, _close, self._runtime, self._array, self._copies)

    @property
    def call_address(self) -> int:
        """Compiled code calls `int64 call(site, int64 *arguments)` at this address."""
        return _address(self._runtime.aiesim_call)

    def set_buffers(self, buffers: Sequence[tuple[Array | None, int, int]]) -> None:
        """Numbers buffers, given the bytes (or None for zeros), size and tile address of each."""
        if any(size > MAX_BUFFER_BYTES for _, size, _ in buffers):
            raise RefusedError(f"a C++ kernel can be given buffers of {MAX_BUFFER_BYTES:,} bytes")
        rows = [(0 if data is None else data.ctypes.data, *place) for data, *place in buffers]
        self._buffers = np.array(rows, np.int64), buffers
        self._runtime.aiesim_set_buffers(self._array, self._buffers[0].ctypes.data)

    def add_cascade(self, source: Tile, target: Tile) -> None:
        self._runtime.aiesim_add_cascade(self._core(source), self._core(target))

    def site(self, tile: Tile, function: CppFunction) -> int:
        """Gives the handle by which a core calls a function."""
        if (tile, function.library) not in self._copies:
            self._copies[tile, function.library] = _load_copy(function.library)
        if (tile, function) not in self._sites:
            copy = self._copies[tile, function.library]
            entries = _address(copy.aiesim_enter), _address(copy[function.symbol])
            self._sites[tile, function] = self._runtime.aiesim_add_site(
                self._array, self._core(tile), *entries, function.parameters.encode()
            )
        return self._sites[tile, function]

    def call(self, site: int, arguments: Sequence[int | float]) -> int:
        """Makes one call from Python. A buffer is given by its number."""
        words = [
            np.float32(a).view(np.int32) if isinstance(a, float | np.float32) else a
            for a in arguments
        ]
        frame = np.array(words, np.int64)
        return int(self._runtime.aiesim_call(site, frame.ctypes.data))

    def profile(self, number: int, buffer_arguments: int) -> Profile:
        classes = len(self._operations)
        words = self._runtime.aiesim_profile(self._array, number)[: classes + 5 * buffer_arguments]
        counts = {name: n for name, n in zip(self._operations, words, strict=False) if n}
        columns = [words[classes + at :: 5] for at in range(5)]
        read, written = map(range, *columns[:2]), map(range, *columns[2:4])
        return Profile(counts, tuple(read), tuple(written), tuple(columns[4]))

    def fault(self) -> str:
        """Tells what the call that faulted did, as the rest of a sentence about it."""
        return str(self._runtime.aiesim_fault(self._array).decode(errors="replace"))

    def _core(self, tile: Tile) -> int:
        if tile not in self._cores:
            self._cores[tile] = self._runtime.aiesim_add_core(self._array, *tile)
        if not self._cores[tile]:
            raise MemoryError
        return self._cores[tile]


@cache
def _load_runtime(path: Path) -> ctypes.CDLL:
    runtime = ctypes.CDLL(str(path))
    for name, (result, *parameters) in _SIGNATURES.items():
        function = getattr(runtime, name)
        function.restype, function.argtypes = result, parameters
    return runtime


def _load_copy(library: Path) -> ctypes.CDLL:
    """The loader maps a file only once, so new statics need a new file."""
    with NamedTemporaryFile(dir=library.parent, suffix=".copy") as copy:
        shutil.copyfile(library, copy.name)
        return ctypes.CDLL(copy.name)


def _close(runtime: ctypes.CDLL, array: int, copies: Mapping[Any, ctypes.CDLL]) -> None:
    runtime.aiesim_close(array)
    for copy in copies.values():
        ctypes.CDLL(None).dlclose(c_void_p(copy._handle))


def _address(function: Any) -> int:
    return ctypes.cast(function, c_void_p).value or 0

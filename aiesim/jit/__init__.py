"""Marks the functions that run as machine code.

Numba compiles them once for each CPU, in a process of its own. A run only loads the result, and
never imports Numba. Compiled code runs without the GIL, and it neither allocates nor raises.
"""

from __future__ import annotations

import ctypes
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar, get_type_hints

Function = TypeVar("Function", bound=Callable[..., Any])
Arguments = ParamSpec("Arguments")


class Entry(Generic[Arguments]):
    """A compiled function that Python or C can call. It takes integers and rows, by reference."""

    def __init__(self, function: Callable[Arguments, int]) -> None:
        self.function = function
        self.name = f"{function.__module__}.{function.__name__}"

    def __call__(self, *arguments: Arguments.args, **_: Arguments.kwargs) -> int:
        return int(self._c_function(*arguments))

    @cached_property
    def address(self) -> int:
        from aiesim.jit.loading import address_of

        return address_of(self)

    @property
    def parameters(self) -> list[Any]:
        return [hint for name, hint in get_type_hints(self.function).items() if name != "return"]

    @cached_property
    def _c_function(self) -> Any:
        kinds = (ctypes.c_int64 if p is int else ctypes.POINTER(p) for p in self.parameters)
        return ctypes.CFUNCTYPE(ctypes.c_int64, *kinds)(self.address)


class Intrinsic(NamedTuple):
    """A function of 64-bit integers, whose calls `emit(builder, *arguments)` writes in LLVM."""

    function: Callable[..., Any]
    emit: Callable[..., Any]
    has_result: bool


ENTRIES: dict[str, list[Entry[...]]] = defaultdict(list)  # by package; each is compiled as one
INNER_FUNCTIONS: list[Callable[..., Any]] = []
INTRINSICS: list[Intrinsic] = []


def entry(function: Callable[Arguments, int]) -> Entry[Arguments]:
    """Replaces a function with its compiled form, which is loaded at its first call."""
    marked = Entry(function)
    ENTRIES[function.__module__.rpartition(".")[0]].append(marked)
    return marked


def inner(function: Function) -> Function:
    """Leaves a function plain for Python callers, and compiles it into compiled ones."""
    INNER_FUNCTIONS.append(function)
    return function


def intrinsic(function: Function, emit: Callable[..., Any], has_result: bool) -> Function:
    """Has compiled code run what `emit` writes in the place of each call of `function`."""
    INTRINSICS.append(Intrinsic(function, emit, has_result))
    return function

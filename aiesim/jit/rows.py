"""Tables of integer records, which Python and compiled code read and write with the same syntax.

To Python a row is a ctypes structure. To Numba it is a bare pointer, so that a rule takes the whole
machine in one register and `machine.actors[i].clock` is two loads. Nothing checks bounds.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Sequence
from typing import Any, Generic, Protocol, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from aiesim import jit

Item = TypeVar("Item")
AnyRow = TypeVar("AnyRow", bound=ctypes.Structure)
Row = ctypes.Structure
_C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


class Pointer(Protocol[Item]):
    """A field that points at rows, or at numbers."""

    def __getitem__(self, index: int, /) -> Item: ...
    def __setitem__(self, index: int, item: Item, /) -> None: ...


def row(cls: type[AnyRow]) -> type[AnyRow]:
    """Lays out a class's annotations: `int`, a row, or a `Pointer` to those or to a C type."""
    fields: list[tuple[str, Any]] = []
    for name, hint in get_type_hints(cls, include_extras=True).items():
        if not get_origin(hint):
            fields.append((name, ctypes.c_int64 if hint is int else hint))
            continue
        (item,) = get_args(hint)
        item = get_args(item)[1] if get_origin(item) else item  # Annotated[int, c_uint8]
        fields.append((name, ctypes.POINTER(ctypes.c_int64 if item is int else item)))
    cls._fields_ = fields
    return cls


class Rows(Generic[AnyRow]):
    """A table that can grow. Growing moves it, so hand out `table` again after adding."""

    def __init__(self, kind: type[AnyRow]) -> None:
        self.kind = kind
        self.count = 0
        self.table: Any = (kind * 16)()

    def add(self, item: AnyRow) -> int:
        if self.count == len(self.table):
            grown = (self.kind * (2 * self.count))()
            ctypes.memmove(grown, self.table, ctypes.sizeof(self.table))
            self.table = grown
        self.table[self.count] = item
        self.count += 1
        return self.count - 1

    def __getitem__(self, index: int) -> AnyRow:
        item: AnyRow = self.table[index]
        return item

    def __iter__(self) -> Iterator[AnyRow]:
        return map(self.table.__getitem__, range(self.count))


def table_over(array: NDArray[Any], item: Any = ctypes.c_int64) -> Any:
    """Gives a table that shares a contiguous array's memory, and keeps it alive."""
    return (item * (array.nbytes // ctypes.sizeof(item))).from_buffer(array)


def table_of(numbers: Sequence[int] | NDArray[np.int64], item: Any = ctypes.c_int64) -> Any:
    return table_over(np.array(numbers, np.int64), item)


def copy_of(table: Any, count: int) -> bytes:
    """Gives the bytes of a table's first rows."""
    return ctypes.string_at(table, count * ctypes.sizeof(table._type_))


def call_function(address: int, first: int, second: int) -> int:
    """Calls a C function from two 64-bit integers to one."""
    return int(_C_FUNCTION(address)(first, second))


def _emit_call(builder: Any, address: Any, *arguments: Any) -> Any:
    from llvmlite import ir  # type: ignore[import-untyped]

    function = ir.FunctionType(address.type, [each.type for each in arguments])
    return builder.call(builder.inttoptr(address, function.as_pointer()), arguments)


jit.intrinsic(call_function, _emit_call, has_result=True)


@row
class Matrix(Row):
    """A table of integers with two axes, which is indexed as NumPy's are: `matrix[row, column]`."""

    numbers: Pointer[int]
    rows: int
    width: int

    def __getitem__(self, index: tuple[int, int]) -> int:
        return self.numbers[index[0] * self.width + index[1]]

    def __setitem__(self, index: tuple[int, int], number: int) -> None:
        self.numbers[index[0] * self.width + index[1]] = number


def matrix_over(array: NDArray[np.int64]) -> Matrix:
    """Gives a matrix that shares a contiguous array's memory, and keeps it alive."""
    assert array.flags.c_contiguous and array.dtype == np.int64
    return Matrix((ctypes.c_int64 * 0).from_buffer(array.data), *array.shape)

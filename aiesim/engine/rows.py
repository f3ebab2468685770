"""Tables of integer records, which Python and compiled code read and write with the same syntax.

To Python a row is a ctypes structure. To Numba it is a bare pointer, so that a rule takes the whole
machine in one register and `machine.actors[i].clock` is two loads. Nothing checks bounds.
"""

# Numba's extension points have no types.
# mypy: disable-error-code="no-untyped-call, override, untyped-decorator"

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Sequence
from operator import getitem
from typing import Any, Generic, Protocol, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils, types
from numba.core.typing import templates
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)
from numpy.typing import NDArray

Item = TypeVar("Item")
AnyRow = TypeVar("AnyRow", bound=ctypes.Structure)
Row = ctypes.Structure
_C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


class Pointer(Protocol[Item]):
    """A field that points at rows, or at numbers."""

    def __getitem__(self, index: int, /) -> Item: ...
    def __setitem__(self, index: int, item: Item, /) -> None: ...


def row(cls: type[AnyRow]) -> type[AnyRow]:
    """Lays out a class's annotations: `int`, or a `Pointer` to those, to rows or to a C type."""
    fields: list[tuple[str, Any]] = []
    for name, hint in get_type_hints(cls, include_extras=True).items():
        if hint is int:
            fields.append((name, ctypes.c_int64))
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
    """A table that shares a contiguous array's memory, and keeps it alive."""
    return (item * (array.nbytes // ctypes.sizeof(item))).from_buffer(array)


def table_of(numbers: Sequence[int] | NDArray[np.int64], item: Any = ctypes.c_int64) -> Any:
    return table_over(np.array(numbers, np.int64), item)


def copy_of(table: Any, count: int) -> bytes:
    """The bytes of a table's first rows."""
    return ctypes.string_at(table, count * ctypes.sizeof(table._type_))


def as_array(table: Any, shape: Any) -> NDArray[np.int64]:
    """A table of integers as an array of one or two axes, for rules that take arrays."""
    return np.ctypeslib.as_array(table, shape)


def call_function(address: int, first: int, second: int) -> int:
    """Calls a C function from two 64-bit integers to one."""
    return int(_C_FUNCTION(address)(first, second))


def row_at(kind: type[AnyRow]) -> Any:
    """A function for compiled code, from an address to the row that is there."""

    def cast(typing_context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.inttoptr(args[0], _WORD.as_pointer())

        return _RowType(kind)(types.int64), generate

    return intrinsic(cast)


# What follows teaches Numba the same. Every field takes one 64-bit word.

_WORD = ir.IntType(64)


class _RowType(types.Type):
    def __init__(self, kind: Any) -> None:
        self.kind = kind
        super().__init__(kind.__name__)

    def field(self, name: str) -> Any:
        ctype = dict(self.kind._fields_)[name]
        if ctype is ctypes.c_int64:
            return types.int64
        if issubclass(ctype._type_, Row):
            return _TableType(ctype._type_)
        return types.CPointer(getattr(types, np.dtype(ctype._type_).name))


class _TableType(types.Type):
    def __init__(self, kind: Any) -> None:
        self.kind = kind
        super().__init__(f"Table[{kind.__name__}]")


@register_model(_RowType)
@register_model(_TableType)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _WORD.as_pointer())


@templates.infer_getattr
class _FieldTyping(templates.AttributeTemplate):
    key = _RowType

    def generic_resolve(self, row_type: _RowType, name: str) -> Any:
        return row_type.field(name)


@templates.infer_global(getitem)
class _RowTyping(templates.AbstractTemplate):
    def generic(self, args: Any, keywords: Any) -> Any:
        if isinstance(args[0], _TableType):
            return _RowType(args[0].kind)(args[0], types.int64)
        return None


def _field_pointer(context: Any, builder: Any, row_type: _RowType, row: Any, name: str) -> Any:
    word = builder.gep(row, [_WORD(getattr(row_type.kind, name).offset // 8)], inbounds=True)
    return builder.bitcast(word, context.get_value_type(row_type.field(name)).as_pointer())


@lower_getattr_generic(_RowType)
def _load_field(context: Any, builder: Any, row_type: _RowType, row: Any, name: str) -> Any:
    return builder.load(_field_pointer(context, builder, row_type, row, name))


@lower_setattr_generic(_RowType)
def _store_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    row_type, value_type = signature.args
    value = context.cast(builder, args[1], value_type, row_type.field(name))
    builder.store(value, _field_pointer(context, builder, row_type, args[0], name))


@lower_builtin(getitem, _TableType, types.Integer)
def _find_row(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    words = _WORD(ctypes.sizeof(signature.args[0].kind) // 8)
    return builder.gep(args[0], [builder.mul(args[1], words)], inbounds=True)


@type_callable(as_array)
def _array_typing(context: Any) -> Any:
    return lambda table, shape: types.Array(types.int64, len(shape), "C")


@lower_builtin(as_array, types.CPointer, types.BaseTuple)
def _make_array(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.return_type)(context, builder)
    shape = cgutils.unpack_tuple(builder, args[1])
    strides = [*(builder.mul(size, _WORD(8)) for size in shape[1:]), _WORD(8)]
    context.populate_array(
        array, data=args[0], shape=shape, strides=strides, itemsize=8, meminfo=None
    )
    return array._getvalue()


@type_callable(call_function)
def _call_typing(context: Any) -> Any:
    return lambda address, first, second: types.int64


@lower_builtin(call_function, types.int64, types.int64, types.int64)
def _call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    function = ir.FunctionType(_WORD, [_WORD, _WORD]).as_pointer()
    return builder.call(builder.inttoptr(args[0], function), args[1:])

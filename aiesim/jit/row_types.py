"""Teaches Numba the rows of `rows.py`. A row and a table are both pointers to 64-bit words."""

# Numba's extension points have no types.
# mypy: disable-error-code="no-untyped-call, override, untyped-decorator"

from __future__ import annotations

import ctypes
from operator import getitem, setitem
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import extending, types

# `extending.infer_getattr` takes a subclass of this, and Numba exports it nowhere else.
from numba.core.typing.templates import AttributeTemplate

from aiesim.jit.rows import Matrix, Row

_WORD = ir.IntType(64)
_PAIR = types.UniTuple(types.int64, 2)


class RowType(types.Type):
    def __init__(self, kind: Any) -> None:
        self.kind = kind
        super().__init__(kind.__name__)

    def field(self, name: str) -> Any:
        ctype = dict(self.kind._fields_)[name]
        if ctype is ctypes.c_int64:
            return types.int64
        if issubclass(ctype, Row):
            return RowType(ctype)
        if issubclass(ctype._type_, Row):
            return _TableType(ctype._type_)
        return types.CPointer(getattr(types, np.dtype(ctype._type_).name))


class _TableType(types.Type):
    def __init__(self, kind: Any) -> None:
        self.kind = kind
        super().__init__(f"Pointer[{kind.__name__}]")


@extending.register_model(RowType)
@extending.register_model(_TableType)
class _PointerModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _WORD.as_pointer())


@extending.infer_getattr
class _FieldTyping(AttributeTemplate):
    key = RowType

    def generic_resolve(self, row_type: RowType, name: str) -> Any:
        return row_type.field(name)


def _field_word(builder: Any, row_type: RowType, row: Any, name: str) -> Any:
    return builder.gep(row, [_WORD(getattr(row_type.kind, name).offset // 8)], inbounds=True)


@extending.lower_getattr_generic(RowType)
def _load_field(context: Any, builder: Any, row_type: RowType, row: Any, name: str) -> Any:
    word, field = _field_word(builder, row_type, row, name), row_type.field(name)
    if isinstance(field, RowType):
        return word
    return builder.load(builder.bitcast(word, context.get_value_type(field).as_pointer()))


@extending.lower_setattr_generic(RowType)
def _store_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    row_type, value_type = signature.args
    value = context.cast(builder, args[1], value_type, types.int64)
    builder.store(value, _field_word(builder, row_type, args[0], name))


@extending.type_callable(getitem)
def _item_typing(context: Any) -> Any:
    def typer(table: Any, index: Any) -> Any:
        if isinstance(table, _TableType):
            return RowType(table.kind)(table, types.int64)
        return types.int64(table, _PAIR) if table == RowType(Matrix) else None

    return typer


@extending.type_callable(setitem)
def _assignment_typing(context: Any) -> Any:
    def typer(table: Any, index: Any, number: Any) -> Any:
        return types.none(table, _PAIR, types.int64) if table == RowType(Matrix) else None

    return typer


@extending.lower_builtin(getitem, _TableType, types.Integer)
def _find_row(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    words = _WORD(ctypes.sizeof(signature.args[0].kind) // 8)
    return builder.gep(args[0], [builder.mul(args[1], words)], inbounds=True)


def _element(context: Any, builder: Any, matrix: Any, index: Any) -> Any:
    numbers, width = (
        _load_field(context, builder, RowType(Matrix), matrix, name)
        for name in ("numbers", "width")
    )
    row, column = (builder.extract_value(index, axis) for axis in (0, 1))
    return builder.gep(numbers, [builder.add(builder.mul(row, width), column)], inbounds=True)


@extending.lower_builtin(getitem, RowType, _PAIR)
def _load_element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_element(context, builder, *args))


@extending.lower_builtin(setitem, RowType, _PAIR, types.int64)
def _store_element(context: Any, builder: Any, signature: Any, args: Any) -> None:
    builder.store(args[2], _element(context, builder, *args[:2]))

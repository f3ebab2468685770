"""The `aiesim.*` attributes that hold whole records."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cache
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from aiesim.mlir.parsing.nodes import OpNode

T = TypeVar("T")


def read_record(op: OpNode, key: str, model: type[T]) -> T:
    return check_record(op, key, op.get(key, dict), model)


def check_record(op: OpNode, key: str, data: object, model: type[T]) -> T:
    try:
        record: T = _adapter(cast(Hashable, model)).validate_python(data, extra="forbid")
        return record
    except ValidationError as error:
        mistake = error.errors()[0]
        place = ".".join(map(str, (key, *mistake["loc"])))
        raise op.error(f"has a mistake in `{place}`: {mistake['msg'].lower()}") from None


@cache
def _adapter(model: Any) -> TypeAdapter[Any]:
    return TypeAdapter(model)

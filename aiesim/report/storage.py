"""Turns the Report's dataclasses into plain JSON types, and back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any, TypeVar

from aiesim.errors import RefusedError

Stored = TypeVar("Stored")


def to_plain(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: to_plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Mapping):
        return {key: to_plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [to_plain(item) for item in value]
    return value.value if isinstance(value, Enum) else value


def from_plain(kind: type[Stored], stored: Mapping[str, Any], newest_schema: int) -> Stored:
    from pydantic import TypeAdapter, ValidationError  # slow to import, and seldom needed

    schema = stored.get("schema") if isinstance(stored, Mapping) else None
    if isinstance(schema, int) and schema > newest_schema:
        raise RefusedError(
            f"the report has schema {schema}, and this aiesim reads up to {newest_schema}: "
            "upgrade aiesim"
        )
    try:
        return TypeAdapter(kind).validate_python(stored)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"])) or "top level"
        raise RefusedError(f"not an aiesim report: {key}: {first['msg']}") from None

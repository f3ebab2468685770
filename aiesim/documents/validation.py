"""A Document to dataclasses or pydantic models, with mistakes given by file, line and key."""

from __future__ import annotations

import dataclasses
import re
import reprlib
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Annotated, Any, TypeVar, get_args, get_origin, get_type_hints

from pydantic import BaseModel, BeforeValidator, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from aiesim.documents.model import Document, KeyPath, suggestion
from aiesim.documents.reading import MAX_DEPTH
from aiesim.dtypes import TENSOR_DTYPES, DType
from aiesim.errors import RefusedError

T = TypeVar("T")

_MOST_MISTAKES_SHOWN = 5
_UNKNOWN_KEY = ("extra_forbidden", "unexpected_keyword_argument")
_EXPECTED = {
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "string": "text",
    "list": "a list, such as [a, b]",
    "tuple": "a list, such as [a, b]",
    "dict": "a mapping of keys to values",
    "dataclass": "a mapping of keys to values",
    "model": "a mapping of keys to values",
}


def _tensor_dtype(given: Any) -> DType:
    try:
        dtype = DType(given)
    except ValueError:
        raise ValueError(_not_among(given, map(str, TENSOR_DTYPES))) from None
    if dtype not in TENSOR_DTYPES:
        raise ValueError(f"{dtype} is for accumulators; choose from {', '.join(TENSOR_DTYPES)}")
    return dtype


TensorDType = Annotated[DType, BeforeValidator(_tensor_dtype)]


def validate(document: Document, model: type[T]) -> T:
    """Build `model`. Quoted numbers are numbers, and unknown keys are mistakes at any depth."""
    adapter: TypeAdapter[T] = _adapter(model)  # type: ignore[arg-type]
    try:
        return adapter.validate_python(_spelled(document, document.data, ()), extra="forbid")
    except ValidationError as error:
        raise _refusal(document, model, error.errors()) from None


@cache
def _adapter(model: type[T]) -> TypeAdapter[T]:
    return TypeAdapter(model)


def _spelled(document: Document, data: Any, path: KeyPath) -> Any:
    """Booleans as words, which pydantic takes for a bool and, unlike True, not for the number 1."""
    if len(path) > MAX_DEPTH:
        raise document.error(path[:1], f"is nested more than {MAX_DEPTH} levels deep")
    if isinstance(data, Mapping):
        return {key: _spelled(document, value, (*path, key)) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_spelled(document, item, (*path, index)) for index, item in enumerate(data)]
    return str(data).lower() if isinstance(data, bool) else data


def _refusal(document: Document, model: type, mistakes: list[ErrorDetails]) -> RefusedError:
    # A misspelt key is also a missing one, and is best reported as misspelt.
    misspelt_in = {each["loc"][:-1] for each in mistakes if each["type"] in _UNKNOWN_KEY}
    by_path: dict[KeyPath, ErrorDetails] = {}
    for mistake in mistakes:
        if mistake["type"] != "missing" or mistake["loc"][:-1] not in misspelt_in:
            by_path.setdefault(_key_path(document.data, mistake), mistake)
    lines = [
        str(document.error(path, _explain(model, path, mistake)))
        for path, mistake in list(by_path.items())[:_MOST_MISTAKES_SHOWN]
    ]
    if len(by_path) > len(lines):
        lines.append(f"and {len(by_path) - len(lines)} more")
    return RefusedError("\n".join(lines))


def _key_path(data: Any, mistake: ErrorDetails) -> KeyPath:
    """Locates the mistake, without the names that pydantic adds for the members of a union."""
    path: list[str | int] = []
    for key in mistake["loc"]:
        in_list = isinstance(data, list | tuple) and isinstance(key, int) and key < len(data)
        if in_list or (isinstance(data, Mapping) and key in data):
            path.append(key)
            data = data[key]
    return (*path, mistake["loc"][-1]) if mistake["type"] == "missing" else tuple(path)


def _explain(model: type, path: KeyPath, mistake: ErrorDetails) -> str:
    kind, given = mistake["type"], mistake["input"]
    if kind in _UNKNOWN_KEY:
        return f"unknown key; {suggestion(path[-1], _keys_at(model, path[:-1]))}"
    if kind == "missing":
        return "is missing"
    if kind in ("value_error", "assertion_error"):
        return str(mistake["ctx"]["error"])
    if kind in ("enum", "literal_error"):
        choices = re.findall(r"'([^']*)'", mistake["ctx"]["expected"])
        if choices:
            return _not_among(given, choices)
    family = kind.split("_")[0]
    if family in _EXPECTED and kind.endswith(("_type", "_parsing", "_from_float")):
        return f"must be {_EXPECTED[family]}, not {_shown(given)}"
    return f"{re.sub(r'^Input should', 'must', mistake['msg'])}, not {_shown(given)}"


def _not_among(given: object, choices: Iterable[str]) -> str:
    return f"cannot be {_shown(given)}; {suggestion(given, choices)}"


def _shown(given: object) -> str:
    return "empty" if given is None else reprlib.repr(given)


def _keys_at(annotation: Any, path: KeyPath) -> list[str]:
    """Gives the keys that a type allows under a path."""
    fields = _fields(annotation)
    if fields is not None:
        return _keys_at(fields.get(str(path[0])), path[1:]) if path else list(fields)
    if get_origin(annotation) in (dict, Mapping, list, tuple):
        path = path[1:]
    return [key for inner in get_args(annotation) for key in _keys_at(inner, path)]


def _fields(annotation: Any) -> dict[str, Any] | None:
    if dataclasses.is_dataclass(annotation):
        return get_type_hints(annotation)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields
        return {field.alias or name: field.annotation for name, field in fields.items()}
    return None

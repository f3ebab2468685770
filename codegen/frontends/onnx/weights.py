"""Reads a binary model without its weights, which stay on disk and are mapped.

Protobuf's own parser would copy every weight, so the three outer messages are walked here.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
import onnx
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from aiesim.arrays import Array
from aiesim.documents.files import file_errors

_GRAPH = onnx.ModelProto.GRAPH_FIELD_NUMBER
_INITIALIZER = onnx.GraphProto.INITIALIZER_FIELD_NUMBER
_RAW_DATA = onnx.TensorProto.RAW_DATA_FIELD_NUMBER
_VARINT, _SIZED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}  # protobuf's wire types
_LONGEST_VARINT = 10
_LEAST_MAPPED_BYTES = 4096
_LFS_POINTER = b"version https://git-lfs"


class _WireField(NamedTuple):
    number: int | None  # None for a plain number, which is never a message or a tensor's bytes
    whole: memoryview
    content: memoryview


def read_binary(path: Path) -> tuple[onnx.ModelProto, dict[str, Array]]:
    """Reads a model, less the initializers that are mapped, and gives those by name.

    Raises a ValueError, or protobuf's own error, if the file is damaged.
    """
    model, weights, content = onnx.ModelProto(), {}, _mapped(path).data
    if not content:
        raise ValueError("it is empty")
    if content[: len(_LFS_POINTER)] == _LFS_POINTER:
        raise ValueError("it is a Git LFS pointer; `git lfs pull` gets the model itself")
    for outer in _fields(content):
        if outer.number != _GRAPH:
            model.MergeFromString(outer.whole)
            continue
        for inner in _fields(outer.content):
            if inner.number != _INITIALIZER:
                model.graph.MergeFromString(inner.whole)
                continue
            tensor, data = _read_tensor(inner.content, path.parent)
            if data is not None and (array := _viewed(tensor, data)) is not None:
                weights[tensor.name] = array
                continue
            if data is not None:
                tensor.raw_data = data.tobytes()
            model.graph.initializer.append(tensor)
    return model, weights


def _read_tensor(message: memoryview, folder: Path) -> tuple[onnx.TensorProto, Array | None]:
    """Reads a tensor and, apart from it, its raw bytes, which may lie in a file in `folder`."""
    tensor, data = onnx.TensorProto(), None
    for field in _fields(message):
        if field.number == _RAW_DATA:
            data = np.asarray(field.content)
        else:
            tensor.MergeFromString(field.whole)
    if not uses_external_data(tensor):
        return tensor, data
    place = ExternalDataInfo(tensor)
    location, start = PurePosixPath(place.location), place.offset or 0
    if location.is_absolute() or ".." in location.parts:
        raise ValueError(f"{tensor.name} lies in {location}, which is outside the model's folder")
    whole = _mapped(folder / location)
    if (end := start + (place.length or 0)) > whole.size:
        raise ValueError(
            f"{location} is cut short: it has {whole.size:,} bytes, and {tensor.name} ends at "
            f"byte {end:,}"
        )
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")
    return tensor, whole[start : None if place.length is None else end]


def _viewed(tensor: onnx.TensorProto, data: Array) -> Array | None:
    """Gives the tensor's elements in place, if they are many, and of a type that is NumPy's own."""
    element = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
    if data.size < _LEAST_MAPPED_BYTES or element.isbuiltin != 1 or element.kind not in "fiub":
        return None
    if data.size != (needed := prod(tensor.dims) * element.itemsize):
        raise ValueError(f"{tensor.name} has {data.size:,} bytes, and its shape needs {needed:,}")
    return data.view(element).reshape(tensor.dims)


def _mapped(path: Path) -> Array:
    with file_errors(path, "read"):
        if not path.stat().st_size:
            return np.zeros(0, np.uint8)  # an empty file cannot be mapped
        return np.asarray(np.memmap(path, np.uint8, "r"))


def _fields(message: memoryview) -> Iterator[_WireField]:
    while message:
        key, start = _varint(message, 0)
        number, wire_type = divmod(key, 8)
        if not number or wire_type not in (_VARINT, _SIZED, *_FIXED_BYTES):
            raise ValueError("it is not in protobuf's format")
        if wire_type == _SIZED:
            size, start = _varint(message, start)
        else:
            size = _FIXED_BYTES.get(wire_type) or _varint(message, start)[1] - start
        if (end := start + size) > len(message):
            raise ValueError(f"it is cut short, by at least {end - len(message):,} bytes")
        yield _WireField(number if wire_type == _SIZED else None, message[:end], message[start:end])
        message = message[end:]


def _varint(message: memoryview, start: int) -> tuple[int, int]:
    """Reads a number of 7 bits to a byte, and gives the place after it too."""
    value = 0
    for at, byte in enumerate(message[start : start + _LONGEST_VARINT]):
        value |= (byte & 0x7F) << 7 * at
        if byte < 0x80:
            return value, start + at + 1
    raise ValueError("it is cut short, or is not in protobuf's format")

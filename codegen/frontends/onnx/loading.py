"""Reads a model, and settles its inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner
from numpy.typing import ArrayLike

from aiesim.arrays import Array, convert_array, numpy_dtype, random_array
from aiesim.documents.files import read_text
from aiesim.documents.model import suggestion
from aiesim.dtypes import TENSOR_DTYPES, DType
from aiesim.errors import RefusedError

MAX_TEXT_BYTES = 64_000_000
MAX_RANDOM_ELEMENTS = 2**30

DTYPES = {numpy_dtype(dtype): dtype for dtype in TENSOR_DTYPES}


def load_model(path: Path) -> onnx.ModelProto:
    """A checked model, with its functions inlined. Weights may lie in files beside it."""
    text = read_text(path, MAX_TEXT_BYTES) if path.suffix.lower() == ".onnxtxt" else None
    try:
        model = onnx.load(path, "protobuf") if text is None else onnx.parser.parse_model(text)
        onnx.checker.check_model(path if text is None else model)
        return onnx.inliner.inline_local_functions(model) if model.functions else model
    except Exception as error:  # protobuf, the parser and the checker share no base class
        raise RefusedError(f"{path}: is not a valid ONNX model: {first_lines(error)}") from None


def first_lines(error: Exception) -> str:
    message = error.args[0] if error.args and isinstance(error.args[0], bytes) else None
    text = str(error) if message is None else message.decode(errors="replace")
    return " ".join(text.split())[:300] or type(error).__name__


def complete_inputs(
    graph: onnx.GraphProto,
    given: Mapping[str, ArrayLike],
    shapes: Mapping[str, Sequence[int]],
    seed: int,
) -> tuple[dict[str, Array], list[str]]:
    """An array for each input that needs one, and a warning for each lossy conversion."""
    declared = {entry.name: entry for entry in graph.input}
    for name in (*given, *shapes):
        if name not in declared:
            raise RefusedError(f"the model has no input {name}; {suggestion(name, declared)}")
    arrays, warnings = {}, []
    for name, array in given.items():
        arrays[name], warning = _converted(name, array, _element_type(declared[name]))
        warnings += [warning] if warning else []
    sizes: dict[str, int] = {}
    for name, shape in (*shapes.items(), *((name, arrays[name].shape) for name in given)):
        _bind(declared[name], shape, sizes)
    has_default = {entry.name for entry in graph.initializer}
    for name in [name for name in declared if name not in arrays and name not in has_default]:
        shape = shapes[name] if name in shapes else _shape(declared[name], sizes)
        arrays[name] = _random(name, shape, _element_type(declared[name]), seed)
    return arrays, warnings


def _element_type(entry: onnx.ValueInfoProto) -> np.dtype[np.generic]:
    code = entry.type.tensor_type.elem_type
    if code == onnx.TensorProto.STRING or code not in onnx.helper.get_all_tensor_dtypes():
        raise RefusedError(f"input {entry.name} is not a tensor of numbers, as each must be")
    return onnx.helper.tensor_dtype_to_np_dtype(code)


def _converted(
    name: str, array: ArrayLike, element: np.dtype[np.generic]
) -> tuple[Array, str | None]:
    if element in DTYPES:
        return convert_array(name, array, DTYPES[element])
    convert_array(name, array, DType.F32)  # refuses what is not an array of numbers
    with np.errstate(all="ignore"):
        converted = np.asarray(array).astype(element)
    same = np.array_equal(converted, array, equal_nan=True)
    return converted, None if same else f"input {name}: converting to {element} changed its values"


def _dims(entry: onnx.ValueInfoProto) -> list[int | str]:
    """Sizes, the names of open ones, and "?" for open ones that have no name."""
    dims = entry.type.tensor_type.shape.dim
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or "?"
        for dim in dims
    ]


def _bind(entry: onnx.ValueInfoProto, shape: Sequence[int], sizes: dict[str, int]) -> None:
    dims = _dims(entry)
    for dim, size in zip(dims, shape, strict=False):
        if isinstance(dim, str) and dim != "?":
            sizes.setdefault(dim, size)
    needed = [sizes.get(dim, dim) if isinstance(dim, str) else dim for dim in dims]
    fits = all(need in (size, "?") for need, size in zip(needed, shape, strict=False))
    if len(needed) != len(shape) or not fits:
        raise RefusedError(
            f"input {entry.name} has the shape {list(shape)}, but needs {_text(needed)}"
        )


def _shape(entry: onnx.ValueInfoProto, sizes: dict[str, int]) -> list[int]:
    dims = _dims(entry)
    unbound = [dim for dim in dims if isinstance(dim, str) and dim not in sizes]
    if unbound:
        example = "x".join(str(sizes.get(dim, 1) if isinstance(dim, str) else dim) for dim in dims)
        raise RefusedError(
            f"input {entry.name} has the shape {_text(dims)}, and no size is known for "
            f"{', '.join(unbound)}; give its array, or a shape as in --shape {entry.name}={example}"
        )
    return [sizes[dim] if isinstance(dim, str) else dim for dim in dims]


def _random(name: str, shape: Sequence[int], element: np.dtype[np.generic], seed: int) -> Array:
    """Wide integers are mostly indices and masks, for which only 0 and 1 are always valid."""
    if np.prod(shape, dtype=float) > MAX_RANDOM_ELEMENTS:
        problem = f"a random input may have at most {MAX_RANDOM_ELEMENTS:,} elements"
        raise RefusedError(f"input {name} has the shape {list(shape)}, but {problem}")
    if element.kind == "b" or (element.kind in "iu" and element.itemsize > 2):
        return (random_array(name, shape, DType.I8, seed) >= 0).astype(element)
    return random_array(name, shape, DTYPES.get(element, DType.F32), seed).astype(element)


def _text(dims: Sequence[int | str]) -> str:
    return f"[{', '.join(map(str, dims))}]"

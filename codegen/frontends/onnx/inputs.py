"""Settles a model's inputs: those that are given, and random ones for the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from numpy.typing import ArrayLike

from aiesim.arrays import Array, convert_array, random_array
from aiesim.documents.model import suggestion
from aiesim.dtypes import DType
from aiesim.errors import RefusedError
from codegen.frontends.onnx.model import Model
from codegen.frontends.onnx.tensors import DTYPES

MAX_RANDOM_ELEMENTS = 2**30


def complete_inputs(
    model: Model,
    given: Mapping[str, ArrayLike],
    shapes: Mapping[str, Sequence[int]],
    seed: int,
) -> tuple[dict[str, Array], list[str]]:
    """Gives an array for each input that needs one, and a warning for each lossy conversion."""
    declared = {entry.name: entry for entry in model.inputs}
    for name in (*given, *shapes):
        if name not in declared:
            raise RefusedError(f"the model has no input {name}; {suggestion(name, declared)}")
    for name, shape in shapes.items():
        if np.ndim(shape) != 1 or not all(
            isinstance(e, int | np.integer) and e >= 0 for e in shape
        ):
            raise RefusedError(f"the shape of {name} is {shape!r}; give its sizes, as in (1, 128)")
    arrays, warnings = {}, []
    for name, array in given.items():
        arrays[name], warning = _converted(name, array, _element_type(declared[name]))
        warnings += [warning] if warning else []
    sizes: dict[str, int] = {}
    for name, shape in (*shapes.items(), *((name, arrays[name].shape) for name in given)):
        _bind(declared[name], shape, sizes)
    for name in [name for name in declared if name not in (*arrays, *model.initializers)]:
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

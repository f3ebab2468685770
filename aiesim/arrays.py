"""Arrays from outside: read from files, converted to a tensor's type, or drawn at random."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from difflib import get_close_matches
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from aiesim.dtypes import DType
from aiesim.errors import RefusedError

Array = NDArray[Any]

_NUMPY_DTYPES: dict[DType, Any] = {
    DType.I4: ml_dtypes.int4,
    DType.U4: ml_dtypes.uint4,
    DType.I8: np.int8,
    DType.U8: np.uint8,
    DType.I16: np.int16,
    DType.I32: np.int32,
    DType.I64: np.int64,
    DType.BF16: ml_dtypes.bfloat16,
    DType.F16: np.float16,
    DType.F32: np.float32,
}
_SAFETENSORS = ".safetensors"
_KEYS_SHOWN = 5


def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    """NumPy's type for a DType. Its i4 takes a whole byte."""
    result: np.dtype[Any] = np.dtype(_NUMPY_DTYPES[dtype])
    return result


def load_array(source: str | Path) -> Array:
    """Reads `x.npy`, or one tensor as `file.safetensors:key`. Nothing is ever unpickled."""
    stem, suffix, rest = str(source).partition(_SAFETENSORS + ":")
    path = Path(stem + _SAFETENSORS if suffix else stem).expanduser()
    try:
        if path.suffix == _SAFETENSORS:
            return _load_safetensors(path, rest)
        return _load_npy(path)
    except FileNotFoundError:
        raise RefusedError(f"{path}: no such file") from None
    except OSError as error:
        raise RefusedError(f"{path}: cannot be read: {error.strerror or error}") from None


def _load_npy(path: Path) -> Array:
    with path.open("rb") as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except OSError:
            raise
        except Exception as error:  # NumPy hands the header to Python's tokenizer and parser
            reason = error.args[0] if isinstance(error, TokenError) else error
            raise RefusedError(
                f"{path}: not a .npy file of numbers ({reason}). "
                "Write one with numpy.save, or give FILE.safetensors:KEY"
            ) from None


def _load_safetensors(path: Path, key: str) -> Array:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, framework="numpy") as file:
            keys = sorted(file.keys())
            if key not in keys:
                raise RefusedError(_missing_key(path, key, keys))
            array: Array = file.get_tensor(key)
            return array
    except (SafetensorError, TypeError, AttributeError) as error:
        raise RefusedError(f"{path}: cannot be read as safetensors: {error}") from None


def _missing_key(path: Path, key: str, keys: list[str]) -> str:
    shown = get_close_matches(key, keys, _KEYS_SHOWN) or keys[:_KEYS_SHOWN]
    problem = f"no tensor is named {key!r}" if key else f"name a tensor, as in {path.name}:KEY"
    return f"{path}: {problem}. Its {len(keys)} tensors include: {', '.join(shown)}"


def convert_array(name: str, array: ArrayLike, dtype: DType) -> tuple[Array, str | None]:
    """Converts an array to `dtype`, and gives a warning if that changed any value.

    Values round to nearest even. An integer type clamps them to its range, and takes NaN as 0.
    """
    given = real_numbers(f"input {name}", array)
    target = numpy_dtype(dtype)
    if given.dtype == target:
        return given, None
    exact = given if given.dtype.kind in "biuf" else given.astype(np.float32)
    with np.errstate(all="ignore"):
        converted = (exact if dtype.is_float else _clamped(exact, target)).astype(target)
        back = converted.astype(np.float32 if dtype.is_float else np.int64)
    changed = np.count_nonzero((back != exact) & ((back == back) | (exact == exact)))
    if not changed:
        return converted, None
    return converted, (
        f"input {name}: converting {given.dtype.name} to {dtype} "
        f"changed {changed:,} of its {given.size:,} values"
    )


def real_numbers(what: str, array: ArrayLike) -> Array:
    """Gives the array, if it holds real numbers. `what` names it in a refusal."""
    try:
        given = np.asarray(array)
    except (ValueError, TypeError) as error:
        raise RefusedError(f"{what}: not an array of numbers: {error}") from None
    if given.dtype.type is np.void and given.dtype.itemsize == 2 and not given.dtype.names:
        given = given.view(ml_dtypes.bfloat16)  # what numpy.save makes of bf16
    if not np.can_cast(given.dtype, np.float64, "same_kind"):
        raise RefusedError(f"{what}: needs real numbers, but holds {given.dtype.name}")
    return given


def _clamped(array: Array, target: np.dtype[Any]) -> Array:
    limits = ml_dtypes.iinfo(target)
    whole = np.rint(np.nan_to_num(array.astype(np.float64)))
    clamped: Array = np.clip(whole, limits.min, limits.max).astype(np.int64)
    return clamped


def random_array(name: str, shape: Sequence[int], dtype: DType, seed: int = 0) -> Array:
    """Values that depend only on the arguments: floats in (-1, 1), integers of at most 16 bits."""
    generator = np.random.default_rng([seed % 2**64, zlib.crc32(name.encode())])
    count = prod(shape)
    # Raw bits are several times quicker to draw than any distribution.
    noise = generator.bit_generator.random_raw(-(-count // 4)).view(np.int16)[:count]
    if dtype.is_float:
        values = (noise | 1) * np.float32(2**-15)
    else:
        values = noise >> max(0, 16 - dtype.bits)
    result: Array = values.astype(numpy_dtype(dtype), copy=False).reshape(tuple(shape))
    return result

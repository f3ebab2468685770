"""Measured operators and kernel calls as ordinary designs. No cost is keyed by these names."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

from aiesim.documents.model import suggestion
from codegen.calibration.measurements import KernelCall, Operator, extents, named_extents


class NotModelledError(Exception):
    """No design of ours does what a row measured. The row is then listed, and not predicted."""


class Definition(NamedTuple):
    """An operator on r rows of n elements. Each tensor is given by the letters of its dims."""

    value: str
    inputs: Mapping[str, str] = {"X": "rn"}
    output: str = "rn"
    by_row: bool = False  # whether a call needs whole rows
    math: str = "fast"


_TWO = {"X": "rn", "Y": "rn"}
_AFFINE = {"X": "rn", "gamma": "n", "beta": "n"}
_ROTATED = "X * T[c, r, 0, e] + X[c, r, 1 - p, e] * T[c, r, 1, e] * (2 * index(p) - 1)"

DEFINITIONS = {
    **{
        name: Definition(f"{name}(X)")
        for name in ("relu", "gelu", "silu", "sigmoid", "tanh", "exp")
    },
    **dict.fromkeys(("copy", "passthrough", "convert_copy", "identity"), Definition("X")),
    "bf16_exp": Definition("exp(X)"),
    "exp2f_vec": Definition("exp(X)", math="exact"),
    "scale": Definition("X * 3"),
    "leaky_relu": Definition("maximum(X, X * 0.01)"),
    "add": Definition("X + Y", _TWO),
    "mul": Definition("X * Y", _TWO),
    "axpy": Definition("3 * X + Y", _TWO),
    "silu_mul": Definition("silu(X) * Y", _TWO),
    "gelu_mul": Definition("gelu(X) * Y", _TWO),
    "reduce_add": Definition("sum(X, n)", output="r", by_row=True),
    "reduce_max": Definition("max(X, n)", output="r", by_row=True),
    "reduce_min": Definition("min(X, n)", output="r", by_row=True),
    "softmax": Definition("softmax(X, n)", by_row=True),
    "rms_norm": Definition("rms_norm(X, n, 1e-5)", by_row=True),
    "rms_norm_weighted": Definition(
        "rms_norm(X, n, 1e-5) * gamma", {"X": "rn", "gamma": "n"}, by_row=True
    ),
    **dict.fromkeys(
        ("layer_norm", "layer_norm_f32"), Definition("layer_norm(X, n, 1e-5)", by_row=True)
    ),
    **dict.fromkeys(
        ("layer_norm_affine", "layer_norm_affine_cast"),
        Definition("layer_norm(X, n, 1e-5) * gamma + beta", _AFFINE, by_row=True),
    ),
    "rope": Definition(_ROTATED, {"X": "rpe", "T": "rpe"}, "rpe", by_row=True),
    **dict.fromkeys(("gemv", "mv"), Definition("X @ Y", {"X": "rn", "Y": "n"}, "r", by_row=True)),
}

_EXCERPT_CALLS = 16  # for each core


def operator_design(row: Operator, excerpt: bool = False) -> dict[str, Any]:
    """Writes the design that was measured, or its first few calls on each core."""
    if not row.cores:
        raise NotModelledError("the generator has no copy by DMAs alone")
    if row.cores % row.cols:
        raise NotModelledError(f"{row.cores} cores do not fill {row.cols} columns equally")
    definition = _definition(row.op)
    shape, tile = named_extents(row.shape), extents(row.tile)
    if sorted(shape) not in (["n"], ["n", "rows"], ["k", "m"]):
        raise NotModelledError("its shape must be n, or rows and n, or m and k")
    if definition.by_row:
        length = shape.get("n") or shape["k"]
        rows, block = prod(shape.values()) // length, max(1, prod(tile) // length)
    else:  # Its elements are rows of one call each.
        length = min(prod(tile), prod(shape.values()))
        rows, block = -(-prod(shape.values()) // length), 1
    if excerpt:
        rows = min(rows, _EXCERPT_CALLS * block * row.cores)
    shares = row.cores if rows % (block * row.cores) == 0 else 1
    design = _design(definition, (shares, rows // shares), length, block, row.dtype, row.dtype)
    design["schedule"]["cores"] = {"rows": row.cores // row.cols, "cols": row.cols}
    return design


def call_design(row: KernelCall) -> dict[str, Any]:
    """Writes a design of one core, and the data of one call."""
    name = row.options if row.kernel == "mm_activation_epilogue" else row.kernel
    definition = _definition(name)
    if "lut" in row.options:
        raise NotModelledError("no design asks for a table where the chip has an instruction")
    *outer, length = extents(row.size)
    return _design(definition, (1, prod(outer)), length, prod(outer), *call_dtypes(row))


def call_dtypes(row: KernelCall) -> tuple[str, str]:
    """Gives the type of the inputs, and that of the output."""
    first, _, second = row.dtype.partition("_")
    return first, second or first


def _definition(name: str) -> Definition:
    if name not in DEFINITIONS:
        hint = suggestion(name, DEFINITIONS)
        raise NotModelledError(
            f"no operator is known as {name}" + (f"; {hint}" if hint.endswith("?") else "")
        )
    return DEFINITIONS[name]


def _design(
    definition: Definition, rows: tuple[int, int], length: int, block: int, dtype: str, result: str
) -> dict[str, Any]:
    """Writes a design over so many shares of so many rows. A lone share is dealt out."""
    inner = {"p": 2, "e": length // 2} if "p" in definition.output else {"n": length}
    spread = ["c" if rows[0] > 1 else "r"]

    def tensor(letters: str, dtype: str) -> dict[str, Any]:
        return {"dims": [*letters.replace("r", "cr")], "dtype": dtype}

    workload = {
        "dims": {"c": rows[0], "r": rows[1], **inner},
        "inputs": {name: tensor(dims, dtype) for name, dims in definition.inputs.items()},
        "outputs": {"Z": {**tensor(definition.output, result), "value": definition.value}},
    }
    schedule = {
        "cores": {"rows": 1, "cols": 1},
        "block": {"c": 1, "r": min(block, rows[1]), **inner},
        "spread": {"rows": spread, "cols": spread},
        "math": definition.math,
    }
    if "@" in definition.value:
        schedule["dataflow"] = "b_resident"  # The vector is fetched once.
    return {"workload": workload, "schedule": schedule}

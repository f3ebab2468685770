"""The two files that tell run.py of a design: what the host does, and what it must find."""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import ml_dtypes
import numpy as np

from aiesim.arrays import Array, numpy_dtype
from aiesim.cost import kernel_operations
from aiesim.errors import RunError
from aiesim.program.kernels import Kernel
from aiesim.program.model import DramTensor, HostCopy, Program
from codegen.compiled import Compiled
from codegen.design.model import Design
from codegen.export.dispatch import Dispatch
from codegen.reference.bounds import Bounds
from codegen.reference.check import expected_outputs
from codegen.running import complete_inputs, run_compiled

# These three are shares of an element's scale: its own magnitude plus its tensor's mean one.
_LEAST_REACH = 2.0**-5  # that a bound is drawn in to
_CHIP_ERROR = 2.0**-14  # assumed of the functions that a chip does its own way
_WEAK_WIDTH = 0.5  # of bounds that a wrong value might well lie between
_NOISE_MARGIN = 4  # over the simulator's largest error, for a chip that rounds in another order
_MOST_WEAK = 0.25  # of a tensor's elements


class HostCheck(NamedTuple):
    content: bytes  # of check.npz
    weak: list[str]  # the outputs whose bounds say little


def host_check(design: Design, compiled: Compiled) -> HostCheck:
    """Random inputs and the bounds of each output, by the tensor's number.

    run.py sees no temporary, so the reference's worst case widens with every stage. Such bounds are
    drawn in, by how far a simulation that passes the check of each stage really lies from NumPy.
    """
    workload = design.workload()
    inputs = complete_inputs(design, workload, {}, seed=0, warnings=[])
    expected = expected_outputs(workload, compiled, design.schedule, inputs)
    with np.errstate(all="ignore"):
        if any(_share_wider(each, 2 * _LEAST_REACH) for each in expected.values()):
            result = run_compiled(design, compiled, {}, seed=0).result
            if result.report.check and not result.report.check.passed:
                raise RunError(f"the values are wrong: {result.report.check.failure}")
            expected = {name: _drawn_in(x, result.outputs[name]) for name, x in expected.items()}
        if _is_rounded_otherwise(compiled.program):
            expected = {name: _eased(bounds) for name, bounds in expected.items()}
        weak = [name for name, x in expected.items() if _share_wider(x, _WEAK_WIDTH) > _MOST_WEAK]
    arrays: dict[str, Array] = {}
    for number, tensor in enumerate(compiled.program.tensors):
        if tensor.kind == "input":  # NumPy cannot name the types of ml_dtypes
            arrays[f"input{number}"] = inputs[tensor.name].view(f"u{inputs[tensor.name].itemsize}")
        elif tensor.name in expected:
            bounds, dtype = expected[tensor.name], tensor.view.dtype
            held = (
                np.float32 if dtype.is_float else np.int8 if dtype.bits < 8 else numpy_dtype(dtype)
            )
            for end, array in zip(("low", "high"), bounds.ends, strict=False):
                arrays[f"{end}{number}"] = np.broadcast_to(array, tensor.shape or (1,)).astype(held)
    return HostCheck(_archive(arrays), weak)


def _scale(bounds: Bounds) -> Array:
    size = np.abs(bounds.value, dtype=np.float64)
    finite = np.isfinite(size)
    scale: Array = size + np.sum(size, where=finite) / max(np.count_nonzero(finite), 1)
    return scale


def _share_wider(bounds: Bounds, width: float) -> float:
    """Gives the share of the elements whose bounds are unknown, or further apart than so much."""
    allowed = np.maximum(width * _scale(bounds), np.finfo(np.float32).tiny)
    apart = np.subtract(bounds.high, bounds.low, dtype=np.float64)
    return float(np.mean(~((bounds.low == bounds.high) | (apart <= allowed))))


def _drawn_in(bounds: Bounds, simulated: Array) -> Bounds:
    if bounds.is_exact:
        return bounds
    value, scale = bounds.value.astype(np.float64), _scale(bounds)
    got = np.atleast_1d(simulated).astype(np.float64)
    noise = np.abs(got - value) / scale
    reach = scale * max(
        _LEAST_REACH, _NOISE_MARGIN * np.max(noise, initial=0, where=noise < np.inf)
    )
    reach = np.where(np.isfinite(got), reach if bounds.dtype.is_float else np.ceil(reach), np.nan)
    low, high = np.fmax(bounds.low, value - reach), np.fmin(bounds.high, value + reach)
    return Bounds(bounds.dtype, bounds.value, low, high)


def _is_rounded_otherwise(program: Program) -> bool:
    """Tells whether a kernel has f32 products, inverses or roots, which a chip emulates."""
    kernels = {each for stage in program.stages for each in stage.kernels}
    counts = (kernel_operations(program.device, k) for k in kernels if isinstance(k, Kernel))
    return any(each.get("multiply_f32") or each.get("scalar_function") for each in counts)


def _eased(bounds: Bounds) -> Bounds:
    """Allows a last digit of the tensor's type, and for floats a little more near 0."""
    if not bounds.dtype.is_float:
        least, greatest = bounds.dtype.limits
        low, high = np.maximum(bounds.low - 1, least), np.minimum(bounds.high + 1, greatest)
        return Bounds(bounds.dtype, bounds.value, low, high)
    digit = float(ml_dtypes.finfo(numpy_dtype(bounds.dtype)).eps)
    slack = np.nan_to_num(digit * np.abs(bounds.value) + _CHIP_ERROR * _scale(bounds), posinf=0)
    return Bounds(bounds.dtype, bounds.value, bounds.low - slack, bounds.high + slack)


def _archive(arrays: Mapping[str, Array]) -> bytes:
    """NumPy's own writer would put the time in the file."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as file:
                np.save(file, np.array(array, order="C"))
    return content.getvalue()


def host_file(
    design: Design,
    program: Program,
    steps: Sequence[Dispatch | HostCopy],
    predicted_us: float,
    weak: Sequence[str],
) -> str:
    """Gives the text of host.json. Names are data there, so run.py needs to quote none."""

    def tensor(each: DramTensor) -> dict[str, object]:
        entry = design.spec.inputs.get(each.name)
        return {
            "name": each.name,
            "kind": each.kind,
            "dtype": np.dtype(numpy_dtype(each.view.dtype)).name,
            "shape": each.shape,
            "extents": each.extents,
            "axes": each.view.axes,
            "offset": each.offset,
            "bytes": each.nbytes,
            **({"same_as": entry.same_as} if entry and entry.same_as else {}),
        }

    def step(each: Dispatch | HostCopy) -> dict[str, object]:
        if isinstance(each, HostCopy):
            return {"copy": each.source, "to": each.target}
        kernel = f"{each.device}:{each.sequence}" if each.fused else "MLIR_AIE"
        files = {"binary": each.binary, "instructions": each.instructions}
        return {**files, "kernel": kernel, "arguments": each.tensors}

    def rows(records: Iterable[dict[str, object]]) -> str:
        return "[\n" + ",\n".join(f"    {json.dumps(each)}" for each in records) + "\n  ]"

    entries = {
        "chip": json.dumps(program.device.mlir_name),
        "predicted_us": f"{predicted_us:.1f}",
        "weakly_checked": json.dumps(weak),
        "tensors": rows(map(tensor, program.tensors)),
        "steps": rows(map(step, steps)),
    }
    return "{\n" + ",\n".join(f'  "{key}": {text}' for key, text in entries.items()) + "\n}\n"

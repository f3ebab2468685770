"""A measurement as an ordinary design, and its time as the ordinary simulator predicts it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from aiesim.device.loading import device_to_dict
from aiesim.device.model import Device
from aiesim.dtypes import DType
from aiesim.engine.execution import Chip
from aiesim.errors import RefusedError
from aiesim.program.model import Program
from aiesim.simulation import simulate
from codegen.calibration.measurements import (
    AnyMeasurement,
    Gemm,
    KernelCall,
    KernelRate,
    Operator,
    TiledProduct,
    TimedDesign,
    extents,
)
from codegen.calibration.operators import (
    NotModelledError,
    call_design,
    call_dtypes,
    operator_design,
)
from codegen.design.loading import load_design
from codegen.pipeline import generate

_LEAST_BLOCKS = 3
_LEAST_STEPS = 64


def gemm_design(gemm: Gemm, device: Device, excerpt: bool = False) -> dict[str, Any]:
    """Writes the design that was measured, or its first few output blocks with their strides."""
    m, n = excerpt_sizes(gemm) if excerpt else (gemm.m, gemm.n)
    strides = {"strides": [gemm.n, 1]} if n < gemm.n else {}
    b = {"dims": ["k", "n"], **strides} if gemm.b_layout == "row" else {"dims": ["n", "k"]}
    return {
        "device": device_to_dict(device),
        "workload": {
            "dims": {"m": m, "n": n, "k": gemm.k},
            "inputs": {
                "A": {"dims": ["m", "k"], "dtype": gemm.in_dtype},
                "B": {**b, "dtype": gemm.in_dtype},
            },
            "outputs": {
                "C": {"dims": ["m", "n"], **strides, "dtype": gemm.out_dtype, "value": "A @ B"}
            },
        },
        "schedule": {
            "cores": {"rows": gemm.rows, "cols": gemm.cols},
            "tile": {"m": gemm.tile_m, "n": gemm.tile_n, "k": gemm.tile_k},
            "l2_k": gemm.l2_k or gemm.tile_k,
            "buffers": {"A": 2, "B": 2, "C": gemm.c_buffers},
            "accumulate": "output",
            "bfp16": uses_bfp16(gemm, device),
        },
    }


def uses_bfp16(gemm: Gemm, device: Device) -> bool:
    if gemm.bfp16 is not None:
        return gemm.bfp16
    return gemm.in_dtype == DType.BF16 and any(each.bfp16 for each in device.core.instructions)


def program_of(row: AnyMeasurement, device: Device, excerpt: bool = False) -> Program:
    """Generates the program that a row measured, if the generator can build such work."""
    try:
        if isinstance(row, TimedDesign):
            return generate(load_design(row.path, {"device": device_to_dict(device)}))
        design = _design(row, device, excerpt) | {"device": device_to_dict(device)}
        return generate(load_design(design))
    except RefusedError as error:
        if isinstance(row, TiledProduct | TimedDesign):
            raise RefusedError(f"{row.place}: cannot be built for {device.name}: {error}") from None
        raise NotModelledError(str(error)) from None


def _design(
    row: Gemm | KernelRate | Operator | KernelCall, device: Device, excerpt: bool
) -> dict[str, Any]:
    if isinstance(row, Gemm):
        return gemm_design(row, device, excerpt)
    if isinstance(row, Operator):
        return operator_design(row, excerpt)
    if isinstance(row, KernelRate):
        shared = {name: value for name, value in vars(row).items() if name != row.QUANTITY}
        return _one_core(row.tile, device, **shared, b_layout="col")
    if not row.is_matmul:
        return call_design(row)
    if len(tile := extents(row.size)) != 3:
        raise NotModelledError("the size of a matmul must be m x k x n")
    keys = "in_dtype", "out_dtype", "tile_m", "tile_k", "tile_n"
    given = dict(zip(keys, (*call_dtypes(row), *tile), strict=True))
    layout = "col" if "b_col_maj=true" in row.options else "row"
    return _one_core(tile, device, **given, bfp16=False, b_layout=layout)


def _one_core(tile: Sequence[int], device: Device, **keys: Any) -> dict[str, Any]:
    """Writes a design of two calls of a matmul kernel, which so uses both copies of A and B."""
    m, k, n = tile
    return gemm_design(
        Gemm(**keys, rows=1, cols=1, m=m, k=2 * k, n=n, c_buffers=1, time_us=1), device
    )


def prediction(row: AnyMeasurement, program: Program, device: Device) -> float:
    """Predicts what a row measured, on a device that may differ from its program's in timing."""
    report = simulate(replace(program, device=device), timing_only=True).report
    if isinstance(row, KernelRate):
        return report.kernel_macs_per_cycle
    if not isinstance(row, KernelCall):
        return report.time_us
    if row.is_matmul:
        return max(kernel.cycles for kernel in report.kernels)
    return sum(kernel.calls * kernel.cycles for kernel in report.kernels)


def array_timer(program: Program) -> Callable[[Device], float]:
    """Makes a function from a device to the array's time, which keeps the program loaded.

    It times repeated runs, which may differ a little from the first.
    """
    chip = Chip(program)
    chip.run()

    @cache
    def array_us(device: Device) -> float:
        chip.settle()
        chip.retime(device)
        return sum(stage.cycles for stage in chip.run().stages) / device.clock_mhz

    return array_us


def undispatched(device: Device) -> Device:
    """Takes the time of a dispatch off a device. Nothing else of a run depends on it."""
    host = replace(device.timing.host, dispatch_us=0, channel_dispatch_us=0)
    return replace(device, timing=replace(device.timing, host=host))


def excerpt_key(row: AnyMeasurement, device: Device) -> str:
    """Equal for rows that have the same excerpt, as those that differ only in length mostly do."""
    return repr(row.path if isinstance(row, TimedDesign) else _design(row, device, excerpt=True))


def excerpt_sizes(gemm: Gemm) -> tuple[int, int]:
    """Gives the m and n of enough output blocks to reach a steady state."""
    block_m, block_n = gemm.rows * gemm.tile_m, gemm.cols * gemm.tile_n
    blocks = max(_LEAST_BLOCKS, -(-_LEAST_STEPS * gemm.tile_k // gemm.k))
    n = min(gemm.n, blocks * block_n)
    return min(gemm.m, -(-blocks * block_n // n) * block_m), n

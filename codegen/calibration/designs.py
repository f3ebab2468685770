"""A measurement as an ordinary design, and its time as the ordinary simulator predicts it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from aiesim.device.loading import device_to_dict
from aiesim.device.model import Device
from aiesim.dtypes import DType
from aiesim.engine.execution import execute
from aiesim.errors import RefusedError
from aiesim.program.model import Program
from aiesim.simulation import simulate
from codegen.calibration.measurements import Gemm, KernelRate
from codegen.design.loading import load_design
from codegen.pipeline import generate

_LEAST_BLOCKS = 3
_LEAST_STEPS = 128


def gemm_design(gemm: Gemm, device: Device, excerpt: bool = False) -> dict[str, Any]:
    """The design that was measured, or an excerpt: its first few output blocks, strides kept."""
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


def gemm_program(gemm: Gemm, device: Device, excerpt: bool = False) -> Program:
    try:
        return generate(load_design(gemm_design(gemm, device, excerpt)))
    except RefusedError as error:
        raise RefusedError(f"{gemm.place}: cannot be built for {device.name}: {error}") from None


def predicted_us(program: Program, device: Device) -> float:
    """The time of a program on its own device, or on one that differs only in timing."""
    return simulate(replace(program, device=device), timing_only=True).report.time_us


def array_us(program: Program, device: Device) -> float:
    """The array's share of that time, without verifying the program again or explaining it."""
    stages = execute(replace(program, device=device)).stages
    return sum(stage.cycles for stage in stages) / device.clock_mhz


def predicted_rate(kernel: KernelRate, device: Device) -> float:
    """MACs a cycle in the kernel's calls, on one core that uses both copies of A and B."""
    shared = {name: value for name, value in vars(kernel).items() if name != "macs_per_cycle"}
    m, k, n = kernel.tile
    gemm = Gemm(**shared, rows=1, cols=1, m=m, k=2 * k, n=n, b_layout="col", c_buffers=1, time_us=1)
    return simulate(gemm_program(gemm, device), timing_only=True).report.kernel_macs_per_cycle


def excerpt_sizes(gemm: Gemm) -> tuple[int, int]:
    """The m and n of enough output blocks to reach a steady state."""
    block_m, block_n = gemm.rows * gemm.tile_m, gemm.cols * gemm.tile_n
    blocks = max(_LEAST_BLOCKS, -(-_LEAST_STEPS * gemm.tile_k // gemm.k))
    n = min(gemm.n, blocks * block_n)
    return min(gemm.m, -(-blocks * block_n // n) * block_m), n

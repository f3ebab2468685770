"""What the generator tells the report. Labels never affect execution."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from aiesim.device.model import Tile
from aiesim.dtypes import DType


@dataclass(frozen=True, slots=True)
class Allocation:
    """A logical buffer: one core's in L1, the whole array's in L2."""

    name: str
    level: Literal["L1", "L2"]
    shape: tuple[int, ...]
    dtype: DType
    bytes: int  # of one copy
    depth: int


@dataclass(frozen=True, slots=True)
class TensorLabel:
    role: Literal["operand", "operand input", "epilogue input", "output"]
    vector_width: int  # elements in one load or store of the core
    unroll: int  # loads or stores in one step of its loop
    k_width: int | None  # an operand's elements in a 32-bit word
    dma_run_bytes: int  # the contiguous run in which it leaves or enters its home
    home: Literal["L3", "L2"] = "L3"
    packed: bool = False  # whether its home holds it in the cores' layout


@dataclass(frozen=True, slots=True)
class LoopLabel:
    """One line of the loop nest, outermost first."""

    dim: str
    extent: int
    kind: Literal["time", "rows", "columns", "kernel"]
    levels: dict[str, str]  # by tensor: the memory that holds all that this loop touches


@dataclass(frozen=True, slots=True)
class StageLabels:
    macs: int | None = None  # useful ones; None counts what the matmul kernels do
    roles: dict[str, str] = field(default_factory=dict)
    schedule: dict[str, Any] = field(default_factory=dict)  # complete, in a design's keys
    tensors: dict[str, TensorLabel] = field(default_factory=dict)
    allocations: tuple[Allocation, ...] = ()
    loops: tuple[LoopLabel, ...] = ()
    conversions: tuple[str, ...] = ()  # layout conversions that cost core or host time
    idle_cores: tuple[Tile, ...] = ()  # asked for or configured, and left without work
    notes: tuple[str, ...] = ()  # decisions that a user should know of

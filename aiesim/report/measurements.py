"""What the engine measures of a run. The Report is built from this and the Program."""

from __future__ import annotations

from dataclasses import dataclass

from aiesim.program.kernels import AnyKernel
from aiesim.report.model import Activity, Series, Trace

# Reasons for waiting, in `Activity.waits`. The others are "buffer NAME" and "lock NAME".
BACK_PRESSURE = "back-pressure"
BANK_CONFLICT = "bank conflict"
DRAM = "DRAM"
IDLE = "idle"
LOCKS = "locks"
NO_DATA = "no data"
QUEUE = "full queue"
SETUP = "set-up"
TOKEN = "token"


@dataclass(frozen=True)
class KernelUse:
    kernel: AnyKernel
    calls: int
    cycles: int


@dataclass(frozen=True)
class StageMeasurements:
    start_cycle: int
    cycles: int
    activity: tuple[Activity, ...]
    flow_bytes: tuple[int, ...]  # that each of the stage's flows carried
    tensor_bytes: int  # of the tensors that it reads or writes
    kernels: tuple[KernelUse, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Measurements:
    stages: tuple[StageMeasurements, ...]
    series: Series
    trace: Trace | None

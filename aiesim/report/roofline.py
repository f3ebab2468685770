"""The fewest cycles that peak compute and peak DRAM bandwidth allow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from aiesim.cost.dram import least_cycles, peak_bytes_per_cycle
from aiesim.device.instructions import macs_per_cycle
from aiesim.device.model import Device
from aiesim.program.kernels import Kernel
from aiesim.program.model import Stage
from aiesim.report.measurements import StageMeasurements
from aiesim.report.model import Roofline


@dataclass(frozen=True)
class Demand:
    """What one stage asks of its cores and of DRAM."""

    cores: int
    macs: int
    executed_macs: int
    matmul_cycles: int  # inside the calls, over all cores
    core_peak: float  # MACs per cycle; 0 without a matmul
    dram_bytes: int
    dram_cycles: float  # at peak

    @classmethod
    def of(cls, device: Device, stage: Stage, measured: StageMeasurements) -> Demand:
        executed = matmul_cycles = 0
        cycles_at_peak = 0.0
        for use in measured.kernels:
            if isinstance(use.kernel, Kernel) and use.kernel.instruction:
                macs = use.calls * use.kernel.points
                executed += macs
                matmul_cycles += use.cycles
                cycles_at_peak += macs / macs_per_cycle(use.kernel.instruction)
        shims = [each for each in measured.activity if each.tile and each.tile.row == 0]
        read = sum(each.bytes for each in shims if each.kind == "MM2S")
        written = sum(each.bytes for each in shims if each.kind == "S2MM")
        return cls(
            cores=sum(core.tile not in stage.labels.idle_cores for core in stage.cores),
            macs=executed if stage.labels.macs is None else stage.labels.macs,
            executed_macs=executed,
            matmul_cycles=matmul_cycles,
            core_peak=executed / cycles_at_peak if executed else 0.0,
            dram_bytes=read + written,
            dram_cycles=least_cycles(device, read, written),
        )

    @property
    def efficiency(self) -> float:
        """Gives the share of peak inside matmul calls, of which there must be some."""
        return self.executed_macs / self.matmul_cycles / self.core_peak

    @property
    def compute_cycles(self) -> float:
        """Gives the cycles that the useful MACs take at peak."""
        peak = self.cores * self.core_peak
        return self.macs / peak if peak else 0.0


def roofline(device: Device, demands: Sequence[Demand]) -> Roofline:
    macs = sum(demand.macs for demand in demands)
    compute_cycles = sum(demand.compute_cycles for demand in demands)
    return Roofline(
        peak_macs_per_cycle=round(macs / compute_cycles, 6) if compute_cycles else 0.0,
        dram_bytes_per_cycle=peak_bytes_per_cycle(device),
        macs_per_dram_byte=macs / max(1, sum(demand.dram_bytes for demand in demands)),
        cycles=sum(ceil(max(demand.compute_cycles, demand.dram_cycles)) for demand in demands),
    )

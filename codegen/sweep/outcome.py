"""What a worker does with a point, and what comes of it."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from aiesim.device.model import Device
from aiesim.errors import RefusedError, RunError
from aiesim.report.model import Report
from codegen.design.loading import load_design
from codegen.sweep.points import TUNING, code_version


@dataclass(frozen=True)
class Outcome:
    """Its fields are columns of results.csv. All but the first two are None unless it is ok."""

    status: Literal["ok", "refused", "failed"]
    reason: str = ""
    time_us: float | None = None
    cycles: int | None = None
    utilization: float | None = None
    bound: str | None = None
    macs: int | None = None
    cores: int | None = None
    memory_bytes: int | None = None  # in all tiles together, in the stage that holds most
    l1_bytes: int | None = None  # in the fullest core tile
    l2_bytes: int | None = None  # in the fullest mem tile
    dram_bytes: int | None = None
    l3_scratch_bytes: int | None = None
    device_error_percent: float | None = None
    warnings: str | None = None
    chosen_schedule: str | None = None  # JSON, by stage
    energy_uj: float | None = None
    # What was built, whether or not the design uses it.
    device_cores: int | None = None
    device_memory_bytes: int | None = None
    device_gb_per_s: float | None = None
    # How far this point's time can be trusted, as in the report.
    held_out_error_percent: float | None = None
    unmeasured_share: float | None = None


def evaluate(task: str, expected_version: str) -> Outcome:
    """Generates a point's program, tuned if it asks for that, and simulates its timing."""
    from aiesim.simulation import simulate  # only a worker needs the simulator
    from codegen.pipeline import generate
    from codegen.tuning.tuner import tune

    if code_version() != expected_version:
        raise RunError(
            f"a worker has aiesim {code_version()}, and this command has {expected_version}; "
            "install the same on both"
        )
    try:
        data = json.loads(task)
        tuning = data.pop(TUNING, None)
        design = load_design(data)
        if tuning is not None:
            return _measure(tune(design, **tuning).report, design.device)
        return _measure(simulate(generate(design), timing_only=True).report, design.device)
    except RefusedError as error:
        return Outcome("refused", str(error))
    except RunError as error:
        return Outcome("failed", str(error))


def _measure(report: Report, device: Device) -> Outcome:
    by_stage: Counter[int] = Counter()
    by_tile: dict[str, Counter[object]] = {"core": Counter(), "mem": Counter()}
    for buffer in report.buffers:
        by_stage[buffer.stage] += buffer.bytes
        by_tile[report.device.row_kinds[buffer.tile.row]][buffer.stage, buffer.tile] += buffer.bytes
    return Outcome(
        "ok",
        time_us=report.time_us,
        cycles=report.cycles,
        utilization=report.utilization,
        bound=report.bound,
        macs=report.macs,
        cores=max((stage.cores for stage in report.stages), default=0),
        memory_bytes=max(by_stage.values(), default=0),
        l1_bytes=max(by_tile["core"].values(), default=0),
        l2_bytes=max(by_tile["mem"].values(), default=0),
        dram_bytes=sum(report.dram_bytes()),
        l3_scratch_bytes=report.l3_scratch_bytes,
        device_error_percent=report.device.mean_error_percent,
        warnings="; ".join(report.warnings),
        chosen_schedule=json.dumps({stage.name: stage.schedule for stage in report.stages}),
        energy_uj=report.energy_uj,
        device_cores=device.cores,
        device_memory_bytes=device.memory_bytes,
        device_gb_per_s=device.timing.dram.gb_per_s,
        held_out_error_percent=report.device.held_out_error_percent,
        unmeasured_share=report.device.unmeasured_share,
    )

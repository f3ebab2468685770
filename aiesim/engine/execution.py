"""Runs a verified Program, step by step."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from aiesim.engine import SCHEDULERS, Engine
from aiesim.engine.audit import audit
from aiesim.engine.coverage import Coverage
from aiesim.engine.lowering.footprints import NOTHING_WRITTEN
from aiesim.engine.lowering.stage import LoweredStage
from aiesim.engine.recording import Recorder
from aiesim.engine.services import Services
from aiesim.errors import Error
from aiesim.program.model import HostCopy, Program, Stage
from aiesim.report.measurements import Measurements

if TYPE_CHECKING:
    from aiesim.cores.datapath import Datapath


def execute(
    program: Program,
    datapath: Datapath | None = None,
    engine: Engine = "compiled",
    trace: bool = False,
    progress: Callable[[float], None] | None = None,
) -> Measurements:
    """Without a datapath, the run is timing-only."""
    execution = _Execution(program, datapath, engine, trace, progress)
    for step in program.steps:
        if isinstance(step, HostCopy):
            execution.copy(step)
            continue
        try:
            execution.run(step)
        except Error as error:
            if len(program.stages) > 1:
                error.args = (f"stage {step.name}: {error}",)
            raise
    execution.coverage.at_end()
    return execution.recorder.measurements()


class _Execution:
    def __init__(
        self,
        program: Program,
        datapath: Datapath | None,
        engine: Engine,
        trace: bool,
        progress: Callable[[float], None] | None,
    ) -> None:
        self.recorder = Recorder(trace)
        self.coverage = Coverage(program, with_values=datapath is not None)
        self._program = program
        self._datapath = datapath
        self._scheduler = import_module(SCHEDULERS[engine])
        self._progress = progress
        self._stages_done = 0
        self._written = NOTHING_WRITTEN

    def copy(self, step: HostCopy) -> None:
        self.coverage.after_host_copy(step)
        if self._datapath:
            self._datapath.host_copy(step)

    def run(self, stage: Stage) -> None:
        lowered = LoweredStage(self._program, stage, self._written, self._datapath is not None)
        checkpoint = self._scheduler.EVENTS_PER_CHECKPOINT
        services = Services(lowered, self._datapath, checkpoint, self._report_progress)
        self.recorder.attach(lowered.machine)
        self._scheduler.schedule(lowered.machine, services.serve)
        services.flush()
        warnings = audit(lowered, self._program.foreign)
        self.coverage.after_stage(lowered.transfers)
        self.recorder.collect(lowered, warnings)
        self._written = lowered.footprints.written()
        self._report_progress(1.0)
        self._stages_done += 1

    def _report_progress(self, of_stage: float) -> None:
        if self._progress:
            self._progress((self._stages_done + of_stage) / len(self._program.stages))

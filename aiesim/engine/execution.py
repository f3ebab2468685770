"""Runs a verified Program, step by step and as often as it is dispatched."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from aiesim.device.model import Device
from aiesim.engine import SCHEDULERS, Engine
from aiesim.engine.audit import audit
from aiesim.engine.configuration import LoadedConfiguration, Progress
from aiesim.engine.coverage import DramCoverage
from aiesim.engine.lowering.footprints import NOTHING_WRITTEN
from aiesim.engine.lowering.stage import LoweredStage
from aiesim.engine.recording import Recorder
from aiesim.engine.turns import Turn, plan_turns
from aiesim.errors import Error
from aiesim.program.model import HostCopy, Program, Stage
from aiesim.report.measurements import Measurements

if TYPE_CHECKING:
    from aiesim.cores.datapath import Datapath


def execute(program: Program, datapath: Datapath | None = None) -> Measurements:
    """Runs a program once on a fresh chip."""
    return Chip(program, datapath).run()


class Chip:
    """The array and all that it keeps between runs. Without a datapath they are timing-only."""

    def __init__(
        self,
        program: Program,
        datapath: Datapath | None = None,
        engine: Engine = "compiled",
        after_stage: Callable[[int, Datapath], None] | None = None,
    ) -> None:
        self._program, self._stages = program, program.stages
        self._datapath = datapath
        self._scheduler = import_module(SCHEDULERS[engine])
        self._after_stage = after_stage
        self._turns = plan_turns(program)
        self._stays_loaded = all(s.continues for s in self._stages[1:]) and not program.reloads
        self._configurations: dict[int, LoadedConfiguration] = {}
        self._loaded: LoadedConfiguration | None = None

    def run(self, trace: bool = False, progress: Progress = lambda _: None) -> Measurements:
        """Dispatches the program, and measures it."""
        recorder = Recorder(self._next_cycle(), len(self._stages) if trace else 0)
        self._dispatch(recorder, progress)
        return recorder.measurements()

    def run_again(self, progress: Progress) -> list[str]:
        """Dispatches the program for its values and its warnings, and measures nothing."""
        recorder = Recorder(self._next_cycle(), measures=False)
        self._dispatch(recorder, progress)
        return recorder.warnings

    def settle(self) -> None:
        """Lets the array go on alone for as long as it takes to dispatch the next run."""
        if self._stays_loaded and self._loaded:
            self._loaded.pause()

    def retime(self, device: Device) -> None:
        """Gives later runs another clock, and other constants of DRAM and of kernels.

        A fit tries many, and this spares it lowering the program again for each.
        """
        self._program = replace(self._program, device=device)
        for lowered in (each.lowered for each in self._configurations.values()):
            lowered.transfers.reprice(lowered.machine, device)
            lowered.calls.reprice(device)

    def second_run_hangs(self) -> str | None:
        """Tries the start of another run, and returns its deadlock. No real run may follow."""
        if self._stays_loaded and self._loaded:
            return self._loaded.deadlock_of_another_run()
        return None

    def _next_cycle(self) -> int:
        return self._loaded.cycle if self._loaded and self._stays_loaded else 0

    def _dispatch(self, recorder: Recorder, progress: Progress) -> None:
        datapath, count = self._datapath, len(self._stages)
        coverage = DramCoverage(self._program, datapath.read_by_shims if datapath else None)
        index = 0
        for step in self._program.steps:
            if isinstance(step, HostCopy):
                coverage.after_host_copy(step)
                if datapath:
                    datapath.host_copy(step)
                continue
            turn, share = self._turns[index], partial(_share, progress, index, count)
            with _errors_in(step) if count > 1 else nullcontext():
                if turn.original != index and not (datapath or recorder.traces):
                    coverage.repeat(turn.original, turn.renamed)
                    recorder.repeat(turn.original)
                else:
                    self._simulate(index, recorder, coverage, share)
            if self._after_stage and datapath:
                self._after_stage(index, datapath)
            share(1.0)
            index += 1
        coverage.at_end()

    def _simulate(
        self, index: int, recorder: Recorder, coverage: DramCoverage, progress: Progress
    ) -> None:
        stages, turn = self._stages, self._turns[index]
        if not (self._loaded and (stages[index].continues if index else self._stays_loaded)):
            self._loaded = self._load(turn)
        lowered = self._loaded.lowered
        recorder.attach(lowered)
        self._loaded.run(lowered.sequences[turn.original], progress)
        is_continued = index + 1 < len(stages) and stages[index + 1].continues
        warnings = audit(lowered, last=not is_continued)
        coverage.after_stage(index, lowered)
        recorder.collect(lowered, (*warnings, *self._loaded.take_warnings()))

    def _load(self, turn: Turn) -> LoadedConfiguration:
        """Stages with one configuration are lowered together, when the first of them comes up."""
        written = self._loaded.lowered.footprints.written() if self._loaded else NOTHING_WRITTEN
        if known := self._configurations.get(turn.configuration):
            known.load_again(written, turn.renamed)
            return known
        sharing = (each for each in self._turns if each.configuration == turn.configuration)
        stages = {each.original: self._stages[each.original] for each in sharing}
        lowered = LoweredStage(self._program, stages, written, self._datapath is not None)
        loaded = LoadedConfiguration(lowered, self._datapath, self._scheduler)
        return self._configurations.setdefault(turn.configuration, loaded)


def _share(progress: Progress, stages_done: int, stages: int, of_stage: float) -> None:
    progress((stages_done + of_stage) / stages)


@contextmanager
def _errors_in(stage: Stage) -> Iterator[None]:
    try:
        yield
    except Error as error:
        error.args = (f"stage {stage.name}: {error}",)
        raise

"""Runs a verified Program, step by step and as often as it is dispatched."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from aiesim.device.model import Device
from aiesim.engine import SCHEDULERS, Engine
from aiesim.engine import tables as t
from aiesim.engine.audit import audit
from aiesim.engine.coverage import Coverage
from aiesim.engine.lowering.footprints import NOTHING_WRITTEN
from aiesim.engine.lowering.stage import LoweredStage
from aiesim.engine.recording import Recorder
from aiesim.engine.services import Services
from aiesim.errors import Error, RefusedError
from aiesim.faults import DeadlockError
from aiesim.program.model import HostCopy, Program, Stage
from aiesim.report.measurements import Measurements

if TYPE_CHECKING:
    from aiesim.cores.datapath import Datapath

Progress = Callable[[float], None]

# A program that can run only once hangs early in its second run, so the trial of one is short.
_LEAST_TRIAL_EVENTS = 4096
_TRIAL_SHARE = 0.1  # of the first run's events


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
        self._after_stage = after_stage
        self._program = program
        self._datapath = datapath
        self._scheduler = import_module(SCHEDULERS[engine])
        self._configurations = _configurations(program.stages)
        self._stays_loaded = len(self._configurations) == 1 and not program.reloads
        self._loaded: _Loaded | None = None

    def run(self, trace: bool = False, progress: Progress = lambda _: None) -> Measurements:
        program = self._program
        resident = self._loaded if self._stays_loaded else None
        recorder = Recorder(trace, resident.cycle if resident else 0)
        coverage = Coverage(program, with_values=self._datapath is not None)
        stages = self._stages(resident)
        done = 0
        for step in program.steps:
            if isinstance(step, HostCopy):
                coverage.after_host_copy(step)
                if self._datapath:
                    self._datapath.host_copy(step)
                continue
            with self._errors_in(step):
                loaded, sequence = next(stages)
                share = partial(_share, progress, done, len(program.stages))
                recorder.attach(loaded.lowered)
                loaded.run(sequence, share)
                warnings = audit(loaded.lowered, last=sequence is loaded.lowered.sequences[-1])
                coverage.after_stage(loaded.lowered)
                recorder.collect(loaded.lowered, (*warnings, *loaded.take_warnings()))
            if self._after_stage and self._datapath:
                self._after_stage(done, self._datapath)
            share(1.0)
            done += 1
        coverage.at_end()
        return recorder.measurements()

    def settle(self) -> None:
        """Lets the array go on alone for as long as it takes to dispatch the next run."""
        if self._stays_loaded and self._loaded:
            self._loaded.pause()

    def retime(self, device: Device) -> None:
        """Gives later runs another clock, and other constants of DRAM and of kernels.

        A fit tries many, and this spares it lowering the program again for each.
        """
        self._program = replace(self._program, device=device)
        if self._stays_loaded and self._loaded:
            lowered = self._loaded.lowered
            lowered.transfers.reprice(lowered.machine, device)
            lowered.calls.reprice(device)

    def second_run_hangs(self) -> str | None:
        """Tries the start of another run, and returns its deadlock. No real run may follow."""
        if not (self._stays_loaded and self._loaded):
            return None
        loaded, machine = self._loaded, self._loaded.lowered.machine
        events = max(_LEAST_TRIAL_EVENTS, int(machine.events * _TRIAL_SHARE))
        with suppress(Error, _TrialOver):  # any other fault may come of the missing values
            if machine.with_values:
                loaded.lowered.find_data()  # refuses if the course of a run depends on them
                machine.with_values = False
            machine.span_room = 0
            try:
                loaded.run(loaded.lowered.pause, _end_trial, events)
                for sequence in loaded.lowered.sequences:
                    loaded.run(sequence, _end_trial, events)
            except DeadlockError as deadlock:
                return str(deadlock)
        return None

    def _stages(self, resident: _Loaded | None) -> Iterator[tuple[_Loaded, range]]:
        """Loads each configuration as its first stage comes up."""
        for stages in self._configurations:
            if not resident:
                written = self._loaded.lowered.footprints.written() if self._loaded else None
                lowered = LoweredStage(
                    self._program,
                    stages,
                    NOTHING_WRITTEN if written is None else written,
                    with_values=self._datapath is not None,
                )
                self._loaded = _Loaded(lowered, self._datapath, self._scheduler)
            assert self._loaded
            for sequence in self._loaded.lowered.sequences:
                yield self._loaded, sequence

    @contextmanager
    def _errors_in(self, stage: Stage) -> Iterator[None]:
        try:
            yield
        except Error as error:
            if len(self._program.stages) > 1:
                error.args = (f"stage {stage.name}: {error}",)
            raise


class _Loaded:
    """A configuration that is on the array, and the scheduler that has its actors."""

    def __init__(
        self, lowered: LoweredStage, datapath: Datapath | None, scheduler: ModuleType
    ) -> None:
        self.lowered = lowered
        self._services = Services(lowered, datapath, scheduler.EVENTS_PER_CHECKPOINT)
        self._finishes = scheduler.schedule(lowered.machine, self._services.serve)

    @property
    def cycle(self) -> int:
        return self.lowered.machine.actors[t.HOST].clock

    def run(self, sequence: range, progress: Progress, events: int = 0) -> None:
        self._services.start(sequence, progress, events)
        next(self._finishes)
        self._services.flush()

    def pause(self) -> None:
        """So long a wait puts all that has ended before all that follows, as a lock would."""
        machine = self.lowered.machine
        machine.span_room = 0
        self.run(self.lowered.pause, lambda _: None)
        if machine.with_values:
            epochs = [machine.actors[index].epoch for index in range(machine.actor_count)]
            self.lowered.knowledge[: len(epochs)] = epochs

    def take_warnings(self) -> list[str]:
        warnings = list(self._services.warnings.values())
        self._services.warnings.clear()
        return warnings


class _TrialOver(Exception):
    """A trial has had its share of events."""


def _end_trial(_: float) -> None:
    raise _TrialOver


def _share(progress: Progress, stages_done: int, stages: int, of_stage: float) -> None:
    progress((stages_done + of_stage) / stages)


def _configurations(stages: Sequence[Stage]) -> list[list[Stage]]:
    """Groups each stage that is loaded with those that continue it."""
    groups: list[list[Stage]] = []
    for stage in stages:
        if not (stage.continues and groups):
            groups.append([stage])
            continue
        first = groups[-1][0]
        own = {"name": stage.name, "sequence": stage.sequence, "labels": stage.labels}
        if replace(first, continues=True, **own) != stage:  # type: ignore[arg-type]
            raise RefusedError(
                f"stage {stage.name} continues stage {first.name}, and differs from it in more "
                "than its sequence"
            )
        groups[-1].append(stage)
    return groups

"""Runs a verified Program, step by step and as often as it is dispatched."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import pairwise
from types import ModuleType
from typing import TYPE_CHECKING

from aiesim.device.model import Device
from aiesim.engine import SCHEDULERS, Engine
from aiesim.engine import tables as t
from aiesim.engine.audit import audit
from aiesim.engine.coverage import DramCoverage, read_by_shims
from aiesim.engine.lowering.footprints import NOTHING_WRITTEN, Written
from aiesim.engine.lowering.stage import LoweredStage
from aiesim.engine.recording import Recorder
from aiesim.engine.services import Services
from aiesim.errors import Error, RefusedError
from aiesim.faults import DeadlockError
from aiesim.program.model import HostCopy, Program, Stage
from aiesim.program.sharing import number_configurations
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
        self._numbers = _number_configurations(program.stages)
        loads = [stage for stage in program.stages[1:] if not stage.continues]
        self._stays_loaded = not loads and not program.reloads
        self._configurations: dict[int, _Configuration] = {}
        self._loaded: _Configuration | None = None
        self._read = read_by_shims(program) if datapath else None

    def run(self, trace: bool = False, progress: Progress = lambda _: None) -> Measurements:
        """Dispatches the program, and measures it."""
        recorder = Recorder(trace, self._next_cycle())
        for lowered, warnings in self._run(recorder, progress):
            recorder.collect(lowered, warnings)
        return recorder.measurements()

    def run_again(self, progress: Progress) -> list[str]:
        """Dispatches the program for its values and its warnings, and measures nothing."""
        recorder, found = Recorder(False, self._next_cycle()), list[str]()
        for lowered, warnings in self._run(recorder, progress):
            recorder.skip(lowered)
            found += warnings
        return found

    def _next_cycle(self) -> int:
        return self._loaded.cycle if self._loaded and self._stays_loaded else 0

    def _run(
        self, recorder: Recorder, progress: Progress
    ) -> Iterator[tuple[LoweredStage, tuple[str, ...]]]:
        """Yields the machine and the warnings of each stage as it ends."""
        program, stages = self._program, self._program.stages
        coverage = DramCoverage(program, self._read)
        turns: Counter[int] = Counter()  # the sequences that each configuration has run
        done = 0
        for step in program.steps:
            if isinstance(step, HostCopy):
                coverage.after_host_copy(step)
                if self._datapath:
                    self._datapath.host_copy(step)
                continue
            number, share = self._numbers[done], partial(_share, progress, done, len(stages))
            with _errors_in(step) if len(stages) > 1 else nullcontext():
                if not (self._loaded and (step.continues if done else self._stays_loaded)):
                    self._loaded = self._load(number)
                lowered = self._loaded.lowered
                recorder.attach(lowered)
                self._loaded.run(lowered.sequences[turns[number]], share)
                is_continued = done + 1 < len(stages) and stages[done + 1].continues
                warnings = audit(lowered, last=not is_continued)
                coverage.after_stage(lowered)
            yield lowered, (*warnings, *self._loaded.take_warnings())
            if self._after_stage and self._datapath:
                self._after_stage(done, self._datapath)
            share(1.0)
            turns[number] += 1
            done += 1
        coverage.at_end()

    def _load(self, number: int) -> _Configuration:
        """Stages with one configuration are lowered together, when the first of them comes up."""
        written = self._loaded.lowered.footprints.written() if self._loaded else NOTHING_WRITTEN
        if number in self._configurations:
            self._configurations[number].load_again(written)
        else:
            pairs = zip(self._program.stages, self._numbers, strict=True)
            stages = [stage for stage, its_number in pairs if its_number == number]
            lowered = LoweredStage(self._program, stages, written, self._datapath is not None)
            self._configurations[number] = _Configuration(lowered, self._datapath, self._scheduler)
        return self._configurations[number]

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


class _Configuration:
    """A lowered configuration, and the scheduler that has its actors since it was last loaded."""

    def __init__(
        self, lowered: LoweredStage, datapath: Datapath | None, scheduler: ModuleType
    ) -> None:
        self.lowered = lowered
        self._services = Services(lowered, datapath, scheduler.EVENTS_PER_CHECKPOINT)
        self._schedule = partial(scheduler.schedule, lowered.machine, self._services.serve)
        self._finishes = self._schedule()

    def load_again(self, written: Written) -> None:
        self._services.load_again(written)
        self._finishes = self._schedule()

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


@contextmanager
def _errors_in(stage: Stage) -> Iterator[None]:
    try:
        yield
    except Error as error:
        error.args = (f"stage {stage.name}: {error}",)
        raise


def _number_configurations(stages: Sequence[Stage]) -> list[int]:
    numbers = number_configurations(stages)
    for at, (before, stage) in enumerate(pairwise(stages)):
        if stage.continues and numbers[at] != numbers[at + 1]:
            raise RefusedError(
                f"stage {stage.name} continues stage {before.name}, and differs from it in more "
                "than its sequence"
            )
    return numbers
